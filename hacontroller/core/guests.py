"""What a guest is owed, and the life of its record apart from Nova's progress."""

from dataclasses import replace
from typing import Any

from hacontroller.core import selection
from hacontroller.core.calls import Call, Delete, Failure, HardReboot, ResetState, SetAllocation, SetRunning
from hacontroller.core.guards import orders, sending
from hacontroller.core.model.facts import Guest
from hacontroller.core.model.records import (
    PAUSE_KEY,
    Attempt,
    Evacuation,
    Incident,
    Stamp,
    evacuation_key,
    host_key,
    incident_key,
    move,
)
from hacontroller.core.model.states import IN_FLIGHT, UNSENT, GuestState, HostState, IncidentState
from hacontroller.core.world import Step, Steps, World
from hacontroller.errors import NotSent, Refused

_CARRIED = (
    "guest",
    "name",
    "wants_running",
    "known_requests",
    "attempt",
    "abandoned",
    "priority",
    "restart_group",
    "needs",
)
_NUDGES = (SetRunning, ResetState, HardReboot, Delete)


def asked_to_run(guest: Guest) -> bool | None:
    """What its owner last asked for. On a dead host the task sticks."""
    task = guest.task_state or ""
    if task in ("powering-off", "pausing", "suspending"):
        return False
    return True if task.startswith(("powering-on", "reboot", "resuming", "unpausing", "unrescuing")) else None


def state_name(running: bool) -> str:
    return "running" if running else "stopped"


def new_evacuation(
    world: World, incident: Incident, guest: Guest, state: GuestState = GuestState.PENDING
) -> Evacuation:
    for other in world.records.with_abandoned.values():
        if (
            other.guest == guest.id
            and other.ran_twice
            and any(map(world.records.is_current, other.abandoned))
        ):
            unmoved = _open(
                world, incident, GuestState.FAILED, guest=guest.id, name=guest.name, wants_running=False
            )
            return world.moved(unmoved, GuestState.FAILED, other.reason, alert=True, leave_alone=True)
    if earlier := _left_behind(world, incident, guest):
        return _open(world, incident, state, **{name: getattr(earlier, name) for name in _CARRIED})
    asked = asked_to_run(guest)
    was_running = guest.vm_state == "active" or (guest.vm_state == "resized" and guest.was_powered)
    return _open(
        world,
        incident,
        state,
        guest=guest.id,
        name=guest.name,
        wants_running=was_running if asked is None else asked,
        priority=selection.priority_of(guest),
        restart_group=selection.restart_group_of(guest),
    )


def _left_behind(world: World, incident: Incident, guest: Guest) -> Evacuation | None:
    """Its record from earlier in this same absence, which knows what our own attempts have erased."""
    host = world.records.hosts.get(incident.host)
    absent_since = host.absent_since if host else None
    earlier = [
        evacuation
        for other in world.records.incidents.values()
        if other.host == incident.host and other.id != incident.id and absent_since is not None
        for evacuation in world.records.evacuations_of(other.id)
        if evacuation.guest == guest.id and evacuation.since >= absent_since and evacuation.attempt
    ]
    latest = max(earlier, key=lambda evacuation: evacuation.since, default=None)
    return latest if latest and latest.state is not GuestState.DONE else None


def hand_over(world: World, closed: Evacuation, incident: Incident) -> Step:
    """Close one record and open the next in one transaction, so that the wanted state carries over."""
    if world.records.has(evacuation_key(incident.id, closed.guest)):
        return Step((closed,))
    opened = _open(world, incident, GuestState.PENDING, **{name: getattr(closed, name) for name in _CARRIED})
    return Step((replace(closed, abandoned=(), leave_alone=True), opened))


def _open(world: World, incident: Incident, state: GuestState, **fields: Any) -> Evacuation:
    evacuation = Evacuation(incident=incident.id, source=incident.host, retries=incident.retries, **fields)
    reason = f"found on {incident.host}; it should end {state_name(evacuation.wants_running)}"
    return world.moved(evacuation, state, reason)


def follow(world: World, evacuation: Evacuation, guest: Guest, reason: str) -> Step:
    """Track a request that we have no intent for: someone else's, or one whose record was lost."""
    left = guest.host != evacuation.source
    foreseen = evacuation.attempt.lands_running if evacuation.attempt else evacuation.wants_running
    lands_running = foreseen if left else guest.vm_state != "stopped"
    attempt = Attempt(world.now, (evacuation.source,), lands_running)
    return world.move(evacuation, GuestState.SENT, reason, attempt=attempt, destination=None)


