"""Carries out each action of fence_hacontroller, on the devices and the journal."""

import socket
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NoReturn

from hacontroller.adapters.etcd.client import EtcdClient
from hacontroller.adapters.etcd.errors import QuotaFull
from hacontroller.adapters.etcd.space import FULL, read_space
from hacontroller.adapters.etcd.store import EtcdStore
from hacontroller.adapters.fencing.fencer import AgentFencer
from hacontroller.cli.connection import find_host
from hacontroller.config.file import load_controller
from hacontroller.core.calls.ports import Fencer
from hacontroller.core.model.facts import Power, PowerReading
from hacontroller.core.model.host import Host
from hacontroller.core.model.margins import LEASE_SECONDS
from hacontroller.core.model.names import match_names
from hacontroller.core.orders import host_verbs, pacemaker
from hacontroller.core.safety import holds
from hacontroller.core.safety.power_off import Cut, may_cut_power
from hacontroller.core.safety.power_on import Boot, may_power_on
from hacontroller.core.world import Permitted, Wait, World
from hacontroller.errors import NotSent, UserError
from hacontroller.journal.journal import Journal
from hacontroller.journal.operator import Operator
from hacontroller.text import plain
from hafence.protocol import IS_OFF, OK

LAST_BEAT_SECONDS = 2 * LEASE_SECONDS + 1  # a new etcd leader gives a dead host's key a second lease
_READS_AT_ONCE = 16
_NO_LEADER = "no controller leads, so no guest is evacuated until one starts"

Gate = Callable[[World, Host], Permitted | Wait]


class _Forbidden(UserError):
    """The journal forbids a power command."""


@dataclass(frozen=True)
class _Devices:
    """All that a power command needs of `Remote`."""

    fencer: Fencer
    broker: None = None
    ceph: None = None

    @property
    def cloud(self) -> NoReturn:
        raise NotSent("fence_hacontroller does not call Nova")


