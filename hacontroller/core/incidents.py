"""An incident: mark the fenced host down, find its guests, and close when each has an end."""

from collections import Counter
from collections.abc import Collection

from hacontroller.core import guests, progress, signs, steering
from hacontroller.core.calls import Evacuate, ListGuests, MarkDown
from hacontroller.core.guards import orders, power, sending
from hacontroller.core.model.facts import Guest, Power, Service, ServiceSettings
from hacontroller.core.model.policy import FRESH_SECONDS
from hacontroller.core.model.records import (
    PAUSE_KEY,
    Evacuation,
    Host,
    Incident,
    Leg,
    evacuation_key,
    host_key,
)
from hacontroller.core.model.states import IN_FLIGHT, TO_SEND, HostState, IncidentState
from hacontroller.core.world import Step, Steps, Wait, World

_MOVING = Wait("moving its guests")


def run_incidents(world: World) -> Steps:
    records = world.records
    active = [record.id for record in records.open.values() if isinstance(record, Incident)]
    active += (evacuation.incident for evacuation in records.open_evacuations.values())
    for incident in filter(None, map(records.incidents.get, dict.fromkeys(active))):
        host = current_host(world, incident)
        if incident.state is IncidentState.CANCELLED:
            continue
        if host_key(incident.host) in records.unreadable and incident.is_open:
            yield from world.explain(incident, Wait("the record of its host cannot be read", alert=True))
        elif incident.state is IncidentState.FENCING:
            yield from _await_fencing(world, incident, host)
        elif not incident.is_open:
            yield world.move(incident, IncidentState.RECOVERING, "it has a guest to see to again")
        elif host and host.state is HostState.FENCED:
            yield from _recover(world, incident, host)
        elif host and host.comeback and host.comeback.leg is not Leg.SETTLE:
            yield from world.explain(incident, Wait("its host is coming back"))
        else:
            yield from _close(world, incident)


def current_host(world: World, incident: Incident) -> Host | None:
    """Its host, unless that has moved on to a later life."""
    host = world.records.hosts.get(incident.host)
    return host if host and host.incident == incident.id else None


def reason_to_hold(world: World, incident: Incident, host: Host) -> Wait | None:
    """Why no guest of this fenced host may be sent now."""
    return (
        _reason_not_to_touch(world, incident, host)
        or _not_marked_down(world, host)
        or sending.unrecorded_calls_may_land(world, incident)
        or power.aggregates_are_unread(world)
        or _storage_locks_may_linger(world, host)
        or _verdict_is_pending(world, incident)
        or _a_host_has_no_nova_compute(world)
    )


def _reason_not_to_touch(world: World, incident: Incident, host: Host) -> Wait | None:
    return (
        orders.paused(world)
        or orders.cancelled(incident)
        or sending.host_shows_life(world, host)
        or sending.off_is_unconfirmed(world, host)
    )


def _not_marked_down(world: World, host: Host) -> Wait | None:
    if signs.is_marked_down(world, host.name):
        return None
    if cause := world.view.calls.trouble(MarkDown, host.name):
        return Wait(f"Nova has not taken the host's forced-down mark: {cause}", alert=True)
    return Wait("marking the host down in Nova")


def _storage_locks_may_linger(world: World, host: Host) -> Wait | None:
    seconds = world.policy.post_fence_seconds
    if seconds and world.now - (host.fenced_at or 0) < seconds:
        return Wait(f"waiting {seconds:g} s after fencing, for the host's storage locks to lapse")
    return None


def _a_host_has_no_nova_compute(world: World) -> Wait | None:
    """Disabling it would block for as long, and forcing it down would let its guests be evacuated."""
    if deaf := signs.hosts_without_nova_compute(world):
        return Wait(f"{deaf[0]} has stopped reporting; waiting until Nova no longer schedules to it")
    return None


def _verdict_is_pending(world: World, incident: Incident) -> Wait | None:
    doubtful = signs.hosts_awaiting_verdict(world)
    if doubtful and world.now - (incident.doubt_since or world.now) < world.policy.verdict_seconds:
        return Wait(f"waiting for the verdict on {doubtful[0]}, so that no guest is sent there")
    return None


def _await_fencing(world: World, incident: Incident, host: Host | None) -> Steps:
    if host is None:
        yield world.move(
            incident, IncidentState.CALLED_OFF, "the host showed life, or was put in maintenance"
        )
    elif host.state is not HostState.FENCING:
        yield world.move(incident, IncidentState.RECOVERING, "the host is off")


