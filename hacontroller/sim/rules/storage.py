"""How a host that has lost its storage is treated, and when one is cut off from Ceph."""

from hacontroller.sim.agents import MOST_FAILING_SECONDS
from hacontroller.sim.machines import Bmc, Machine
from hacontroller.sim.rules.base import Rules
from hacontroller.sim.simulation import Simulation
from hacontroller.sim.stored import is_cut_off

_TELL_SECONDS = MOST_FAILING_SECONDS + 10
_DISABLE_SECONDS = _TELL_SECONDS + 45


class StorageRules(Rules):
    def __init__(self, sim: Simulation) -> None:
        super().__init__(sim)
        self._unsteady_at: dict[str, float] = {}
        self._widespread_at = 0.0

    def second_passes(self) -> None:
        sim, ceph, now = self.sim, self.sim.ceph, self.sim.timeline.now
        ceph.stopped_at = now if ceph.is_stopped else ceph.stopped_at
        lacking = [each for each in sim.machines.values() if not each.has_storage or each.is_blocklisted]
        broken = sim.agents.with_a_broken_check if sim.agents else ()
        if ceph.is_stopped or broken or len(lacking) > 1 or not all(m.beats for m in sim.machines.values()):
            self._widespread_at = now
        for machine in sim.machines.values():
            if self.host(machine.name).get("state") != "up" or not (machine.beats and machine.runs_nova):
                self._unsteady_at[machine.name] = now
        for machine in sim.machines.values() if ceph.is_stopped else lacking:
            if now - ceph.lost_at.get(machine.name, -2) > 1.5:
                ceph.lost_since[machine.name] = now
            ceph.lost_at[machine.name] = now
            self._require_care(machine)

    def _require_care(self, machine: Machine) -> None:
        name, now = machine.name, self.sim.timeline.now
        since = max(self.sim.ceph.lost_since[name], self._unsteady_at.get(name, 0), self.referee.troubled_at)
        since = max(since, self.sim.agents.passed_at(name) if self.sim.agents else 0)
        is_told = now - since < _TELL_SECONDS or self.host(name)["alert"]
        self.referee.require(is_told, 3, f"{name} has lost its storage, and no alert says so")
        is_alone = now - max(since, self._widespread_at) > _DISABLE_SECONDS
        is_open = is_alone and not (self.sim.nova.services[name].disabled or self.referee.expects_bugs)
        self.referee.require(not is_open, 3, f"{name} has lost its storage, and still gets new guests")

    def powers_off(self, machine: Machine) -> None:
        if (self.host(machine.name).get("order") or {}).get("for_storage"):
            now, ceph = self.sim.timeline.now, self.sim.ceph
            is_down = ceph.is_stopped and now - ceph.lost_since.get(machine.name, now) < _TELL_SECONDS
            self.referee.require(not is_down, 2, f"{machine.name} was powered off while Ceph was down")

    def blocks(self, machine: Machine) -> None:
        host = self.host(machine.name)
        is_recorded = bool(host.get("blocklisting")) or self.referee.records_were_lost
        self.referee.require(is_recorded, 2, f"{machine.name} was blocklisted, with no intent on its record")
        was_tried = machine.name in self.referee.tried_to_power_off or not is_cut_off(host)
        self.referee.require(was_tried, 1, f"{machine.name} was cut off before its power was tried")

    def disables(self, host: str) -> None:
        if self.host(host).get("disabled_for_maintenance"):
            return
        agents, lost_at = self.sim.agents, self.sim.ceph.lost_at.get(host, -_TELL_SECONDS)
        is_misled = agents is not None and host in agents.with_a_broken_check
        has_lost_it = self.sim.timeline.now - lost_at < _TELL_SECONDS
        self.referee.require(has_lost_it or is_misled, 3, f"{host} was disabled, and has its storage")

    def complaints_at_the_end(self) -> list[str]:
        """Another machine's device cannot show that a host is off, so that host rightly stays listed."""
        return [
            f"{name} is still blocklisted"
            for name, each in self.sim.machines.items()
            if self.sim.ceph.lists(each) and (each.powered or each.bmc is not Bmc.ANOTHER_MACHINES)
        ]
