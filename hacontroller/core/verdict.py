"""Whether a silent host is dead, and getting it switched off for certain."""

import time
from dataclasses import replace

from hacontroller.core import devices, signs
from hacontroller.core.calls import Answer, PowerOff, Probe, ReadPower
from hacontroller.core.guards import orders, pacemaker, power
from hacontroller.core.model.facts import Power, PowerReading
from hacontroller.core.model.names import short_name
from hacontroller.core.model.policy import GAP_SECONDS, LEASE_SECONDS, NOVA_DOWN_SECONDS
from hacontroller.core.model.records import (
    BRAKE_KEY,
    PAUSE_KEY,
    Host,
    Incident,
    Order,
    Verb,
    Witness,
    incident_key,
)
from hacontroller.core.model.states import HostState, IncidentState
from hacontroller.core.world import Step, Steps, Wait, World

_OFF_FRESH_SECONDS = 10


def judge(world: World, host: Host) -> Steps:
    view = world.view
    device = view.device_of(host.name)
    missing_since = view.missing_since[host.name]
    reading = view.power(host.name, missing_since)
    if reading and reading.value.power is Power.OFF and world.now - reading.answered_at > _OFF_FRESH_SECONDS:
        reading = None
    if device:
        yield from _look(world, host, device)
    if (lost := lost_witness(world, host)) is not host.lost_witness:
        reason = "one of its two signals went on after the other had stopped"
        yield world.move(host, HostState.SUSPECT, reason, lost_witness=lost, incident=None, order=None)
    elif (proven := devices.probes_are_proven(world, host)) != host.probes_proven:
        yield Step((world.amended(host, probes_proven=proven),))
    elif host.order and host.order.verb is Verb.CONFIRM_FENCED:
        yield from _take_a_persons_word(world, host, host.order)
    elif device is None:
        yield from world.explain(host, devices.NO_DEVICE)
    elif reading and reading.value.power is Power.OFF:
        if wait := doubt_off(world, host, reading):
            yield from world.explain(host, wait)
        else:
            how = "was powered off, and reads off" if isinstance(reading.call, PowerOff) else "is already off"
            yield become_fenced(world, host, f"it {how}; {_evidence(world, host)}")
    elif wait := _doubt_death(world, host) or orders.in_maintenance(host) or restraint(world, host):
        yield from world.explain(host, wait)
    else:
        says = "says on" if signs.power_reads(world, host.name, Power.ON) else "has not answered"
        grounds = f"{_evidence(world, host)}, its fence device {says}"
        yield from _power_off(world, host, device, missing_since, grounds)


def _look(world: World, host: Host, device: str) -> Steps:
    missing_since = world.view.missing_since[host.name]
    since = max(missing_since, world.seen_since(host.order.at) if host.order else 0)
    if not world.view.calls.is_running(PowerOff, host.name):
        longest = _OFF_FRESH_SECONDS / 2 if signs.power_reads(world, host.name, Power.OFF) else 30
        every = min(max(2, (world.now - missing_since) / 4), longest)  # BMCs run out of sessions
        yield from world.ask(ReadPower(host.name, device), every, since)
    probing = signs.probing(world, host.name)
    every = 2 if probing is None or probing.probes or world.policy.kdump_wait_seconds else 3600
    yield from world.ask(Probe(host.name, device), every, since)


def _take_a_persons_word(world: World, host: Host, order: Order) -> Steps:
    """People mistake one rack for another, so the device is asked once more, and any sign of life wins."""
    probing, since = signs.probing(world, host.name), world.seen_since(order.at)
    asked = all(world.view.calls.outcome(kind, host.name, since) for kind in (ReadPower, Probe))
    if signs.has_power(world, host, since) or (asked and probing and probing.answer):
        reason = f"{order.by} confirmed that it is off, but it shows life; that confirmation is dropped"
        yield world.move(host, host.state, reason, alert=True, order=None)
    elif not asked and world.view.device_of(host.name):
        yield from world.explain(
            host, Wait(f"{order.by} confirms that it is off; asking its device once more")
        )
    elif wait := (
        power.silence_is_short(world, host)
        or power.nova_is_unread(world, host)
        or power.report_is_recent(world, host)
    ):
        yield from world.explain(host, wait)
    else:
        yield become_fenced(world, host, f"{order.by} confirmed that it is off", confirmed_by=order.by)


