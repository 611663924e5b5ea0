"""The record of a compute host. Each part says which module of `hosts/` keeps it."""

from dataclasses import dataclass, field, replace
from enum import Enum

from hacontroller.core.model.facts import Power, ServiceSettings
from hacontroller.core.model.records import PART, Moment, Record, stored_as
from hacontroller.core.model.states import HostState

MOST_AGGREGATES = 100
MAINTENANCE_REASON_LENGTH = 200  # with our mark, it fits the 255 characters of a disabled reason in Nova
MOST_BLOCKLISTED = 64  # none may be dropped, so `may_block` lists no host that has more
MOST_STRANDED = 150  # with the longest names, more would not fit in a record
SHORT_TEXT = 64


def host_key(name: str) -> str:
    return f"hosts/{name}"


class Verb(Enum):
    CONFIRM_FENCED = "confirm-fenced"
    EVACUATE = "evacuate"
    READMIT = "readmit"


@dataclass(frozen=True)
class Order:
    """An operator's or Pacemaker's word about one host. `orders` takes it, and only then does it count."""

    verb: Verb
    by: str
    at: float  # by the clock of whoever gave it, so it can only make the order lapse sooner
    queue_purged: bool = False
    disks_copied: bool = False  # it answers the alert that says to copy them
    from_pacemaker: bool = False  # it has cut the power already, so the leader only looks
    taken_at: float | None = None  # when a leader first saw it, by that leader's clock
    taken_at_by_nova: float | None = None  # by Nova's clock, if that leader saw the order arrive
    boot_id: str = ""  # in which the host then beat, if that leader saw the order arrive
    for_storage: bool = False  # the leader's own, for a host that has lost its storage. It waives nothing.


@dataclass(frozen=True)
class Maintenance:
    """The terms that an operator gave. `maintenance` carries them out."""

    by: str
    reason: str = ""
    disables_service: bool = False
    seconds_left: float | None = None  # as of `counted_at`, if it expires at all
    counted_at: float | None = None  # by a leader's clock, once one has seen the terms
    overrun: bool = False  # it expired while the host was not healthy, so only a person ends it
    seen_disabled: bool = False  # by us or by anyone else, so that we do not disable it again

    def describe(self, name: str) -> str:
        why = f" ({self.reason})" if self.reason else ""
        expiry = "" if self.seconds_left is None else ", and so does the expiry if the host is healthy then"
        return (
            f"Put in maintenance by {self.by}{why}. `hacontroller host readmit {name}` ends the "
            f"maintenance{expiry}."
        )


@dataclass(frozen=True)
class Devices:
    """What its fence devices and probes showed while it was alive. `devices` keeps it."""

    proven_levels: tuple[str, ...] = ()  # the fencing levels that read "on"
    wrong_levels: tuple[str, ...] = ()  # and those that read "off"
    probes_proven: bool = False  # one has answered, and the host has not outlived them since
    probes_silent: bool = False  # the host has outlived them
    failed_check: bool = False  # a level did not answer the last routine check


class Signal(Enum):
    HEARTBEAT = "heartbeat"
    NOVA = "nova"


@dataclass(frozen=True)
class Signals:
    """Which of its two signals can still show that it has died. `signals` keeps it."""

    # It stayed dead while the other went on, so its silence proves nothing.
    lost: Signal | None = field(default=None, metadata=stored_as("lost_witness"))
    ran_without_agent: bool = False  # long after a clean stop, so that stop was no shutdown


@dataclass(frozen=True)
class Fencing:
    """When it was last fenced, or read off after it had been cut off.

    It outlasts the host's return. `fencing` keeps it.
    """

    at: float | None = field(default=None, metadata=stored_as("fenced_at"))
    by_order: bool = field(default=False, metadata=stored_as("was_evacuated"))


@dataclass(frozen=True)
class Absence:
    """From when it is fenced until it is back in service. `fencing` keeps it, and readmission drops it."""

    since: float | None = field(default=None, metadata=stored_as("absent_since"))
    off_level: str = ""  # the fencing level that read off
    confirmed_by: str = ""  # the person on whose word it is off
    confirmed_at: float | None = None  # if that was after it was fenced
    confirmed_at_by_nova: float | None = None  # by Nova's clock, which is the same for every leader
    keep_off: str = ""  # why we may not power it on
    quarantine: str = ""  # why it is to be quarantined once its guests are safe
    service_before: ServiceSettings | None = None  # as it was before we marked it down


