"""Everything the controller asks of the world. `adapters` and `sim` each implement these."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from hacontroller.core.calls.call import Call, Outcome
from hacontroller.core.calls.ports import Broker, Ceph, Cloud, Fencer
from hacontroller.core.model.facts import (
    Roster,
)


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


class Workers(Protocol):
    def start(self, call: Call[Any], job: Callable[[], Outcome], deliver: Callable[[Outcome], None]) -> None:
        """Run a slow call off the loop, and deliver what came of it."""

    def drop_waiting(self) -> None:
        """Forget the calls that still wait for a thread. Those that have begun run to their deadlines."""


@dataclass(frozen=True)
class Ports:
    clock: Clock
    store: Store
    heartbeats: Heartbeats
    cloud: Cloud
    fencer: Fencer
    workers: Workers
    broker: Broker | None = None
    ceph: Ceph | None = None
