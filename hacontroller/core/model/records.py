"""What the journal holds. These fields are the stored format: add to them, never rename or remove."""

from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, TypeVar

from hacontroller.core.model.facts import ServiceSettings
from hacontroller.core.model.states import (
    OPEN,
    TRANSITIONS,
    BrakeState,
    GuestState,
    HostState,
    IncidentState,
    NoticeState,
    PauseState,
)

HISTORY_LENGTH = 30
REASON_LENGTH = 1000
BRAKE_KEY = "brake"
PAUSE_KEY = "pause"
NOTICES_KEY = "notices"


def host_key(name: str) -> str:
    return f"hosts/{name}"


def incident_key(incident_id: str) -> str:
    return f"incidents/{incident_id}"


def evacuation_key(incident_id: str, guest_id: str) -> str:
    return f"evacuations/{incident_id}/{guest_id}"


@dataclass(frozen=True)
class Event:
    at: float
    state: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class Record:
    state: Enum
    reason: str = ""
    alert: bool = False  # it needs a person
    since: float = 0
    owner: str = ""
    deadline: float | None = None  # by then its owner has moved it on, or raised an alert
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


class Witness(Enum):
    HEARTBEAT = "heartbeat"
    NOVA = "nova"


class Verb(Enum):
    CONFIRM_FENCED = "confirm-fenced"
    EVACUATE = "evacuate"
    READMIT = "readmit"


@dataclass(frozen=True)
class Order:
    """An operator's word about one host, for the leader to act on."""

    verb: Verb
    by: str
    at: float
    queue_purged: bool = False
    from_pacemaker: bool = False  # it has cut the power already, so the leader only looks


class Leg(Enum):
    """The parts of a host's return."""

    POWER_ON = "power-on"
    BOOT = "boot"
    POWER_OFF = "power-off"  # to restart it
    TIDY = "tidy"
    SETTLE = "settle"


@dataclass(frozen=True)
class Comeback:
    leg: Leg
    at: float
    restarts: int = 0


@dataclass(frozen=True, kw_only=True)
class Host(Record):
    name: str
    state: HostState = HostState.UNWATCHED
    boot_id: str = ""
    proven_levels: tuple[str, ...] = ()  # fencing levels that read "on" while the host was alive
    wrong_levels: tuple[str, ...] = ()  # and those that read "off"
    lost_witness: Witness | None = None  # the signal that stayed dead while the other went on
    incident: str | None = None
    fenced_at: float | None = None
    was_evacuated: bool = False  # that fencing was by order, and no failure
    service_before: ServiceSettings | None = None  # as it was before we marked it down
    aggregates: tuple[str, ...] = ()  # for the commands, which cannot ask Nova
    probes_proven: bool = False  # one has answered, and the host has not outlived them since
    absent_since: float | None = None  # when it was fenced, until it is back in service
    order: Order | None = None
    off_level: str = ""  # the fencing level that read off
    confirmed_by: str = ""  # the person on whose word it is off
    keep_off: str = ""  # why we may not power it on
    in_maintenance: bool = False  # it outlasts any state, until `host readmit`
    quarantine: str = ""  # why it is to be quarantined once its guests are safe
    comeback: Comeback | None = None
    forgotten: bool = False
    barred: bool = False  # we may have told Placement to keep the scheduler off it

    @property
    def key(self) -> str:
        return host_key(self.name)

    @property
    def subject(self) -> str:
        return self.name


@dataclass(frozen=True, kw_only=True)
class Incident(Record):
    id: str
    host: str
    opened_at: float
    state: IncidentState = IncidentState.FENCING
    resumed: bool = False  # Nova bore our mark already, so calls may have been made that we have no record of
    retries: int = 0
    doubt_since: float | None = None  # when it began to wait for the verdict on another host

    @property
    def key(self) -> str:
        return incident_key(self.id)

    @property
    def subject(self) -> str:
        return f"incident {self.id}"


@dataclass(frozen=True)
class Attempt:
    """The intent to send one request, with what is needed to tell its traces from older ones."""

    at: float
    allocated_before: tuple[str, ...]
    lands_running: bool


@dataclass(frozen=True)
class Abandoned:
    """A request about the guest that was left with a dead host."""

    host: str
    request: str  # empty for one of its owner's, on the source
    at: float
    absence: float | None  # the `absent_since` of that host
    queued: bool  # it may still wait in that host's queue


@dataclass(frozen=True)
class Setback:
    """Rebuilds that failed alike on one destination."""

    host: str
    error: str
    count: int
    at: float


@dataclass(frozen=True)
class Need:
    resource: str
    amount: int


@dataclass(frozen=True, kw_only=True)
class Evacuation(Record):
    incident: str
    guest: str
    name: str
    source: str
    wants_running: bool
    state: GuestState = GuestState.PENDING
    attempts: int = 0
    attempt: Attempt | None = None  # the latest
    not_before: float = 0
    destination: str | None = None
    known_requests: tuple[str, ...] = ()  # those that can no longer start the guest
    abandoned: tuple[Abandoned, ...] = ()
    retries: int = 0  # of its incident, that it has taken up
    priority: int = 0
    restart_group: str = ""
    needs: tuple[Need, ...] = ()
    setbacks: tuple[Setback, ...] = ()
    waits_for_room: bool = False
    places_seen: int | None = None  # while it waits for room: it is tried again when there are more
    reset_from: str = ""  # the state for which alone Nova refused it
    send_to: str | None = None  # a host that never got the last request, and must get the next
    ran_twice: bool = False  # and a copy that Nova does not know of may still run
    leave_alone: bool = False  # not even started when its host returns

    @property
    def resources(self) -> dict[str, int]:
        return {need.resource: need.amount for need in self.needs}

    @property
    def key(self) -> str:
        return evacuation_key(self.incident, self.guest)

    @property
    def subject(self) -> str:
        return self.name or self.guest


@dataclass(frozen=True, kw_only=True)
class Brake(Record):
    state: BrakeState = BrakeState.OFF
    hosts: tuple[str, ...] = ()
    calm_since: float | None = None

    @property
    def key(self) -> str:
        return BRAKE_KEY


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


@dataclass(frozen=True)
class Stamp:
    """Who writes, when, and how long unfinished work may then rest."""

    owner: str
    now: float
    patience: float


class IllegalTransition(Exception):
    pass


R = TypeVar("R", bound=Record)


def move(record: R, state: Enum, reason: str, stamp: Stamp, *, alert: bool = False, **changes: Any) -> R:
    """The one setter. A record with no history is new, and may begin in any state."""
    stays = state is record.state and bool(record.history)
    if record.history and not stays and state not in TRANSITIONS[record.state]:
        raise IllegalTransition(f"{record.key}: {record.state.value} -> {state.value}")
    reason = reason[:REASON_LENGTH]
    history = record.history
    if not stays or reason != record.reason:
        history = (*history[1 - HISTORY_LENGTH :], Event(stamp.now, state.value, reason))
    since = record.since if stays else stamp.now
    deadline = None
    if state in OPEN:
        running = stays and record.deadline is not None and record.deadline > stamp.now
        deadline = record.deadline if running else stamp.now + stamp.patience
        alert = alert or stamp.now - since >= stamp.patience
    return replace(
        record,
        state=state,
        reason=reason,
        alert=alert,
        since=since,
        owner=stamp.owner,
        deadline=deadline,
        history=history,
        **changes,
    )
