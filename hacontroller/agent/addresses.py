"""Watches for the addresses from which this host can reach Ceph."""

import socket
import time
from collections.abc import Iterator
from ipaddress import IPv4Network, IPv6Network, ip_address

from hacontroller.adapters.etcd.claims import claimable_address
from hacontroller.agent.watch import Watch
from hacontroller.core.model.claims import MOST_ADDRESSES

SCAN_SECONDS = 5.0
STALE_SECONDS = 60.0
MONITOR_PORTS = (3300, 6789)

Networks = tuple[IPv4Network | IPv6Network, ...]


class AddressWatch(Watch):
    def __init__(self, networks: Networks, seen: frozenset[str] = frozenset()) -> None:
        super().__init__(SCAN_SECONDS)
        self.networks = networks
        self.seen = seen  # it only grows, since a link that went down may come back
        self._started_at = time.monotonic()
        self._scanned_at: float | None = None

    def found(self) -> tuple[tuple[str, ...], str]:
        """The addresses and any trouble. It is all or none, since fencing only some would prove nothing."""
        scanned_at, seen = self._scanned_at, self.seen
        if time.monotonic() - (scanned_at or self._started_at) > STALE_SECONDS:
            return (), "This host's addresses cannot be listed. The agent's log has the cause."
        if scanned_at is None:
            return (), ""
        if len(seen) > MOST_ADDRESSES:
            return (), (
                f"This host has had over {MOST_ADDRESSES} storage addresses, so none is reported. "
                "Narrow storage_networks, and restart the agent."
            )
        if not seen:
            return (), (
                "This host has no address in storage_networks, other than loopback. Correct [agent] "
                "storage_networks."
            )
        return tuple(sorted(seen)), ""

    def step(self) -> None:
        if len(self.seen) <= MOST_ADDRESSES:
            own = _claimable(_on_interfaces())
            inside = {each for each in own if any(ip_address(each) in net for net in self.networks)}
            self.seen |= inside | _claimable(_towards_monitors())
        self._scanned_at = time.monotonic()


def _claimable(addresses: Iterator[str]) -> set[str]:
    return set(filter(None, map(claimable_address, addresses)))


def _on_interfaces() -> Iterator[str]:
    import psutil

    for addresses in psutil.net_if_addrs().values():
        yield from (each.address for each in addresses if each.family in (socket.AF_INET, socket.AF_INET6))


def _towards_monitors() -> Iterator[str]:
    """The kernel lists the connections of all users, even if it hides their processes."""
    import psutil

    for each in psutil.net_connections("tcp"):
        is_live = each.status == psutil.CONN_ESTABLISHED
        if is_live and each.laddr and each.raddr and each.raddr.port in MONITOR_PORTS:
            yield each.laddr.ip
