"""Starting the guests that were still on a host when it came back."""

from hacontroller.core import guests
from hacontroller.core.calls import (
    AskHypervisor,
    HardReboot,
    ReadTrace,
    ResetState,
    SetAllocation,
    SetRunning,
)
from hacontroller.core.guards import orders, sending
from hacontroller.core.model.facts import Guest, Stage, Trace
from hacontroller.core.model.policy import FRESH_SECONDS
from hacontroller.core.model.records import Evacuation, Leg
from hacontroller.core.model.states import GuestState, HostState
from hacontroller.core.world import Step, Steps, Wait, World

_MOST_SECONDS = 300
_TASK_SECONDS = 30  # after which a task that dates from before the boot is taken as stuck


def start_guests_in_place(world: World) -> Steps:
    slots = world.policy.max_in_flight
    for evacuation in world.records.open_evacuations.values():
        if evacuation.state is not GuestState.STAYING:
            continue
        host = world.records.hosts.get(evacuation.source)
        if host and host.state is HostState.QUARANTINED:
            reason = f"{host.name} is quarantined; readmit it, or power it off and retry"
            yield world.move(evacuation, GuestState.FAILED, reason, alert=True)
        elif slots > 0 and (ready_at := _ready_at(world, evacuation)):
            slots -= not evacuation.alert
            yield from _start(world, evacuation, ready_at)


def _ready_at(world: World, evacuation: Evacuation) -> float | None:
    """From when its host has been fit to run it, with no restart to come."""
    host = world.records.hosts.get(evacuation.source)
    if host is None or host.name not in world.view.beating:
        return None
    if host.comeback and host.comeback.leg in (Leg.TIDY, Leg.SETTLE):
        return world.seen_since(max(host.comeback.at, evacuation.since))
    return world.seen_since(evacuation.since) if host.state is HostState.UP else None


def _start(world: World, evacuation: Evacuation, ready_at: float) -> Steps:
    incident = world.records.incidents.get(evacuation.incident)
    if wait := orders.paused(world) or (incident and sending.unrecorded_calls_may_land(world, incident)):
        yield from world.explain(evacuation, wait)
        return
    since = max(ready_at, guests.last_nudged_at(world, evacuation.guest))
    yield from world.ask(ReadTrace(evacuation.guest, evacuation.known_requests), every=2, since=since)
    trace = world.view.calls.answer(ReadTrace, evacuation.guest, since)
    if (
        trace
        and world.now - trace.answered_at <= FRESH_SECONDS
        and not guests.nudge_may_land(world, evacuation.guest)
    ):
        yield from _decide(world, evacuation, trace.value, ready_at)


def _decide(world: World, evacuation: Evacuation, trace: Trace, ready_at: float) -> Steps:
    guest = trace.guest
    requests = [request for request in trace.requests if request.id not in evacuation.known_requests]
    if guest is None or sending.guest_would_be_revived(guest) or not guest.launched:
        yield _end(world, evacuation, GuestState.SKIPPED, "it is deleted, shelved or was never launched")
    elif guest.host != evacuation.source:
        yield guests.follow(world, evacuation, guest, f"Nova has it on {guest.host}")
    elif wait := sending.request_is_under_way(requests, trace, guest):
        yield guests.follow(world, evacuation, guest, wait.reason)
    elif wait := sending.guest_may_run_elsewhere(world, guest, trace.migration):
        yield _end(world, evacuation, GuestState.FAILED, wait.reason)
    elif wait := sending.abandoned_request_may_wake(world, evacuation):
        yield from world.explain(evacuation, wait)
    elif leaks := sorted(trace.allocated_on - {guest.host}) if evacuation.known_requests else []:
        yield from guests.nudge(world, SetAllocation(guest.id, leaks[0], {}), every=1)
    else:
        yield from _bring_to_wanted_state(world, evacuation, trace, guest, ready_at)


def _bring_to_wanted_state(
    world: World, evacuation: Evacuation, trace: Trace, guest: Guest, ready_at: float
) -> Steps:
    calls = world.view.calls
    nudged_at = guests.last_nudged_at(world, guest.id)
    # A stale request from an earlier incident, replayed, leaves it in ERROR with nothing in this record.
    broken = guest.vm_state == "error" and any(r.stage is Stage.FAILED for r in trace.requests[-1:])
    touched = broken or evacuation.attempt is not None or bool(evacuation.known_requests)
    if nudged_at > ready_at and world.now - ready_at > _MOST_SECONDS:
        cause = calls.trouble(HardReboot, guest.id) or calls.trouble(SetRunning, guest.id) or guest.vm_state
        yield _end(world, evacuation, GuestState.FAILED, f"it cannot be put right on {guest.host}: {cause}")
    elif (
        guest.host not in trace.allocated_on
        and evacuation.needs
        and not calls.trouble(SetAllocation, guest.id)
    ):
        # Closing an evacuation's record frees the source's room, even if the guest never left.
        yield from guests.nudge(world, SetAllocation(guest.id, guest.host, evacuation.resources), every=1)
    elif guest.task_state:
        stuck = guest.task_state.startswith("rebuild") and touched
        if stuck or (nudged_at < ready_at and world.now - ready_at > _TASK_SECONDS and touched):
            yield from guests.nudge(world, ResetState(guest.id, to_active=False))
    elif guest.vm_state == "stopped" and trace.stopped_by_a_user:
        yield _end(world, evacuation, GuestState.DONE, f"stopped on {guest.host}, as was last asked")
    elif evacuation.wants_running:
        yield from _run(world, evacuation, guest, max(ready_at, nudged_at))
    elif guest.vm_state in ("active", "error") and touched:
        yield from guests.nudge(world, SetRunning(guest.id, running=False))
    else:
        yield _end(world, evacuation, GuestState.DONE, f"{guest.vm_state} on {guest.host}, as it was")


def _run(world: World, evacuation: Evacuation, guest: Guest, since: float) -> Steps:
    """Nova shows it as active either way, and the host may have resumed it by itself."""
    yield from world.ask(AskHypervisor(guest.id), every=2, since=since)
    answer = world.view.calls.answer(AskHypervisor, guest.id, since)
    if answer is None or world.now - answer.answered_at > FRESH_SECONDS:
        if cause := world.view.calls.trouble(AskHypervisor, guest.id):
            yield from world.explain(evacuation, Wait(f"its host does not say whether it runs: {cause}"))
    elif not answer.value:
        yield from guests.nudge(
            world, HardReboot(guest.id), every=30
        )  # which also defines a lost domain anew
    elif guest.vm_state == "error":
        yield from guests.nudge(world, ResetState(guest.id, to_active=True))
    else:
        yield _end(world, evacuation, GuestState.DONE, f"running on {guest.host} again")


def _end(world: World, evacuation: Evacuation, state: GuestState, reason: str) -> Step:
    return world.move(evacuation, state, reason, alert=state is GuestState.FAILED, leave_alone=True)
