"""The way from one controller to Nova and the fence devices, with all that can go wrong on it."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from enum import Enum
from typing import TYPE_CHECKING, TypeVar

from hacontroller.core.facts import Aggregate, Census, Guest, Landing, Power, PowerReading, Service, Trace
from hacontroller.errors import NotSent, Refused, Unavailable
from hacontroller.ports import LastCheck
from hacontroller.sim.machines import Bmc, Machine

if TYPE_CHECKING:
    from hacontroller.sim.process import Process

T = TypeVar("T")

_READ_TIMEOUT, _WRITE_TIMEOUT, _BMC_TIMEOUT = 10, 30, 20
LATEST_ARRIVAL_SECONDS = 18  # while the API is responsive; docs/safety.md states this assumption


class Weather(Enum):
    DOWN = "refuses connections"
    SLOW = "is slow"
    THROTTLES = "answers writes with 429"
    LOSES_CALLS = "answers writes with 502, and drops them"
    LOSES_REPLIES = "takes writes, and loses the replies"
    DELAYS_CALLS = "answers writes with 504, and takes them later"
    HIDES_AGGREGATES = "fails to list aggregates"


class SimCloud:
    """`ports.Cloud`."""

    def __init__(self, process: "Process") -> None:
        self._process = process
        self._sim = process.sim
        self._nova = process.sim.nova

    def census(self) -> Census:
        try:
            census = self._read(self._nova.census)
        except Unavailable:
            self._process.census_failed_at = self._sim.timeline.now
            raise
        self._process.census_read_at = self._sim.timeline.now
        return census

    def aggregates(self) -> tuple[Aggregate, ...]:
        if Weather.HIDES_AGGREGATES in self._sim.weather:
            raise Unavailable("Nova answered 500")
        return self._read(lambda: self._nova.aggregates)

    def guests_on(self, service: Service) -> tuple[Guest, ...]:
        return self._read(lambda: self._nova.guests_on(service.host))

    def trace(self, guest_id: str, known_requests: Collection[str]) -> Trace:
        return self._read(lambda: self._nova.trace(guest_id, known_requests))

    def mark_down(self, service: Service, reason: str, last_check: LastCheck) -> None:
        self._prepare(last_check)
        self._sim.referee.marks_down(self._process, service.host)
        self._write(lambda: self._nova.set_service(service.host, down=True, reason=reason))

    def evacuate(self, guest_id: str, landing: Landing, last_check: LastCheck) -> str:
        def arrive() -> str:
            self._sim.referee.evacuation_arrives(self._nova.guests[guest_id])
            return self._nova.evacuate(guest_id, landing)

        self._prepare(last_check)
        self._sim.referee.evacuates(self._process, self._nova.guests[guest_id])
        return self._write(arrive)

    def set_running(self, guest_id: str, running: bool, last_check: LastCheck) -> None:
        self._prepare(last_check)
        self._sim.referee.acts(self._process)
        self._write(lambda: self._nova.set_running(guest_id, running))

    def _read(self, read: Callable[[], T]) -> T:
        if Weather.DOWN in self._sim.weather:
            raise Unavailable("Nova refuses connections")
        if not self._sim.api.is_open:
            self._process.spend(_READ_TIMEOUT)
            raise Unavailable("Nova did not answer in time")
        self._take_time()
        return read()

    def _take_time(self) -> None:
        slow = Weather.SLOW in self._sim.weather
        self._process.spend(self._sim.dice.uniform(1, 7) if slow else 0.1)

    def _prepare(self, last_check: LastCheck) -> None:
        last_check()
        if self._sim.weather & {Weather.DOWN, Weather.THROTTLES}:
            raise NotSent("Nova turned the call away")
        self._process.risk_a_crash()

    def _write(self, write: Callable[[], T]) -> T:
        def unheard() -> None:
            with suppress(Refused):
                write()

        sim = self._sim
        if not sim.api.is_open:
            sim.api.pass_through(unheard)
            self._process.spend(_WRITE_TIMEOUT)
        elif Weather.DELAYS_CALLS in sim.weather:
            sim.timeline.after(sim.dice.uniform(1, LATEST_ARRIVAL_SECONDS), unheard)
        elif Weather.LOSES_REPLIES in sim.weather:
            unheard()
        elif Weather.LOSES_CALLS not in sim.weather:
            self._take_time()
            result = write()
            self._process.risk_a_crash()
            return result
        self._process.risk_a_crash()
        raise Unavailable("Nova's reply was lost")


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


def _reads_on(machine: Machine) -> bool:
    return machine.powered and machine.bmc is not Bmc.ANOTHER_MACHINES
