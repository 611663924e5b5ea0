"""Agents that also watch their hosts' storage and guests."""

import math
from typing import TYPE_CHECKING

from hacontroller.core.model.claims import Checks, Claims, Crash
from hacontroller.sim.ceph import address_of
from hacontroller.sim.machines import Machine

if TYPE_CHECKING:
    from hacontroller.sim.simulation import Simulation

STORAGE = "ceph"
LEAST_FAILING_SECONDS, MOST_FAILING_SECONDS = 10, 40  # until three runs of a check have failed


class SimAgents:
    def __init__(self, sim: "Simulation", ephemeral_disks_on_ceph: bool = True, checks: int = 2) -> None:
        """Guests that are booted later have no disk on Ceph."""
        self.with_a_broken_check: set[str] = set()
        self.with_hung_libvirt: set[str] = set()
        self.false_crashes: dict[str, tuple[Crash, ...]] = {}
        self.false_addresses: dict[str, str] = {}
        self._sim, self._on_ceph, self._checks = sim, ephemeral_disks_on_ceph, checks
        self._failing_seconds = {
            name: sim.dice.uniform(LEAST_FAILING_SECONDS, MOST_FAILING_SECONDS) for name in sim.machines
        }
        self._passed: dict[str, tuple[int, float]] = {}  # in which boot, and when
        sim.agents, sim.etcd.claims_of = self, self._claims_of
        for guest in sim.nova.guests.values():
            volumes_are = all("@ceph#" in backend for backend in guest.volume_backends)
            guest.is_on_ceph = volumes_are and (guest.boots_from_volume or ephemeral_disks_on_ceph)

    def passed_at(self, host: str) -> float:
        return self._passed.get(host, (0, 0))[1]

    def _claims_of(self, machine: Machine) -> Claims:
        name = machine.name
        addresses = {address_of(name), self.false_addresses.get(name, address_of(name))}
        sees = name not in self.with_hung_libvirt
        crashes = (*machine.crashes.values(), *self.false_crashes.get(name, ()))
        checks = {STORAGE: self._check(machine)}
        return Claims(
            str(machine.boots), tuple(sorted(addresses)), self._on_ceph, checks, crashes if sees else (), sees
        )

    def _check(self, machine: Machine) -> Checks:
        name, now = machine.name, self._sim.timeline.now
        if machine.has_storage and not machine.is_blocklisted and not self._sim.ceph.is_stopped:
            self._passed[name] = machine.boots, now
        boot, passed_at = self._passed.get(name, (0, -math.inf))
        if boot != machine.boots:
            return Checks(never_passed=self._checks)
        if now - passed_at > self._failing_seconds[name]:
            return Checks(failing=self._checks)
        broken = name in self.with_a_broken_check
        return Checks(passing=self._checks - broken, failing=int(broken))
