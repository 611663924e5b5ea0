"""Following all of a host's rebuilds through one list, for as long as nothing about them is odd.

The list cannot tell one request from another, so it never decides that a guest is sent again.
"""

from hacontroller.core import landing, retries, signs
from hacontroller.core.calls import Evacuate, ReadGuest, ReadProgress, ReadTrace
from hacontroller.core.model.facts import Guest, Migration, Trace
from hacontroller.core.model.records import Attempt, Evacuation
from hacontroller.core.model.states import GuestState, HostState
from hacontroller.core.world import Steps, World

_POLL_SECONDS, _BUSY_POLL_SECONDS = 1.5, 5
_FEW = 8
_UNBEGUN_SECONDS = 30  # after which we ask where the request is
_GOING_WELL = ("accepted", "pre-migrating", "done")


def is_plain(world: World, evacuation: Evacuation) -> bool:
    """Otherwise the guest needs a trace of its own, which costs four calls each time."""
    calls, attempt = world.view.calls, evacuation.attempt
    call = attempt and calls.answer(Evacuate, evacuation.guest, max(attempt.at, world.view.since))
    if not attempt or not call or set(attempt.allocated_before) - {evacuation.source}:
        return False
    if calls.outcome(ReadTrace, evacuation.guest, call.answered_at) or retries.is_overdue(world, evacuation):
        return False
    if is_failing(world, evacuation) or _may_be_with_a_dead_host(world, evacuation, attempt):
        return False
    listed = calls.answer(ReadProgress, evacuation.source, call.answered_at)
    record = _record(world, evacuation)
    if listed and (record is None or record.status not in _GOING_WELL):
        return False
    if calls.outcome(ReadGuest, evacuation.guest, call.answered_at):
        return _landed_guest(world, evacuation, attempt) is not None
    return True


def is_failing(world: World, evacuation: Evacuation) -> bool:
    """Whether the list of its source could not be read the last time."""
    return bool(world.view.calls.trouble(ReadProgress, evacuation.source))


def follow(world: World, evacuation: Evacuation, attempt: Attempt) -> Steps:
    record = _record(world, evacuation)
    if guest := _landed_guest(world, evacuation, attempt):
        yield from landing.landed(world, evacuation, attempt, Trace((), frozenset(), guest), guest)
    elif record and record.status == "done":
        yield from world.ask(ReadGuest(evacuation.guest), every=0)
    elif record and record.destination and evacuation.state is GuestState.SENT:
        reason = f"{record.destination} has begun the rebuild"
        yield world.move(evacuation, GuestState.REBUILDING, reason, destination=record.destination)


def poll(world: World, source: str, guests: int) -> Steps:
    """With many on their way Nova is busy, and haste pays only if it frees a slot."""
    has_slots = len(world.records.in_flight) < world.policy.max_in_flight
    every = _BUSY_POLL_SECONDS if guests > _FEW and has_slots else _POLL_SECONDS
    yield from world.ask(ReadProgress(source), every)


def _record(world: World, evacuation: Evacuation) -> Migration | None:
    call = world.view.calls.answer(Evacuate, evacuation.guest)
    listed = world.view.calls.answer(ReadProgress, evacuation.source, call.answered_at) if call else None
    return listed.value.get(evacuation.guest) if listed else None


def _landed_guest(world: World, evacuation: Evacuation, attempt: Attempt) -> Guest | None:
    """At rest on another host, and in the state that it should be in."""
    answer = world.view.calls.answer(ReadGuest, evacuation.guest, attempt.at)
    guest = answer.value if answer else None
    wanted = "active" if evacuation.wants_running else "stopped"
    if guest and guest.host != evacuation.source and (guest.vm_state, guest.task_state) == (wanted, None):
        return None if guest.host in world.records.troubled_hosts else guest
    return None


def _may_be_with_a_dead_host(world: World, evacuation: Evacuation, attempt: Attempt) -> bool:
    """A host that was dead already never writes itself into the list."""
    troubled = world.records.troubled_hosts
    if evacuation.state is not GuestState.SENT:
        return evacuation.destination is None or evacuation.destination in troubled
    return world.now - attempt.at > _UNBEGUN_SECONDS or any(
        signs.may_be_dead(world, host) or (host.state is HostState.FENCED and host.since > attempt.at)
        for host in troubled.values()
    )
