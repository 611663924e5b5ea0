"""Where the scheduler may send guests: away from a host that fails them, and to spares when room runs out."""

import re
from collections.abc import Container, Iterable
from dataclasses import replace

from hacontroller.core import signs
from hacontroller.core.calls import SetService
from hacontroller.core.guards import orders
from hacontroller.core.model.facts import Service, ServiceSettings
from hacontroller.core.model.records import PAUSE_KEY, Evacuation, Setback, host_key
from hacontroller.core.model.states import GuestState, HostState
from hacontroller.core.room import Room, times_it_fits
from hacontroller.core.world import Step, Steps, World

SHUNNED = "hacontroller: it fails rebuilds: "
ENABLED = ServiceSettings(forced_down=False, disabled=False, disabled_reason="")
_FAILURES_TO_SHUN = 2
_HOSTS_THAT_SHARE = 3
_MEMORY_SECONDS = 1800
_SPARE_SECONDS = 20  # for Nova and Placement to show the last spare, before the next is enabled
_HOSTS_OWN_FAULTS = ("InvalidSharedStorage",)


def is_shunned(service: Service | None) -> bool:
    """Nova is the record of this, so it is undone even after etcd has lost its data."""
    return service is not None and service.disabled and service.disabled_reason.startswith(SHUNNED)


def with_setback(world: World, evacuation: Evacuation, host: str, error: str) -> tuple[Setback, ...]:
    """The newest comes last."""
    kind = re.sub(r"[0-9a-f-]{32,36}", "ID", error.partition(":")[0])[:100]
    recent = _recent(world, evacuation.setbacks)
    count = 1 + sum(old.count for old in recent if (old.host, old.error) == (host, kind))
    others = [old for old in recent if (old.host, old.error) != (host, kind)]
    return (*others[-9:], Setback(host, kind, count, world.now))


def sharing_the_cause(world: World, setback: Setback) -> list[str]:
    """The hosts that fail in this way, if they are too many for the fault to be their own."""
    hosts = {setback.host, *(other.host for other in _setbacks(world) if other.error == setback.error)}
    alike = len(hosts) >= _HOSTS_THAT_SHARE and setback.error not in _HOSTS_OWN_FAULTS
    return sorted(hosts) if alike or (len(hosts) > 1 and not _is_there_another(world, hosts)) else []


def steer(world: World) -> Steps:
    if orders.paused(world):
        return
    blamed = _blamed(world)
    for name in dict.fromkeys([*world.view.reports.disabled, *blamed]):
        service = world.view.reports.services.get(name)
        if service is None or service.forced_down or not _is_up(world, name):
            continue
        if is_shunned(service) and name not in blamed:
            yield from _set(world, service, ENABLED)
        elif name in blamed and not service.disabled and _is_there_another(world, blamed):
            yield from _set(world, service, ServiceSettings(False, True, f"{SHUNNED}{blamed[name]}"))
    yield from _enable_a_spare(world)


def _blamed(world: World) -> dict[str, str]:
    """A host that fails every rebuild stays the emptiest, and so draws every retry."""
    setbacks = _setbacks(world)
    return {
        setback.host: setback.error
        for setback in setbacks
        if sum(other.count for other in setbacks if other.host == setback.host) >= _FAILURES_TO_SHUN
        and not sharing_the_cause(world, setback)
    }


def _setbacks(world: World) -> list[Setback]:
    """Of unfinished guests, one for each host and error, unless a guest has landed there since."""
    evacuations = [e for e in world.records.open_evacuations.values() if e.setbacks]
    landed_at: dict[str | None, float] = {}
    for incident in {evacuation.incident for evacuation in evacuations}:
        for done in world.records.evacuations_of(incident):
            if done.state is GuestState.DONE:
                landed_at[done.destination] = max(done.since, landed_at.get(done.destination, 0))
    merged: dict[tuple[str, str], Setback] = {}
    for setback in _recent(world, (setback for e in evacuations for setback in e.setbacks)):
        if setback.at > landed_at.get(setback.host, 0):
            same = merged.get((setback.host, setback.error))
            merged[setback.host, setback.error] = replace(
                setback, count=setback.count + (same.count if same else 0)
            )
    return list(merged.values())


def _recent(world: World, setbacks: Iterable[Setback]) -> list[Setback]:
    return [setback for setback in setbacks if world.now - setback.at < _MEMORY_SECONDS]


def _is_there_another(world: World, hosts: Container[str]) -> bool:
    return any(
        signs.is_usable(world, name) or (signs.is_named_a_spare(world, service) and _is_up(world, name))
        for name, service in world.view.reports.services.items()
        if name not in hosts
    )


def _is_up(world: World, name: str) -> bool:
    """A change to a dead host's service blocks for a minute, and could undo its mark-down."""
    host, service = world.records.hosts.get(name), signs.service_of(world, name)
    reporting = service is not None and service.up and name not in world.view.reports.late
    return reporting and host is not None and host.state in (HostState.UP, HostState.UNWATCHED)


def _enable_a_spare(world: World) -> Steps:
    waiting = [e for e in world.records.open_evacuations.values() if e.state is GuestState.WAITING]
    services, calls = world.view.reports.services, world.view.calls
    if not waiting or any(
        calls.is_running(SetService, name) or calls.outcome(SetService, name, world.now - _SPARE_SECONDS)
        for name in services
    ):
        return
    room = Room(world)
    spares = [
        service
        for service in services.values()
        if signs.is_named_a_spare(world, service) and _is_up(world, service.host)
    ]
    for evacuation in waiting if room.is_known and spares else ():
        refused = evacuation.not_before > 0  # by a filter, such as a zone's, which Placement does not show
        if evacuation.waits_for_room and (refused or not room.places(evacuation.resources)):
            fitting = [
                s
                for s in spares
                if s.host in room.everywhere and times_it_fits(evacuation.resources, room.everywhere[s.host])
            ]
            if fitting:
                yield from _set(
                    world,
                    max(fitting, key=lambda spare: _kinship(world, spare.host, evacuation.source)),
                    ENABLED,
                )
                return


def _kinship(world: World, one: str, other: str) -> int:
    return sum(other in aggregate.hosts for aggregate in signs.aggregates_of(world, one))


def _set(world: World, service: Service, settings: ServiceSettings) -> Steps:
    if world.view.calls.is_due(SetService, service.host, world.now, every=10):
        yield Step(
            call=SetService(service.host, service, settings), relies_on=(PAUSE_KEY, host_key(service.host))
        )