def fence_by_order(world: World, host: Host, order: Order) -> Steps:
    """`host evacuate` needs no witness that the host is dead, and the same proof as ever that it is off."""
    device, since = world.view.device_of(host.name), world.seen_since(order.at)
    reading = world.view.power(host.name, since)
    incident = world.records.incident_of(host)
    if device is None:
        yield from world.explain(host, devices.NO_DEVICE)
    elif order.from_pacemaker:
        yield from _follow_pacemaker(world, host, order, device)
    elif wait := power.device_is_wrong(host):
        yield from world.explain(host, wait)
    elif reading and reading.value.power is Power.OFF:
        quiet = host.name not in world.view.beating and not power.report_is_recent(world, host)
        if quiet or not power.device_is_unproven(host, reading.value.level):
            keep_off = f"{order.by} had it evacuated"
            yield become_fenced(world, host, f"it reads off; {keep_off}", keep_off=keep_off)
    elif wait := orders.paused(world) or orders.cancelled(incident):
        yield from world.explain(host, wait)
    else:
        yield from _power_off(world, host, device, since, f"{order.by} ordered its evacuation")


def _follow_pacemaker(world: World, host: Host, order: Order, device: str) -> Steps:
    """Its order cuts no power. To the host's return it is a failure like any that we found ourselves."""
    since, failed = world.seen_since(order.at), replace(host, order=None)
    yield from world.ask(ReadPower(host.name, device), 2, since)
    yield from world.ask(Probe(host.name, device), 2, since)
    if life := signs.sign_of_life(world, host, since):
        reason = f"{order.by} fenced it, but {life}; that order is dropped"
        yield world.move(host, host.state, reason, alert=True, order=None)
    elif wait := pacemaker.pacemaker_may_be_wrong(world, host, since):
        yield from world.explain(host, wait)
    elif world.view.levels_of(host.name):
        yield become_fenced(world, failed, f"{order.by} fenced it, and it reads off")
    else:
        yield become_fenced(world, failed, f"{order.by} says that it is off", confirmed_by=order.by)


def lost_witness(world: World, host: Host) -> Witness | None:
    """The signal that we saw stay dead while the other went on. Its silence proves nothing after that."""
    view, reports = world.view, world.view.reports
    missing_since = view.missing_since.get(host.name)
    if missing_since is None:
        if host.name in reports.services and reports.age(host.name) <= world.policy.report_limit:
            return None
    elif reports.heard_after(host.name, missing_since + LEASE_SECONDS) and not _may_be_marked_again(
        world, host
    ):
        return Witness.HEARTBEAT
    if host.lost_witness is None and _outlived_its_reports(world, host.name, missing_since):
        return Witness.NOVA
    return host.lost_witness


def _may_be_marked_again(world: World, host: Host) -> bool:
    """Our own mark-down may land late and more than once, and each time looks like a report."""
    service = world.view.reports.services.get(host.name)
    long_ago = host.fenced_at is not None and world.now - host.fenced_at > NOVA_DOWN_SECONDS
    return service is not None and service.forced_down and not long_ago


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
    if wait := power.nova_is_unread(world, host) or power.probe_answers(world, host):
        return wait
    reports = world.view.reports
    heard_since_expiry = reports.age(host.name) < reports.asked_at - world.view.missing_since[host.name]
    return power.report_is_recent(world, host) if heard_since_expiry or host.lost_witness else None


def _doubt_death(world: World, host: Host) -> Wait | None:
    return (
        power.device_is_wrong(host)
        or power.witness_is_lost(world, host)
        or power.silence_is_short(world, host)
        or power.dump_may_be_running(world, host)
        or power.probe_answers(world, host)
        or power.nova_is_unread(world, host)
        or power.report_is_recent(world, host)
        or power.other_reports_are_missing(world, host)
        or power.nova_was_just_unreadable(world)
        or power.reports_are_slow(world, host)
    )


