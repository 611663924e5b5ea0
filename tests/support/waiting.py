"""Waiting for a condition. The limit is a generous bound on a hang, and never a claim about speed."""

import time


class GaveUp(AssertionError):
    pass


def wait_for(what, condition, seconds=120, every=0.2):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise GaveUp(f"gave up after {seconds} s of waiting for {what}")
        time.sleep(every)
    return value


def holds_for(what, condition, seconds, every=0.2):
    """Fail as soon as the condition is false, to show that something does not happen."""
    deadline = time.monotonic() + seconds
    while condition():
        if time.monotonic() > deadline:
            return
        time.sleep(every)
    raise AssertionError(f"it stopped being true that {what}")
