"""A lab for the length of one program, such as a pytest run or the demo."""

import contextlib
import fcntl
import os
import subprocess
import sys
from pathlib import Path

from tests.lab.rig import lifecycle
from tests.lab.rig.errors import LabError
from tests.lab.rig.lab import Lab
from tests.lab.rig.lifecycle import Shape
from tests.lab.rig.place import MARKER, REPOSITORY, Place
from tests.lab.rig.real import leftovers
from tests.lab.rig.real.lab import RealLab
from tests.support.console import announce


def borrowed_lab(shape=None, real=False):
    """A context manager for a lab in its first state. Raises CannotRun where there can be none."""
    borrow = kept if os.environ.get("HA_LAB_KEEP") == "1" else temporary
    return borrow(Place.from_environment(real), shape or Shape.from_environment())


def new_lab(place, shape, once_claimed=lambda: None):
    return lab_class(place).up(place, shape, once_claimed)


def lab_in(folder):
    place = Place.of(folder)
    return lab_class(place)(place, Shape.of(place))


def lab_class(place):
    return RealLab if place.is_real else Lab


@contextlib.contextmanager
def temporary(place, shape):
    while lifecycle.in_use(place):
        place = place.next_door()
    with contextlib.ExitStack() as stack:
        lab = new_lab(place, shape, once_claimed=lambda: stack.enter_context(undertaker(place)))
        with lab.entered():
            yield lab
        namespaces = leftovers.used_by(lab.processes)
    leftovers.check(namespaces, place.folder)


@contextlib.contextmanager
def undertaker(place):
    """A process that takes the lab down when its pipe from us closes, which even SIGKILL brings about."""
    command = [sys.executable, "-m", "tests.lab.rig.tenancy", place.folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, cwd=REPOSITORY, start_new_session=True) as process:
        try:
            yield
        finally:
            process.communicate()


@contextlib.contextmanager
def kept(place, shape):
    reused = lifecycle.is_ready(place)
    lab = lab_in(place.folder) if reused else new_lab(place, shape)
    if lab.place.is_real != place.is_real:
        raise LabError(
            f"the other kind of lab runs in {place.folder}; end it with `python -m tests.lab down`"
        )
    with open(place.folder / MARKER) as turn, lab.entered():
        try:
            fcntl.flock(turn, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            announce(f"Waiting for another run to finish with the lab in {place.folder}")
            fcntl.flock(turn, fcntl.LOCK_EX)
        if reused:
            lab.reset()
        yield lab


if __name__ == "__main__":
    sys.stdin.read()
    lifecycle.take_down(Place(Path(sys.argv[1]), base_port=0))
