"""The record of one guest in one incident. Each part says which module of `guests/` keeps it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from hacontroller.core.model.records import PART, Moment, Record, stored_as
from hacontroller.core.model.states import IN_FLIGHT, GuestState

EVACUATIONS = "evacuations/"
MOST_KNOWN = 8
# Of those that are still queued. None may be dropped, so `may_evacuate` sends no guest that has this many.
# Of the others, only the last `MOST_KNOWN` are kept when one is added.
MOST_ABANDONED = 32
MOST_SETBACKS = 10
MOST_NEEDS = 64
MOST_RUNS = 10


def evacuation_key(incident_id: str, guest_id: str) -> str:
    return f"{EVACUATIONS}{incident_id}/{guest_id}"


@dataclass(frozen=True)
class Need:
    resource: str
    amount: int


@dataclass(frozen=True)
class Profile:
    """What decides its turn and where it fits. `records` reads it from Nova."""

    project: str = ""
    priority: int = 0
    restart_group: str = ""
    needs: tuple[Need, ...] = ()

    @property
    def resources(self) -> dict[str, int]:
        return {need.resource: need.amount for need in self.needs}


@dataclass(frozen=True)
class Attempt:
    """The intent to send one request, with what is needed to tell its traces from older ones."""

    at: float
    allocated_before: tuple[str, ...]
    lands_running: bool
    begun_by_boot: str = ""  # the destination had begun the rebuild while this boot of it still beat
    disk_copied: bool = False  # an operator has answered the alert about its disk since
    down_before: tuple[str, ...] = ()  # those of `allocated_before` that the scheduler could not choose


@dataclass(frozen=True)
class Abandoned:
    """A request about the guest that was left with a dead host."""

    host: str
    request: str  # empty for one of its owner's, on the source
    at: float  # when it was left there, or seen to be gone
    absence: float | None  # when that host's absence began, which only names the absence
    queued: bool  # it may still wait in that host's queue
    copy_in_boot: str = ""  # that host acted on it in this boot, and failed too late to rule out a copy
    purged: bool = False  # an operator has vouched, since it was left there, that the queue was purged


@dataclass(frozen=True)
class Requests:
    """What Nova has been asked. `preflight` adds an attempt, `retries` ends it, and `recall` clears up."""

    attempt: Attempt | None = None  # the latest
    # The newest that can no longer start the guest. Nor can any request that is older than one of these.
    known: tuple[str, ...] = field(default=(), metadata=stored_as("known_requests"))
    abandoned: tuple[Abandoned, ...] = ()


@dataclass(frozen=True)
class Setback:
    """Rebuilds that failed alike on one destination."""

    host: str
    error: str
    count: int
    at: float


@dataclass(frozen=True)
class Retry:
    """When and how it is tried again. `retries` keeps it."""

    attempts: int = 0
    not_before: float = 0
    setbacks: tuple[Setback, ...] = ()  # the newest comes last
    shared_cause: bool = False  # its last failure was one that many hosts share
    needs_capacity: bool = field(default=False, metadata=stored_as("waits_for_room"))
    needs_every_host: bool = False  # it was refused while nearly full hosts were excluded
    places_seen: int | None = None  # while it waits for capacity: it is tried again when there are more
    spare: str = ""  # the last spare that was enabled after the scheduler had refused it
    reset_from: str = ""  # the state or task for which alone Nova refused it
    send_to: str | None = None  # set only by older controllers: a host that must get the next request


@dataclass(frozen=True)
class Run:
    """A time for which it ran again. `run_times` keeps it."""

    began: Moment
    ended: Moment | None = None  # if its host went down again in the same incident


@dataclass(frozen=True, kw_only=True)
class Evacuation(Record):
    incident: str
    guest: str
    name: str
    source: str
    wants_running: bool
    state: GuestState = GuestState.PENDING
    destination: str | None = None  # of the request under way, or where it arrived. None after a failure.
    retries: int = 0  # of its incident, that it has taken up
    may_have_run: bool = False  # it was first seen off after a reboot or shutdown, which may be the cause
    is_bare: bool = False  # what it is owed has not been read from Nova yet
    had_left_for: str = ""  # it had arrived there, and Nova has since put it back on its source
    ran_twice: bool = False  # and a copy that Nova does not know of may still run
    disk_was_unseen: bool = False  # by a destination. It outlasts a retry, which forgets the setbacks.
    disk_copied: bool = False  # as in `Attempt`, for a guest that has none
    may_be_claimed_late: bool = False  # for an ended request, so a new allocation may not be the latest's
    may_be_rebound: bool = False  # a rebuild began, and may have left its ports and volumes on that host
    awaits_a_write: bool = False  # it was started, and has not been seen to write to a disk since
    leave_alone: bool = False  # not even started when its host returns
    runs: tuple[Run, ...] = ()
    profile: Profile = field(default=Profile(), metadata=PART)
    requests: Requests = field(default=Requests(), metadata=PART)
    retry: Retry = field(default=Retry(), metadata=PART)

    @property
    def key(self) -> str:
        return evacuation_key(self.incident, self.guest)

    @property
    def subject(self) -> str:
        return self.name or self.guest

    @property
    def has_been_sent(self) -> bool:
        """It is on its way from its source, or has left."""
        return self.state in IN_FLIGHT or bool(self.destination)

    @property
    def may_still_leave(self) -> bool:
        return self.destination is None or self.state is GuestState.PENDING or self.state in IN_FLIGHT

    def with_cleared(self, cleared: Mapping[Abandoned, Abandoned]) -> "Evacuation":
        """Until it has left, its owner can ask again. So such a request is forgotten, and looked for anew."""
        kept = (
            cleared.get(each, each)
            for each in self.requests.abandoned
            if each not in cleared or each.request or not self.may_still_leave
        )
        return replace(self, requests=replace(self.requests, abandoned=tuple(kept)))

    def bounded(self) -> "Evacuation":
        known, setbacks, needs = self.requests.known, self.retry.setbacks, self.profile.needs
        if len(self.runs) > MOST_RUNS:
            return replace(self, runs=self.runs[-MOST_RUNS:]).bounded()
        if len(known) <= MOST_KNOWN and len(setbacks) <= MOST_SETBACKS and len(needs) <= MOST_NEEDS:
            return self
        return replace(
            self,
            requests=replace(self.requests, known=known[-MOST_KNOWN:]),
            retry=replace(self.retry, setbacks=setbacks[-MOST_SETBACKS:]),
            profile=replace(self.profile, needs=needs[:MOST_NEEDS]),
        )
