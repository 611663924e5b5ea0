"""A host that is out of service: kept off while it could do harm, and then let back or quarantined."""

import math

from hacontroller.core import comeback, devices, signs, verdict
from hacontroller.core.calls import CLOUD, ListGuests, Peek, PowerOff, Probe, ReadCensus, ReadPower
from hacontroller.core.guards import orders, power, returning, sending
from hacontroller.core.model.facts import Power
from hacontroller.core.model.policy import LEASE_SECONDS, QUIET_SECONDS, SEND_DEADLINE_SECONDS, Readmit
from hacontroller.core.model.records import Host, Incident, Leg, Verb, incident_key
from hacontroller.core.model.states import GuestState, HostState
from hacontroller.core.world import Steps, Wait, World

_OFF_SECONDS = 20  # BMCs refuse to power on a host that has only just gone off
_QUEUE_FRESH_SECONDS = 30
_POWER_ON_AGAIN_SECONDS = 300


def fenced(world: World, host: Host) -> Steps:
    incident = world.records.incident_of(host)
    at_risk = (
        (incident and incident.is_open)
        or host.name in world.view.beating
        or world.records.queued_on(host.name)
    )
    yield from comeback.poll_power(world, host, every=5 if at_risk else 60)
    device, reads_off = (
        world.view.device_of(host.name),
        signs.power_reads(world, host.name, Power.OFF, world.now - 30),
    )
    if device and at_risk and not reads_off:
        yield from world.ask(Probe(host.name, device), every=5)
    if not world.records.has(incident_key(host.incident or "")):
        yield verdict.become_fenced(world, host, "the record of its incident was lost")
    elif sending.host_shows_life(world, host):
        yield from _alive(world, host)
    elif incident and _is_past_its_work(world, host, incident):
        yield from _let_back(world, host, incident)
    elif host.alert and not host.reason.startswith(comeback.STAYS_OFF):
        yield world.move(host, HostState.FENCED, "it is off again")


def _alive(world: World, host: Host) -> Steps:
    unseen = signs.lives_unseen(world, host, after=SEND_DEADLINE_SECONDS + QUIET_SECONDS)
    if not (signs.came_on(world, host) or signs.has_beaten_for_long(world, host) or unseen):
        return
    if world.view.calls.is_running(PowerOff, host.name) and not _harm(world, host):
        return
    service, marked = signs.service_of(world, host.name), signs.is_marked_down(world, host.name)
    harm = _harm(world, host)
    if not marked and service is None:
        if world.view.calls.trouble(ReadCensus, CLOUD):
            yield from world.explain(
                host, Wait("it shows life, and Nova cannot be asked about it", alert=True)
            )
    elif not marked and service and not service.forced_down:
        yield comeback.begin(world, host, Leg.BOOT, "it is running, and Nova does not hold it down")
    elif signs.power_reads(world, host.name, Power.OFF, since=world.now - 60):
        if world.view.reports.heard_after(host.name, world.now - 60):
            reason = (
                "its agent beats while its fence device says off, so nothing moves; check the devices file"
            )
            yield from world.explain(host, Wait(reason, alert=True))
    elif harm and (marked or (service and service.forced_down)):
        yield from _fence_again(world, host, harm)
    else:
        yield comeback.begin(world, host, Leg.BOOT, "it was powered on, and not by us")


def _harm(world: World, host: Host) -> Wait | None:
    return returning.guests_are_in_flight(world, host) or returning.stale_request_could_double_a_guest(
        world, host
    )


def _fence_again(world: World, host: Host, harm: Wait) -> Steps:
    """If it was up before we first looked, the record may be from a snapshot, and its guests running."""
    view = world.view
    was_up = view.beating_since.get(host.name, math.inf) < view.since + 2 * LEASE_SECONDS
    if was_up and (service := view.reports.services.get(host.name)):
        yield from world.ask(ListGuests(host.name, service), every=10, since=view.since)
        listing = view.calls.answer(ListGuests, host.name, view.since)
        if listing is None:
            return
        if any(not (guest.task_state or "").startswith("rebuild") for guest in listing.value):
            yield comeback.begin(world, host, Leg.BOOT, "it has been up for a while, and has guests")
            return
    yield from verdict.fence_again(world, host, harm)


