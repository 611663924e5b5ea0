"""How hosts are treated: which keep their power, which stay enabled, and how soon a dead one is noticed."""

import math

from hacontroller.core.model.facts import ServiceSettings
from hacontroller.sim import alerts
from hacontroller.sim.etcd import agent_name
from hacontroller.sim.machines import Machine, Trouble
from hacontroller.sim.nova_state import GuestRow
from hacontroller.sim.rules.base import Rules
from hacontroller.sim.simulation import Simulation
from hacontroller.sim.stored import Stored, of_guest, of_kind

_HUNG_SECONDS = 120
_UNSEEN_SECONDS = 10  # in which a mark-down that lands late may not have been read


class HostRules(Rules):
    def __init__(self, sim: Simulation) -> None:
        super().__init__(sim)
        self._came_back: dict[str, int] = {}  # returning hosts that a leader saw beat, and in which boot
        self._maintenance_ended: dict[str, float] = {}
        self._up_at: dict[str, float] = {}  # when each was last not forced down
        self._useless_spares: set[str] = set()

    def powers_off(self, machine: Machine) -> None:
        is_away = (
            self.host(machine.name).get("absent_since") and self.sim.nova.services[machine.name].forced_down
        )
        if self._stopped_cleanly(machine) and not is_away:
            self.referee.require(False, 2, f"{machine.name} was powered off, though it shut down cleanly")

    def starts(self, guest: GuestRow) -> None:
        """Its owner's delete would free volumes that it writes to."""
        row, record = self.sim.nova.services[guest.host], self.host(guest.host)
        is_staying = any(each["state"] == "staying" for each in of_guest(self.stored, guest.id))
        is_theirs = (record.get("service_before") or {}).get("forced_down")
        is_news = self.sim.timeline.now - self._up_at.get(guest.host, -math.inf) < _UNSEEN_SECONDS
        if row.forced_down and is_staying and not (is_theirs or is_news or self.referee.records_were_lost):
            self.referee.require(False, 1, f"{guest.name} was started on {guest.host}, which is forced down")

    def _stopped_cleanly(self, machine: Machine) -> bool:
        return machine.stopped_cleanly and agent_name(machine.name) in self.sim.etcd.data.clean_stops

    def record_written(self, key: str, before: Stored | None, after: Stored, size: int) -> None:
        if not key.startswith("hosts/"):
            return
        machine = self.sim.machines[after["name"]]
        if before and before.get("in_maintenance"):
            self._maintenance_ended[machine.name] = self.sim.timeline.now
        if after["state"] != "returning":
            self._came_back.pop(machine.name, None)
        elif self.referee.is_writing and self.sim.etcd.shows_this_boot(machine):
            self._came_back[machine.name] = machine.boots
        if after["alert"] and self._stopped_cleanly(machine) and alerts.says_only_the_agent_stopped(after):
            self.referee.require(
                False, 3, f"{machine.name} shut down cleanly, and its alert blames the agent"
            )

    def second_passes(self) -> None:
        up = (name for name, row in self.sim.nova.services.items() if not row.forced_down)
        self._up_at |= dict.fromkeys(up, self.sim.timeline.now)
        for name, boots in self._came_back.items():
            machine = self.sim.machines[name]
            if machine.boots == boots and Trouble.HUNG in machine.troubles:
                ours_since = self._maintenance_ended.get(name, 0)
                since = max(self.sim.etcd.beat_at[name], self.referee.troubled_at, ours_since)
                is_late = self.sim.timeline.now - since > _HUNG_SECONDS
                host = self.host(name)
                may_be_booting = (host.get("comeback") or {}).get("restarts")  # after a power-off of ours
                excused = self.referee.records_were_lost or host.get("in_maintenance") or may_be_booting
                self.referee.require(
                    excused or not is_late, 3, f"{name} came back and hung, and is not suspected"
                )

    def sets_service(self, host: str, settings: ServiceSettings) -> None:
        row, spare = self.sim.nova.services[host], self.sim.policy.spare_reason
        if row.forced_down or settings.forced_down:
            return
        if settings.disabled and not row.disabled and settings.disabled_reason != spare:
            is_up = self.host(host).get("state") == "up"
            self.referee.require(not is_up, 3, f"{host} was disabled, though it is up")
        if row.disabled_reason == spare and not settings.disabled:
            machines = self.sim.machines
            records = of_kind(self.stored, "evacuations/")
            zones = {machines[record["source"]].zone for record in records}
            # In a cloud that is full, nothing shows whether a guest is tied to its zone.
            if zones and machines[host].zone not in zones and not any(map(alerts.finds_no_capacity, records)):
                self._useless_spares.add(host)

    def complaints_at_the_end(self) -> list[str]:
        return [
            f"{name} is a spare no longer, though no guest of its zone needed it"
            for name in sorted(self._useless_spares)
            if not self.sim.nova.services[name].disabled and not self.referee.records_were_lost
        ]
