"""Every state machine, as one table. `records.move` refuses whatever is not here."""

from collections.abc import Mapping
from enum import Enum


class HostState(Enum):
    UNWATCHED = "unwatched"  # no agent was ever seen, so it is never fenced
    UP = "up"
    DEPARTED = "departed"  # its agent said goodbye
    SUSPECT = "suspect"
    FENCING = "fencing"
    FENCED = "fenced"
    RETURNING = "returning"
    QUARANTINED = "quarantined"  # out of service until a person readmits it
    MAINTENANCE = "maintenance"  # never fenced


class IncidentState(Enum):
    FENCING = "fencing"
    RECOVERING = "recovering"
    DONE = "done"
    FAILED = "failed"  # it ended with guests left behind
    CANCELLED = "cancelled"
    CALLED_OFF = "called-off"  # the host showed life before it was off


class GuestState(Enum):
    PENDING = "pending"
    HELD = "held"  # not yet safe to send
    WAITING = "waiting"  # goes on by itself when there is room, or the shared cause is gone
    SENT = "sent"  # the intent is recorded, so a call may have been made
    REBUILDING = "rebuilding"  # its destination is known
    STALLED = "stalled"  # overdue, and still watched
    STAYING = "staying"  # its host came back first, so it is started there
    MENDING = "mending"  # a stale request harmed it after it was rescued
    DONE = "done"
    FAILED = "failed"
    SKIPPED = "skipped"
    CANCELLED = "cancelled"


class BrakeState(Enum):
    OFF = "off"
    ENGAGED = "engaged"
    RELEASED = "released"  # by an operator, for the hosts that it counted then


class PauseState(Enum):
    RUNNING = "running"
    PAUSED = "paused"


class NoticeState(Enum):
    CLEAR = "clear"
    RAISED = "raised"


def _table(machine: type[Enum], **rows: str) -> dict[Enum, frozenset[Enum]]:
    return {machine[state]: frozenset(machine[to] for to in row.split()) for state, row in rows.items()}


TRANSITIONS: Mapping[Enum, frozenset[Enum]] = {
    **_table(
        HostState,
        UNWATCHED="UP SUSPECT MAINTENANCE",
        UP="SUSPECT DEPARTED RETURNING MAINTENANCE",
        DEPARTED="UP SUSPECT RETURNING MAINTENANCE UNWATCHED",
        SUSPECT="UP FENCING FENCED RETURNING MAINTENANCE",
        FENCING="UP SUSPECT FENCED RETURNING MAINTENANCE",
        FENCED="RETURNING QUARANTINED UNWATCHED",
        RETURNING="UP SUSPECT FENCED QUARANTINED MAINTENANCE",
        QUARANTINED="FENCED RETURNING UNWATCHED",
        MAINTENANCE="UP SUSPECT UNWATCHED",
    ),
    **_table(
        IncidentState,
        FENCING="RECOVERING CANCELLED CALLED_OFF",
        RECOVERING="DONE FAILED CANCELLED",
        DONE="RECOVERING",
        FAILED="RECOVERING",
        CANCELLED="FENCING RECOVERING",
        CALLED_OFF="",
    ),
    **_table(
        GuestState,
        PENDING="SENT HELD WAITING STAYING FAILED SKIPPED CANCELLED",
        HELD="PENDING FAILED SKIPPED CANCELLED",
        WAITING="PENDING STAYING SKIPPED CANCELLED",
        SENT="PENDING WAITING REBUILDING STALLED DONE FAILED SKIPPED",
        REBUILDING="PENDING WAITING STALLED DONE FAILED SKIPPED",
        STALLED="PENDING WAITING DONE FAILED SKIPPED",
        STAYING="PENDING SENT DONE FAILED SKIPPED CANCELLED",
        MENDING="DONE FAILED",
        DONE="MENDING",
        FAILED="PENDING STAYING",
        SKIPPED="PENDING STAYING",
        CANCELLED="PENDING",
    ),
    **_table(BrakeState, OFF="ENGAGED", ENGAGED="OFF RELEASED", RELEASED="OFF ENGAGED"),
    **_table(PauseState, RUNNING="PAUSED", PAUSED="RUNNING"),
    **_table(NoticeState, CLEAR="RAISED", RAISED="CLEAR"),
}

SILENT = (HostState.SUSPECT, HostState.FENCING)
TO_SEND = (GuestState.PENDING, GuestState.HELD, GuestState.WAITING)
UNSENT = (*TO_SEND, GuestState.STAYING)
IN_FLIGHT = (GuestState.SENT, GuestState.REBUILDING, GuestState.STALLED)

# Unfinished work: a record in one of these states always has an owner and a deadline.
OPEN: frozenset[Enum] = frozenset(
    (
        *SILENT,
        HostState.RETURNING,
        IncidentState.FENCING,
        IncidentState.RECOVERING,
        *UNSENT,
        *IN_FLIGHT,
        GuestState.MENDING,
        BrakeState.ENGAGED,
    )
)