@dataclass(frozen=True)
class StorageAccess:
    """What its agent last claimed, which is needed when the agent is gone. `storage` keeps it."""

    addresses: tuple[str, ...] = field(default=(), metadata=stored_as("storage_addresses"))
    boot_id: str = field(default="", metadata=stored_as("storage_boot_id"))  # in which it named those
    ephemeral_disks_on_ceph: bool = False
    lost: str = field(default="", metadata=stored_as("lost_storage"))  # the name of one that it cannot reach


NO_STORAGE_ACCESS = StorageAccess()


@dataclass(frozen=True)
class Blocklisting:
    """The intent to have Ceph turn the host away. It is kept until Ceph shows no entry and none can come."""

    addresses: tuple[str, ...]
    boot_id: str  # the last one that we knew of
    at: float
    instead_of_power: bool  # nothing else keeps its old guests from their disks
    # etcd's revision when we knew that any other boot is later than the entries, or else 0.
    boot_known_at: int = 0


class Phase(Enum):
    POWER_ON = "power-on"
    BOOT = "boot"
    POWER_OFF = "power-off"  # to restart it
    TIDY = "tidy"
    SETTLE = "settle"


@dataclass(frozen=True)
class Readmission:
    """How far its return has come. `readmission` keeps it."""

    phase: Phase = field(metadata=stored_as("leg"))
    at: float = field()
    restarts: int = 0
    boot_id: str | None = None  # once its agent has beaten since it was last switched on
    revision: int = 0  # etcd's when this phase began, which orders it against a restore with no clock


@dataclass(frozen=True)
class LastReading:
    power: Power
    at: float


@dataclass(frozen=True)
class StrandedGuest:
    """Each is cut to `SHORT_TEXT`."""

    uuid: str
    short_name: str
    project_id: str


@dataclass(frozen=True)
class Stranded:
    """The guests that ran on a host which seems to be down, and is not fenced."""

    guests: tuple[StrandedGuest, ...]
    more: int = 0  # beyond those that it has space to name


@dataclass(frozen=True, kw_only=True)
class Host(Record):
    name: str
    state: HostState = HostState.UNWATCHED
    boot_id: str = ""  # of the boot in which it was last in service
    # It has booted since, and Nova may have recorded the guests that ran on it as stopped.
    has_rebooted: bool = False
    incident: str | None = None
    aggregates: tuple[str, ...] = ()  # for the commands, which cannot ask Nova
    order: Order | None = None
    in_maintenance: bool = False  # it outlasts any state, until `host readmit` or its expiry
    maintenance: Maintenance | None = None  # an earlier release stores none, and then it never expires
    disabled_for_maintenance: bool = False  # we may have disabled its service, and have not enabled it since
    forgotten: bool = False
    # We may have told Placement to keep the scheduler off it.
    excluded: bool = field(default=False, metadata=stored_as("barred"))
    devices: Devices = field(default=Devices(), metadata=PART)
    signals: Signals = field(default=Signals(), metadata=PART)
    fencing: Fencing = field(default=Fencing(), metadata=PART)
    absence: Absence = field(default=Absence(), metadata=PART)
    storage: StorageAccess = field(default=NO_STORAGE_ACCESS, metadata=PART)
    blocklisting: Blocklisting | None = None
    readmission: Readmission | None = field(default=None, metadata=stored_as("comeback"))
    # Only the commands read these three. `remarks` keeps them.
    last_beat: Moment | None = None
    last_reading: LastReading | None = None
    stranded: Stranded | None = None

    @property
    def key(self) -> str:
        return host_key(self.name)

    @property
    def subject(self) -> str:
        return self.name

    @property
    def is_cut_off(self) -> bool:
        """Or is being cut off, while it is not yet fenced."""
        return self.blocklisting is not None and self.blocklisting.instead_of_power

    def bounded(self) -> "Host":
        too_many = len(self.aggregates) > MOST_AGGREGATES
        return replace(self, aggregates=self.aggregates[:MOST_AGGREGATES]) if too_many else self

    def ordered(self, verb: Verb) -> Order | None:
        order = self.order
        return order if order and order.verb is verb and order.taken_at is not None else None

    def reset(self) -> "Host":
        """Without what belongs to one failure. Callers put a lost signal back, unless they retire it."""
        bare = replace(self, last_beat=None, last_reading=None, stranded=None)
        return replace(
            bare, incident=None, order=None, signals=Signals(), absence=Absence(), readmission=None
        )
