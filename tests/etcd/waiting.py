"""Waiting for real processes."""

import time

from hacontroller.errors import Unavailable


def eventually(check, seconds=40):
    """The first true result. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if result := check():
                return result
        except Unavailable as error:
            result = error
        if time.monotonic() > deadline:
            raise AssertionError(f"never came true; the last result was {result!r}")
        time.sleep(0.05)


def throughout(seconds, check):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert check()
        time.sleep(0.1)
