"""Following each request to its end. An evacuation is a one-way message, so nothing tells us."""

from collections import Counter
from collections.abc import Mapping

from hacontroller.core import guests, landing, progress, retries, signs
from hacontroller.core.calls import Answer, Evacuate, Failure, ListGuests, Peek, ReadTrace
from hacontroller.core.guards import sending
from hacontroller.core.model.facts import Guest, Request, Stage, Trace
from hacontroller.core.model.policy import LOOKS_AT_ONCE
from hacontroller.core.model.records import Abandoned, Attempt, Evacuation
from hacontroller.core.model.states import IN_FLIGHT, GuestState, HostState
from hacontroller.core.world import Step, Steps, Wait, World
from hacontroller.errors import NotSent, Refused

_POLL_SECONDS = {GuestState.SENT: 5, GuestState.REBUILDING: 10, GuestState.STALLED: 30}


def track_guests(world: World) -> Steps:
    in_flight = [e for e in world.records.open_evacuations.values() if e.state in IN_FLIGHT]
    if not in_flight:
        return
    fenced = (host for host in world.records.troubled_hosts.values() if host.state is HostState.FENCED)
    last_fencing = max((world.seen_since(host.since) for host in fenced), default=0)
    plain = {e.key for e in in_flight if progress.is_plain(world, e)}
    listings = {
        source: _listing(world, source) for source in {e.source for e in in_flight if e.key not in plain}
    }
    polled = Counter(e.source for e in in_flight if e.key in plain or progress.is_failing(world, e))
    for source, count in polled.items():
        yield from progress.poll(world, source, count)
    looks = Counter(e.source for e in in_flight if world.view.calls.is_running(ReadTrace, e.guest))
    for evacuation in in_flight:
        if evacuation.attempt and evacuation.key in plain:
            yield from progress.follow(world, evacuation, evacuation.attempt)
        elif evacuation.attempt:
            # A fencing is news only for a guest whose request we have not found yet.
            fencing = 0 if evacuation.destination else last_fencing
            look_since = max(fencing, _changed_at(world, evacuation, *listings[evacuation.source]))
            for step in _track(world, evacuation, evacuation.attempt, look_since):
                is_a_look = isinstance(step.call, ReadTrace)
                looks[evacuation.source] += is_a_look
                if not is_a_look or looks[evacuation.source] <= LOOKS_AT_ONCE:
                    yield step


def _listing(world: World, source: str) -> tuple[float, Mapping[str, Guest]]:
    answer = world.view.calls.answer(ListGuests, source)
    return (answer.asked_at, {guest.id: guest for guest in answer.value}) if answer else (0, {})


def _changed_at(world: World, evacuation: Evacuation, listed_at: float, listed: Mapping[str, Guest]) -> float:
    """The time of the source's list, if it shows an end that the guest's own trace does not."""
    call = world.view.calls.outcome(Evacuate, evacuation.guest)
    trace = world.view.calls.answer(ReadTrace, evacuation.guest, call.answered_at if call else 0)
    if call and listed_at < call.answered_at:
        return 0
    traced = trace.value.guest if trace else None
    if trace and (traced is None or traced.host != evacuation.source):
        return 0
    guest = listed.get(evacuation.guest)
    ended = guest is None or (guest.task_state is None and (traced is None or traced.task_state is not None))
    return listed_at if ended else 0


