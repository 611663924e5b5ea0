"""Ceph's blocklist, and what it does to the guests of a host."""

import math
from collections.abc import Callable, Collection
from enum import Enum
from typing import TYPE_CHECKING

from hacontroller.core.calls.ports import LastCheck
from hacontroller.core.model.facts import Blocklist
from hacontroller.errors import Unavailable
from hacontroller.sim.machines import Machine

if TYPE_CHECKING:
    from hacontroller.sim.process import Process
    from hacontroller.sim.simulation import Simulation

_TIMEOUT = 10
_LATEST_ARRIVAL_SECONDS = 25
_LATE_NEWS_SECONDS = 16


class CephTrouble(Enum):
    OUT_OF_REACH = "is out of the controllers' reach"
    STOPPED = "has stopped"
    DELAYS_CALLS = "takes calls long after they have timed out"
    LOSES_REPLIES = "takes calls, and loses the replies"
    OSD_LAGS = "has an OSD that gets no new map"


def address_of(host: str) -> str:
    return f"198.51.100.{host.removeprefix('compute')}"


class SimCeph:
    def __init__(self, sim: "Simulation") -> None:
        self.troubles: set[CephTrouble] = set()
        self.listed: set[str] = set()
        self.lost_since: dict[str, float] = {}  # of each host's latest loss of storage
        self.lost_at: dict[str, float] = {}
        self.stopped_at = -math.inf
        self._held_at: dict[str, float] = {}
        self._sim = sim

    @property
    def is_stopped(self) -> bool:
        return CephTrouble.STOPPED in self.troubles

    def lists(self, machine: Machine) -> bool:
        return address_of(machine.name) in self.listed

    def has_held(self, machine: Machine) -> bool:
        """Now, or until someone removed the entry a moment ago."""
        lately = self._sim.timeline.now - self._held_at.get(machine.name, -math.inf) < _LATE_NEWS_SECONDS
        return machine.is_blocklisted or lately

    def change(self, addresses: Collection[str], listed: bool) -> None:
        self.listed = self.listed | set(addresses) if listed else self.listed - set(addresses)
        self._spread()

    def _spread(self) -> None:
        """One OSD that lags is enough for an old copy to write."""
        is_behind = False
        for machine in self._sim.machines.values():
            if machine.is_blocklisted and not self.lists(machine):
                self._let_in(machine)
            elif self.lists(machine) and not machine.is_blocklisted:
                is_behind = CephTrouble.OSD_LAGS in self.troubles
                if not is_behind:
                    self._turn_away(machine)
        if is_behind:
            self._sim.timeline.after(1, self._spread)

    def _turn_away(self, machine: Machine) -> None:
        machine.is_blocklisted = True
        machine.frozen |= {guest for guest in machine.running if self._sim.nova.guests[guest].is_on_ceph}
        machine.running -= machine.frozen

    def _let_in(self, machine: Machine) -> None:
        """An old copy that still runs writes again."""
        machine.is_blocklisted, self._held_at[machine.name] = False, self._sim.timeline.now
        for guest in sorted(machine.frozen):
            self._sim.referee.guest_starts(self._sim.nova.guests[guest], machine)
        machine.running |= machine.frozen
        machine.frozen.clear()

    def complaint_of_fencing(self, machine: Machine) -> str | None:
        """Of a live host, for its storage."""
        now, seconds = self._sim.timeline.now, self._sim.policy.lost_storage_seconds
        if not seconds:
            return "nobody chose to fence for lost storage"
        if now - self.stopped_at < seconds and now - self.lost_since.get(machine.name, now) < seconds:
            return "Ceph itself was down"
        if now - self.lost_at.get(machine.name, -math.inf) > _LATE_NEWS_SECONDS:
            return "it has its storage"
        return "its storage was lost only lately" if now - self.lost_since[machine.name] < seconds else None


class SimCephClient:
    """`ports.Ceph`."""

    def __init__(self, process: "Process") -> None:
        self._process, self._sim, self._ceph = process, process.sim, process.sim.ceph

    def blocklist(self) -> Blocklist:
        self._reach()
        behind = {
            address_of(name) for name, machine in self._sim.machines.items() if not machine.is_blocklisted
        }
        return Blocklist(frozenset(self._ceph.listed), frozenset(self._ceph.listed - behind))

    def block(self, addresses: Collection[str], last_check: LastCheck) -> None:
        last_check()
        for name, machine in self._sim.machines.items():
            if address_of(name) in addresses:
                self._sim.referee.blocks(self._process, machine)
        self._write(lambda: self._ceph.change(addresses, listed=True))

    def unblock(self, addresses: Collection[str], last_check: LastCheck) -> None:
        last_check()
        self._sim.referee.acts(self._process)
        self._write(lambda: self._ceph.change(addresses, listed=False))

    def _reach(self) -> None:
        if self._ceph.is_stopped or CephTrouble.OUT_OF_REACH in self._ceph.troubles:
            self._process.spend(_TIMEOUT)
            raise Unavailable("no monitor answered in time")
        self._process.spend(0.3)

    def _write(self, write: Callable[[], None]) -> None:
        troubles = self._ceph.troubles
        self._process.risk_a_crash()
        self._reach()
        if CephTrouble.DELAYS_CALLS in troubles:
            self._sim.timeline.after(self._sim.dice.uniform(1, _LATEST_ARRIVAL_SECONDS), write)
        else:
            write()
        self._process.risk_a_crash()
        if troubles & {CephTrouble.DELAYS_CALLS, CephTrouble.LOSES_REPLIES}:
            self._process.spend(_TIMEOUT)
            raise Unavailable("Ceph's reply was lost")
