"""Promises 1 and 5: when the lists of a host show all that a guest's own trace would.

A trace takes three calls or more for each guest. Most guests are at rest and were never evacuated or resized,
and the lists show that for all of them at once. The result is a trace like any other.
"""

from dataclasses import dataclass

from hacontroller.core.calls.call import CLOUD, Answer
from hacontroller.core.calls.reads import ListEvacuatedOrResized, ReadContents
from hacontroller.core.model.evacuation import Evacuation, Requests
from hacontroller.core.model.facts import Contents, Guest, Trace
from hacontroller.core.model.margins import ANY_AGE, TRACE_AGE
from hacontroller.core.model.restart import restart_key
from hacontroller.core.model.states import GuestState
from hacontroller.core.safety import signs
from hacontroller.core.safety.gate import Gate, Rule
from hacontroller.core.safety.traced import changed_at, trace_of
from hacontroller.core.world import Wait, World

_UNUSUAL = Wait("guest-unread", "The guest must be read by itself.", brief=True)


@dataclass(frozen=True)
class Listed:
    evacuation: Evacuation
    guest: Guest
    contents: Contents
    evacuated_or_resized: Answer[frozenset[str]]  # from any host


def lists_for(world: World, evacuation: Evacuation) -> tuple[Answer[Contents], Answer[frozenset[str]]] | None:
    evidence, source = world.evidence, world.records.hosts.get(evacuation.source)
    if source is None:
        return None
    contents = evidence.read(
        ReadContents, source.name, max_age=TRACE_AGE, after=changed_at(world, evacuation)
    )
    ever = evidence.read(
        ListEvacuatedOrResized, CLOUD, max_age=ANY_AGE, after=signs.listed_from(world, source)
    )
    return (contents, ever) if contents and ever else None


def is_untried(world: World, evacuation: Evacuation) -> bool:
    """And its source is off. One that is only cut off lives, and a guest may still come to it."""
    source = world.records.hosts.get(evacuation.source)
    is_off = source is not None and not source.is_cut_off
    return is_off and evacuation.state is GuestState.PENDING and evacuation.requests == Requests()


def its_record_is_new(world: World, listed: Listed) -> Wait | None:
    return None if is_untried(world, listed.evacuation) else _UNUSUAL


def was_never_evacuated_or_resized(world: World, listed: Listed) -> Wait | None:
    """Nova makes a migration record first. So this guest has no request anywhere, and all its disks."""
    lists = (listed.evacuated_or_resized.value, listed.contents.evacuated)
    return _UNUSUAL if any(listed.guest.id in each for each in lists) else None


def was_here_when_listed(world: World, listed: Listed) -> Wait | None:
    """A late word can put a guest on a host that is off, after someone has evacuated it from another."""
    reports, updated_at = world.evidence.reports(max_age=ANY_AGE), listed.guest.updated_at
    if reports is None or updated_at is None:
        return _UNUSUAL
    rounded_up = updated_at + 1
    return None if rounded_up <= reports.by_novas_clock(listed.evacuated_or_resized.asked_at) else _UNUSUAL


def is_at_rest(world: World, listed: Listed) -> Wait | None:
    wanted = "active" if listed.evacuation.wants_running else "stopped"
    return None if listed.guest.vm_state == wanted and not listed.guest.task_state else _UNUSUAL


def wanted_state_is_beyond_doubt(world: World, listed: Listed) -> Wait | None:
    """Only its actions show who stopped it."""
    evacuation = listed.evacuation
    has_crashed = restart_key(evacuation.source, evacuation.guest) in world.records.open_restarts
    return _UNUSUAL if evacuation.may_have_run or has_crashed else None


def holds_its_place(world: World, listed: Listed) -> Wait | None:
    """A guest that was being migrated has its allocation on the destination."""
    return None if listed.contents.allocations.get(listed.guest.id) else _UNUSUAL


def its_disks_are_known(world: World, listed: Listed) -> Wait | None:
    return _UNUSUAL if listed.guest.root_is_in_doubt else None


LISTS_SUFFICE: Gate[Listed] = Gate(
    Rule(1, its_record_is_new),
    Rule(1, was_never_evacuated_or_resized),
    Rule(1, was_here_when_listed),
    Rule(1, is_at_rest),
    Rule(3, wanted_state_is_beyond_doubt),
    Rule(1, holds_its_place),
    Rule(5, its_disks_are_known),
)


def trace_by_lists(world: World, evacuation: Evacuation) -> Answer[Trace] | Wait:
    if (lists := lists_for(world, evacuation)) is None:
        return _UNUSUAL
    answer, evacuated_or_resized = lists
    if (guest := answer.value.guests.get(evacuation.guest)) is None:
        return _UNUSUAL
    trace = Trace((), frozenset({evacuation.source}), guest, answer.value.allocations.get(guest.id, {}))
    wait = LISTS_SUFFICE.objection(world, Listed(evacuation, guest, answer.value, evacuated_or_resized))
    return wait or Answer(trace_of(evacuation), answer.asked_at, answer.answered_at, trace)
