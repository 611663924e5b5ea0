"""Following all of a host's rebuilds through one list, for as long as nothing about them is odd.

The list cannot tell one request from another, so it never decides that a guest is sent again.
"""

from dataclasses import replace

from hacontroller.core.calls.call import CLOUD, Answer
from hacontroller.core.calls.reads import ListLanded, ReadGuest, ReadProgress, ReadTrace
from hacontroller.core.calls.writes import Evacuate
from hacontroller.core.guests import landing, retries
from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.facts import OPEN_EVACUATION, Guest, Migration
from hacontroller.core.model.margins import (
    ANY_AGE,
    REPORT_SLACK_SECONDS,
    ROUTINE_AGE,
    TRACE_AGE,
)
from hacontroller.core.model.reasons import Reason
from hacontroller.core.model.states import GuestState, HostState
from hacontroller.core.placement import destinations
from hacontroller.core.safety import signs
from hacontroller.core.world import Step, Steps, World

_HASTY_POLL_SECONDS, _POLL_SECONDS, _BUSY_POLL_SECONDS = 1, 1.5, 5
_FEW = 8
_WORTH_A_LIST = 3
_UNBEGUN_SECONDS = 30  # after which we ask where the request is
_BUSY_SECONDS = 15


def is_plain(world: World, evacuation: Evacuation) -> bool:
    """Otherwise the guest needs a trace of its own, which costs four calls each time."""
    evidence, attempt, accepted_at = (
        world.evidence,
        evacuation.requests.attempt,
        _accepted_at(world, evacuation),
    )
    if attempt is None or accepted_at is None or set(attempt.allocated_before) - {evacuation.source}:
        return False
    if evidence.was_tried(ReadTrace, evacuation.guest, max_age=ANY_AGE, after=accepted_at):
        return False
    if retries.is_overdue(world, evacuation) or is_failing(world, evacuation):
        return False
    if _may_be_with_a_dead_host(world, evacuation, attempt.at):
        return False
    listed = evidence.read(ReadProgress, evacuation.source, max_age=ROUTINE_AGE, after=accepted_at)
    record = listed.value.get(evacuation.guest) if listed else None
    if listed and (record is None or record.status not in OPEN_EVACUATION):
        return False
    if evidence.was_tried(ReadGuest, evacuation.guest, max_age=ANY_AGE, after=accepted_at):
        return _landed_guest(world, evacuation, accepted_at) is not None
    return True


def is_failing(world: World, evacuation: Evacuation) -> bool:
    """Whether the list of its source could not be read the last time."""
    return bool(world.evidence.trouble(ReadProgress, evacuation.source))


def has_ended(world: World, evacuation: Evacuation) -> bool:
    record = _record(world, evacuation)
    return record is not None and record.status == "done"


def follow(world: World, evacuation: Evacuation) -> Steps:
    record = _record(world, evacuation)
    if guest := _landed_guest(world, evacuation, _accepted_at(world, evacuation) or world.now):
        yield landing.done(world, evacuation, guest)
    elif record and record.destination and record.status != "done":
        news = note_destination(world, evacuation, record.destination, record.status == "pre-migrating")
        yield from [news] if news else ()


def look_at_the_landed(world: World, plain: list[Evacuation]) -> Steps:
    """One list of changed guests shows many. It is only a short cut, so a guest that it misses is read."""
    evidence, ended_at = world.evidence, {}
    last = evidence.read(ListLanded, CLOUD, max_age=ROUTINE_AGE)
    for evacuation in plain:
        record, accepted_at = _record(world, evacuation), _accepted_at(world, evacuation) or world.now
        if record is None or record.status != "done" or _landed_guest(world, evacuation, accepted_at):
            continue
        was_missed = last and isinstance(last.call, ListLanded) and evacuation.guest in last.call.guests
        if was_missed or record.updated_at is None or evidence.is_running(ReadGuest, evacuation.guest):
            yield from world.ask(ReadGuest(evacuation.guest), every=0)
        else:
            ended_at[evacuation.guest] = record.updated_at
    is_worth_a_list = len(ended_at) >= _WORTH_A_LIST or (ended_at and len(plain) > _FEW)
    if is_worth_a_list:
        since = min(ended_at.values()) - REPORT_SLACK_SECONDS
        yield from world.ask(ListLanded(CLOUD, frozenset(ended_at), since), _POLL_SECONDS)
    if not (is_worth_a_list or evidence.is_running(ListLanded, CLOUD)) or evidence.trouble(ListLanded, CLOUD):
        for guest in ended_at:
            yield from world.ask(ReadGuest(guest), every=0)


