"""Opening a guest's record, and passing it on."""

from dataclasses import replace

from hacontroller.core.calls.reads import ListGuests
from hacontroller.core.guests import retries, wanted_state
from hacontroller.core.model import selection
from hacontroller.core.model.evacuation import Attempt, Evacuation, Retry, evacuation_key
from hacontroller.core.model.facts import Guest, Trace
from hacontroller.core.model.margins import ANY_AGE
from hacontroller.core.model.reasons import Reason
from hacontroller.core.model.records import Incident
from hacontroller.core.model.states import GuestState
from hacontroller.core.safety.traced import Traced
from hacontroller.core.world import Step, World


def state_name(running: bool) -> str:
    return "running" if running else "stopped"


def is_tracked(world: World, guest_id: str) -> bool:
    return world.records.has_an_open_evacuation(guest_id)


def with_all_known(world: World, evacuation: Evacuation) -> Evacuation:
    """A request that was shown to have ended in another of the guest's incidents stays ended."""
    records = world.records.evacuations_of_guest(evacuation.guest)
    others = (request for each in records for request in each.requests.known)
    known = tuple(dict.fromkeys([*evacuation.requests.known, *others]))
    return replace(evacuation, requests=replace(evacuation.requests, known=known))


def open_record(
    world: World, incident: Incident, guest: Guest, state: GuestState = GuestState.PENDING
) -> list[Step]:
    """If the rest of the guest cannot be made out, a bare record carries the alert."""
    bare = replace(bare_record(incident, guest.id), name=guest.name, state=state)
    return world.confined(bare, lambda world, _: [fill_in(world, bare, guest)])


def reopen_if_back(world: World, incident: Incident, guest: Guest) -> list[Step]:
    """For a guest in the latest list of the incident's host. It may have left, and been moved back."""
    record = world.records.by_key.get(evacuation_key(incident.id, guest.id))
    if not (isinstance(record, Evacuation) and record.state is GuestState.DONE and record.destination):
        return []
    left_at = world.evidence.moment(record.since)
    if world.evidence.read(ListGuests, incident.host, max_age=ANY_AGE, after=left_at) is None:
        return []  # the list is from before it left
    requests = replace(record.requests, attempt=None)
    anew = replace(
        record,
        is_bare=True,
        destination=None,
        had_left_for=record.destination,
        leave_alone=False,
        requests=requests,
        retry=Retry(),
    )
    back = Reason("found", f"Nova shows the guest on {incident.host} again.")
    return [world.move(anew, GuestState.STAYING, back)]


def bare_record(incident: Incident, guest_id: str) -> Evacuation:
    return Evacuation(
        incident=incident.id,
        source=incident.host,
        retries=incident.retries,
        guest=guest_id,
        name="",
        wants_running=False,
        is_bare=True,
    )


def fill_in(world: World, bare: Evacuation, guest: Guest) -> Step:
    incident = world.records.incidents.get(bare.incident) or Incident(
        id=bare.incident, host=bare.source, opened_at=bare.since
    )
    return Step((_filled_in(world, replace(bare, name=guest.name, is_bare=False), incident, guest),))


def _filled_in(world: World, bare: Evacuation, incident: Incident, guest: Guest) -> Evacuation:
    records = world.records
    for other in records.with_abandoned.values():
        if (
            other.guest == guest.id
            and other.ran_twice
            and any(map(records.is_current, other.requests.abandoned))
        ):
            return world.moved(
                replace(bare, wants_running=False, leave_alone=True), GuestState.FAILED, other.why
            )
    if earlier := _from_this_absence(world, incident, guest):
        return _continued(world, earlier, incident, bare.state)
    filled = wanted_state.as_found(world, bare, guest, records.hosts.get(incident.host))
    return _found(world, replace(filled, profile=selection.profile_of(guest)))


def _from_this_absence(world: World, incident: Incident, guest: Guest) -> Evacuation | None:
    """Its earlier record, which knows what our own attempts have erased."""
    host = world.records.hosts.get(incident.host)
    absent_since = host.absence.since if host else None
    earlier = [
        evacuation
        for other in world.records.incidents.values()
        if other.host == incident.host and other.id != incident.id and absent_since is not None
        for evacuation in world.records.evacuations_of(other.id)
        if evacuation.guest == guest.id and evacuation.since >= absent_since and evacuation.requests.attempt
    ]
    latest = max(earlier, key=lambda evacuation: evacuation.since, default=None)
    return latest if latest and latest.state is not GuestState.DONE else None


def hand_over(world: World, closed: Evacuation, incident: Incident) -> Step:
    """Close one record and open the next in one transaction, so that the wanted state carries over."""
    if world.records.has(evacuation_key(incident.id, closed.guest)):
        return Step((closed,))
    emptied = replace(closed, requests=replace(closed.requests, abandoned=()), leave_alone=True)
    return Step((emptied, _continued(world, closed, incident, GuestState.PENDING)))


def _continued(world: World, earlier: Evacuation, incident: Incident, state: GuestState) -> Evacuation:
    moved = replace(
        earlier,
        incident=incident.id,
        source=incident.host,
        retries=incident.retries,
        state=state,
        awaits_a_write=False,
        disk_copied=False,
        had_left_for=earlier.had_left_for if earlier.source == incident.host else "",
        runs=(),
    )
    return _found(world, replace(moved, history=(), destination=None, leave_alone=False, retry=Retry()))


def _found(world: World, evacuation: Evacuation) -> Evacuation:
    wanted = f"After recovery, the guest should be {state_name(evacuation.wants_running)}."
    in_doubt = "It is off, and its actions in Nova must show whether it should run."
    message = f"Found on {evacuation.source}. {in_doubt if evacuation.may_have_run else wanted}"
    return world.moved(evacuation, evacuation.state, Reason("found", message))


def follow(world: World, traced: Traced, reason: Reason) -> Step:
    """Track a request that we have no intent for: someone else's, or one whose record was lost."""
    evacuation, guest, earlier = traced.evacuation, traced.guest, traced.evacuation.requests.attempt
    foreseen = earlier.lands_running if earlier else evacuation.wants_running
    lands_running = foreseen if guest.host != evacuation.source else guest.vm_state != "stopped"
    requests = replace(evacuation.requests, attempt=Attempt(world.now, (evacuation.source,), lands_running))
    return world.move(replace(evacuation, requests=requests, destination=None), GuestState.SENT, reason)


def skip_deleted(world: World, evacuation: Evacuation, trace: Trace) -> Step:
    """A refusal of its disk still says that the disks of its host's other guests are at risk."""
    deleted = Reason("deleted", "The guest's owner has deleted it.")
    ended = replace(retries.with_aftermath(evacuation, trace.requests), leave_alone=True)
    return world.move(ended, GuestState.SKIPPED, deleted)