class Site:
    """Each action returns the exit status, or raises with the reason for a failure."""

    def __init__(self, config_file: Path, domain: str) -> None:
        settings = load_controller(config_file)
        self._policy = settings.policy
        self._fencer = AgentFencer.from_file(settings.devices_file, settings.fence_timeout)
        self._client = EtcdClient(settings.etcd)
        self._store = EtcdStore(self._client)
        self._journal = Journal(self._store)
        self._domain = domain

    def off(self, plug: str, reboot: bool = False) -> int:
        """The order comes last and only says "look now", so an old one can never cut anyone's power."""
        name, entry = self._find(plug)
        if self._fencer.levels()[entry]:
            said = self._power_off(name, entry)
        else:
            said = self._take_its_word(name, reboot)
        operator = Operator(self._journal, f"Pacemaker on {socket.gethostname()}", time.time())
        operator.order_hosts(host_verbs.fenced_by_pacemaker, [name])
        if delay := pacemaker.why_guests_wait(self._world(), self._host(name)):
            _warn(f"{name}: {delay.message}")
        elif not self._store.leader():
            _warn(f"{name}: {_NO_LEADER}.")
        stays = "; it is not powered on until the recovery of its guests allows that" if reboot else ""
        print(plain(f"Success: {name} {said}{stays}"))
        return OK

    def _power_off(self, name: str, entry: str) -> str:
        if doubt := holds.device_is_its_own(self._world(), self._host(name)):
            raise UserError(f"{name} is not fenced. {doubt.message}")
        try:
            reading = self._switch(partial(may_cut_power, why=Cut.PACEMAKER), name, "off")
        except _Forbidden:
            reading = self._fencer.status(entry)
            if reading.power is not Power.OFF:
                raise
        if reading.power is not Power.OFF:
            raise UserError(
                f"the fence device of {name} does not report off, so no recovery was started: "
                f"{reading.detail}"
            )
        return "is off"

    def _take_its_word(self, name: str, reboot: bool) -> str:
        if reboot:
            raise UserError(
                f'the entry of {name} says "agent: pacemaker", and a host that was rebooted is not off. '
                "Set Pacemaker's stonith-action=off."
            )
        deadline = time.monotonic() + LAST_BEAT_SECONDS
        while self._beats(name):
            if time.monotonic() > deadline:
                raise UserError(
                    f"{name} is not off: its agent still sends heartbeats. Put its power device before this "
                    "one in the fencing level."
                )
            time.sleep(0.25)
        return "is assumed to be off, because Pacemaker says so"

    def on(self, plug: str) -> int:
        name, entry = self._find(plug)
        if self._read(entry).power is not Power.ON:
            reading = self._switch(partial(may_power_on, why=Boot.PACEMAKER), name, "on")
            if reading.power is not Power.ON:
                raise UserError(f"the fence device of {name} does not report on: {reading.detail}")
        print(plain(f"Success: {name} is on"))
        return OK

    def status(self, plug: str) -> int:
        """A host with a device is read even while etcd is down."""
        entries = self._fencer.levels()
        matched = match_names([self._in_domain(plug)], entries).spelling_of
        reading = self._read(next(iter(matched), None) or self._find(plug)[1])
        if reading.power is Power.UNKNOWN:
            raise UserError(f"the power of {plug} is unknown: {reading.detail}")
        print(f"Status: {reading.power.name}")
        return OK if reading.power is Power.ON else IS_OFF

    def list_hosts(self, separator: str) -> int:
        for name in pacemaker.node_names(self._fencer.levels()):
            print(f"{name}{separator}")
        return OK

    def list_status(self, separator: str) -> int:
        levels = self._fencer.levels()
        with ThreadPoolExecutor(_READS_AT_ONCE) as pool:
            reading = {entry: pool.submit(self._fencer.status, entry) for entry in levels if levels[entry]}
        for name, entry in pacemaker.node_names(levels).items():
            power = (reading[entry].result() if entry in reading else self._read(entry)).power
            print(separator.join([name, "", power.name]))
        return OK

    def monitor(self) -> int:
        """It can still fence with no leader, so that is no reason for Pacemaker to stop the resource."""
        leader, space = self._store.leader(), read_space(self._client)
        if space and space.full:  # `off` would fail too, as it could not write its order
            raise QuotaFull(FULL)
        if space and space.warning:
            _warn(space.warning)
        if leader is None:
            _warn(f"{_NO_LEADER}.")
        return OK

    def _read(self, entry: str) -> PowerReading:
        if self._fencer.levels()[entry]:
            return self._fencer.status(entry)
        self._journal.refresh()
        hosts = self._journal.records.hosts
        name = next(iter(match_names([entry], hosts).spelling_of), None)
        power = pacemaker.power_without_a_device(hosts[name], self._beats(name)) if name else Power.UNKNOWN
        return PowerReading(
            power, detail="it has no fence device to ask, sends no heartbeat, and is not fenced"
        )

    def _find(self, plug: str) -> tuple[str, str]:
        """Its name in Nova, and its entry in the devices file, paired as the leader pairs them."""
        self._journal.refresh()
        name = find_host(self._journal.records, self._in_domain(plug)).name
        entry = match_names(self._fencer.levels(), self._journal.records.hosts).spelling_of.get(name)
        if entry is None:
            raise UserError(
                f"The devices file has no entry for {name}, or has several that match. Add one under that "
                "exact name."
            )
        return name, entry

    def _in_domain(self, plug: str) -> str:
        return f"{plug}.{self._domain}" if self._domain and "." not in plug else plug

    def _host(self, name: str) -> Host:
        return find_host(self._journal.records, name)

    def _beats(self, name: str) -> bool:
        from hacontroller.adapters.etcd.heartbeats import EtcdHeartbeats  # tooz is slow to import

        beating = EtcdHeartbeats(self._client).read().beating
        return name in match_names(beating, self._journal.records.hosts).spelling_of

    def _world(self) -> World:
        return pacemaker.world_of(self._journal.records, self._policy, self._fencer.levels(), time.time())

    def _switch(self, gate: Gate, name: str, wanted: str) -> PowerReading:
        """The gate is asked again just before each command to a device."""

        def permitted() -> Permitted:
            self._journal.refresh()
            verdict = gate(self._world(), self._host(name))
            if isinstance(verdict, Wait):
                raise _Forbidden(f"{name} is not powered {wanted}. {verdict.message}")
            return verdict

        def last_check() -> None:
            permitted()

        reading: PowerReading = permitted().call.perform(_Devices(self._fencer), last_check)
        return reading


def _warn(message: str) -> None:
    print(f"WARNING: {plain(message)}", file=sys.stderr)
