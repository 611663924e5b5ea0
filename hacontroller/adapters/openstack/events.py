"""Reads a guest's instance actions: how far each evacuate request got, and who stopped the guest."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import takewhile

from hacontroller.adapters.openstack.errors import one_line
from hacontroller.adapters.openstack.failures import failed_before_start
from hacontroller.adapters.openstack.replies import Row, age, expect, rows, timestamp
from hacontroller.adapters.openstack.session import Reply
from hacontroller.core.model.facts import Request, Stage

CONDUCTOR_EVENT = "rebuild_server"
COMPUTE_EVENT = "compute_rebuild_instance"
REVERT = "revertResize"  # its second half starts the guest on the host that it had left
STARTS = ("start", "reboot", "resume", "unpause", "rescue", "unrescue", "rebuild", "restore", REVERT)
# After the guest has left, a shelve deletes its disk, and a detach frees a volume that it still writes to.
_HARMFUL = (*STARTS, "shelve", "shelveOffload", "detach_volume")
LEAVE_IT_RUNNING = ("start", "reboot", "unshelve", "unrescue", "restore")  # even if it was stopped
MOVES = ("live-migration", "migrate", "resize", "unshelve")
_MOST_REBUILDS = 50  # each costs a call, and far fewer fit in the time that a late save can take
STAGES = {
    COMPUTE_EVENT: {None: Stage.REBUILDING, "Success": Stage.FINISHED, "Error": Stage.FAILED},
    CONDUCTOR_EVENT: {None: Stage.SCHEDULING, "Success": Stage.SCHEDULED, "Error": Stage.UNSCHEDULED},
}

# Nova keeps only the message of its own exceptions, and only the class name of any other.
CLASSES_BY_MESSAGE = {
    "No valid host was found": "NoValidHost",
    "Invalid state of instance files on shared storage": "InvalidSharedStorage",
}
RAISE_STATEMENT = re.compile(r"^\s*raise (?:\w+\.)*([A-Z]\w+)", re.MULTILINE)


@dataclass(frozen=True)
class Action:
    name: str
    request_id: str
    by_a_user: bool  # Nova's own, such as the stop of a guest that it finds shut down, have no user
    nova_stop_age: float | None  # set only for such a stop


def action(row: Row, reply: Reply) -> Action:
    name, by_a_user = expect(str, row["action"]), bool(row.get("user_id"))
    is_novas_stop = name == "stop" and not by_a_user
    stop_age = age(expect(str, row["start_time"]), reply.headers["Date"]) if is_novas_stop else None
    return Action(name, expect(str, row["request_id"]), by_a_user, stop_age)


def last_stop(newest_first: Sequence[Action]) -> Action | None:
    """None if the guest has been started since. If it was paused when Nova stopped it, the pause counts."""
    names = (*LEAVE_IT_RUNNING, "stop", "pause", "unpause", "evacuate", "rebuild")
    changes = [each for each in newest_first if each.name in names]
    last = next((each for each in changes if each.name in (*LEAVE_IT_RUNNING, "stop")), None)
    if last is None or last.name != "stop":
        return None
    before = changes[changes.index(last) + 1 :][:1]
    return before[0] if before and before[0].name == "pause" and not last.by_a_user else last


def was_migrated(newest_first: Sequence[Action]) -> bool:
    return any(each.name in MOVES for each in _since_evacuation(newest_first))


def was_started(newest_first: Sequence[Action]) -> bool:
    names = (each.name for each in _since_evacuation(newest_first) if each.by_a_user)
    return next((name for name in names if name in ("start", "stop", "reboot")), "stop") != "stop"


def was_evacuated_after_a_move(newest_first: Sequence[Action]) -> bool:
    names = [each.name for each in newest_first if each.name in (*MOVES, *STARTS, "evacuate")]
    return names[:1] == ["evacuate"] and next((name for name in names if name != "evacuate"), "") in MOVES


def _since_evacuation(newest_first: Sequence[Action]) -> list[Action]:
    newer = list(takewhile(lambda each: each.name != "evacuate", newest_first))
    return newer if len(newer) < len(newest_first) else []


def starts_around_evacuations(newest_first: Sequence[Action]) -> list[str]:
    """Nova clears a rebuilt guest's task before it changes its host, so the next start may go astray too.

    An action does not name the host that the guest left, so every evacuation counts.
    """
    listed = [each for each in newest_first if each.name in (*_HARMFUL, "evacuate")]
    return [
        each.request_id
        for index, each in enumerate(listed)
        if each.name in _HARMFUL
        and any(near.name == "evacuate" for near in listed[max(0, index - 1) : index + 2])
    ]


def was_begun(action: Row) -> bool:
    """By a nova-compute that took it from its queue. The API's and the conductors' events have other names.

    A nova-compute that starts up also starts a guest whose task says so, and leaves the message unread.
    Nova then adds the event to the newest action, but does not update that action.
    """
    prefix = "compute_finish_revert" if action.get("action") == REVERT else "compute_"
    updated_at = timestamp(action["updated_at"]) if action["updated_at"] else 0
    return any(
        expect(str, event["event"]).startswith(prefix) and timestamp(event["start_time"]) <= updated_at
        for event in rows(action, "events")
    )


def latest_rebuilds(newest_first: Sequence[Action]) -> list[str]:
    """Oldest first, with evacuations, which are rebuilds too."""
    rebuilds = [each.request_id for each in newest_first if each.name in ("rebuild", "evacuate")]
    return rebuilds[:_MOST_REBUILDS][::-1]


def evacuations_after(known: Collection[str], newest_first: Sequence[Action]) -> list[str]:
    """The ids of the requests that are newer than every known one, oldest first."""
    newer = takewhile(lambda each: each.request_id not in known, newest_first)
    return list(reversed(dict.fromkeys(each.request_id for each in newer if each.name == "evacuate")))


def request(action: Row) -> Request:
    """The action's own message is no guide: any failed event sets it, even one of another operation."""
    request_id = expect(str, action["request_id"])
    for name, stages in STAGES.items():
        runs = [event for event in rows(action, "events") if event["event"] == name]
        if runs:
            ending = _ending(runs)
            result = ending["result"] if ending else None
            destination = runs[0].get("host") if name == COMPUTE_EVENT else None
            error = _cause(ending) if ending and result == "Error" else ""
            early = stages[result] is Stage.FAILED and _left_nothing_running(runs)
            return Request(request_id, stages[result], destination, error, early)
    return Request(request_id, Stage.QUEUED)


