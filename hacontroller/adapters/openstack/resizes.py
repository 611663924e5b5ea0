"""Reads from a guest's instance actions whether a resize may have left one of its disks unmade."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from hacontroller.adapters.openstack.events import REVERT, Action
from hacontroller.adapters.openstack.replies import Row, rows
from hacontroller.core.model.facts import Disks, Guest

_ENDS = ("confirmResize", REVERT)
_MOST_READ = 20  # each costs a call. An older one counts as failed.


def disks(guest: Guest, newest_first: Sequence[Action], has_failed: Callable[[str], bool]) -> Disks:
    """A start needs every disk, but the end of a rescue reuses the old domain, and so shows nothing."""
    names = [each.name for each in newest_first]
    unended = enumerate(_unended(newest_first))
    failed = [each for count, each in unended if count >= _MOST_READ or has_failed(each.request_id)]
    if failed and "rescue" in names[: newest_first.index(failed[-1])]:
        return Disks.IN_DOUBT
    # A resize makes no data disk while a volume has its device name. Nova expects one once that has gone.
    if guest.has_a_data_disk and "detach_volume" in names:
        detached = names.index("detach_volume")
        if "resize" in names[detached:]:
            was_started = "start" in names[:detached] and "rescue" not in names[:detached]
            return Disks.WHOLE_IF_STARTED if was_started else Disks.IN_DOUBT
    return Disks.WHOLE_IF_STARTED if failed else Disks.WHOLE


def _unended(newest_first: Sequence[Action]) -> list[Action]:
    steps = [each for each in newest_first if each.name in ("resize", "migrate", *_ENDS)]
    return [
        each
        for following, each in pairwise([None, *steps])
        if each and each.name == "resize" and not (following and following.name in _ENDS)
    ]


def failed_on_its_destination(action: Row) -> bool:
    """That host records the new flavor's disks before it makes them. An earlier failure changes no disk."""
    return any(
        event["event"] == "compute_finish_resize" and event["result"] != "Success"
        for event in rows(action, "events")
    )
