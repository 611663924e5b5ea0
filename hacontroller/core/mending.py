"""A host came back before its stale requests were recalled: find the harm, and put it right."""

from hacontroller.core import guests, recall, signs
from hacontroller.core.calls import AskHypervisor, ReadHistory, ResetState, SetRunning
from hacontroller.core.model.facts import Guest, Stage, Trace
from hacontroller.core.model.policy import FRESH_SECONDS
from hacontroller.core.model.records import Abandoned, Evacuation, Host, Leg
from hacontroller.core.model.states import TO_SEND, GuestState, HostState
from hacontroller.core.world import Step, Steps, World

_DRAIN_SECONDS = 10  # for a nova-compute that reports to have read its queue


def mend_guests(world: World) -> Steps:
    seen = set()
    for evacuation in world.records.open_evacuations.values():
        if evacuation.state is GuestState.MENDING:
            seen.add(evacuation.key)
            yield from _mend(world, evacuation)
    for host in world.records.troubled_hosts.values():
        if (
            host.state is HostState.FENCED
            and not signs.came_on(world, host)
            and host.name not in world.view.beating
        ):
            continue
        for evacuation, request in world.records.queued_on(host.name):
            if evacuation.key not in seen:
                steps = list(_watch(world, host, evacuation, request))
                seen.update(record.key for step in steps for record in step.writes)
                yield from steps


def _history(world: World, guest_id: str, since: float) -> Trace | None:
    answer = world.view.calls.answer(ReadHistory, guest_id, since)
    return answer.value if answer and world.now - answer.answered_at <= FRESH_SECONDS else None


def _watch(world: World, host: Host, evacuation: Evacuation, request: Abandoned) -> Steps:
    back = host.comeback
    drained_at = world.seen_since(back.at) + _DRAIN_SECONDS if back and back.leg is Leg.TIDY else None
    since = max(world.view.since, guests.last_nudged_at(world, evacuation.guest))
    yield from world.ask(ReadHistory(evacuation.guest), every=2, since=since)
    trace = _history(world, evacuation.guest, since)
    if trace is None:
        return
    stage = next((each.stage for each in trace.requests if each.id == request.request), None)
    guest = trace.guest
    if guest and evacuation.state is GuestState.DONE and (harm := _harm(host, evacuation, guest, stage)):
        others = [other for other in world.records.open_evacuations.values() if other.guest == guest.id]
        if not others:
            yield world.move(evacuation, GuestState.MENDING, harm, alert=True)
        elif all(other.state in TO_SEND for other in others):  # its next rebuild undoes the harm
            yield Step((recall.unqueued(world, evacuation, host.name),))
    elif stage is Stage.FINISHED and evacuation.state is GuestState.WAITING:
        yield world.move(
            evacuation, GuestState.PENDING, f"{host.name} has acted on its old request", not_before=0
        )
    elif stage in (Stage.FAILED, Stage.FINISHED) or (
        stage is not Stage.REBUILDING and drained_at and _history(world, evacuation.guest, drained_at)
    ):
        yield Step((recall.unqueued(world, evacuation, host.name),))


def _harm(host: Host, evacuation: Evacuation, guest: Guest, stage: Stage | None) -> str | None:
    if stage is Stage.FAILED and guest.vm_state == "error":
        return f"{host.name} replayed a stale request, which left it in ERROR"
    if stage is Stage.FINISHED and guest.host == host.name and evacuation.destination != host.name:
        return f"{host.name} replayed a stale request, and started a second copy"
    return None


def _mend(world: World, evacuation: Evacuation) -> Steps:
    """The guest itself ran on untouched, so the hypervisor says what Nova should show."""
    since = max(world.seen_since(evacuation.since), guests.last_nudged_at(world, evacuation.guest))
    yield from world.ask(ReadHistory(evacuation.guest), every=2, since=since)
    trace = _history(world, evacuation.guest, since)
    if trace is None or guests.nudge_may_land(world, evacuation.guest):
        return
    guest = trace.guest
    host = world.records.hosts.get(guest.host) if guest else None
    if guest is None:
        yield world.move(evacuation, GuestState.DONE, "its owner has deleted it")
    elif _is_a_second_copy(world, evacuation, trace, guest):
        yield from _stop_the_second_copy(world, evacuation, guest)
    elif host and host.state is HostState.FENCED and (incident := world.records.incident_of(host)):
        closed = world.moved(
            evacuation, GuestState.DONE, f"{host.name} has failed; it goes on in incident {incident.id}"
        )
        yield guests.hand_over(world, closed, incident)
    elif guest.vm_state == "error":
        yield from guests.nudge(world, ResetState(guest.id, to_active=True))
    elif not guest.task_state:
        yield from world.ask(AskHypervisor(guest.id), every=2, since=since)
        if answer := world.view.calls.answer(AskHypervisor, guest.id, since):
            if answer.value or guest.vm_state != "active":
                yield world.move(
                    evacuation, GuestState.DONE, f"mended; {guests.state_name(answer.value)} on {guest.host}"
                )
            else:
                yield from guests.nudge(world, SetRunning(guest.id, running=False))


def _is_a_second_copy(world: World, evacuation: Evacuation, trace: Trace, guest: Guest) -> bool:
    """A host that is back in service may have been given the guest by an ordinary migration."""
    finished = {request.id for request in trace.requests if request.stage is Stage.FINISHED}
    return guest.host != evacuation.destination and any(
        stale.request in finished or world.records.is_current(stale)
        for stale in evacuation.abandoned
        if stale.host == guest.host != evacuation.source
    )


def _stop_the_second_copy(world: World, evacuation: Evacuation, guest: Guest) -> Steps:
    if guest.vm_state != "stopped" and guest.host in world.view.beating:
        yield from guests.nudge(world, SetRunning(guest.id, running=False))
        return
    reason = (
        f"it ran twice. The copy on {guest.host} is stopped or off; Nova no longer knows of the one on "
        f"{evacuation.destination}. Destroy that one, check the disk, and start the guest"
    )
    yield world.move(evacuation, GuestState.FAILED, reason, alert=True, leave_alone=True, ran_twice=True)
