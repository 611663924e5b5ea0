"""What the outside world tells us, as plain values."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property

from hacontroller.core.model.claims import Claims


@dataclass(frozen=True)
class Roster:
    """The agents, by the names they gave, each with its host's boot id."""

    beating: Mapping[str, str]
    stopped_cleanly: Mapping[str, str]
    claims: Mapping[str, Claims] = field(default_factory=dict)  # an older agent makes none


class Power(Enum):
    ON = "on"
    OFF = "off"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class PowerReading:
    power: Power
    level: str = ""  # the fingerprint of the fencing level that answered
    detail: str = ""  # why, when the answer is not the one asked for
    remedy: str = ""  # what to change, where the cause is known
    unswitched: bool = False  # it follows a command that failed, or that the agent found no need to send


@dataclass(frozen=True)
class Probing:
    """What a host's other networks show."""

    probes: int  # how many are configured
    answer: str | None = None  # which one answered
    dump_age: float | None = None  # seconds since its crash kernel last announced a dump
    broken: str = ""  # why some could not be run, though another answered


@dataclass(frozen=True)
class Blocklist:
    """The range entries that hold one address, as `ipaddress` spells it. Ceph's own are not ranges."""

    listed: frozenset[str]
    enforced: frozenset[str]  # those of them that do not expire, and that every placement group knows of


@dataclass(frozen=True)
class ServiceSettings:
    forced_down: bool
    disabled: bool
    disabled_reason: str


@dataclass(frozen=True)
class Service:
    """A nova-compute service. Its `host` is the name that all our records use."""

    id: str
    host: str
    up: bool
    forced_down: bool
    disabled: bool
    disabled_reason: str
    reported_at: float | None  # Unix time by Nova's clock


@dataclass(frozen=True)
class ServiceList:
    """The services that stand for one machine each. Those of a down cell are absent."""

    services: tuple[Service, ...]
    taken_at: float  # Unix time by Nova's clock
    conductors_up: bool = False  # Nova lists conductors, and every one is up
    delayed: bool = False  # Nova waited for a cell that hangs, so the rows may be a minute old


@dataclass(frozen=True)
class Aggregate:
    name: str
    hosts: frozenset[str]
    metadata: Mapping[str, str]


@dataclass(frozen=True)
class Guest:
    id: str
    name: str
    host: str  # until a rebuild ends, this is still the source
    vm_state: str
    task_state: str | None
    boots_from_volume: bool = False
    has_ephemeral_disk: bool = True  # a root or data disk that is not a volume; swap does not count
    project_id: str = ""
    metadata: Mapping[str, str] = field(default_factory=dict)
    launched: bool = True  # it has run at some time
    was_powered: bool = True  # by Nova's last look, which for a dead host is from before it died
    flavor_name: str = ""
    flavor_specs: Mapping[str, str] = field(default_factory=dict)
    image_id: str = ""  # most guests that boot from a volume have none
    # Unix times by Nova's clocks. A rebuild sets both, and any change of its state or power the second.
    launched_at: float | None = field(default=None, compare=False)
    updated_at: float | None = field(default=None, compare=False)
    # It has an image and volumes, and a list does not show which is its root. It then counts as ephemeral.
    root_is_in_doubt: bool = False
    volume_ids: frozenset[str] = frozenset()
    has_swap: bool = False  # it lies where ephemeral disks do, and holds nothing that must be kept
    has_a_data_disk: bool = False  # its flavor gives it an ephemeral disk besides the root

    @property
    def is_rebuilding(self) -> bool:
        return (self.task_state or "").startswith("rebuild")

    @property
    def is_being_moved(self) -> bool:
        return (self.task_state or "").startswith(("migrating", "resize_"))


@dataclass(frozen=True)
class Image:
    name: str
    properties: Mapping[str, str]
    tags: frozenset[str]


@dataclass(frozen=True)
class ServerGroup:
    id: str
    policy: str  # affinity, anti-affinity, soft-affinity or soft-anti-affinity
    members: frozenset[str]


Resources = Mapping[str, int]  # by Placement's resource class


@dataclass(frozen=True)
class Room:
    """What is free on each host, disabled and dead ones too. One with no free memory may be absent."""

    free: Mapping[str, Resources]
    excluded: frozenset[str] = frozenset()  # the hosts that the scheduler passes by, for a trait

    @cached_property
    def alike(self) -> list[tuple[Resources, list[str]]]:
        """The hosts that have the same free, since a large cloud has many."""
        groups: dict[tuple[tuple[str, int], ...], tuple[Resources, list[str]]] = {}
        for host, free in self.free.items():
            groups.setdefault(tuple(free.items()), (free, []))[1].append(host)
        return list(groups.values())


