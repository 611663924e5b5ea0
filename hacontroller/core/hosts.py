"""A host's states, one function for each."""

from collections.abc import Callable, Iterable

from hacontroller.core import absence, comeback, devices, signs, steering, verdict
from hacontroller.core.calls import CLOUD, Bar, ListGuests, ReadAggregates, ReadCensus
from hacontroller.core.guards import power, sending
from hacontroller.core.model.policy import LEASE_SECONDS, ORDER_SECONDS
from hacontroller.core.model.records import Host, Leg, Verb, Witness, host_key
from hacontroller.core.model.states import SILENT, HostState
from hacontroller.core.world import Step, Steps, Wait, World

_BEATING = "its agent is beating"
_NEVER_SEEN = "no agent has been seen on it, so it is never fenced"


def watch_hosts(world: World) -> Steps:
    yield from world.ask(ReadCensus(CLOUD), _census_interval(world), _census_needed_since(world))
    yield from world.ask(ReadAggregates(CLOUD), every=120, since=_census_needed_since(world))
    for name in world.view.reports.services if world.view.has_news_of_all else ():
        if name not in world.records.hosts and host_key(name) not in world.records.unreadable:
            yield world.move(Host(name=name), HostState.UNWATCHED, _NEVER_SEEN)
    for host in _worth_a_look(world):
        yield from _STEP[host.state](world, host)


def _worth_a_look(world: World) -> Iterable[Host]:
    """Nothing becomes of a healthy host without news of it, which keeps a tick short in a large cloud."""
    view, records = world.view, world.records
    if view.has_news_of_all:
        return records.hosts.values()
    names = {*view.news, *view.missing_since, *records.troubled_hosts}
    return [records.hosts[name] for name in sorted(names) if name in records.hosts]


def note_aggregates(world: World) -> Steps:
    answer = world.view.calls.answer(ReadAggregates, CLOUD)
    if answer is None or not world.view.has_news_of_all or world.now - answer.answered_at > 10:
        return
    names: dict[str, list[str]] = {}
    for aggregate in answer.value:
        for member in aggregate.hosts:
            names.setdefault(member, []).append(aggregate.name)
    for host in world.records.hosts.values():
        if (aggregates := tuple(sorted(names.get(host.name, ())))) != host.aggregates:
            yield Step((world.amended(host, aggregates=aggregates),))


def _census_interval(world: World) -> float:
    troubled = world.records.troubled_hosts.values()
    if any(host.state in SILENT and world.now - host.since < 60 for host in troubled):
        return 1
    if any(host.comeback and world.now - host.comeback.at < 60 for host in troubled):
        return 2
    if any(host.state is HostState.FENCED and sending.host_shows_life(world, host) for host in troubled):
        return 2
    busy = world.records.open or any(world.now - host.since < 300 for host in troubled)
    return 5 if busy else 30


def _census_needed_since(world: World) -> float:
    missing_since = world.view.missing_since
    return max([world.view.since, *(missing_since.get(name, 0) for name in world.records.troubled_hosts)])


def _unwatched(world: World, host: Host) -> Steps:
    service = world.view.reports.services.get(host.name)
    if host.name in world.view.beating:
        yield comeback.become_up(world, host, _BEATING)
    elif service is None and world.view.reports.services:
        yield Step(deletes=(host.key,))
    elif host.forgotten:
        return
    elif signs.bears_our_mark(service):
        yield world.move(host, HostState.SUSPECT, "Nova shows that we fenced it, but its record is gone")
    elif service and not service.up and not service.disabled:
        reason = f"Nova says it is down, but {_NEVER_SEEN}; {power.BY_HAND}"
        yield from world.explain(host, Wait(reason, alert=True))
    else:
        yield from world.explain(host, Wait(_NEVER_SEEN))


def _up(world: World, host: Host) -> Steps:
    view = world.view
    if host.name in view.beating:
        yield from _check_live_host(world, host)
    elif host.name in view.said_goodbye:
        yield world.move(host, HostState.DEPARTED, "its agent said goodbye")
    elif world.now - view.etcd_since >= LEASE_SECONDS:  # after trouble in etcd, let the agents rejoin
        yield world.move(host, HostState.SUSPECT, signs.heartbeat_is_missing(world).reason)


