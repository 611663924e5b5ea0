"""What Ceph's monitors say, as values."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from ipaddress import ip_address
from typing import NamedTuple

from hacontroller.errors import Refused, Unavailable

UPGRADE = "Upgrade every monitor and OSD to Ceph 16.2.10 or later."
# As in "v2:192.0.2.1:6800/77" or "cidr:[2001:db8::1]:0/128". A range has its prefix length after the slash.
_ADDRESS = re.compile(r"(?:\[([0-9a-f:.]+)\]|(\d+\.\d+\.\d+\.\d+)):\d+/(\d+)")


class Group(NamedTuple):
    """A placement group."""

    pool: int
    number: int

    def __str__(self) -> str:
        return f"{self.pool}.{self.number:x}"


@dataclass(frozen=True)
class OsdMap:
    expiries: Mapping[str, datetime]  # of the range entries that hold a single address
    group_counts: Mapping[int, int]  # by pool
    osd_addresses: frozenset[str]

    @property
    def groups(self) -> frozenset[Group]:
        return frozenset(Group(pool, n) for pool, count in self.group_counts.items() for n in range(count))


def osd_map(dump: bytes) -> OsdMap:
    with _parsing("osd dump"):
        body = json.loads(dump)
        pools = {int(pool["pool"]): int(pool["pg_num"]) for pool in body["pools"]}
        if "range_blocklist" not in body:
            raise Refused(400, f"This Ceph cannot blocklist a range of addresses. {UPGRADE}")
        expiries = {
            address: datetime.strptime(until, "%Y-%m-%dT%H:%M:%S.%f%z")
            for entry, until in body["range_blocklist"].items()
            if (address := _single_address(entry))
        }
        osds = " ".join(osd["public_addr"] for osd in body["osds"] if osd["up"])
        return OsdMap(expiries, pools, addresses_in(osds))


def primary(pg_map: bytes) -> int | None:
    """The OSD that serves a placement group. None if all of its OSDs are down."""
    with _parsing("pg map"):
        # An erasure-coded group has this number in the place of each missing OSD.
        return next((int(osd) for osd in json.loads(pg_map)["acting"] if osd != 0x7FFFFFFF), None)


def addresses_in(text: str) -> frozenset[str]:
    found = set()
    for six, four, _ in _ADDRESS.findall(text):
        with suppress(ValueError):
            found.add(str(ip_address(six or four)))
    return frozenset(found)


def _single_address(entry: str) -> str | None:
    found = _ADDRESS.search(entry)
    if found is None:
        return None
    address = ip_address(found[1] or found[2])
    return str(address) if int(found[3]) == address.max_prefixlen else None


@contextmanager
def _parsing(command: str) -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError):
        raise Unavailable(f"Ceph's reply to `{command}` is malformed") from None
