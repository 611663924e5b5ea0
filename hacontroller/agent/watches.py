"""All that [agent] sets the agent to watch, and the claims that follow from it."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from hacontroller.agent.addresses import AddressWatch
from hacontroller.agent.checks import CheckWatch, Verdict
from hacontroller.agent.guests import Guests, GuestWatch
from hacontroller.agent.watch import Watch
from hacontroller.core.model.claims import Checks, Claims
from hacontroller.errors import UserError
from hacontroller.settings import AgentSettings, StorageCheck

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Running:
    settings: AgentSettings = field(default_factory=AgentSettings)
    addresses: AddressWatch | None = None
    checks: Mapping[StorageCheck, CheckWatch] = field(default_factory=dict)
    guests: GuestWatch | None = None

    @property
    def all(self) -> set[Watch]:
        return {each for each in (self.addresses, self.guests, *self.checks.values()) if each}


class Watches:
    def __init__(self, host: str, boot_id: str, load: Callable[[], AgentSettings]) -> None:
        self._host, self._boot_id, self._load = host, boot_id, load
        self._running = _Running()  # replaced whole, since other threads read it
        self._flaw = ""

    def reload(self) -> None:
        """A watch whose settings are the same goes on, with all that it knows."""
        try:
            settings = self._load()
        except UserError as error:
            self._flaw = f"The settings of [agent] were not loaded: {error}"
            log.error("%s  %s", self._host, self._flaw)
            return
        old, new = self._running, self._arrange(settings)
        for watch in old.all - new.all:
            watch.stop()
        for watch in new.all - old.all:
            watch.start()
        self._running, self._flaw = new, ""
        if settings != old.settings:
            log.info("%s  now watches %s", self._host, _describe(new))

    def stop(self) -> None:
        for watch in self._running.all:
            watch.stop()

    def claims(self) -> Claims | None:
        """None if nothing is set. It never waits."""
        running, flaw = self._running, self._flaw
        if running.settings == AgentSettings() and not flaw:
            return None
        addresses, address_trouble = running.addresses.found() if running.addresses else ((), "")
        guests = running.guests.found() if running.guests else Guests()
        checks, check_troubles = _tally(running.checks)
        return Claims(
            self._boot_id,
            storage_addresses=addresses,
            ephemeral_disks_on_ceph=running.settings.ephemeral_disks_on_ceph,
            checks=checks,
            crashes=guests.crashes,
            watches_guests=guests.watched,
            trouble=" ".join(filter(None, (flaw, address_trouble, guests.trouble, *check_troubles))),
        )

    def _arrange(self, settings: AgentSettings) -> _Running:
        addresses, guests = self._running.addresses, self._running.guests
        if not settings.storage_networks:
            addresses = None
        elif addresses is None or addresses.networks != settings.storage_networks:
            addresses = AddressWatch(settings.storage_networks, addresses.seen if addresses else frozenset())
        if not settings.libvirt_uri:
            guests = None
        elif guests is None or guests.uri != settings.libvirt_uri:
            guests = GuestWatch(settings.libvirt_uri)
        return _Running(settings, addresses, self._arrange_checks(settings), guests)

    def _arrange_checks(self, settings: AgentSettings) -> dict[StorageCheck, CheckWatch]:
        checks: dict[StorageCheck, CheckWatch] = {}
        for check in settings.storage_checks:
            name = f"Check {1 + sum(each.storage == check.storage for each in checks)} of {check.storage}"
            checks[check] = self._running.checks.get(check) or CheckWatch(name, check.command)
            checks[check].name = name
        return checks


def _tally(watches: Mapping[StorageCheck, CheckWatch]) -> tuple[dict[str, Checks], list[str]]:
    found = [(check.storage, *watch.found()) for check, watch in watches.items()]
    count = Counter((storage, verdict) for storage, verdict, _ in found)
    checks = {
        name: Checks(
            count[name, Verdict.PASSING], count[name, Verdict.FAILING], count[name, Verdict.NEVER_PASSED]
        )
        for name, _, _ in found
    }
    return checks, [trouble for _, _, trouble in found]


def _describe(running: _Running) -> str:
    parts = {"its storage addresses": running.addresses, "its guests": running.guests}
    storages = dict.fromkeys(f"the storage {check.storage}" for check in running.checks)
    return ", ".join([*(name for name, watch in parts.items() if watch), *storages]) or "nothing"