def nudge(world: World, call: Call[None], every: float = 10) -> Steps:
    """A call that changes a guest. One whose fate is unknown could land on top of whatever follows it."""
    if not orders.paused(world) and not nudge_may_land(world, call.subject):
        for step in world.ask(call, every):
            yield replace(step, relies_on=(PAUSE_KEY,))


def nudge_may_land(world: World, guest_id: str) -> bool:
    calls = world.view.calls
    for kind in _NUDGES:
        last = calls.outcome(kind, guest_id)
        unknown = isinstance(last, Failure) and not isinstance(last.error, NotSent | Refused)
        if calls.is_running(kind, guest_id) or (
            last and unknown and sending.call_may_still_land(world, last.answered_at)
        ):
            return True
    return False


def last_nudged_at(world: World, guest_id: str) -> float:
    outcomes = (world.view.calls.outcome(kind, guest_id) for kind in (*_NUDGES, SetAllocation))
    return max((outcome.answered_at for outcome in outcomes if outcome), default=0)


def obey(evacuation: Evacuation, incident: Incident, stamp: Stamp) -> Evacuation | None:
    """Carry an operator's cancel or retry from the incident to one guest."""
    if incident.state is IncidentState.CANCELLED:
        if evacuation.state in UNSENT:
            return move(evacuation, GuestState.CANCELLED, "its incident was cancelled", stamp, alert=True)
    elif evacuation.retries < incident.retries:
        if evacuation.state in IN_FLIGHT:
            return move(
                evacuation,
                evacuation.state,
                evacuation.reason,
                stamp,
                alert=evacuation.alert,
                attempts=1,
                retries=incident.retries,
            )
        if evacuation.state in UNSENT or (
            evacuation.alert and not (evacuation.is_open or evacuation.leave_alone)
        ):
            reason = "its incident is retried"
            return move(
                evacuation,
                GuestState.PENDING,
                reason,
                stamp,
                attempts=0,
                not_before=0,
                setbacks=(),
                retries=incident.retries,
            )
    return None


def follow_incidents(world: World) -> Steps:
    """Bring guests into line with what became of their incidents."""
    records = world.records
    for incident in records.open.values():
        if isinstance(incident, Incident) and incident.retries:
            for evacuation in records.evacuations_of(incident.id):
                if not evacuation.is_open and (changed := obey(evacuation, incident, world.stamp)):
                    yield Step((changed,))
    for evacuation in records.open_evacuations.values():
        own = records.incidents.get(evacuation.incident)
        if own and (changed := obey(evacuation, own, world.stamp)):
            yield Step((changed,))
        elif evacuation.state in UNSENT:
            yield from _withdraw_if_orphaned(world, evacuation)


def _withdraw_if_orphaned(world: World, evacuation: Evacuation) -> Steps:
    records = world.records
    if {host_key(evacuation.source), incident_key(evacuation.incident)} & records.unreadable.keys():
        return
    host = records.hosts.get(evacuation.source)
    later = records.incident_of(host) if host and host.incident != evacuation.incident else None
    if host is None or host.state is HostState.UNWATCHED:
        reason = f"{evacuation.source} is not watched any more, so it is left as it is"
        yield world.move(evacuation, GuestState.SKIPPED, reason, alert=True)
    elif host.state is HostState.FENCED:
        if later:
            closed = world.moved(evacuation, GuestState.SKIPPED, f"it goes on in incident {later.id}")
            yield hand_over(world, closed, later)
        elif evacuation.state is GuestState.STAYING:
            yield world.move(evacuation, GuestState.PENDING, f"{host.name} is not coming back after all")
    elif evacuation.state is GuestState.HELD:
        reason = f"{host.name} came back, and it is not started there: {evacuation.reason}"
        yield world.move(evacuation, GuestState.FAILED, reason, alert=True, leave_alone=True)
    elif evacuation.state is not GuestState.STAYING and host.state in (HostState.RETURNING, HostState.UP):
        yield world.move(evacuation, GuestState.STAYING, f"{host.name} is coming back, so it stays there")