def _track(world: World, evacuation: Evacuation, attempt: Attempt, look_since: float) -> Steps:
    calls = world.view.calls
    if calls.is_running(Evacuate, evacuation.guest):
        return
    call = calls.outcome(Evacuate, evacuation.guest, attempt.at)
    if isinstance(call, Failure) and isinstance(call.error, NotSent):
        yield retries.try_again(world, evacuation, f"the call was not sent: {call.error}", used=False)
        return
    if isinstance(call, Failure) and isinstance(call.error, Refused):
        yield retries.after_refusal(world, evacuation, call.error)
        return
    made_by = world.seen_since(call.answered_at if call else attempt.at)
    since = max(made_by, guests.last_nudged_at(world, evacuation.guest))
    trace = calls.answer(ReadTrace, evacuation.guest, since)
    landed = trace and trace.value.guest and trace.value.guest.host != evacuation.source
    every = 2 if landed and evacuation.state is not GuestState.STALLED else _POLL_SECONDS[evacuation.state]
    read = ReadTrace(evacuation.guest, evacuation.known_requests)
    yield from world.ask(read, every, max(look_since, since))
    if trace:
        yield from _judge(world, evacuation, attempt, trace, None if isinstance(call, Answer) else made_by)
    elif cause := calls.trouble(ReadTrace, evacuation.guest):
        yield from retries.watch(world, evacuation, Wait(f"Nova does not show it: {cause}"))


def _judge(
    world: World, evacuation: Evacuation, attempt: Attempt, trace: Answer[Trace], unanswered_at: float | None
) -> Steps:
    guest = trace.value.guest
    requests = [request for request in trace.value.requests if request.id not in evacuation.known_requests]
    if guest is None:
        yield world.move(evacuation, GuestState.SKIPPED, "its owner has deleted it", leave_alone=True)
    elif guest.host != evacuation.source:
        yield from landing.landed(world, evacuation, attempt, trace.value, guest)
    elif requests:
        yield from _under_way(world, evacuation, attempt, trace, guest, requests)
    elif unanswered_at is None:
        yield from retries.watch(world, evacuation, Wait("Nova took the call, but shows no trace of it"))
    elif wait := sending.call_may_still_land(world, unanswered_at):
        yield from retries.watch(world, evacuation, wait)
    else:
        # Should it have landed since this trace, the last look before the next call finds it.
        yield retries.try_again(world, evacuation, "the call never reached Nova")


def _under_way(
    world: World,
    evacuation: Evacuation,
    attempt: Attempt,
    trace: Answer[Trace],
    guest: Guest,
    requests: list[Request],
) -> Steps:
    """A migration record cannot stand for a request: the conductor fills in the oldest open one."""
    latest = requests[-1]
    holders = _holders(evacuation, attempt, trace.value, guest, requests)
    rebuilding = (guest.task_state or "").startswith("rebuild")
    if latest.stage is Stage.QUEUED:
        wait = sending.conductor_may_still_take_it(world, attempt.at, trace.asked_at)
        if retries.is_overdue(world, evacuation) and not wait:
            yield retries.try_again(world, evacuation, "its request never reached a conductor", requests)
        elif wait and retries.is_overdue(world, evacuation):
            yield from retries.watch(world, evacuation, wait)
    elif latest.stage is Stage.SCHEDULING or (not holders and latest.stage is Stage.SCHEDULED):
        if retries.is_overdue(world, evacuation):
            yield from retries.watch(world, evacuation, Wait("Nova does not show where its request went"))
    elif holders:
        yield from _with_destination(world, evacuation, trace.asked_at, requests, holders)
    elif latest.stage is Stage.FAILED and rebuilding and _is_alive(world, latest.destination):
        # The destination clears the task a moment later, and would clear that of a new request.
        yield from retries.watch(
            world, evacuation, Wait(f"{latest.destination} is giving it up: {latest.error}")
        )
    else:
        yield retries.after_failure(world, evacuation, requests)


def _holders(
    evacuation: Evacuation, attempt: Attempt, trace: Trace, guest: Guest, requests: list[Request]
) -> frozenset[str]:
    """The hosts that may yet start the guest. A dead one never says so, but Placement names it."""
    latest = requests[-1]
    elsewhere = trace.allocated_on - {evacuation.source}
    gained = elsewhere - set(attempt.allocated_before)
    earlier = gained if len(requests) > 1 else frozenset()
    if latest.stage is Stage.SCHEDULED:
        return gained or elsewhere
    if latest.stage is Stage.UNSCHEDULED:
        # Unless the scheduler said no or said nothing, the error may have come after the message left.
        return gained if guest.task_state and "MessagingTimeout" not in latest.error else earlier
    if latest.stage is Stage.FAILED and not sending.failure_may_hide_a_start(latest):
        return earlier - {latest.destination}
    return earlier | {latest.destination} if latest.destination else gained or elsewhere


