"""What every record has, and the one setter.

Fields are the stored format: add to them, and never remove one. `stored_as` pins the stored name of a
field that was renamed. The fields of a `PART` are stored among those of its record.
"""

from dataclasses import dataclass, replace
from enum import Enum
from typing import TypeVar

from hacontroller.core.model.reasons import Reason
from hacontroller.core.model.states import (
    OPEN,
    TRANSITIONS,
    BrakeState,
    IncidentState,
    NoticeState,
    PauseState,
)

HISTORY_LENGTH = 30
REASON_LENGTH = 1000
MOST_BRAKE_HOSTS = 1000
MOST_NOTICES = 50
BRAKE_KEY = "brake"
CRASH_BRAKE_KEY = "crash-brake"
PAUSE_KEY = "pause"
NOTICES_KEY = "notices"
PART = {"part": True}

R = TypeVar("R", bound="Record")


def stored_as(name: str) -> dict[str, str]:
    return {"stored_as": name}


def incident_key(incident_id: str) -> str:
    return f"incidents/{incident_id}"


@dataclass(frozen=True)
class Event:
    at: float
    state: str
    reason: str
    code: str = ""


@dataclass(frozen=True)
class Moment:
    """When something really happened, which may be well before a leader learned of it. It is only shown."""

    at: float
    is_rough: bool = False  # it may be wrong by more than a second or so


@dataclass(frozen=True, kw_only=True)
class Record:
    state: Enum
    reason: str = ""
    code: str = ""  # empty in what the first release wrote
    alert: bool = False
    since: float = 0
    open_since: float | None = None  # from when it has been unfinished, through any changes of state
    owner: str = ""
    deadline: float | None = None  # by then its owner has finished it, or raised an alert
    history: tuple[Event, ...] = ()

    @property
    def key(self) -> str:
        raise NotImplementedError

    @property
    def subject(self) -> str:
        """What the log calls it."""
        return self.key

    @property
    def is_open(self) -> bool:
        return self.state in OPEN

    @property
    def why(self) -> Reason:
        return Reason(self.code, self.reason, self.alert)

    def bounded(self: R) -> R:
        """With each of its lists cut to its limit."""
        return self


@dataclass(frozen=True, kw_only=True)
class Incident(Record):
    id: str
    host: str
    opened_at: float
    state: IncidentState = IncidentState.FENCING
    opened_revision: int = 0  # etcd's, which orders it against a restore with no clock
    resumed: bool = False  # Nova bore our mark already, so calls may have been made that we have no record of
    retries: int = 0
    doubt_since: float | None = None  # when it began to wait for the verdict on another host
    down_since: Moment | None = None  # its host's last heartbeat

    @property
    def key(self) -> str:
        return incident_key(self.id)

    @property
    def subject(self) -> str:
        return f"incident {self.id}"


@dataclass(frozen=True, kw_only=True)
class Brake(Record):
    state: BrakeState = BrakeState.OFF
    hosts: tuple[str, ...] = ()
    more_hosts: int = 0  # how many it counts beyond those that it has space to name
    calm_since: float | None = None

    @property
    def key(self) -> str:
        return BRAKE_KEY

    def bounded(self) -> "Brake":
        unnamed = len(self.hosts) - MOST_BRAKE_HOSTS
        return replace(self, hosts=self.hosts[:MOST_BRAKE_HOSTS], more_hosts=unnamed) if unnamed > 0 else self


@dataclass(frozen=True, kw_only=True)
class Pause(Record):
    state: PauseState = PauseState.RUNNING

    @property
    def key(self) -> str:
        return PAUSE_KEY


@dataclass(frozen=True, kw_only=True)
class Notices(Record):
    """Trouble that belongs to no one host or guest."""

    state: NoticeState = NoticeState.CLEAR
    messages: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        return NOTICES_KEY

    def bounded(self) -> "Notices":
        return replace(self, messages=tuple(text[:REASON_LENGTH] for text in self.messages[:MOST_NOTICES]))


@dataclass(frozen=True)
class Stamp:
    """Who writes, when, and how long work may stay unfinished without an alert."""

    owner: str
    now: float
    patience: float


class IllegalTransition(Exception):
    pass


def move(record: R, state: Enum, reason: Reason, stamp: Stamp) -> R:
    """The one setter. A record with no history is new, and may begin in any state.

    It keeps promise 3: work that has been unfinished for too long gets an alert, whatever its reason says.
    """
    stays = state is record.state and bool(record.history)
    if record.history and not stays and state not in TRANSITIONS[record.state]:
        raise IllegalTransition(f"{record.key}: {record.state.value} -> {state.value}")
    now, message, history = stamp.now, reason.message[:REASON_LENGTH], record.history
    if not stays or message != record.reason:
        history = (*history[1 - HISTORY_LENGTH :], Event(now, state.value, message, reason.code))
    open_since = deadline = None
    overdue = False
    if state in OPEN:
        # `min` keeps a writer whose clock is ahead from putting off the alert.
        open_since = min(record.open_since or record.since, now) if record.history and record.is_open else now
        overdue = now >= open_since + stamp.patience
        running = overdue and record.deadline is not None and now < record.deadline <= now + stamp.patience
        deadline = record.deadline if running else (now if overdue else open_since) + stamp.patience
    return replace(
        record.bounded(),
        state=state,
        reason=message,
        code=reason.code,
        alert=reason.alert or overdue,
        since=min(record.since, now) if stays else now,
        open_since=open_since,
        owner=stamp.owner,
        deadline=deadline,
        history=history,
    )
