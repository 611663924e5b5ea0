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
    SENT = "sent"  # the intent is recorded, so a call may have been made
    REBUILDING = "rebuilding"  # its destination is known
    STALLED = "stalled"  # overdue, and still watched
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
        UNWATCHED="UP SUSPECT",
        UP="SUSPECT DEPARTED",
        DEPARTED="UP SUSPECT",
        SUSPECT="UP FENCING FENCED",
        FENCING="UP SUSPECT FENCED",
        FENCED="RETURNING",
        RETURNING="UP FENCED",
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
        PENDING="SENT HELD SKIPPED CANCELLED",
        HELD="PENDING SKIPPED CANCELLED",
        SENT="PENDING REBUILDING STALLED DONE FAILED SKIPPED",
        REBUILDING="PENDING STALLED DONE FAILED SKIPPED",
        STALLED="PENDING DONE FAILED SKIPPED",
        DONE="",
        FAILED="PENDING",
        SKIPPED="PENDING",
        CANCELLED="PENDING",
    ),
    **_table(BrakeState, OFF="ENGAGED", ENGAGED="OFF RELEASED", RELEASED="OFF ENGAGED"),
    **_table(PauseState, RUNNING="PAUSED", PAUSED="RUNNING"),
    **_table(NoticeState, CLEAR="RAISED", RAISED="CLEAR"),
}

SILENT = (HostState.SUSPECT, HostState.FENCING)
UNSENT = (GuestState.PENDING, GuestState.HELD)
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
        BrakeState.ENGAGED,
    )
)
