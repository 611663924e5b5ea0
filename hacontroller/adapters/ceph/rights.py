"""Proves the Ceph account, with an entry that can turn no client away and soon expires."""

import random
from collections.abc import Mapping
from dataclasses import dataclass

from hacontroller.adapters.ceph.blocklist import addition, own_addresses, removal
from hacontroller.adapters.ceph.client import connected
from hacontroller.adapters.ceph.replies import Group
from hacontroller.adapters.ceph.spread import silent_among
from hacontroller.foresight.findings import Finding, Findings, Level
from hacontroller.settings import CephSettings

_TRIAL_NETWORK = "233.252.0"  # multicast addresses for documentation. No connection can come from one.
_TRIAL_SECONDS = 60
_MOST_ROUNDS = 5


@dataclass(frozen=True)
class Addresses:
    listed: frozenset[str]
    own: frozenset[str]  # this machine's
    of_osds: frozenset[str]


def read_addresses(settings: CephSettings) -> Addresses:
    with connected(settings) as client:
        osd_map = client.osd_map()
        return Addresses(frozenset(osd_map.expiries), own_addresses(client), osd_map.osd_addresses)


def try_an_entry(settings: CephSettings) -> Findings:
    address = f"{_TRIAL_NETWORK}.{random.randrange(256)}"  # so that two checks at once seldom meet
    with connected(settings) as client:
        client.commands([addition(address, _TRIAL_SECONDS)])
        was_added = address in client.osd_map().expiries
    with connected(settings) as client:
        client.commands([removal(address)])
        was_removed = address not in client.osd_map().expiries
    if was_added and was_removed:
        yield Finding(
            Level.OK, "ceph", "changes", "the account may add an entry to the blocklist, and remove it"
        )
    else:
        what = f"Ceph accepted a trial entry for {address}, and its removal, but the list did not show both"
        yield Finding(Level.FAULT, "ceph", "changes", what, "Check again, and read the monitors' audit log.")


def try_the_osds(settings: CephSettings) -> Findings:
    with connected(settings) as client:
        silent: Mapping[Group, int | None] = dict.fromkeys(client.osd_map().groups)
    for _ in range(_MOST_ROUNDS):  # a large cluster takes several, as it does in a recovery
        asked = silent
        with connected(settings) as client:
            silent = silent_among(client, asked)
        if not silent or len(silent) == len(asked):
            break
    if not silent:
        yield Finding(Level.OK, "ceph", "osds", "every placement group answers")
        return
    osds = [f"osd.{osd}" for osd in sorted({osd for osd in silent.values() if osd is not None})]
    names = ", ".join(osds[:5]) + (" and others" if osds[5:] else "")
    what = f"placement groups on {names} do not answer, so it could not be confirmed that a host is cut off"
    remedy = "See `ceph health detail`, and check that this machine reaches the OSDs' public addresses."
    yield Finding(Level.FAULT, "ceph", "osds", what, remedy)
