"""Opening a guest's record, with the state that it is owed, and passing it on."""

from dataclasses import replace

from hacontroller.core.calls.reads import ListGuests
from hacontroller.core.model import selection
from hacontroller.core.model.evacuation import Attempt, Evacuation, Retry, evacuation_key
from hacontroller.core.model.facts import DISK_NOT_SEEN, Guest, Stage, Trace
from hacontroller.core.model.host import Host
from hacontroller.core.model.margins import ANY_AGE, KEY_LINGERS_SECONDS
from hacontroller.core.model.reasons import Reason
from hacontroller.core.model.records import Incident
from hacontroller.core.model.restart import restart_key
from hacontroller.core.model.states import GuestState
from hacontroller.core.safety.traced import Traced
from hacontroller.core.world import Step, World


def asked_to_run(guest: Guest) -> bool | None:
    """What its owner last asked for. On a dead host the task sticks."""
    task = guest.task_state or ""
    if task in ("powering-off", "pausing", "suspending"):
        return False
    return True if task.startswith(("powering-on", "reboot", "resuming", "unpausing", "unrescuing")) else None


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
        record, is_bare=True, destination=None, leave_alone=False, requests=requests, retry=Retry()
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
    asked = asked_to_run(guest)
    was_running = guest.vm_state == "active" or (guest.vm_state in ("resized", "error") and guest.was_powered)
    host = records.hosts.get(incident.host)
    after_a_boot = bare.state is GuestState.STAYING or (host is not None and _may_have_booted(world, host))
    filled = replace(
        bare,
        wants_running=was_running if asked is None else asked,
        may_have_run=after_a_boot and _may_be_off_by_a_boot(guest),
        profile=selection.profile_of(guest),
    )
    return _found(world, filled)


def _may_have_booted(world: World, host: Host) -> bool:
    """Unseen, if it is only cut off, or if we did not see its last known boot end."""
    ended_unseen = bool(host.boot_id) and world.evidence.boot_ended_at(host.name, host.boot_id) is None
    return host.has_rebooted or host.is_cut_off or ended_unseen


def _may_be_off_by_a_boot(guest: Guest) -> bool:
    """Nova stops a guest that it finds off, through its own API. Of a resized one it notes only the power."""
    if guest.task_state == "powering-off":
        return True
    is_off = guest.vm_state == "stopped" or (guest.vm_state == "resized" and not guest.was_powered)
    return is_off and asked_to_run(guest) is None


def owners_wish(traced: Traced) -> bool | None:
    """As `asked_to_run`, but a trace tells Nova's own stop from the owner's."""
    is_novas = traced.guest.task_state == "powering-off" and traced.trace.stopped_by_nova_age is not None
    return None if is_novas else asked_to_run(traced.guest)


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
        runs=(),
    )
    return _found(world, replace(moved, history=(), destination=None, leave_alone=False, retry=Retry()))


def _found(world: World, evacuation: Evacuation) -> Evacuation:
    message = (
        f"Found on {evacuation.source}. After recovery, the guest should be "
        f"{state_name(evacuation.wants_running)}."
    )
    return world.moved(evacuation, evacuation.state, Reason("found", message))


def with_doubt_resolved(world: World, traced: Traced) -> Evacuation:
    """Where the guest's state does not show whether it should run, its actions may."""
    evacuation, trace, guest = traced.evacuation, traced.trace, traced.guest
    if evacuation.wants_running:  # its owner may have stopped it while its host was back
        is_stopped = guest.vm_state == "stopped" and trace.stopped_by_a_user and not guest.task_state
        is_ours = evacuation.requests.attempt is not None
        return replace(evacuation, wants_running=False) if is_stopped and not is_ours else evacuation
    is_active = guest.vm_state == "active" and not guest.task_state and not trace.stopped_by_a_user
    if is_active and (trace.started_since_evacuation or not (trace.requests or evacuation.requests.known)):
        return replace(evacuation, wants_running=True, may_have_run=False)  # no rebuild made it active
    age, incident = trace.stopped_by_nova_age, world.records.incidents.get(evacuation.incident)
    if incident and age is not None and age < traced.answer.answered_at - incident.opened_at:
        return replace(evacuation, wants_running=True, may_have_run=False)  # so it has run since
    if evacuation.requests.attempt:  # a stop may then be our own, but a start is its owner's
        was_started = evacuation.requests.known and trace.started_since_evacuation
        return replace(evacuation, wants_running=True, may_have_run=False) if was_started else evacuation
    if age is not None and restart_key(evacuation.source, guest.id) in world.records.open_restarts:
        return replace(evacuation, wants_running=True, may_have_run=False)  # it crashed, and awaits a restart
    if guest.vm_state == "error" and any(each.stage is not Stage.FINISHED for each in trace.requests[-1:]):
        was_stopped = trace.stopped_by_a_user or age is not None  # before a failed evacuation left it so
        return evacuation if was_stopped else replace(evacuation, wants_running=True, may_have_run=False)
    if not evacuation.may_have_run:
        return evacuation
    if trace.stopped_by_a_user or not _may_be_off_by_a_boot(guest):
        runs = guest.vm_state in ("active", "resized") and not trace.stopped_by_a_user
        return replace(evacuation, wants_running=runs, may_have_run=False)
    # Nova's own stop looks the same for a guest that shut itself down, and one that a reboot took.
    host = world.records.hosts[evacuation.source]
    rebooted_at = world.evidence.boot_ended_at(host.name, host.boot_id)
    if rebooted_at is None or guest.vm_state == "resized":
        return evacuation
    # Two spans are compared, each by its own clock.
    ran = age is not None and age <= traced.answer.answered_at - rebooted_at + KEY_LINGERS_SECONDS
    return replace(evacuation, wants_running=ran, may_have_run=False)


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
    unseen = evacuation.disk_was_unseen or any(r.error.startswith(DISK_NOT_SEEN) for r in trace.requests)
    ended = replace(evacuation, leave_alone=True, disk_was_unseen=unseen)
    return world.move(ended, GuestState.SKIPPED, deleted)
