"""Plain questions about a host, answered from the view."""

from hacontroller.core.calls import MarkDown
from hacontroller.core.facts import Power, Service
from hacontroller.core.policy import CENSUS_FRESH_SECONDS, LEASE_SECONDS
from hacontroller.core.records import Host, Witness
from hacontroller.core.states import SILENT, HostState
from hacontroller.core.world import Wait, World

# How our disabled reasons begin. It is the one memory of a fenced host that outlives etcd's data.
MARK = "hacontroller: incident "


def service_of(world: World, name: str) -> Service | None:
    """As Nova has lately shown it."""
    reports = world.view.reports
    fresh = reports.asked_at >= world.view.since and world.now - reports.answered_at <= CENSUS_FRESH_SECONDS
    return reports.services.get(name) if fresh else None


def bears_our_mark(service: Service | None) -> bool:
    return service is not None and service.forced_down and service.disabled_reason.startswith(MARK)


def is_marked_down(world: World, name: str) -> bool:
    reports = world.view.reports
    call = world.view.calls.answer(MarkDown, name, world.view.since)
    if call and call.answered_at >= reports.asked_at:
        return True
    return reports.asked_at >= world.view.since and bears_our_mark(reports.services.get(name))


def is_down_in_nova(world: World, name: str) -> bool:
    """Whether the scheduler now passes it by."""
    service = service_of(world, name)
    return is_marked_down(world, name) or (service is not None and not service.up)


def silence(world: World, name: str) -> float:
    """Seconds for which it has surely not beaten. Its last beat came a lease before its key went."""
    view = world.view
    return world.now - max(view.missing_since[name] - LEASE_SECONDS, view.since)


def heartbeat_is_missing(world: World) -> Wait:
    return Wait(f"its heartbeat is missing; unless it is off, waiting out {world.policy.silence_seconds:g} s")


def has_beaten_for_long(world: World, name: str) -> bool:
    """For longer than a dead host's key can linger, even across a change of etcd's leader."""
    return world.now - world.view.beating_since.get(name, world.now) > 2 * LEASE_SECONDS


def power_reads(world: World, name: str, power: Power) -> bool:
    answer = world.view.power(name, world.view.since)
    return answer is not None and answer.value.power is power


def nova_hears(world: World, name: str) -> bool:
    """Whether it has reported since its heartbeat went, and still does."""
    reports = world.view.reports
    heard = reports.heard_after(name, world.view.missing_since.get(name, world.now))
    return heard and reports.age(name) <= world.policy.report_limit


def may_be_dead(world: World, host: Host) -> bool:
    """It has fallen silent, and nothing has shown yet whether it lives."""
    if host.name in world.view.beating or nova_hears(world, host.name):
        return False
    return host.state in (HostState.UP, *SILENT) and host.lost_witness is not Witness.HEARTBEAT


def hosts_awaiting_verdict(world: World) -> list[str]:
    """Hosts that may be dead, and that the scheduler could still pick."""
    return [
        name
        for name, since in world.view.missing_since.items()
        if world.now - since < world.policy.verdict_seconds
        and (host := world.records.hosts.get(name))
        and (host.state is HostState.FENCED or may_be_dead(world, host))
        and not is_down_in_nova(world, name)
    ]
