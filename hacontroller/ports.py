"""Everything the controller asks of the world. `adapters` and `sim` each implement these."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from hacontroller.core.calls import Call, Outcome
from hacontroller.core.facts import Aggregate, Census, Guest, Landing, PowerReading, Roster, Service, Trace

# An adapter calls this once it has all it needs to send (a token, say), and sends straight after.
# It raises NotSent if the call is no longer wanted.
LastCheck = Callable[[], None]


class Clock(Protocol):
    def monotonic(self) -> float: ...

    def wall(self) -> float: ...


class Heartbeats(Protocol):
    def read(self) -> Roster:
        """Raises Unavailable, and never mistakes trouble for an empty group."""


@dataclass(frozen=True)
class Standing:
    leader: str | None
    term: int | None  # set only while the caller leads; the leader key's create revision
    revision: int  # of all of etcd: while it stands still, no record and no membership has changed


@dataclass(frozen=True)
class Entry:
    value: bytes
    revision: int


@dataclass(frozen=True)
class Listing:
    entries: Mapping[str, Entry]
    total: int  # counts unchanged keys too, which is how a reader notices deletions
    revision: int


class Store(Protocol):
    """The journal's keys and the election. Each method raises Unavailable if etcd is in trouble."""

    def campaign(self, name: str) -> Standing:
        """Renew our leadership, or take it if it is free. It lapses unless this keeps being called."""

    def resign(self) -> None: ...

    def leader(self) -> str | None: ...

    def read(self, after: int = 0) -> Listing:
        """One consistent view of the journal's keys that were written after a revision."""

    def commit(self, writes: Mapping[str, bytes | None], expect: Mapping[str, int], term: int | None) -> int:
        """Write all or nothing, and return the new revision. None deletes a key.

        `expect` maps keys to their revisions, with 0 for absent; a mismatch raises Conflict.
        Raises Deposed unless `term` is current. An operator's command has no term.
        """

    def confirm(self, expect: Mapping[str, int], term: int) -> None:
        """Raise as `commit` would, and write nothing. Safe to call from any thread."""


class Cloud(Protocol):
    """Nova and Placement. Each call has a deadline, and raises Unavailable or Refused."""

    def census(self) -> Census: ...

    def aggregates(self) -> tuple[Aggregate, ...]: ...

    def guests_on(self, service: Service) -> tuple[Guest, ...]:
        """Every project's guests on that host. An answer that may be partial raises instead."""

    def trace(self, guest_id: str, known_requests: Collection[str]) -> Trace:
        """Leaves out the known requests, which saves a call for each."""

    def mark_down(self, service: Service, reason: str, last_check: LastCheck) -> None:
        """Force the service down and disable it, in one call."""

    def evacuate(self, guest_id: str, landing: Landing, last_check: LastCheck) -> str:
        """Send exactly one request, and return its id. Only NotSent and Refused mean it took no effect."""

    def set_running(self, guest_id: str, running: bool, last_check: LastCheck) -> None:
        """Start or stop a guest."""


class Fencer(Protocol):
    """The fence devices, by their names in the devices file. Trouble reads as UNKNOWN."""

    def levels(self) -> Mapping[str, tuple[str, ...]]:
        """Each host's levels, as fingerprints that change when a level points at another device."""

    def status(self, name: str) -> PowerReading:
        """The answer of the first level that has one."""

    def survey(self, name: str) -> tuple[PowerReading, ...]:
        """The answer of every level."""

    def power_off(self, name: str, last_check: LastCheck) -> PowerReading:
        """Try each level in turn. OFF is only ever a read-back, never a command's own word."""


class Workers(Protocol):
    def start(self, call: Call[Any], job: Callable[[], Outcome], deliver: Callable[[Outcome], None]) -> None:
        """Run a slow call off the loop, and deliver what came of it."""


@dataclass(frozen=True)
class Ports:
    clock: Clock
    store: Store
    heartbeats: Heartbeats
    cloud: Cloud
    fencer: Fencer
    workers: Workers
