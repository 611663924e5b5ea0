"""Whether a silent host is dead, and getting it switched off for certain."""

import time

from hacontroller.core import devices, signs
from hacontroller.core.calls import Answer, PowerOff, ReadPower
from hacontroller.core.facts import Power, PowerReading
from hacontroller.core.guards import orders, power
from hacontroller.core.names import short_name
from hacontroller.core.policy import GAP_SECONDS, LEASE_SECONDS
from hacontroller.core.records import BRAKE_KEY, PAUSE_KEY, Host, Incident, Witness, incident_key
from hacontroller.core.states import HostState, IncidentState
from hacontroller.core.world import Step, Steps, Wait, World


def judge(world: World, host: Host) -> Steps:
    view = world.view
    device = view.device_of(host.name)
    missing_since = view.missing_since[host.name]
    reading = view.power(host.name, missing_since)
    if device and not view.calls.is_running(PowerOff, host.name):
        every = min(max(2, (world.now - missing_since) / 4), 30)  # BMCs run out of sessions
        yield from world.ask(ReadPower(host.name, device), every, since=missing_since)
    if (lost := lost_witness(world, host)) is not host.lost_witness:
        reason = "one of its two signals went on after the other had stopped"
        yield world.move(host, HostState.SUSPECT, reason, lost_witness=lost, incident=None)
    elif device is None:
        yield from world.explain(host, devices.NO_DEVICE)
    elif reading and reading.value.power is Power.OFF:
        if wait := doubt_off(world, host, reading):
            yield from world.explain(host, wait)
        else:
            how = "was powered off, and reads off" if isinstance(reading.call, PowerOff) else "is already off"
            yield become_fenced(world, host, f"it {how}; {_evidence(world, host)}")
    elif wait := _doubt_death(world, host) or _restraint(world, host):
        yield from world.explain(host, wait)
    else:
        yield from _power_off(world, host, device)


def lost_witness(world: World, host: Host) -> Witness | None:
    """The signal that we saw stay dead while the other went on. Its silence proves nothing after that."""
    view, reports = world.view, world.view.reports
    missing_since = view.missing_since.get(host.name)
    if missing_since is None:
        if host.name in reports.services and reports.age(host.name) <= world.policy.report_limit:
            return None
    elif reports.heard_after(host.name, missing_since + LEASE_SECONDS):
        return Witness.HEARTBEAT
    if host.lost_witness is None and _outlived_its_reports(world, host.name, missing_since):
        return Witness.NOVA
    return host.lost_witness


def _outlived_its_reports(world: World, name: str, missing_since: float | None) -> bool:
    reports = world.view.reports
    beat_seen_at = min(missing_since or reports.asked_at, reports.asked_at)
    if reports.flowing_since is None or reports.asked_at - beat_seen_at > GAP_SECONDS:
        return False
    alive_at = beat_seen_at - 2 * LEASE_SECONDS  # a new etcd leader gives a dead host's key a second lease
    if alive_at < world.view.beating_since.get(name, world.view.since):
        return False
    if reports.are_slow:
        down_since = reports.down_since(name)
        return down_since is not None and max(down_since, reports.flowing_since) < alive_at
    return reports.age(name) - (reports.asked_at - alive_at) > world.policy.report_limit


def doubt_off(world: World, host: Host, reading: Answer[PowerReading]) -> Wait | None:
    """A device known to be this host's is a witness in itself. Any other needs both of ours."""
    if isinstance(reading.call, PowerOff):
        return None
    if power.device_is_unproven(host, reading.value.level):
        return _doubt_death(world, host)
    if wait := power.nova_is_unread(world, host):
        return wait
    reports = world.view.reports
    heard_since_expiry = reports.age(host.name) < reports.asked_at - world.view.missing_since[host.name]
    return power.report_is_recent(world, host) if heard_since_expiry or host.lost_witness else None


def _doubt_death(world: World, host: Host) -> Wait | None:
    return (
        power.device_is_wrong(host)
        or power.witness_is_lost(host)
        or power.silence_is_short(world, host)
        or power.nova_is_unread(world, host)
        or power.report_is_recent(world, host)
        or power.other_reports_are_missing(world, host)
        or power.nova_was_just_unreadable(world)
        or power.reports_are_slow(world, host)
    )


