"""Maintenance never expires early or on a dead host, and what an admin has disabled stays disabled."""

import math

from hacontroller.core.model.facts import ServiceSettings
from hacontroller.sim.rules.base import Rules
from hacontroller.sim.simulation import Simulation
from hacontroller.sim.stored import Stored

ADMINS_REASON = "the admin's own"
_UNSEEN_SECONDS = 15  # a dead host's key lingers, and a decision takes a moment to be written
_RACE_SECONDS = 120  # Nova has no conditional write, and both our reading and our call may be held up


class MaintenanceRules(Rules):
    def __init__(self, sim: Simulation) -> None:
        super().__init__(sim)
        self._expires_at: dict[str, float] = {}
        self._beat_at: dict[str, float] = {}
        self._admins_since: dict[str, float] = {}

    def second_passes(self) -> None:
        now = self.sim.timeline.now
        self._beat_at |= {name: now for name, machine in self.sim.machines.items() if not machine.is_dead}
        self._admins_since = {
            name: self._admins_since.get(name, now)
            for name, row in self.sim.nova.services.items()
            if row.disabled_reason == ADMINS_REASON
        }

    def record_written(self, key: str, before: Stored | None, after: Stored, size: int) -> None:
        if not key.startswith("hosts/"):
            return
        name, now, terms = after["name"], self.sim.timeline.now, after.get("maintenance")
        if not self.referee.is_writing:
            if terms and terms["counted_at"] is None:
                left = terms["seconds_left"]
                self._expires_at[name] = math.inf if left is None else now + left
        elif before and before.get("in_maintenance") and not after["in_maintenance"]:
            is_due = now >= self._expires_at.get(name, math.inf) - 0.01 or self.referee.records_were_lost
            self.referee.require(is_due, 2, f"the maintenance of {name} was ended early")
            is_alive = now - self._beat_at.get(name, -math.inf) <= _UNSEEN_SECONDS
            self.referee.require(is_alive, 2, f"the maintenance of {name} expired while it was down")

    def disables(self, host: str) -> None:
        self._leaves_the_admins_alone(host, "disabled anew")

    def sets_service(self, host: str, settings: ServiceSettings) -> None:
        if not (settings.disabled or self.sim.nova.services[host].forced_down):
            self._leaves_the_admins_alone(host, "enabled")

    def _leaves_the_admins_alone(self, host: str, what: str) -> None:
        since = max(self._admins_since.get(host, math.inf), self.referee.troubled_at)
        is_a_race = self.sim.timeline.now - since < _RACE_SECONDS
        self.referee.require(is_a_race, 3, f"{host} was {what}, though an admin had disabled it")
