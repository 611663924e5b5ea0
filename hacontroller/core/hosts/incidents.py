"""An incident: mark the fenced host down, find its guests, and close when each has an end."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from functools import partial

from hacontroller.core.calls.reads import ListGuests
from hacontroller.core.calls.writes import Evacuate
from hacontroller.core.guests import dispatch, progress
from hacontroller.core.guests import records as guests
from hacontroller.core.hosts import fencing, looking, readmission, remarks
from hacontroller.core.model.evacuation import Evacuation, evacuation_key
from hacontroller.core.model.host import Host, Phase, host_key
from hacontroller.core.model.margins import ROUTINE_AGE, TRACE_AGE
from hacontroller.core.model.reasons import Reason
from hacontroller.core.model.records import Incident
from hacontroller.core.model.states import IN_FLIGHT, TO_SEND, HostState, IncidentState
from hacontroller.core.safety import signs
from hacontroller.core.safety.cut_off import prove_fenced
from hacontroller.core.safety.evacuation import may_mark_down
from hacontroller.core.world import Step, Steps, Wait, World

_LATE_GUEST_SECONDS = 60


def run_incidents(world: World) -> Steps:
    records = world.records
    active = [record.id for record in records.open.values() if isinstance(record, Incident)]
    active += (evacuation.incident for evacuation in records.open_evacuations.values())
    active += (host.incident or "" for host in records.troubled_hosts.values())
    incidents = filter(None, map(records.incidents.get, dict.fromkeys(active)))
    return world.each(incidents, partial(_run, clearance=dispatch.Clearance(world)))


def tally(evacuations: Collection[Evacuation]) -> str:
    counts = Counter(evacuation.state.value for evacuation in evacuations)
    return ", ".join(f"{count} {state}" for state, count in sorted(counts.items())) or "no guests"


def _run(world: World, incident: Incident, clearance: dispatch.Clearance) -> Steps:
    host = world.records.host_of(incident)
    if incident.state in (IncidentState.CANCELLED, IncidentState.CALLED_OFF):
        return
    if not incident.is_open:
        yield from _watch_for_late_guests(world, incident, host)
    elif host_key(incident.host) in world.records.unreadable:
        yield from world.explain(
            incident, Reason("record-unreadable", "The host's record cannot be read.", True)
        )
    elif incident.state is IncidentState.FENCING:
        if host is None:
            called_off = Reason("called-off", "The host showed signs of life, or was put in maintenance.")
            yield world.move(incident, IncidentState.CALLED_OFF, called_off)
        elif host.state is not HostState.FENCING:
            # On an order, the host was still running when this was opened.
            dated = replace(incident, down_since=remarks.down_since(world, host))
            yield world.move(dated, IncidentState.RECOVERING, fencing.HOST_IS_OFF)
    elif host and host.state is HostState.FENCED:
        yield from _recover(world, incident, host, clearance)
    elif host and host.readmission and host.readmission.phase is not Phase.SETTLE:
        yield from world.explain(incident, readmission.COMING_BACK)
    else:
        yield from _close(world, incident)


def _watch_for_late_guests(world: World, incident: Incident, host: Host | None) -> Steps:
    """A migration that was under way when the host died can end there much later."""
    if any(evacuation.is_open for evacuation in world.records.evacuations_of(incident.id)):
        yield world.move(
            incident, IncidentState.RECOVERING, Reason("reopened", "A guest needs recovery again.")
        )
    elif (
        host
        and host.state in (HostState.FENCED, HostState.QUARANTINED)
        and (host.is_cut_off or host.name not in world.evidence.beating)
    ):
        if world.evidence.trouble(ListGuests, host.name) and host.state is HostState.FENCED:
            yield world.move(incident, IncidentState.RECOVERING, _unlisted(world, host))
        if host.state is HostState.FENCED and signs.was_marked_up_by_us(signs.service_of(world, host.name)):
            yield from _mark_down(world, host)
        yield from _find_guests(world, incident, host, _LATE_GUEST_SECONDS)


def _recover(world: World, incident: Incident, host: Host, clearance: dispatch.Clearance) -> Steps:
    evacuations = world.records.evacuations_of(incident.id)
    unfinished = [evacuation for evacuation in evacuations if evacuation.is_open]
    unsent = any(evacuation.state in TO_SEND for evacuation in unfinished)
    marked = signs.is_marked_down(world, host, ROUTINE_AGE)
    yield from () if marked else _mark_down(world, host)
    yield from _find_guests(world, incident, host, _listing_interval(world, unfinished))
    in_doubt = unsent and marked and bool(clearance.doubtful)
    if in_doubt != (incident.doubt_since is not None):
        yield world.amend(replace(incident, doubt_since=world.now if in_doubt else None))
    elif (unsent or not marked) and isinstance(wait := clearance.of(incident), Wait):
        yield from world.explain(incident, wait)
    elif world.evidence.trouble(ListGuests, host.name):
        yield from world.explain(incident, _unlisted(world, host))
    elif unfinished:
        yield from world.explain(incident, Reason("moving-guests", "Evacuating the host's guests."))
    else:
        listed = looking.guests_of(
            world, host.name, max_age=TRACE_AGE, after=world.evidence.moment(host.since)
        )
        if listed is not None and all(world.records.has(evacuation_key(incident.id, g.id)) for g in listed):
            yield from _close(world, incident)


def _unlisted(world: World, host: Host) -> Reason:
    cause = world.evidence.trouble(ListGuests, host.name)
    return Reason("guests-unread", f"The guests of {host.name} cannot be listed: {cause}", alert=True)


def _mark_down(world: World, host: Host) -> Steps:
    proof, service = prove_fenced(world, host.name), signs.service_of(world, host.name)
    if not isinstance(proof, Wait) and service:
        saved = fencing.with_service_saved(host, service)
        for step in world.send(may_mark_down(world, proof), every=1):
            yield step if saved == host else Step((world.amended(saved),), step.call)


def _find_guests(world: World, incident: Incident, host: Host, every: float) -> Steps:
    """This list also shows, in one call, which of the rebuilds that are traced one by one have ended."""
    after = signs.listed_from(world, host)
    yield from looking.list_guests(world, host.name, every, after)
    listed = looking.guests_of(world, host.name, max_age=ROUTINE_AGE, after=after)
    for guest in (guest for guest in listed or () if not guests.is_tracked(world, guest.id)):
        if world.records.has(evacuation_key(incident.id, guest.id)):
            yield from guests.reopen_if_back(world, incident, guest)
        else:
            yield from guests.open_record(world, incident, guest)


def _listing_interval(world: World, unfinished: list[Evacuation]) -> float:
    moving = [e for e in unfinished if e.state in IN_FLIGHT[:2]]
    traced = any(
        not (world.evidence.is_running(Evacuate, e.guest) or progress.is_plain(world, e)) for e in moving
    )
    # Each row of the list costs Nova time.
    return max(1, len(moving) / 8) if traced or not unfinished else _LATE_GUEST_SECONDS


def _close(world: World, incident: Incident) -> Steps:
    evacuations = world.records.evacuations_of(incident.id)
    if any(evacuation.is_open for evacuation in evacuations):
        return
    if count := sum(key.startswith(evacuation_key(incident.id, "")) for key in world.records.unreadable):
        unreadable = Reason(
            "record-unreadable", f"{count} of the incident's records cannot be read.", alert=True
        )
        yield from world.explain(incident, unreadable)
    elif alerts := sum(evacuation.alert for evacuation in evacuations):
        message = (
            f"Recovery has ended ({tally(evacuations)}), with alerts on {alerts} of the guests. See "
            f"`hacontroller incident show {incident.id}`."
        )
        yield world.move(incident, IncidentState.FAILED, Reason("guests-left", message, alert=True))
    else:
        began = incident.down_since.at if incident.down_since else incident.opened_at
        message = f"Finished {world.now - began:.1f} s after the host went down: {tally(evacuations)}."
        yield world.move(incident, IncidentState.DONE, Reason("recovered", message))
