"""The moments at which a set of rules is consulted."""

from typing import TYPE_CHECKING

from hacontroller.core.model.facts import ServiceSettings
from hacontroller.sim.machines import Machine
from hacontroller.sim.nova_state import GuestRow, RequestRow
from hacontroller.sim.stored import Stored

if TYPE_CHECKING:
    from hacontroller.sim.simulation import Simulation


class Rules:
    def __init__(self, sim: "Simulation") -> None:
        self.sim, self.referee, self.stored = sim, sim.referee, sim.referee.stored
        sim.referee.more_rules.append(self)

    def host(self, name: str) -> Stored:
        return self.stored.get(f"hosts/{name}", {})

    def second_passes(self) -> None:
        pass

    def record_written(self, key: str, before: Stored | None, after: Stored, size: int) -> None:
        pass

    def powers_off(self, machine: Machine) -> None:
        pass

    def blocks(self, machine: Machine) -> None:
        pass

    def disables(self, host: str) -> None:
        pass

    def starts(self, guest: GuestRow) -> None:
        pass

    def sets_service(self, host: str, settings: ServiceSettings) -> None:
        pass

    def evacuates(self, guest: GuestRow) -> None:
        pass

    def host_is_picked(self, host: str, request: RequestRow, choices: list[str]) -> None:
        pass

    def complaints_at_the_end(self) -> list[str]:
        return []