def _with_destination(
    world: World, evacuation: Evacuation, traced_at: float, requests: list[Request], holders: frozenset[str]
) -> Steps:
    latest = requests[-1]
    names = " and ".join(sorted(holders))
    if evacuation.state is GuestState.SENT:
        how = "has begun the rebuild" if latest.destination else "was allocated for it by the scheduler"
        destination = latest.destination or min(holders)
        yield world.move(evacuation, GuestState.REBUILDING, f"{names} {how}", destination=destination)
    elif evacuation.destination is None:
        yield Step((world.amended(evacuation, destination=latest.destination or min(holders)),))
    elif not (wait := sending.destination_may_run_it(world, holders)):
        yield from _leave_dead_destination(world, evacuation, requests, holders)
    elif hidden := sending.failure_may_hide_a_start(latest):
        yield from world.explain(evacuation, hidden, GuestState.STALLED)
    elif latest.id in world.view.recalled and len(requests) == 1:
        yield retries.try_again(world, evacuation, f"its request was recalled from {names}", requests)
    elif retries.is_overdue(world, evacuation):
        if latest.stage is Stage.SCHEDULED and _was_never_delivered(world, traced_at, requests, holders):
            cause = f"its request never reached {names}"
            yield retries.try_again(world, evacuation, cause, requests, send_to=names)
        else:
            way_out = f"look at nova-compute there, or run `hacontroller host evacuate {names}`"
            began = "has not finished" if latest.destination else "has not begun"
            yield from retries.watch(world, evacuation, Wait(f"{wait.reason}; it {began}, so {way_out}"))


def _leave_dead_destination(
    world: World, evacuation: Evacuation, requests: list[Request], holders: frozenset[str]
) -> Steps:
    """Should the rebuild have ended since our trace, the last look before the next call finds that."""
    latest, names = requests[-1], " and ".join(sorted(holders))
    fenced_at = max(world.records.hosts[name].fenced_at or 0 for name in holders)
    if latest.destination and (delay := world.policy.post_fence_seconds) and world.now - fenced_at < delay:
        yield from retries.watch(world, evacuation, Wait(f"waiting {delay:g} s for the locks of {names}"))
    elif all(signs.is_down_in_nova(world, name) for name in holders):
        queued = latest.stage in (Stage.SCHEDULED, Stage.UNSCHEDULED)
        left = (
            *evacuation.abandoned,
            *(
                Abandoned(name, latest.id, world.now, world.records.hosts[name].absent_since, queued)
                for name in sorted(holders)
            ),
        )
        cause = f"its destination {names} was fenced"
        yield retries.try_again(world, evacuation, cause, requests, at_once=True, abandoned=left)
    elif retries.is_overdue(world, evacuation):
        yield from retries.watch(world, evacuation, Wait(f"{names} is fenced, but not marked down yet"))


def _was_never_delivered(
    world: World, traced_at: float, requests: list[Request], holders: frozenset[str]
) -> bool:
    """It is in no queue, and was still not begun after we had looked there."""
    if len(holders) != 1 or len(requests) != 1:
        return False
    queue = world.view.calls.answer(Peek, min(holders), world.view.since)
    if queue is None or traced_at < queue.answered_at + _POLL_SECONDS[GuestState.SENT]:
        return False
    return not sending.destination_may_still_read_it(world, min(holders), requests[-1].id, queue)


def _is_alive(world: World, name: str | None) -> bool:
    host = world.records.hosts.get(name or "")
    return host is None or host.state is not HostState.FENCED
