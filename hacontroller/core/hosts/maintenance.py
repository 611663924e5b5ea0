"""The terms of a host's maintenance: when it expires, and whether its service is disabled meanwhile."""

from dataclasses import replace

from hacontroller.core.calls.call import CLOUD
from hacontroller.core.calls.reads import ReadCapacity, ReadServices
from hacontroller.core.calls.writes import Disable, SetService
from hacontroller.core.model.facts import Service
from hacontroller.core.model.host import Host, Maintenance
from hacontroller.core.model.margins import (
    JUST_ON_SECONDS,
    LEASE_SECONDS,
    ROUTINE_AGE,
    SEND_DEADLINE_SECONDS,
    SERVICES_AGE,
)
from hacontroller.core.model.reasons import Reason
from hacontroller.core.model.states import HostState
from hacontroller.core.placement.capacity import Capacity
from hacontroller.core.safety import holds
from hacontroller.core.safety.enable import (
    Enable,
    bears_maintenance_mark,
    may_disable,
    may_enable,
    reports_now,
    was_read_since_the_order,
)
from hacontroller.core.world import Step, Steps, World

_COUNT_SECONDS = 60  # a change of leader makes an expiry at most this much later
_STEADY_SECONDS = JUST_ON_SECONDS  # a host that has only just booted may be about to reboot again
_GRACE_SECONDS = 2 * _STEADY_SECONDS  # after the expiry, for a host that beats to prove healthy
_ENABLE_SECONDS = 120
_READ_SECONDS = 5
_SERVICE_CALLS = (Disable, SetService)


def attend(world: World, host: Host) -> Steps:
    """It writes the host's record at most once."""
    terms = host.maintenance
    if terms and (step := _count(world, host, terms)):
        yield step
    elif terms and terms.disables_service and not terms.seen_disabled and host.state is HostState.MAINTENANCE:
        yield from _disable(world, host, terms)
    elif host.disabled_for_maintenance and host.state in (HostState.UP, HostState.UNWATCHED):
        yield from _enable(world, host)
    if terms and terms.seconds_left == 0 and not terms.overrun:
        yield from world.ask(ReadServices(CLOUD), _READ_SECONDS)


def _count(world: World, host: Host, terms: Maintenance) -> Step | None:
    """Only time that a leader has watched counts, so no wrong clock can end maintenance early."""
    if terms.counted_at is None and (terms.disables_service or terms.seconds_left is not None):
        return world.amend(replace(host, maintenance=replace(terms, counted_at=world.now)))
    if terms.seconds_left is None or terms.overrun:
        return None
    if terms.seconds_left == 0:
        return _expire(world, host, terms)
    passed = world.since(terms.counted_at)
    if passed < min(_COUNT_SECONDS, terms.seconds_left):
        return None
    counted = replace(terms, seconds_left=max(terms.seconds_left - passed, 0), counted_at=world.now)
    return world.amend(replace(host, maintenance=counted))


def _expire(world: World, host: Host, terms: Maintenance) -> Step | None:
    """Any host but a healthy one may be open on a bench. Only a person ends its maintenance after that."""
    evidence = world.evidence
    if world.now - evidence.contact.at < LEASE_SECONDS:  # after trouble in etcd, let the agents rejoin
        return None
    is_there = host.state is HostState.MAINTENANCE and host.name in evidence.beating
    if not is_there or world.since(terms.counted_at) > _GRACE_SECONDS:
        return world.amend(replace(host, maintenance=replace(terms, overrun=True)))
    is_steady = world.now - evidence.beating_since[host.name] >= _STEADY_SECONDS
    if not is_steady or host.alert or reports_now(world, host) or holds.has_its_storage(world, host):
        return None
    message = f"The maintenance that {terms.by} set has expired, and the host is healthy."
    free = replace(host, in_maintenance=False, maintenance=None)
    return world.move(
        free, HostState.UP if host.boot_id else HostState.UNWATCHED, Reason("readmitted", message)
    )


