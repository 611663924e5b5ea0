"""The Fencer port, on the standard fence agents."""

from collections.abc import Mapping
from pathlib import Path

from hacontroller.core.facts import Power, PowerReading
from hacontroller.errors import UserError
from hacontroller.ports import LastCheck
from hafence.device import Level, fingerprint
from hafence.devices_file import load_devices
from hafence.power import PowerControl, Reading
from hafence.text import BadFile


class AgentFencer:
    """Safe to call from many threads. `timeout` bounds each run of an agent, and each wait for a device."""

    def __init__(self, hosts: Mapping[str, tuple[Level, ...]], timeout: float) -> None:
        self._control = PowerControl(hosts, timeout)
        self._levels = {name: tuple(map(fingerprint, levels)) for name, levels in hosts.items()}

    @classmethod
    def from_file(cls, path: Path, timeout: float) -> "AgentFencer":
        try:
            return cls(load_devices(path), timeout)
        except BadFile as error:
            raise UserError(str(error)) from None

    def levels(self) -> Mapping[str, tuple[str, ...]]:
        return self._levels

    def status(self, name: str) -> PowerReading:
        return _as_fact(self._control.status(name))

    def survey(self, name: str) -> tuple[PowerReading, ...]:
        return tuple(map(_as_fact, self._control.survey(name)))

    def power_off(self, name: str, last_check: LastCheck) -> PowerReading:
        """NotSent speaks only for the command that it stopped. An earlier level or feed may be cut."""
        return _as_fact(self._control.power_off(name, last_check))

    def power_on(self, name: str, last_check: LastCheck) -> PowerReading:
        """Switch on every level. The answer is the read-back of the first level that has one."""
        return _as_fact(self._control.power_on(name, last_check))


def _as_fact(reading: Reading) -> PowerReading:
    return PowerReading(Power(reading.state.value), reading.level, reading.detail)
