"""How far each entry of the blocklist has spread among the OSDs.

An OSD tells its epoch only to an account that may do anything. But it holds any request back until the
placement group has the sender's map, and only then refuses it. So a refusal proves the map, needs no right,
and makes the OSD fetch the map at once. Every write passes the primary OSD of some group, so each group
is asked.
"""

import random
import threading
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta, timezone

from hacontroller.adapters.ceph.client import Client
from hacontroller.adapters.ceph.replies import Group, OsdMap

_LASTING = timedelta(days=365)
_MOST_LOOKED_UP = 256

# Ceph stamps the expiry to the microsecond, so an address that is removed and added again is another entry.
Entry = tuple[str, datetime]


def lasting_entries(osd_map: OsdMap) -> frozenset[Entry]:
    soon = datetime.now(timezone.utc) + _LASTING
    return frozenset((address, until) for address, until in osd_map.expiries.items() if until > soon)


def silent_among(client: Client, groups: Collection[Group]) -> Mapping[Group, int | None]:
    """The groups that may lack the newest map, each with its OSD if that was looked up."""
    # In a new order each time, so that the groups of a hung OSD cannot keep the others from their turn.
    shuffled = random.sample(list(groups), len(groups))
    answered = client.ask(shuffled, client.seconds_left * 0.4)
    silent: dict[Group, int | None] = {group: None for group in shuffled if group not in answered}
    for group, osd in client.primaries(list(silent)[:_MOST_LOOKED_UP]).items():
        if osd is None:  # an OSD fetches the newest map before it comes up again
            del silent[group]
        else:
            silent[group] = osd
    return silent


class Spread:
    """Safe to share between threads."""

    def __init__(self) -> None:
        self._awaited: dict[Entry, frozenset[Group]] = {}
        self._lock = threading.Lock()

    def awaited(self, osd_map: OsdMap) -> frozenset[Group]:
        """The groups that are not known to have all of this map's entries."""
        with self._lock:
            known = self._awaited
            self._awaited = {entry: _still(known.get(entry), osd_map) for entry in lasting_entries(osd_map)}
            return frozenset().union(*self._awaited.values())

    def note(self, osd_map: OsdMap, reached: frozenset[Group]) -> None:
        """These groups have this map or a newer one."""
        with self._lock:
            for entry in lasting_entries(osd_map) & self._awaited.keys():
                self._awaited[entry] -= reached

    def enforced(self, osd_map: OsdMap) -> frozenset[str]:
        with self._lock:
            return frozenset(
                entry[0] for entry in lasting_entries(osd_map) if self._awaited.get(entry) == frozenset()
            )


def _still(awaited: frozenset[Group] | None, osd_map: OsdMap) -> frozenset[Group]:
    """A group that is made later has the entry from its start, and one that is gone takes no write."""
    if awaited is None:
        return osd_map.groups
    return frozenset(group for group in awaited if group.number < osd_map.group_counts.get(group.pool, 0))
