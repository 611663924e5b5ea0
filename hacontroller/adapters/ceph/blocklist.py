"""The Ceph port. Each call makes a connection of its own, so nothing is connected at start-up."""

from collections.abc import Collection
from contextlib import suppress
from ipaddress import ip_address

import psutil

from hacontroller.adapters.ceph.client import SESSION_SECONDS, Client, Command, connected
from hacontroller.adapters.ceph.spread import Spread, lasting_entries, silent_among
from hacontroller.core.calls.ports import LastCheck
from hacontroller.core.model.facts import Blocklist
from hacontroller.errors import NotSent, Refused, Unavailable
from hacontroller.settings import CephSettings
from hacontroller.text import plain

# Nearly 32 years. Ceph's clock ends in 2106.
NO_EXPIRY_SECONDS = 1e9


class CephBlocklist:
    """Safe to share between threads."""

    def __init__(self, settings: CephSettings, seconds: float = SESSION_SECONDS) -> None:
        self._settings, self._seconds = settings, seconds
        self._spread = Spread()

    def blocklist(self) -> Blocklist:
        with connected(self._settings, self._seconds) as client:
            osd_map = client.osd_map()
            if awaited := self._spread.awaited(osd_map):
                self._spread.note(osd_map, awaited.difference(silent_among(client, awaited)))
                osd_map = client.osd_map()  # an entry may have been removed meanwhile
        return Blocklist(frozenset(osd_map.expiries), self._spread.enforced(osd_map))

    def block(self, addresses: Collection[str], last_check: LastCheck) -> None:
        wanted = _spelt(addresses)
        with connected(self._settings, self._seconds) as client:
            try:
                _refuse_own(wanted & own_addresses(client))
                osd_map = client.osd_map()
            except Unavailable as error:  # only reads so far
                raise NotSent(str(error)) from None
            missing = sorted(wanted - {address for address, _ in lasting_entries(osd_map)})
            last_check()
            # Ceph says that it has lengthened an entry, but keeps the old expiry.
            client.commands([removal(address) for address in missing if address in osd_map.expiries])
            client.commands([addition(address, NO_EXPIRY_SECONDS) for address in missing])

    def unblock(self, addresses: Collection[str], last_check: LastCheck) -> None:
        removals = [removal(address) for address in sorted(_spelt(addresses))]
        with connected(self._settings, self._seconds) as client:
            last_check()
            client.commands(removals)


def addition(address: str, seconds: float) -> Command:
    return {**removal(address), "blocklistop": "add", "expire": float(seconds)}


def removal(address: str) -> Command:
    single = f"{address}/{ip_address(address).max_prefixlen}"
    return {"prefix": "osd blocklist", "range": "range", "blocklistop": "rm", "addr": single}


def own_addresses(client: Client) -> frozenset[str]:
    """Any address of this machine counts, since another route may lead to another monitor or OSD."""
    found = set(client.own_addresses())
    for interface in psutil.net_if_addrs().values():
        for each in interface:
            with suppress(ValueError):  # a hardware address
                found.add(str(ip_address(each.address.partition("%")[0])))
    return frozenset(found)


def _spelt(addresses: Collection[str]) -> frozenset[str]:
    try:
        return frozenset(str(ip_address(address)) for address in addresses)
    except ValueError as error:
        raise Refused(400, f"{plain(str(error)[:200])}, so Ceph was not asked.") from None


def _refuse_own(addresses: Collection[str]) -> None:
    if addresses:
        raise Refused(
            409,
            f"{', '.join(sorted(addresses))} is this controller's own address, so it is not blocklisted. "
            "Correct [agent] storage_networks on that host, or run the controller on another machine.",
        )