@dataclass(frozen=True)
class Migration:
    """Nova's record of one move: an evacuation, a migration or a resize."""

    status: str
    destination: str | None
    updated_at: float | None = field(default=None, compare=False)  # Unix time by Nova's clock


OPEN_EVACUATION = frozenset({"accepted", "pre-migrating", "done"})  # what its source acts on at start-up
MUDDLED = Migration("muddled", None)  # for a guest with an open evacuation besides its newest


class Stage(Enum):
    """How far an evacuate request got, by the events of its instance action."""

    QUEUED = "queued"  # no event: no conductor has taken it
    SCHEDULING = "scheduling"  # `rebuild_server` began
    SCHEDULED = "scheduled"  # `rebuild_server` ended well: it is in its destination's queue
    UNSCHEDULED = "unscheduled"  # `rebuild_server` ended in an error
    REBUILDING = "rebuilding"  # `compute_rebuild_instance` began
    FAILED = "failed"  # `compute_rebuild_instance` ended in an error
    FINISHED = "finished"  # `compute_rebuild_instance` ended well


DISK_NOT_SEEN = "InvalidSharedStorage"  # how the error of a destination on other storage begins


@dataclass(frozen=True)
class Request:
    """One evacuate call that Nova accepted, ours or anyone's."""

    id: str
    stage: Stage
    destination: str | None = None  # known here only once that host began
    error: str = ""
    failed_before_start: bool = False  # Nova's record of the failure shows that no copy was left running

    @property
    def was_never_placed(self) -> bool:
        """The scheduler said no, or said nothing. Any other error may have come after the message left."""
        errors = ("NoValidHost", "MessagingTimeout")
        return self.stage is Stage.UNSCHEDULED and any(error in self.error for error in errors)

    @property
    def may_claim_late(self) -> bool:
        """A scheduler that did not answer in time may still claim a host, which nothing then frees."""
        return self.stage is Stage.UNSCHEDULED and "MessagingTimeout" in self.error

    @property
    def may_have_arrived(self) -> bool:
        """Its host may have told Nova that it has the guest. If that call times out, the request fails."""
        return self.stage is Stage.REBUILDING or (self.stage is Stage.FAILED and not self.failed_before_start)

    @property
    def may_be_queued(self) -> bool:
        """For a host that has not begun it. Nova does not say which."""
        placed = (Stage.SCHEDULING, Stage.SCHEDULED, Stage.UNSCHEDULED)
        return self.stage in placed and not self.was_never_placed


@dataclass(frozen=True)
class Trace:
    """One guest in full. The fields are read in this order, so each is as new as the one before."""

    requests: tuple[Request, ...]  # oldest first
    allocated_on: frozenset[str]  # the hosts on which Placement holds capacity for it
    guest: Guest | None  # None once it is deleted
    needs: Resources = field(default_factory=dict)  # what it holds on one host; empty if it holds nothing
    migration: Migration | None = None  # its newest, if that is open and its task or allocations show it
    stopped_by_a_user: bool = False  # the last start or stop was a stop, and not one that Nova made itself
    stopped_by_nova_age: float | None = None  # seconds by Nova's clock, if that stop was Nova's own
    migrated_since_evacuation: bool = False  # a migration or resize was asked for after the last evacuation
    started_since_evacuation: bool = False  # a user's last start or stop since then was a start
    evacuated_after_a_move: bool = False  # with no start between the two, and no start or move since
    may_lack_a_disk: bool = False  # a resize may not have made one, and no start has needed them all since


@dataclass(frozen=True)
class Contents:
    """One host in full. The fields are read in this order, so that the quickest and gravest is the newest."""

    guests: Mapping[str, Guest]
    allocations: Mapping[str, Resources]  # by consumer; empty if the host has too many providers to read
    evacuated: frozenset[str]  # the guests that have an evacuation record from this host, in any state


class Landing(Enum):
    """The ways to ask Nova for an evacuation."""

    AS_IT_WAS = "as it was"  # running or stopped as before, and running from ERROR
    DISK_CHECKED = "disk checked"  # the same, but the destination refuses unless it sees the disk


@dataclass(frozen=True)
class Message:
    """A request about one guest, waiting in a nova-compute's queue."""

    id: str  # the same at each reading
    method: str
    guest: str
    request: str


@dataclass(frozen=True)
class Queue:
    messages: tuple[Message, ...]  # oldest first
    consumers: int  # while there is one, it may hold messages that do not show here
    exists: bool = True  # RabbitMQ may have dropped it, or we ask the wrong one. So nothing is known.
