"""Reads from a guest's instance actions whether one of its disks may be missing since a resize."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

from hacontroller.adapters.openstack.events import COMPUTE_EVENT, REVERT, Action
from hacontroller.adapters.openstack.replies import Row, expect, rows
from hacontroller.core.model.facts import Guest

_ENDS = ("confirmResize", REVERT)
_MAKES_DISKS = "compute_finish_resize"  # it records the new flavor's disks, and only then makes them
# Each of these defines the domain anew and starts it, which needs every disk. A soft reboot does not.
_NEEDS_EVERY_DISK = {
    "start": "compute_start_instance",
    "reboot": "compute_reboot_instance",
    "rebuild": COMPUTE_EVENT,
    "evacuate": COMPUTE_EVENT,
    "unshelve": "compute_unshelve_instance",
}
_MOST_READ = 20  # of each kind, since each costs a call. An older one counts against the guest.

Results = Mapping[str, bool]  # the events that an action has begun, and whether each ended well


def results(action: Row) -> Results:
    return {expect(str, event["event"]): event["result"] == "Success" for event in rows(action, "events")}


def may_lack_a_disk(guest: Guest, newest_first: Sequence[Action], read: Callable[[Action], Results]) -> bool:
    causes = [_failed_resize(newest_first, read)]
    if guest.has_a_data_disk:
        causes.append(_detach_after_a_resize(newest_first, read))
    cause = next((each for each in newest_first if each in causes), None)
    if cause is None:
        return False
    since = newest_first[: newest_first.index(cause)]
    # A failed resize leaves ERROR, in which a reboot is hard. The end of a rescue reuses the old domain.
    may_be_soft, starts = cause.name != "resize", []
    for each in reversed(since):
        may_be_soft = may_be_soft or each.name == "rescue"
        if each.name in _NEEDS_EVERY_DISK and not (each.name == "reboot" and may_be_soft):
            starts.append(each)
    return not any(read(each).get(_NEEDS_EVERY_DISK[each.name]) for each in reversed(starts[-_MOST_READ:]))


def _failed_resize(newest_first: Sequence[Action], read: Callable[[Action], Results]) -> Action | None:
    """The last that failed on its destination. An earlier failure changes no disk."""
    steps = [each for each in newest_first if each.name in ("resize", "migrate", *_ENDS)]
    ended = [each for following, each in pairwise(steps) if following.name in _ENDS]
    unended = enumerate(each for each in steps if each.name == "resize" and each not in ended)
    failed = (each for count, each in unended if count >= _MOST_READ or read(each).get(_MAKES_DISKS) is False)
    return next(failed, None)


def _detach_after_a_resize(
    newest_first: Sequence[Action], read: Callable[[Action], Results]
) -> Action | None:
    """A resize makes no data disk while a volume has its device name. Nova expects one once that has gone."""
    detach = next((each for each in newest_first if each.name == "detach_volume"), None)
    earlier = newest_first[newest_first.index(detach) :] if detach else ()
    resizes = enumerate(each for each in earlier if each.name == "resize")
    return (
        detach if any(count >= _MOST_READ or _MAKES_DISKS in read(each) for count, each in resizes) else None
    )
