"""Following all of a host's rebuilds through one list, for as long as nothing about them is odd.

The list cannot tell one request from another, so it never decides that a guest is sent again.
"""

from dataclasses import replace

from hacontroller.core.calls.call import Answer
from hacontroller.core.calls.reads import ReadGuest, ReadProgress, ReadTrace
from hacontroller.core.calls.writes import Evacuate
from hacontroller.core.guests import landing, retries
from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.facts import Guest, Migration
from hacontroller.core.model.margins import ANY_AGE, KEY_LINGERS_SECONDS, ROUTINE_AGE, TRACE_AGE
from hacontroller.core.model.reasons import Reason
from hacontroller.core.model.states import GuestState, HostState
from hacontroller.core.placement import destinations
from hacontroller.core.world import Step, Steps, World

_POLL_SECONDS, _BUSY_POLL_SECONDS = 1.5, 5
_FEW = 8
_UNBEGUN_SECONDS = 30  # after which we ask where the request is
_GOING_WELL = ("accepted", "pre-migrating", "done")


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
    if listed and (record is None or record.status not in _GOING_WELL):
        return False
    if evidence.was_tried(ReadGuest, evacuation.guest, max_age=ANY_AGE, after=accepted_at):
        return _landed_guest(world, evacuation, accepted_at) is not None
    return True


def is_failing(world: World, evacuation: Evacuation) -> bool:
    """Whether the list of its source could not be read the last time."""
    return bool(world.evidence.trouble(ReadProgress, evacuation.source))


def follow(world: World, evacuation: Evacuation) -> Steps:
    accepted_at = _accepted_at(world, evacuation) or world.now
    listed = world.evidence.read(ReadProgress, evacuation.source, max_age=ROUTINE_AGE, after=accepted_at)
    record: Migration | None = listed.value.get(evacuation.guest) if listed else None
    if guest := _landed_guest(world, evacuation, accepted_at):
        yield landing.done(world, evacuation, guest)
    elif record and record.status == "done":
        yield from world.ask(ReadGuest(evacuation.guest), every=0)
    elif record and record.destination:
        news = note_destination(world, evacuation, record.destination, record.status == "pre-migrating")
        yield from [news] if news else ()


def poll(world: World, source: str, guests: int) -> Steps:
    """With many on their way Nova is busy, and haste pays only if it frees a slot."""
    has_slots = len(world.records.in_flight) < world.policy.max_in_flight
    every = _BUSY_POLL_SECONDS if guests > _FEW and has_slots else _POLL_SECONDS
    yield from world.ask(ReadProgress(source), every)


def note_destination(world: World, evacuation: Evacuation, name: str, has_begun: bool) -> Step | None:
    """The boot that beats now began the rebuild, or is a later one. So a still later boot has ended it."""
    evidence, attempt = world.evidence, evacuation.requests.attempt
    noted = replace(evacuation, destination=name) if evacuation.destination != name else evacuation
    # After a gap, etcd may show the key of a boot that has ended.
    is_current = world.now - evidence.contact.at > KEY_LINGERS_SECONDS
    boot_id = evidence.beating.get(name, "") if has_begun and is_current else ""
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


def _landed_guest(world: World, evacuation: Evacuation, accepted_at: float) -> Guest | None:
    """At rest on another host that is well, and in the state that it should be in."""
    answer = world.evidence.read(ReadGuest, evacuation.guest, max_age=TRACE_AGE, after=accepted_at)
    guest = answer.value if answer else None
    wanted = "active" if evacuation.wants_running else "stopped"
    if guest and guest.host != evacuation.source and (guest.vm_state, guest.task_state) == (wanted, None):
        return None if guest.host in world.records.troubled_hosts else guest
    return None


def _may_be_with_a_dead_host(world: World, evacuation: Evacuation, sent_at: float) -> bool:
    """A host that was dead already never writes itself into the list."""
    troubled = world.records.troubled_hosts
    if evacuation.state is not GuestState.SENT:
        return evacuation.destination is None or evacuation.destination in troubled
    return world.now - sent_at > _UNBEGUN_SECONDS or any(
        destinations.may_be_dead(world, host) or (host.state is HostState.FENCED and host.since > sent_at)
        for host in troubled.values()
    )