def _check_live_host(world: World, host: Host) -> Steps:
    yield from devices.prove(world, host)
    lost = verdict.lost_witness(world, host)
    if world.view.beating[host.name] not in ("", host.boot_id):
        yield _greet(world, host, _BEATING)
    elif signs.bears_our_mark(signs.service_of(world, host.name)):
        reason = "it is alive, but Nova bears our mark that it is down"
        yield comeback.begin(world, host, Leg.BOOT, reason, absent_since=world.now)
    elif lost is not host.lost_witness:
        yield Step((world.amended(host, lost_witness=lost),))
    elif levels := devices.findings(world, host):
        yield Step((world.amended(host, **levels),))
    elif trouble := _trouble_of_live_host(world, host):
        yield from world.explain(host, trouble)
    elif host.alert:
        yield world.move(host, HostState.UP, _BEATING)


def _trouble_of_live_host(world: World, host: Host) -> Wait | None:
    if host.lost_witness is Witness.NOVA:
        return Wait("its agent beats, but its nova-compute does not report; start that", alert=True)
    if steering.is_shunned(service := world.view.reports.services.get(host.name)) and service:
        return Wait(
            f"disabled until the guests that it failed are safe; {service.disabled_reason}", alert=True
        )
    if host.barred and (cause := world.view.calls.trouble(Bar, host.name)):
        return Wait(f"we may have barred it in Placement, and cannot lift that: {cause}", alert=True)
    return devices.trouble(world, host)


def _departed(world: World, host: Host) -> Steps:
    """A goodbye is no failure, unless the host then goes down with guests on it."""
    view = world.view
    service = view.reports.services.get(host.name)
    if host.name in view.beating:
        yield _greet(world, host, "its agent is back")
    elif service and view.reports.age(host.name) > world.policy.report_limit:
        quiet_since = max(world.seen_since(host.since), view.reports.asked_at - view.reports.age(host.name))
        yield from world.ask(ListGuests(host.name, service), every=3600, since=quiet_since)
        listing = view.calls.answer(ListGuests, host.name, quiet_since)
        # Until its rebuild ends, a guest is in no list of its destination's.
        arriving = [e for e in world.records.open_evacuations.values() if e.destination == host.name]
        if count := len(arriving) + len(listing.value if listing else ()):
            reason = f"it said goodbye, and then went quiet with {count} guests on it or bound for it"
            yield world.move(host, HostState.SUSPECT, reason, lost_witness=Witness.HEARTBEAT)
        elif cause := view.calls.trouble(ListGuests, host.name):
            reason = f"it said goodbye and went quiet, and its guests cannot be listed: {cause}"
            yield from world.explain(host, Wait(reason, alert=True))


def _silent(world: World, host: Host) -> Steps:
    order = host.order
    if order and order.verb is not Verb.READMIT and world.now - order.at > ORDER_SECONDS:
        yield world.move(host, host.state, f"the order of {order.by} has lapsed", alert=True, order=None)
    elif not order and host.in_maintenance and host.absent_since is None:
        yield world.move(host, HostState.MAINTENANCE, "it is still in maintenance", incident=None)
    elif order and order.verb is Verb.EVACUATE:
        yield from verdict.fence_by_order(world, host, order)
    elif host.name in world.view.beating:
        yield _greet(world, host, "its heartbeat is back")
    else:
        yield from verdict.judge(world, host)


def _greet(world: World, host: Host, reason: str) -> Step:
    """Its agent beats. If the host was away in the meantime, there is work to do first."""
    boot_id = world.view.beating[host.name]
    if host.absent_since is not None:
        return comeback.begin(world, host, Leg.BOOT, reason)
    if host.boot_id and boot_id and host.boot_id != boot_id:
        return comeback.begin(world, host, Leg.BOOT, "it rebooted, so its guests are started again in place")
    return comeback.become_up(world, host, reason)


def _in_maintenance(world: World, host: Host) -> Steps:
    """Only an operator's command leads out of here."""
    yield from ()


_STEP: dict[HostState, Callable[[World, Host], Steps]] = {
    HostState.UNWATCHED: _unwatched,
    HostState.UP: _up,
    HostState.DEPARTED: _departed,
    HostState.SUSPECT: _silent,
    HostState.FENCING: _silent,
    HostState.FENCED: absence.fenced,
    HostState.QUARANTINED: absence.quarantined,
    HostState.RETURNING: comeback.returning_host,
    HostState.MAINTENANCE: _in_maintenance,
}