def _is_past_its_work(world: World, host: Host, incident: Incident) -> bool:
    """Guests that only wait for room do not hold it off: it may be the only room there is."""
    if world.now - (host.fenced_at or 0) < _OFF_SECONDS:
        return False
    if world.records.has_pending_guests(host.name) or any(
        evacuation.destination == host.name for evacuation in world.records.in_flight.values()
    ):
        return False
    own = {e.state for e in world.records.evacuations_of(incident.id) if e.is_open}
    given_back = host.since > (host.fenced_at or 0)  # after a power-on that failed
    if incident.is_open and given_back and world.now - host.since < _POWER_ON_AGAIN_SECONDS:
        return False
    return not incident.is_open or bool(own and GuestState.HELD not in own)


def _let_back(world: World, host: Host, incident: Incident) -> Steps:
    wait = (
        returning.guests_are_in_flight(world, host)
        or orders.cancelled(incident)
        or returning.queue_holds_stale_requests(world, host)
    )
    if not wait and host.quarantine and not incident.is_open:
        yield world.move(
            host, HostState.QUARANTINED, comeback.quarantine_reason(host, host.quarantine), alert=True
        )
    elif wait := wait or _reason_to_leave_off(world, host, incident):
        overdue = world.now - host.since > world.policy.rebuild_timeout
        yield from world.explain(host, Wait(f"{comeback.STAYS_OFF}{wait.reason}", wait.alert or overdue))
    elif world.view.can_recall and not world.view.calls.outcome(
        Peek, host.name, world.now - _QUEUE_FRESH_SECONDS
    ):
        yield from world.ask(Peek(host.name), every=0)
    else:
        yield comeback.begin(
            world, host, Leg.POWER_ON, "nothing that it could harm is left, so powering it on"
        )


def _reason_to_leave_off(world: World, host: Host, incident: Incident) -> Wait | None:
    if host.quarantine:
        return Wait(comeback.quarantine_reason(host, host.quarantine), alert=True)
    if world.policy.readmit_mode is Readmit.MANUAL and not signs.is_ordered(host, Verb.READMIT):
        return Wait("readmission is manual; `hacontroller host readmit` brings it back", alert=True)
    if world.view.device_of(host.name) is None:
        return devices.NO_DEVICE
    if not signs.power_reads(world, host.name, Power.OFF, since=world.now - 90):
        return returning.someone_may_be_working_on_it(host) or Wait("its fence device does not answer")
    return (
        returning.someone_may_be_working_on_it(host)
        or orders.paused(world)
        or power.device_is_wrong(host)
        or sending.unrecorded_calls_may_land(world, incident)
        or returning.nova_contradicts_the_record(world, host)
    )


def quarantined(world: World, host: Host) -> Steps:
    incident = world.records.incident_of(host)
    service = signs.service_of(world, host.name)
    wanted = signs.is_ordered(host, Verb.READMIT) or (service is not None and not service.forced_down)
    retried = incident is not None and any(
        e.state is GuestState.PENDING for e in world.records.evacuations_of(incident.id)
    )
    if host.name in world.view.beating:
        if wanted:
            yield comeback.begin(world, host, Leg.BOOT, "it is let out of quarantine", quarantine="")
    elif signs.is_ordered(host, Verb.READMIT) or retried:
        since = world.seen_since(host.order.at if host.order else host.since)
        yield from comeback.poll_power(world, host, every=10, since=since)
        if signs.power_reads(world, host.name, Power.OFF, since):
            yield world.move(host, HostState.FENCED, "it reads off, and there is work to do")
        elif world.view.calls.outcome(ReadPower, host.name, since) or not world.view.device_of(host.name):
            reason = "it neither beats nor reads off, so it stays in quarantine; boot it, or power it off"
            yield from world.explain(host, Wait(reason, alert=True))
