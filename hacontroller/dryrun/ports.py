"""`run --dry-run`: the production controller, behind ports that pass on reads and only log changes.

No wrapper forwards what it does not know, so a method added to a port cannot slip through.
"""

import threading
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from hacontroller.core.calls.ports import Ceph, Fencer, LastCheck
from hacontroller.core.model.facts import Blocklist, Power, PowerReading, Probing, Queue, Roster
from hacontroller.core.model.names import short_name
from hacontroller.dryrun.cloud import DryCloud, Say
from hacontroller.errors import Conflict
from hacontroller.ports import Entry, Heartbeats, Listing, Ports, Standing, Store


class DryRun:
    """Remembers what it has pretended, so that the decisions go on from there, even across a reload."""

    def __init__(self, ports: Ports, tell: Callable[[str, str, str], None]) -> None:
        self._say: Say = lambda subject, act: tell(subject, "", f"would {act}")
        self._store = _Store(ports.store)
        self._cloud = DryCloud(ports.cloud, self._say)
        self._off: set[str] = set()
        self._ceph = _Ceph(ports.ceph, self._say) if ports.ceph else None

    def wrap(self, ports: Ports) -> Ports:
        return Ports(
            ports.clock,
            self._store,
            _Heartbeats(ports.heartbeats, self._off, self._cloud),
            self._cloud,
            _Fencer(ports.fencer, self._off, self._say),
            ports.workers,
            _Broker() if ports.broker else None,
            self._ceph,
        )


class _Store:
    """A journal in memory, which it always leads. Whatever changes in the real one is copied over it."""

    def __init__(self, real: Store) -> None:
        self._real = real
        self._real_revision = 0
        self._entries: dict[str, Entry] = {}
        self._revision = 1
        self._name: str | None = None
        self._lock = threading.Lock()

    def campaign(self, name: str) -> Standing:
        listing = self._real.read(self._real_revision)
        if listing.revision != self._real_revision:  # which also has the heartbeats read again
            self.commit({key: entry.value for key, entry in listing.entries.items()}, {}, None)
        self._real_revision, self._name = listing.revision, name
        return Standing(name, 1, self._revision)

    def resign(self) -> None:
        self._name = None

    def leader(self) -> str | None:
        return self._name

    def read(self, after: int = 0) -> Listing:
        changed = {key: entry for key, entry in self._entries.items() if entry.revision > after}
        return Listing(changed, len(self._entries), self._revision)

    def commit(self, writes: Mapping[str, bytes | None], expect: Mapping[str, int], term: int | None) -> int:
        self.confirm(expect, 1)
        with self._lock:
            self._revision += 1
            for key, value in writes.items():
                if value is None:
                    self._entries.pop(key, None)
                else:
                    self._entries[key] = Entry(value, self._revision)
        return self._revision

    def confirm(self, expect: Mapping[str, int], term: int) -> None:
        with self._lock:
            for key, revision in expect.items():
                if self._entries.get(key, Entry(b"", 0)).revision != revision:
                    raise Conflict(f"{key} changed since it was read")


class _Heartbeats:
    """Once a host is really back, nothing more is pretended of its power or its guests."""

    def __init__(self, real: Heartbeats, off: set[str], cloud: DryCloud) -> None:
        self._real, self._off, self._cloud = real, off, cloud
        self._beating: set[str] = set()

    def read(self) -> Roster:
        roster = self._real.read()
        beating = set(map(short_name, roster.beating))
        if back := beating - self._beating:
            self._off -= back
            self._cloud.forget_guests_of(back)
        self._beating = beating
        return roster


class _Fencer:
    def __init__(self, real: Fencer, off: set[str], say: Say) -> None:
        self._real, self._off, self._say = real, off, say

    def levels(self) -> Mapping[str, tuple[str, ...]]:
        return self._real.levels()

    def status(self, name: str) -> PowerReading:
        reading = self._real.status(name)
        pretended = short_name(name) in self._off and reading.power is Power.ON
        return replace(reading, power=Power.OFF) if pretended else reading

    def survey(self, name: str) -> tuple[PowerReading, ...]:
        return self._real.survey(name)

    def power_off(self, name: str, last_check: LastCheck) -> PowerReading:
        """A device that gives no status would not have switched the host off either."""
        last_check()
        self._say(name, "power it off")
        self._off.add(short_name(name))
        return self.status(name)

    def power_on(self, name: str, last_check: LastCheck) -> PowerReading:
        last_check()
        self._say(name, "power it on")
        self._off.discard(short_name(name))
        return self.status(name)

    def probe(self, name: str) -> Probing:
        return self._real.probe(name)


class _Ceph:
    def __init__(self, real: Ceph, say: Say) -> None:
        self._real, self._say = real, say
        self._blocked: dict[str, bool] = {}  # by address, what was last pretended

    def blocklist(self) -> Blocklist:
        """A Ceph that gives no list would not have taken the change either."""
        real, pretended = self._real.blocklist(), self._blocked.copy()
        for address in pretended.keys() - real.listed:
            if not pretended[address]:  # really lifted, so a later entry is another
                self._blocked.pop(address, None)
        added = {address for address, blocked in pretended.items() if blocked}
        return Blocklist(
            real.listed.difference(pretended) | added, real.enforced.difference(pretended) | added
        )

    def block(self, addresses: Collection[str], last_check: LastCheck) -> None:
        last_check()
        self._say("ceph", f"blocklist {', '.join(sorted(addresses))}")
        self._blocked.update(dict.fromkeys(addresses, True))

    def unblock(self, addresses: Collection[str], last_check: LastCheck) -> None:
        last_check()
        self._say("ceph", f"take {', '.join(sorted(addresses))} off the blocklist")
        self._blocked.update(dict.fromkeys(addresses, False))


class _Broker:
    """Even a peek takes messages for a moment, and a real controller could then find the queue empty."""

    def peek(self, host: str) -> Queue:
        return Queue((), 0)

    def recall(self, host: str, message_ids: Collection[str], last_check: LastCheck) -> frozenset[str]:
        return frozenset()
