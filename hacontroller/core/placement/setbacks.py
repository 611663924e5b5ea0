"""Rebuilds that failed on their destination: whether the cause is shared, and which hosts a guest avoids."""

import re
from dataclasses import replace

from hacontroller.core.model.evacuation import Evacuation, Setback
from hacontroller.core.model.facts import DISK_NOT_SEEN
from hacontroller.core.model.states import GuestState
from hacontroller.core.placement import destinations
from hacontroller.core.safety import signs
from hacontroller.core.world import World

_HOSTS_THAT_SHARE = 3
_MEMORY_SECONDS = 1800


def with_setback(world: World, evacuation: Evacuation, host: str, error: str) -> tuple[Setback, ...]:
    """While a guest keeps failing alike, none of those failures grows old."""
    kind = re.sub(r"[0-9a-f-]{32,36}", "ID", error.partition(":")[0])[:100]
    recent = [old for old in evacuation.retry.setbacks if world.now - old.at < _MEMORY_SECONDS]
    count = 1 + sum(old.count for old in recent if (old.host, old.error) == (host, kind))
    others = [
        replace(old, at=world.now)
        if old.error == kind and not _has_worked_since(world, evacuation, old)
        else old
        for old in recent
        if (old.host, old.error) != (host, kind)
    ]
    return (*others, Setback(host, kind, count, world.now))


def sharing_the_cause(world: World, setbacks: tuple[Setback, ...]) -> list[str]:
    """The hosts that fail as the last of these did, if they are too many for the fault to be their own."""
    latest = setbacks[-1]
    hosts = {latest.host} | {
        setback.host
        for evacuation in world.records.open_evacuations.values()
        for setback in evacuation.retry.setbacks
        if setback.error == latest.error
        and world.now - setback.at < _MEMORY_SECONDS
        and not _has_worked_since(world, evacuation, setback)
    }
    alike = len(hosts) >= _HOSTS_THAT_SHARE and latest.error != DISK_NOT_SEEN
    another = any(
        destinations.is_in_service(world, name) or (service.up and signs.is_a_spare(world, service))
        for name, service in destinations.services(world).items()
        if name not in hosts
    )
    return sorted(hosts) if alike or (len(hosts) > 1 and not another) else []


def hosts_to_avoid(evacuation: Evacuation) -> list[str]:
    """A host that fails every rebuild stays the emptiest, and would draw every retry. The newest is first."""
    hosts = list(dict.fromkeys(setback.host for setback in reversed(evacuation.retry.setbacks)))
    return hosts[:1] if evacuation.retry.shared_cause else hosts


def _has_worked_since(world: World, evacuation: Evacuation, setback: Setback) -> bool:
    return any(
        done.state is GuestState.DONE and done.destination == setback.host and done.since >= setback.at
        for done in world.records.evacuations_of(evacuation.incident)
    )
