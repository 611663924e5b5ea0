"""The numbers are what libvirt 9.0 gave with QEMU 7.2. test_real_libvirt.py holds them to it."""

import pytest

from hacontroller.adapters.libvirt.codes import State, lifecycle_event, state_of, watchdog_event
from hacontroller.agent.crashes import CrashBook
from hacontroller.core.model.claims import CrashKind

KILLED, PANICKED, WATCHDOG = CrashKind.KILLED, CrashKind.PANICKED, CrashKind.WATCHDOG
STARTED, RESUMED, UNDEFINED, REDEFINED = (2, 0), (4, 0), (1, 0), (0, 1)
DIED = [(5, 5)], (5, 3)
PAUSED_BY_WATCHDOG = [1, (3, 3)], (3, 6)


def tell(book, events, state):
    """A pair is a lifecycle event, and a number is a watchdog's action. No state means running or gone."""
    for event in events:
        book.hear("guest", watchdog_event(event) if isinstance(event, int) else lifecycle_event(*event))
    book.see({"guest": state_of(*state)} if state else {})
    return book.crashes


STORIES = {
    "SIGKILL or a segfault": (*DIED, KILLED),
    "killed before the agent started": ([], (5, 3), KILLED),
    "a panic that ends it": ([(3, 0), (8, 0), (5, 2)], (5, 3), PANICKED),
    "a panic that preserves it": ([(3, 0), (8, 0)], (6, 1), PANICKED),
    "a panic while libvirtd was down": ([], (3, 10), PANICKED),
    "a watchdog that powers it off": ([3, (5, 5)], (5, 3), WATCHDOG),
    "a watchdog that pauses it": (*PAUSED_BY_WATCHDOG, WATCHDOG),
    "killed long after a reset by its watchdog": ([2, (5, 5)], (5, 3), KILLED),
    "killed long after a panic that restarted it": ([(8, 0), RESUMED, (5, 5)], (5, 3), KILLED),
    "a panic that restarts it": ([(3, 0), (8, 0), RESUMED], None, None),
    "a panic that it deals with itself": ([(8, 1)], None, None),
    "a watchdog that resets it": ([2], None, None),
    "its own power-off": ([(6, 1), (5, 0)], (5, 1), None),
    "its own power-off after a reset by its watchdog": ([2, (6, 1), (5, 0)], (5, 1), None),
    "SIGTERM": ([(6, 2), (5, 0)], (5, 1), None),
    "a destroy": ([(6, 2), (5, 1)], (5, 2), None),
    "a pause": ([(3, 0)], (3, 1), None),
    "a save": ([(3, 0), (5, 4)], (5, 5), None),
    "a failed start": ([], (5, 6), None),
    "a migration away": ([(3, 1), (5, 3)], (5, 4), None),
    "a failed migration to here": ([(2, 1), (5, 5)], None, None),
    "off since before libvirtd started": ([], (5, 0), None),
}


@pytest.mark.parametrize(("events", "state", "kind"), STORIES.values(), ids=STORIES)
def test_only_a_crash_is_claimed(events, state, kind):
    assert [crash.kind for crash in tell(CrashBook(), events, state)] == ([kind] if kind else [])


@pytest.mark.parametrize(
    ("crash", "later"),
    [
        (DIED, [([], (5, 3)), ([REDEFINED], (5, 3)), ([], (5, 0))]),
        (PAUSED_BY_WATCHDOG, [([(6, 2)], (4, 0)), ([(5, 1)], (5, 2))]),
    ],
)
def test_a_claim_and_its_id_last_while_the_guest_stays_down(crash, later):
    book = CrashBook()
    [claimed] = tell(book, *crash)
    assert [tell(book, *step) for step in later] == [(claimed,)] * len(later)


@pytest.mark.parametrize(
    "later",
    [([STARTED], None), ([], None), ([UNDEFINED, (0, 0)], (5, 0)), ([STARTED, (5, 1)], (5, 2)), ([], (5, 6))],
    ids=["started", "gone", "defined anew", "started and destroyed", "failed to start"],
)
def test_a_claim_goes_when_the_crash_is_no_longer_why_the_guest_is_down(later):
    book = CrashBook()
    assert tell(book, *DIED)
    assert tell(book, *later) == ()


def test_a_second_crash_between_two_looks_has_another_id():
    book = CrashBook()
    [first], [second] = tell(book, *DIED), tell(book, [STARTED, (5, 5)], (5, 3))
    assert first.id != second.id


def test_a_state_that_events_have_overtaken_is_not_judged():
    book = CrashBook()
    book.see({"guest": State.DIED}, changing={"guest"})
    assert book.crashes == ()


@pytest.mark.parametrize(("state", "is_the_same"), [((5, 0), True), ((5, 3), False)])
def test_a_crash_that_a_new_libvirtd_knows_of_is_a_new_crash(state, is_the_same):
    book = CrashBook()
    [first] = tell(book, *DIED)
    book.resume({"guest": state_of(*state)})
    [second] = tell(book, [], state)
    assert (first == second) is is_the_same