def _restraint(world: World, host: Host) -> Wait | None:
    return (
        orders.paused(world)
        or orders.cancelled(world.records.incident_of(host))
        or orders.braked(world)
        or power.aggregates_are_unread(world)
    )


def _power_off(world: World, host: Host, device: str) -> Steps:
    calls = world.view.calls
    call = PowerOff(host.name, device)
    since = world.view.missing_since[host.name]
    if failed := calls.answer(PowerOff, host.name, since):
        reason = f"nothing moves until it is off, and power-off keeps being tried: {failed.value.detail}"
        yield from world.explain(host, Wait(reason, alert=True))
        yield from _repeat_power_off(world, host, call, since)
    elif host.state is HostState.FENCING and calls.is_running(PowerOff, host.name):
        yield from _repeat_power_off(world, host, call, since)
    elif calls.is_due(PowerOff, host.name, world.now, every=0, since=since):
        says = "says on" if signs.power_reads(world, host.name, Power.ON) else "has not answered"
        reason = f"{_evidence(world, host)}, its fence device {says}; nothing moves until it reads off"
        opened = _open_incident(world, host, IncidentState.FENCING, "powering the host off")
        incident_id = opened[0].id if opened else host.incident
        fencing = world.moved(host, HostState.FENCING, reason, incident=incident_id)
        yield Step((fencing, *opened), call, relied_on(fencing))


def fence_again(world: World, host: Host) -> Steps:
    """A host that boots too soon starts its guests, or replays the requests in its queue."""
    device = world.view.device_of(host.name)
    wait = power.device_is_wrong(host) or _restraint(world, host)
    if device is None or wait:
        reason = f"it is running while guests still move, but {(wait or devices.NO_DEVICE).reason}"
        yield from world.explain(host, Wait(reason, alert=True))
    else:
        reason = "it came on while guests still move, so powering it off again"
        yield from world.explain(host, Wait(reason, alert=True))
        yield from _repeat_power_off(world, host, PowerOff(host.name, device), world.view.since)


def _repeat_power_off(world: World, host: Host, call: PowerOff, since: float) -> Steps:
    """Asking for a call that is running renews its deadline, so that it may go on to the next level."""
    calls = world.view.calls
    if calls.is_running(PowerOff, host.name) or calls.is_due(PowerOff, host.name, world.now, 2, since):
        yield Step(call=call, relies_on=relied_on(host))


def relied_on(host: Host) -> tuple[str, ...]:
    return host.key, incident_key(host.incident or ""), PAUSE_KEY, BRAKE_KEY


def become_fenced(world: World, host: Host, reason: str) -> Step:
    opened = _open_incident(world, host, IncidentState.RECOVERING, "the host is off")
    incident_id = opened[0].id if opened else host.incident
    fenced = world.moved(host, HostState.FENCED, reason, incident=incident_id, fenced_at=world.now)
    return Step((fenced, *opened))


def _open_incident(world: World, host: Host, state: IncidentState, reason: str) -> tuple[Incident, ...]:
    """None is opened while the one for this failure exists."""
    if host.state is HostState.FENCING and world.records.has(incident_key(host.incident or "")):
        return ()
    incident_id = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(world.now))}-{_label(world, host)}"
    while world.records.has(incident_key(incident_id)):
        incident_id += "+"
    service = signs.service_of(world, host.name)
    resumed = service is None or service.forced_down
    incident = Incident(id=incident_id, host=host.name, opened_at=world.now, resumed=resumed)
    return (world.moved(incident, state, reason),)


def _label(world: World, host: Host) -> str:
    short = short_name(host.name)
    unique = sum(short_name(name) == short for name in world.records.hosts) == 1
    return short if unique else host.name[:200]


def _evidence(world: World, host: Host) -> str:
    silence, age = signs.silence(world, host.name), max(0, world.view.reports.age(host.name))
    return f"silent {silence:.1f} s, Nova's last report {age:.0f} s ago"
