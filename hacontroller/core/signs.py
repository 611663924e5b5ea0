"""Plain questions about a host, answered from the view."""

from hacontroller.core.calls import CLOUD, Answer, Bar, MarkDown, Probe, ReadAggregates
from hacontroller.core.model.facts import Aggregate, Power, Probing, Service
from hacontroller.core.model.policy import CENSUS_FRESH_SECONDS, LEASE_SECONDS, NOVA_DOWN_SECONDS
from hacontroller.core.model.records import Host, Verb, Witness
from hacontroller.core.model.states import SILENT, HostState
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


def mark_of(host: Host) -> str:
    return f"{MARK}{host.incident}"


def is_marked_down(world: World, name: str) -> bool:
    """For its present incident."""
    host, reports = world.records.hosts.get(name), world.view.reports
    if host is None:
        return False
    answer = world.view.calls.answer(MarkDown, name, world.view.since)
    if answer and answer.answered_at >= reports.asked_at and isinstance(answer.call, MarkDown):
        return answer.call.reason == mark_of(host)
    service = reports.services.get(name) if reports.asked_at >= world.view.since else None
    return service is not None and service.forced_down and service.disabled_reason == mark_of(host)


def is_down_in_nova(world: World, name: str) -> bool:
    service = service_of(world, name)
    return is_marked_down(world, name) or (service is not None and not service.up)


def _is_passed_by(world: World, name: str) -> bool:
    service = service_of(world, name)
    return is_down_in_nova(world, name) or (service is not None and service.disabled)


def is_barred(world: World, name: str) -> bool:
    """Whether Placement has taken our word that the scheduler must pass it by."""
    if name not in world.records.barred_hosts or world.view.calls.is_running(Bar, name):
        return False
    last = world.view.calls.outcome(Bar, name, world.view.since)
    return isinstance(last, Answer) and isinstance(last.call, Bar) and last.call.barred


def silence(world: World, name: str) -> float:
    """Seconds for which it has surely not beaten. Its last beat came a lease before its key went."""
    view = world.view
    return world.now - max(view.missing_since[name] - LEASE_SECONDS, view.since)


def heartbeat_is_missing(world: World) -> Wait:
    return Wait(f"its heartbeat is missing; unless it is off, waiting out {world.policy.silence_seconds:g} s")


def has_beaten_for_long(world: World, host: Host) -> bool:
    """In its present state, for longer than a dead host's key can linger across a change of etcd's leader."""
    since = max(world.view.beating_since.get(host.name, world.now), world.seen_since(host.since))
    return world.now - since > 2 * LEASE_SECONDS


def power_reads(world: World, name: str, power: Power, since: float = 0) -> bool:
    answer = world.view.power(name, world.seen_since(since))
    return answer is not None and answer.value.power is power


def has_power(world: World, host: Host, since: float) -> bool:
    """An outlet that is on says nothing of the host behind it, unless that outlet is what cut it off."""
    answer = world.view.power(host.name, world.seen_since(since))
    if answer is None or answer.value.power is not Power.ON:
        return False
    levels = world.view.levels_of(host.name)
    last = levels.index(host.off_level) if host.off_level in levels else 0
    return answer.value.level in levels[: last + 1]


def came_on(world: World, host: Host) -> bool:
    return has_power(world, host, since=host.fenced_at or 0)


def lives_unseen(world: World, host: Host, after: float = 0) -> bool:
    """With no device to say that it is off, it reports to Nova or answers a probe."""
    if power_reads(world, host.name, Power.OFF, since=world.now - 60):
        return False
    since = max(world.seen_since(host.fenced_at or 0) + after, world.now - NOVA_DOWN_SECONDS)
    probed = world.view.calls.answer(Probe, host.name, since)
    return world.view.reports.heard_after(host.name, since) or bool(probed and probed.value.answer)


def probing(world: World, name: str) -> Probing | None:
    """What its other networks have shown since its heartbeat went."""
    answer = world.view.calls.answer(Probe, name, world.view.missing_since.get(name, world.now))
    return answer.value if answer else None


def aggregates_of(world: World, name: str) -> list[Aggregate]:
    answer = world.view.calls.answer(ReadAggregates, CLOUD)
    return [aggregate for aggregate in answer.value if name in aggregate.hosts] if answer else []


def is_ordered(host: Host, verb: Verb) -> bool:
    return host.order is not None and host.order.verb is verb


def nova_hears(world: World, name: str) -> bool:
    """Whether it has reported since its heartbeat went, and still does."""
    reports = world.view.reports
    heard = reports.heard_after(name, world.view.missing_since.get(name, world.now))
    return heard and reports.age(name) <= world.policy.report_limit


def may_be_dead(world: World, host: Host) -> bool:
    """It has fallen silent, and nothing has shown yet whether it lives."""
    if host.name in world.view.beating or nova_hears(world, host.name):
        return False
    if (probed := probing(world, host.name)) and probed.answer:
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
        and not _is_passed_by(world, name)
        and not is_barred(world, name)
    ]


def hosts_without_nova_compute(world: World) -> list[str]:
    """They have stopped reporting and await no verdict of ours, and the scheduler still picks them."""
    reports, troubled = world.view.reports, world.records.troubled_hosts
    if reports.flowing_since is None or reports.are_slow:
        return []
    return [
        name
        for name in reports.unpunctual
        if reports.age(name) < 1.5 * NOVA_DOWN_SECONDS  # however long Nova is set to wait
        and is_usable(world, name)
        and not (name in troubled and may_be_dead(world, troubled[name]))
    ]


def is_usable(world: World, name: str) -> bool:
    """Whether the scheduler may pick it."""
    service = world.view.reports.services.get(name)
    if service is None or not service.up or service.disabled or is_barred(world, name):
        return False
    return name not in world.records.troubled_hosts or not is_marked_down(world, name)


def is_named_a_spare(world: World, service: Service) -> bool:
    reason = world.policy.spare_reason.casefold()
    return service.disabled and bool(reason) and service.disabled_reason.strip().casefold() == reason


def sign_of_life(world: World, host: Host, since: float) -> str | None:
    probed = world.view.calls.answer(Probe, host.name, since)
    if has_power(world, host, since):
        return "its fence device says on"
    if probed and probed.value.answer:
        return f"it answers at {probed.value.answer}"
    if host.name in world.view.beating:
        return "its agent beats" if has_beaten_for_long(world, host) else None
    return None