def poll(world: World, source: str, guests: int) -> Steps:
    """With many on their way Nova is busy, and haste pays only if it frees a slot."""
    records = world.records
    is_awaited = len(records.open_evacuations) > len(records.in_flight) >= world.policy.max_in_flight
    every = _HASTY_POLL_SECONDS if is_awaited else _BUSY_POLL_SECONDS if guests > _FEW else _POLL_SECONDS
    yield from world.ask(ReadProgress(source), every)


def note_destination(world: World, evacuation: Evacuation, name: str, has_begun: bool) -> Step | None:
    """The boot that beats now began the rebuild, or is a later one. So a still later boot has ended it."""
    evidence, attempt = world.evidence, evacuation.requests.attempt
    noted = replace(evacuation, destination=name) if evacuation.destination != name else evacuation
    boot_id = evidence.beating.get(name, "") if has_begun and signs.key_is_not_restored(world, name) else ""
    if (
        attempt
        and boot_id != attempt.begun_by_boot
        and (noted is not evacuation or not attempt.begun_by_boot)
    ):
        noted = replace(
            noted, requests=replace(noted.requests, attempt=replace(attempt, begun_by_boot=boot_id))
        )
    if evacuation.state is GuestState.SENT:
        how = "has begun the rebuild" if has_begun else "was chosen by the scheduler"
        return world.move(noted, GuestState.REBUILDING, Reason("rebuilding", f"{name} {how}."))
    return None if noted is evacuation else world.amend(noted)


def _accepted_at(world: World, evacuation: Evacuation) -> float | None:
    attempt = evacuation.requests.attempt
    call = attempt and world.evidence.last_write(
        Evacuate, evacuation.guest, max(attempt.at, world.evidence.since)
    )
    return call.answered_at if isinstance(call, Answer) else None


def _record(world: World, evacuation: Evacuation) -> Migration | None:
    accepted_at = _accepted_at(world, evacuation) or world.now
    listed = world.evidence.read(ReadProgress, evacuation.source, max_age=ROUTINE_AGE, after=accepted_at)
    return listed.value.get(evacuation.guest) if listed else None


def _in_the_list_of_the_landed(world: World, evacuation: Evacuation, accepted_at: float) -> Guest | None:
    listed = world.evidence.read(ListLanded, CLOUD, max_age=TRACE_AGE, after=accepted_at)
    return listed.value.get(evacuation.guest) if listed else None


def _landed_guest(world: World, evacuation: Evacuation, accepted_at: float) -> Guest | None:
    """At rest on another host that is well, and in the state that it should be in."""
    answer = world.evidence.read(ReadGuest, evacuation.guest, max_age=TRACE_AGE, after=accepted_at)
    guest = answer.value if answer else _in_the_list_of_the_landed(world, evacuation, accepted_at)
    wanted = "active" if evacuation.wants_running else "stopped"
    if guest and guest.host != evacuation.source and (guest.vm_state, guest.task_state) == (wanted, None):
        return None if guest.host in world.records.troubled_hosts else guest
    return None


def _may_be_with_a_dead_host(world: World, evacuation: Evacuation, sent_at: float) -> bool:
    """A host that was dead already never writes itself into the list."""
    troubled = world.records.troubled_hosts
    if evacuation.state is not GuestState.SENT:
        return evacuation.destination is None or evacuation.destination in troubled
    return _is_left_behind(world, sent_at) or any(
        destinations.may_be_dead(world, host) or (host.state is HostState.FENCED and host.since > sent_at)
        for host in troubled.values()
    )


def _is_left_behind(world: World, sent_at: float) -> bool:
    """While requests of about its age are still being begun, it only waits for a busy conductor."""
    return world.now - sent_at > _UNBEGUN_SECONDS and not any(
        other.state is GuestState.REBUILDING
        and world.now - other.since < _BUSY_SECONDS
        and other.requests.attempt
        and other.requests.attempt.at < sent_at + _BUSY_SECONDS
        for other in world.records.in_flight.values()
    )