def _ending(runs: list[Row]) -> Row | None:
    """The event that holds the outcome, or None while a run may be going on.

    A message delivered twice starts two events, and Nova writes both outcomes to the older one.
    So a failure there does not show that the other run is over, and only a landed guest settles it.
    """
    if all(run["result"] for run in runs):
        return runs[0]
    return next((run for run in runs if (run["event"], run["result"]) == (COMPUTE_EVENT, "Success")), None)


def _left_nothing_running(runs: list[Row]) -> bool:
    """With two runs, one outcome has overwritten the other, which may have started the guest."""
    details, traceback = (expect(str, runs[0].get(key) or "") for key in ("details", "traceback"))
    return len(runs) == 1 and failed_before_start(details, traceback)


def _cause(event: Row) -> str:
    details = event.get("details") or ""
    last_frame = (event.get("traceback") or "").rpartition('  File "')[2]
    name = _class_name(details, last_frame)
    if not details:
        return name or _last_line(last_frame) or "Nova gave no cause"
    return one_line(details if name in details else f"{name}: {details}")


def _class_name(details: str, last_frame: str) -> str:
    known = [name for message, name in CLASSES_BY_MESSAGE.items() if details.startswith(message)]
    return next(iter(known + RAISE_STATEMENT.findall(last_frame)), "")


def _last_line(text: str) -> str:
    lines = [line for line in text.splitlines() if line.strip(" ^~")]
    return one_line(lines[-1]) if lines else ""
