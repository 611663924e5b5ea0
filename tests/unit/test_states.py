"""The transition tables, and the one setter that holds records to them."""

from functools import partial

import pytest

from hacontroller.core.model.claims import CrashKind
from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.host import Host
from hacontroller.core.model.reasons import Reason
from hacontroller.core.model.records import (
    HISTORY_LENGTH,
    REASON_LENGTH,
    Brake,
    IllegalTransition,
    Incident,
    Notices,
    Pause,
    Stamp,
    move,
)
from hacontroller.core.model.restart import CrashBrake, Restart
from hacontroller.core.model.states import IN_FLIGHT, OPEN, TRANSITIONS, GuestState, HostState, RestartState

GUEST = Evacuation(incident="i", guest="g", name="web", source="a", wants_running=True)
RESTART = Restart(host="a", guest="g", crash="c", kind=CrashKind.KILLED, noticed_at=0)
BLANKS = [Host(name="a"), Incident(id="i", host="a", opened_at=0), GUEST, RESTART]
BLANKS += [Brake(), CrashBrake(), Pause(), Notices()]
because = partial(Reason, "test")
at = partial(Stamp, "ha1", patience=600)
each_kind = pytest.mark.parametrize("blank", BLANKS, ids=lambda record: type(record).__name__)


def reachable_from(state):
    reached = {state}
    while more := {to for each in reached for to in TRANSITIONS[each]} - reached:
        reached |= more
    return reached


@each_kind
def test_every_state_can_be_reached_and_no_unfinished_one_is_a_trap(blank):
    states = set(type(blank.state))
    assert reachable_from(blank.state) == states
    assert [state for state in states & OPEN if reachable_from(state) <= OPEN] == []


@each_kind
def test_the_setter_takes_what_the_table_has_and_refuses_the_rest(blank):
    for old in type(blank.state):
        record = move(blank, old, because("It began."), at(1))
        for new in set(type(old)) - {old} - TRANSITIONS[old]:
            with pytest.raises(IllegalTransition, match=f"{old.value} -> {new.value}"):
                move(record, new, because("It moved."), at(2))
        for new in TRANSITIONS[old]:
            moved = move(record, new, because("It moved."), at(2))
            assert (moved.state, moved.since, moved.owner) == (new, 2, "ha1")
            unfinished_since = 1 if old in OPEN else 2
            assert moved.deadline == (unfinished_since + 600 if new in OPEN else None)


def test_what_was_sent_cannot_be_cancelled_and_what_is_done_is_never_sent_again():
    assert [state for state in IN_FLIGHT if GuestState.CANCELLED in TRANSITIONS[state]] == []
    assert TRANSITIONS[GuestState.DONE].isdisjoint({GuestState.PENDING, *IN_FLIGHT})


def test_no_host_is_fenced_unsuspected_or_back_in_service_without_a_return():
    assert TRANSITIONS[HostState.UP].isdisjoint({HostState.FENCING, HostState.FENCED})
    assert HostState.UP not in TRANSITIONS[HostState.FENCED] | TRANSITIONS[HostState.QUARANTINED]


def test_a_guest_that_was_given_up_after_a_crash_stays_so_until_it_is_well():
    assert TRANSITIONS[RestartState.FAILED] == {RestartState.DONE}


def test_every_table_belongs_to_a_record_that_is_tested_here():
    assert {type(blank.state) for blank in BLANKS} == {type(state) for state in TRANSITIONS}


def test_a_new_reason_does_not_put_off_the_deadline_and_passing_it_raises_an_alert():
    record = move(GUEST, GuestState.PENDING, because("First."), at(0))
    record = move(record, record.state, because("Second."), at(599))
    assert (record.since, record.deadline, record.alert) == (0, 600, False)
    record = move(record, record.state, because("Second."), at(600))
    assert (record.deadline, record.alert, len(record.history)) == (1200, True, 2)


def test_a_record_stays_small_however_long_its_story():
    record = GUEST
    for number in range(2 * HISTORY_LENGTH):
        record = move(record, GuestState.PENDING, because(f"{number} " + "x" * 5000), at(number))
    assert [event.at for event in record.history] == list(range(HISTORY_LENGTH, 2 * HISTORY_LENGTH))
    assert {len(event.reason) for event in record.history} == {REASON_LENGTH}