def _disable(world: World, host: Host, terms: Maintenance) -> Steps:
    """Only once, so that an operator can enable the service to try the host out."""
    yield from world.ask(ReadServices(CLOUD), _READ_SECONDS)
    service = _service_after_our_calls(world, host)
    if service and not service.disabled:
        intent = world.amended(replace(host, disabled_for_maintenance=True))
        for step in world.send(may_disable(world, host), every=10):
            yield Step(() if host.disabled_for_maintenance else (intent,), step.call)
    elif service and not was_read_since_the_order(world, host) and _no_call_may_land(world, host):
        yield world.amend(replace(host, maintenance=replace(terms, seen_disabled=True)))


def _enable(world: World, host: Host) -> Steps:
    if host.forgotten:
        return
    yield from world.ask(ReadServices(CLOUD), _READ_SECONDS)
    service = _service_after_our_calls(world, host)
    if bears_maintenance_mark(service) and Capacity(world).may_rejoin(host.name):
        yield from world.send(may_enable(world, host, Enable.MAINTENANCE), every=10)
    elif bears_maintenance_mark(service):
        yield from world.ask(ReadCapacity(CLOUD), _READ_SECONDS)
    elif service and not service.forced_down and _no_call_may_land(world, host):
        yield world.amend(replace(host, disabled_for_maintenance=False))


def _service_after_our_calls(world: World, host: Host) -> Service | None:
    evidence = world.evidence
    if any(evidence.is_running(kind, host.name) for kind in _SERVICE_CALLS):
        return None
    ended = (evidence.last_write(kind, host.name) for kind in _SERVICE_CALLS)
    reports = evidence.reports(max_age=SERVICES_AGE, after=max(e.answered_at if e else 0 for e in ended))
    return reports.services.get(host.name) if reports else None


def _no_call_may_land(world: World, host: Host) -> bool:
    """Neither an earlier leader's, nor one of ours that got no answer."""
    evidence = world.evidence
    unheard_at = max(evidence.since, *(evidence.unheard_at(kind, host.name) for kind in _SERVICE_CALLS))
    return evidence.api_was_quiet(after=unheard_at + SEND_DEADLINE_SECONDS)


def _hindrance(world: World, host: Host, call: type[Disable | SetService]) -> str | None:
    paused = holds.not_paused(world, host)
    return paused.message if paused else world.evidence.trouble(call, host.name)


def in_force(host: Host) -> Reason:
    if host.maintenance:
        return Reason("maintenance", host.maintenance.describe(host.name))
    return Reason("maintenance", f"In maintenance until you run `hacontroller host readmit {host.name}`.")


def trouble(world: World, host: Host) -> Reason | None:
    """Of a host in the state `maintenance` whose guests are not down."""
    terms, readmit = host.maintenance, f"`hacontroller host readmit {host.name}`"
    if terms and terms.overrun:
        message = (
            f"The maintenance that {terms.by} set has expired while the host was not healthy, so the host "
            f"stays in maintenance. When nobody is working on the host, run {readmit}."
        )
        return Reason("maintenance-overrun", message, alert=True)
    service = world.evidence.service(host.name, max_age=ROUTINE_AGE)
    is_due = terms and terms.disables_service and not terms.seen_disabled and service and not service.disabled
    if is_due and (cause := _hindrance(world, host, Disable)):
        message = f"The host is in maintenance, but its service in Nova is not disabled yet. {cause}"
        return Reason("not-disabled", message, alert=True)
    return None


def still_disabled(world: World, host: Host) -> Reason | None:
    """Of a live host that is not in maintenance."""
    service = world.evidence.service(host.name, max_age=ROUTINE_AGE)
    if host.in_maintenance or not bears_maintenance_mark(service):
        return None
    if not host.disabled_for_maintenance:
        message = (
            "The host's service in Nova is disabled for maintenance, but hacontroller has no record of "
            f"that. If the work continues, run `hacontroller host maintenance {host.name}`. Afterwards, "
            "enable the service by hand."
        )
    elif world.since(host.since) > _ENABLE_SECONDS:
        cause = _hindrance(world, host, SetService) or (
            "If Nova has open evacuations from the host, restart nova-compute there."
        )
        message = f"Maintenance has ended, but the service in Nova is not enabled yet. {cause}"
    else:
        return None
    return Reason("still-disabled", message, alert=True)
