"""A check that a real lab that was taken down has left no process, namespace or mount."""

import contextlib
import os
from pathlib import Path

from tests.lab.rig.errors import LabError
from tests.support.waiting import GaveUp, wait_for

OWN = Path("/proc/thread-self")


def namespaces(process):
    with contextlib.suppress(OSError):
        return {os.readlink(process / "ns" / kind) for kind in ("net", "mnt", "pid")}
    return set()


def processes_in(wanted):
    """A namespace that nobody has mounted ends with its last process."""
    return [int(process.name) for process in Path("/proc").glob("[0-9]*") if namespaces(process) & wanted]


def used_by(launcher):
    """Call it from outside the lab's network."""
    leaders = (Path(f"/proc/{launcher.pid(name)}") for name in launcher.alive())
    return set().union(*map(namespaces, leaders)) - namespaces(OWN)


def check(used, folder):
    try:
        wait_for("the lab's processes to end", lambda: not processes_in(used), seconds=30)
    except GaveUp:
        raise LabError(f"the lab has left processes behind: {processes_in(used)}") from None
    mounts = (OWN / "mountinfo").read_text().splitlines()
    if left := [mount for mount in mounts if any(name in mount for name in (str(folder), *used))]:
        raise LabError(f"the lab has left mounts behind: {left}")