def _recover(world: World, incident: Incident, host: Host) -> Steps:
    yield from _mark_down(world, incident, host)
    yield from _find_guests(world, incident, host)
    evacuations = world.records.evacuations_of(incident.id)
    unsent = any(evacuation.state in TO_SEND for evacuation in evacuations)
    marked = signs.is_marked_down(world, host.name)
    in_doubt = unsent and marked and signs.hosts_awaiting_verdict(world)
    if bool(in_doubt) != (incident.doubt_since is not None):
        yield Step((world.amended(incident, doubt_since=world.now if in_doubt else None),))
    elif (unsent or not marked) and (wait := reason_to_hold(world, incident, host)):
        yield from world.explain(incident, wait)
    elif any(evacuation.is_open for evacuation in evacuations):
        yield from world.explain(incident, _MOVING)
    elif cause := world.view.calls.trouble(ListGuests, host.name):
        yield from world.explain(incident, Wait(f"its guests cannot be listed: {cause}", alert=True))
    elif _every_guest_has_a_record(world, incident, host):
        yield from _close(world, incident)


def _mark_down(world: World, incident: Incident, host: Host) -> Steps:
    """Nova takes this on trust, so our record is not enough: the device or a person must say it."""
    service = signs.service_of(world, host.name)
    if service is None or signs.is_marked_down(world, host.name):
        return
    vouched = host.confirmed_by or signs.power_reads(world, host.name, Power.OFF)
    if not vouched or _reason_not_to_touch(world, incident, host):
        return
    if world.view.calls.is_due(MarkDown, host.name, world.now, every=1):
        before = _settings_to_restore(host, service)
        saved = () if before == host.service_before else (world.amended(host, service_before=before),)
        call = MarkDown(host.name, service, signs.mark_of(host))
        yield Step(saved, call, (host.key, PAUSE_KEY))


def _settings_to_restore(host: Host, service: Service) -> ServiceSettings | None:
    """An operator may also disable it after our mark, which we then write again over their reason."""
    saved = host.service_before
    theirs = service.disabled and not service.disabled_reason.startswith((signs.MARK, steering.SHUNNED))
    if saved:
        return ServiceSettings(saved.forced_down, True, service.disabled_reason) if theirs else saved
    if signs.bears_our_mark(service):
        return None
    if steering.is_shunned(service):
        return steering.ENABLED
    return ServiceSettings(service.forced_down, service.disabled, service.disabled_reason)


def _find_guests(world: World, incident: Incident, host: Host) -> Steps:
    """This list also shows, in one call, which of the rebuilds that are traced one by one have ended."""
    since = world.seen_since(host.since)
    if service := world.view.reports.services.get(host.name):
        yield from world.ask(ListGuests(host.name, service), _listing_interval(world, incident), since)
    listing = world.view.calls.answer(ListGuests, host.name, since)
    for guest in _unrecorded(world, incident, listing.value if listing else ()):
        yield Step((guests.new_evacuation(world, incident, guest),))


def _unrecorded(world: World, incident: Incident, listed: tuple[Guest, ...]) -> list[Guest]:
    new = [guest for guest in listed if not world.records.has(evacuation_key(incident.id, guest.id))]
    tracked = {evacuation.guest for evacuation in world.records.open_evacuations.values()} if new else ()
    return [guest for guest in new if guest.id not in tracked]


def _listing_interval(world: World, incident: Incident) -> float:
    unfinished = [e for e in world.records.evacuations_of(incident.id) if e.is_open]
    answered = (e for e in unfinished if not world.view.calls.is_running(Evacuate, e.guest))
    traced = any(e.state in IN_FLIGHT[:2] and not progress.is_plain(world, e) for e in answered)
    return 1 if traced or not unfinished else 30


def _every_guest_has_a_record(world: World, incident: Incident, host: Host) -> bool:
    listing = world.view.calls.answer(ListGuests, host.name, world.seen_since(host.since))
    if listing is None or world.now - listing.answered_at > FRESH_SECONDS:
        return False
    return all(world.records.has(evacuation_key(incident.id, guest.id)) for guest in listing.value)


def _close(world: World, incident: Incident) -> Steps:
    evacuations = world.records.evacuations_of(incident.id)
    if any(evacuation.is_open for evacuation in evacuations):
        return
    unreadable = sum(key.startswith(evacuation_key(incident.id, "")) for key in world.records.unreadable)
    if unreadable:
        yield from world.explain(incident, Wait(f"{unreadable} of its records cannot be read", alert=True))
    elif any(evacuation.alert for evacuation in evacuations):
        reason = f"{tally(evacuations)}; see `hacontroller incident show {incident.id}`"
        yield world.move(incident, IncidentState.FAILED, reason, alert=True)
    else:
        took = f"{world.now - incident.opened_at:.1f} s after it opened"
        yield world.move(incident, IncidentState.DONE, f"{tally(evacuations)}, {took}")


def tally(evacuations: Collection[Evacuation]) -> str:
    counts = Counter(evacuation.state.value for evacuation in evacuations)
    return ", ".join(f"{count} {state}" for state, count in sorted(counts.items())) or "no guests"
