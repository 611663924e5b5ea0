"""How many evacuate calls go out at once."""

from hacontroller.core.calls.call import Answer, Failure
from hacontroller.core.calls.writes import Evacuate
from hacontroller.core.evidence.pace import Pace
from hacontroller.core.model.facts import Landing
from hacontroller.errors import NotSent, Refused

CALL = Evacuate("guest", Landing.AS_IT_WAS, None)


def after(*calls, most=64):
    """Each is when it was made, when it ended, and perhaps its error."""
    pace = Pace()
    for asked_at, answered_at, *error in calls:
        pace = pace.after(
            (Failure if error else Answer)(CALL, asked_at, answered_at, *(error or ["req"])), most
        )
    return pace


def quick(count):
    return [(0, 0.4)] * count


def test_each_quick_answer_allows_one_more_call_up_to_the_most():
    assert (Pace().calls, after(*quick(3)).calls, after(*quick(99), most=20).calls) == (8, 11, 20)


def test_slow_answers_to_calls_that_went_together_halve_it_once():
    assert after(*quick(24), *[(1, 4)] * 10).calls == 16


def test_it_never_falls_below_four():
    assert after(*[(start, start + 2) for start in range(0, 30, 3)]).calls == 4


def test_one_slow_host_changes_nothing_while_others_are_answered_quickly():
    assert after((1, 1.4), (0, 5)).calls == 9


def test_a_call_that_is_turned_away_counts_as_slow_and_a_refusal_as_nothing():
    assert after(*quick(8), (1, 1.1, NotSent("429"))).calls == 8
    assert after((1, 9, Refused(409, "no"))).calls == 8


def test_it_begins_afresh_after_a_minute():
    pace = after(*quick(30))
    assert (pace.at(50).calls, pace.at(70).calls) == (38, 8)