def restraint(world: World, host: Host) -> Wait | None:
    return (
        orders.paused(world)
        or orders.cancelled(world.records.incident_of(host))
        or orders.braked(world)
        or power.aggregates_are_unread(world)
    )


def _power_off(world: World, host: Host, device: str, since: float, grounds: str) -> Steps:
    calls = world.view.calls
    call = PowerOff(host.name, device)
    if failed := calls.answer(PowerOff, host.name, since):
        reason = (
            f"nothing moves until it is off, and power-off keeps being tried: {failed.value.detail}; "
            f"{power.BY_HAND}"
        )
        yield from world.explain(host, Wait(reason, alert=True))
        yield from repeat_power_off(world, host, call, since)
    elif host.state is HostState.FENCING and calls.is_running(PowerOff, host.name):
        yield from repeat_power_off(world, host, call, since)
    elif calls.is_due(PowerOff, host.name, world.now, every=0, since=since):
        reason = f"{grounds}; nothing moves until it reads off"
        mute = host.order is None and world.view.power(host.name, since) is None
        opened = open_incident(world, host, IncidentState.FENCING, "powering the host off")
        incident_id = opened[0].id if opened else host.incident
        fencing = world.moved(host, HostState.FENCING, reason, alert=mute, incident=incident_id)
        yield Step((fencing, *opened), call, relied_on(fencing))


def fence_again(world: World, host: Host, harm: Wait) -> Steps:
    """A host that boots too soon starts its guests, or replays the requests in its queue."""
    device = world.view.device_of(host.name)
    wait = power.device_is_wrong(host) or restraint(world, host)
    if device is None or wait:
        reason = f"it is running, and {harm.reason}; but {(wait or devices.NO_DEVICE).reason}"
        yield from world.explain(host, Wait(reason, alert=True))
    else:
        reason = f"it came on, and is being powered off again: {harm.reason}"
        yield from world.explain(host, Wait(reason, alert=True))
        yield from repeat_power_off(world, host, PowerOff(host.name, device), world.view.since)


def repeat_power_off(world: World, host: Host, call: PowerOff, since: float) -> Steps:
    """Asking for a call that is running renews its deadline, so that it may go on to the next level."""
    calls = world.view.calls
    if calls.is_running(PowerOff, host.name) or calls.is_due(PowerOff, host.name, world.now, 2, since):
        yield Step(call=call, relies_on=relied_on(host))


def relied_on(host: Host) -> tuple[str, ...]:
    return host.key, incident_key(host.incident or ""), PAUSE_KEY, BRAKE_KEY


def become_fenced(world: World, host: Host, reason: str, **changes: str) -> Step:
    opened = open_incident(world, host, IncidentState.RECOVERING, "the host is off")
    incident_id = opened[0].id if opened else host.incident
    changes.setdefault("confirmed_by", host.confirmed_by if host.state is HostState.FENCED else "")
    again = host.fenced_at is not None and world.now - host.fenced_at < world.policy.quarantine_seconds
    if again and host.state is not HostState.FENCED and not (host.order or host.was_evacuated):
        changes["quarantine"] = "it failed again soon after it came back"
    if host.name in world.view.said_goodbye:
        changes["keep_off"] = "it was shut down cleanly"
    reading = world.view.power(host.name, world.view.since)
    changes["off_level"] = reading.value.level if reading and reading.value.power is Power.OFF else ""
    absent_since = host.absent_since or world.now
    fenced = world.moved(
        host,
        HostState.FENCED,
        reason,
        incident=incident_id,
        fenced_at=world.now,
        was_evacuated=signs.is_ordered(host, Verb.EVACUATE),
        absent_since=absent_since,
        order=None,
        comeback=None,
        **changes,
    )
    return Step((fenced, *opened))


def open_incident(world: World, host: Host, state: IncidentState, reason: str) -> tuple[Incident, ...]:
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
