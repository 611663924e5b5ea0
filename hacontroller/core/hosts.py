"""A host's states, one function for each."""

from collections.abc import Callable

from hacontroller.core import devices, signs, verdict
from hacontroller.core.calls import CLOUD, ListGuests, MarkDown, ReadAggregates, ReadCensus, ReadPower
from hacontroller.core.facts import Power
from hacontroller.core.guards import sending
from hacontroller.core.policy import LEASE_SECONDS
from hacontroller.core.records import Host, Witness, host_key, incident_key
from hacontroller.core.states import IN_FLIGHT, SILENT, HostState
from hacontroller.core.world import Step, Steps, Wait, World

_BEATING = "its agent is beating"
_NEVER_SEEN = "no agent has been seen on it, so it is never fenced"


def watch_hosts(world: World) -> Steps:
    yield from world.ask(ReadCensus(CLOUD), _census_interval(world), _census_needed_since(world))
    yield from world.ask(ReadAggregates(CLOUD), every=60)
    for name in world.view.reports.services:
        if name not in world.records.hosts and host_key(name) not in world.records.unreadable:
            yield world.move(Host(name=name), HostState.UNWATCHED, _NEVER_SEEN)
    for host in world.records.hosts.values():
        yield from _STEP[host.state](world, host)


def _census_interval(world: World) -> float:
    troubled = world.records.troubled_hosts.values()
    if any(host.state in SILENT and world.now - host.since < 60 for host in troubled):
        return 1
    busy = world.records.open or any(
        world.now - host.since < 300 or host.name in world.view.beating for host in troubled
    )
    return 5 if busy else 30


def _census_needed_since(world: World) -> float:
    missing_since = world.view.missing_since
    return max([world.view.since, *(missing_since.get(name, 0) for name in world.records.troubled_hosts)])


def _unwatched(world: World, host: Host) -> Steps:
    service = world.view.reports.services.get(host.name)
    if host.name in world.view.beating:
        yield _become_up(world, host, _BEATING)
    elif signs.bears_our_mark(service):
        yield world.move(host, HostState.SUSPECT, "Nova shows that we fenced it, but its record is gone")
    elif service and not service.up and not service.disabled:
        reason = f"Nova says it is down, but {_NEVER_SEEN}; recover its guests by hand"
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
    yield from devices.survey(world, host)
    lost = verdict.lost_witness(world, host)
    if world.view.beating[host.name] != host.boot_id:
        yield _become_up(world, host, _BEATING)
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
    if signs.bears_our_mark(world.view.reports.services.get(host.name)):
        return Wait(f"it is alive, but still marked down; {_readmit_by_hand(host)}", alert=True)
    return devices.trouble(world, host)


def _departed(world: World, host: Host) -> Steps:
    """A goodbye is no failure, unless the host then goes down with guests on it."""
    view = world.view
    service = view.reports.services.get(host.name)
    if host.name in view.beating:
        yield _become_up(world, host, "its agent is back")
    elif service and view.reports.age(host.name) > world.policy.report_limit:
        quiet_since = max(world.seen_since(host.since), view.reports.asked_at - view.reports.age(host.name))
        yield from world.ask(ListGuests(host.name, service), every=3600, since=quiet_since)
        if (listing := view.calls.answer(ListGuests, host.name, quiet_since)) and listing.value:
            reason = f"it said goodbye, and then went quiet with {len(listing.value)} guests on it"
            yield world.move(host, HostState.SUSPECT, reason, lost_witness=Witness.HEARTBEAT)


def _silent(world: World, host: Host) -> Steps:
    if host.name in world.view.beating:
        yield _become_up(world, host, "its heartbeat is back")
    else:
        yield from verdict.judge(world, host)


def _fenced(world: World, host: Host) -> Steps:
    incident = world.records.incident_of(host)
    watched_closely = (incident and incident.is_open) or host.name in world.view.beating
    yield from _poll_power(world, host, every=5 if watched_closely else 60)
    if not world.records.has(incident_key(host.incident or "")):
        yield verdict.become_fenced(world, host, "the record of its incident was lost")
    elif sending.host_shows_life(world, host):
        yield from _fenced_but_alive(world, host)
    elif host.alert:
        yield world.move(host, HostState.FENCED, "it is off again")


def _fenced_but_alive(world: World, host: Host) -> Steps:
    service = signs.service_of(world, host.name)
    powered = signs.power_reads(world, host.name, Power.ON)
    if service is None or not (powered or signs.has_beaten_for_long(world, host.name)):
        return
    if not service.forced_down:
        yield world.move(host, HostState.RETURNING, "it is running, and Nova does not hold it down")
    elif signs.power_reads(world, host.name, Power.OFF):
        reason = "its agent beats while its fence device says off, so nothing moves; check the devices file"
        yield from world.explain(host, Wait(reason, alert=True))
    elif _could_harm_a_guest(world, host):
        yield from verdict.fence_again(world, host)
    else:
        yield world.move(host, HostState.RETURNING, "it was powered on")


def _could_harm_a_guest(world: World, host: Host) -> bool:
    return any(
        evacuation.state in IN_FLIGHT
        and host.name in (evacuation.source, *(request.host for request in evacuation.abandoned))
        for evacuation in world.records.open_evacuations.values()
    )


def _returning(world: World, host: Host) -> Steps:
    view = world.view
    service = signs.service_of(world, host.name)
    if host.name not in view.beating:
        yield from _poll_power(world, host, every=10)
        reading = view.power(host.name, max(world.seen_since(host.since), view.missing_since[host.name]))
        if reading and reading.value.power is Power.OFF and not verdict.doubt_off(world, host, reading):
            yield verdict.become_fenced(world, host, "it went off again")
        else:
            yield from world.explain(host, Wait("it has power, but its agent is not beating", alert=True))
    elif service and service.forced_down:
        yield from world.explain(host, Wait(f"it is back; {_readmit_by_hand(host)}", alert=True))
    elif service and not view.calls.is_running(MarkDown, host.name):
        yield _become_up(world, host, "it is back in service")


def _readmit_by_hand(host: Host) -> str:
    return f"when it is fit, run `openstack compute service set --up --enable {host.name} nova-compute`"


def _poll_power(world: World, host: Host, every: float) -> Steps:
    if device := world.view.device_of(host.name):
        since = max(world.view.since, world.view.beating_since.get(host.name, 0))
        yield from world.ask(ReadPower(host.name, device), every, since)


def _become_up(world: World, host: Host, reason: str) -> Step:
    boot_id = world.view.beating[host.name]
    if host.boot_id not in ("", boot_id) and host.state is not HostState.RETURNING:
        reason = "it rebooted; any guest that ran on it is stopped, unless Nova resumes guests at boot"
    return world.move(
        host, HostState.UP, reason, boot_id=boot_id, lost_witness=None, incident=None, service_before=None
    )


_STEP: dict[HostState, Callable[[World, Host], Steps]] = {
    HostState.UNWATCHED: _unwatched,
    HostState.UP: _up,
    HostState.DEPARTED: _departed,
    HostState.SUSPECT: _silent,
    HostState.FENCING: _silent,
    HostState.FENCED: _fenced,
    HostState.RETURNING: _returning,
}
