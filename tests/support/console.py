"""Progress lines that a person must see, even while pytest captures output."""

import os
import sys

_uncaptured = None


def bypass_capture():
    """Call while standard error is still the real one."""
    global _uncaptured
    _uncaptured = os.fdopen(os.dup(2), "w")


def announce(message):
    print(message, file=_uncaptured or sys.stderr, flush=True)
