"""The simulated BMCs, probes and crash kernels."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from hacontroller.core.model.facts import Power, PowerReading, Probing
from hacontroller.ports import LastCheck
from hacontroller.sim.machines import Bmc, Machine, Trouble

if TYPE_CHECKING:
    from hacontroller.sim.process import Process

_BMC_TIMEOUT = 20


class SimFencer:
    """`ports.Fencer`. The devices file spells each host in capitals."""

    def __init__(self, process: "Process") -> None:
        self._process = process
        self._machines = {name.upper(): machine for name, machine in process.sim.machines.items()}

    def levels(self) -> Mapping[str, tuple[str, ...]]:
        return {name: (f"bmc of {name}",) for name in self._machines}

    def status(self, name: str) -> PowerReading:
        machine = self._machines[name]
        process = self._process
        process.spend({Bmc.UNREACHABLE: _BMC_TIMEOUT, Bmc.SLOW: 6}.get(machine.bmc, 0.3))
        process.device_calls.append((machine.name, process.sim.timeline.now, process.monotonic()))
        if machine.bmc is Bmc.UNREACHABLE:
            return PowerReading(Power.UNKNOWN, detail="the BMC does not answer")
        return PowerReading(Power.ON if _reads_on(machine) else Power.OFF, f"bmc of {name}")

    def survey(self, name: str) -> tuple[PowerReading, ...]:
        return (self.status(name),)

    def power_off(self, name: str, last_check: LastCheck) -> PowerReading:
        machine = self._machines[name]
        last_check()
        self._process.risk_a_crash()
        self._process.sim.referee.powers_off(self._process, machine)
        if machine.bmc in (Bmc.WORKS, Bmc.SLOW):
            machine.power_off()
        self._process.risk_a_crash()
        self._process.spend(_BMC_TIMEOUT if machine.bmc is Bmc.IGNORES_POWER else 2.5)
        reading = self.status(name)
        return replace(reading, detail="the BMC still says on") if reading.power is Power.ON else reading

    def power_on(self, name: str, last_check: LastCheck) -> PowerReading:
        machine = self._machines[name]
        last_check()
        self._process.risk_a_crash()
        self._process.sim.referee.powers_on(self._process, machine)
        if machine.bmc in (Bmc.WORKS, Bmc.SLOW):
            machine.power_on()
        self._process.risk_a_crash()
        return self.status(name)

    def probe(self, name: str) -> Probing:
        machine = self._machines[name]
        listening = self._process.sim.policy.kdump_wait_seconds
        dumping = listening and machine.powered and Trouble.DUMPING in machine.troubles
        answer = "its storage address" if machine.answers_probe else None
        return Probing(int(machine.has_probe), answer, 5 if dumping else None)


def _reads_on(machine: Machine) -> bool:
    return machine.powered and machine.bmc is not Bmc.ANOTHER_MACHINES
