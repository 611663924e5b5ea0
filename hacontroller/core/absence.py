"""A host that is out of service: kept off while it could do harm, and then let back or quarantined."""

from hacontroller.core import comeback, devices, signs, verdict
from hacontroller.core.calls import Peek
from hacontroller.core.facts import Power
from hacontroller.core.guards import orders, power, returning, sending
from hacontroller.core.policy import Readmit
from hacontroller.core.records import Host, Incident, Leg, Verb, incident_key
from hacontroller.core.states import IN_FLIGHT, GuestState, HostState
from hacontroller.core.world import Steps, Wait, World

_OFF_SECONDS = 20  # BMCs refuse to power on a host that has only just gone off
_QUEUE_FRESH_SECONDS = 30


def fenced(world: World, host: Host) -> Steps:
    incident = world.records.incident_of(host)
    at_risk = (
        (incident and incident.is_open)
        or host.name in world.view.beating
        or world.records.queued_on(host.name)
    )
    yield from comeback.poll_power(world, host, every=5 if at_risk else 60)
    if not world.records.has(incident_key(host.incident or "")):
        yield verdict.become_fenced(world, host, "the record of its incident was lost")
    elif sending.host_shows_life(world, host):
        yield from _alive(world, host)
    elif incident and _is_past_its_work(world, host, incident):
        yield from _let_back(world, host, incident)
    elif host.alert:
        yield world.move(host, HostState.FENCED, "it stays off while guests move")


def _alive(world: World, host: Host) -> Steps:
    service = signs.service_of(world, host.name)
    if service is None or not (signs.came_on(world, host) or signs.has_beaten_for_long(world, host)):
        return
    harm = returning.guests_are_in_flight(world, host) or returning.stale_request_could_double_a_guest(
        world, host
    )
    if not service.forced_down:
        yield comeback.begin(world, host, Leg.BOOT, "it is running, and Nova does not hold it down")
    elif signs.power_reads(world, host.name, Power.OFF):
        if (
            signs.has_beaten_for_long(world, host)
            and world.view.reports.age(host.name) <= world.policy.report_limit
        ):
            reason = (
                "its agent beats while its fence device says off, so nothing moves; check the devices file"
            )
            yield from world.explain(host, Wait(reason, alert=True))
    elif harm and not returning.nova_contradicts_the_record(world, host):
        yield from verdict.fence_again(world, host, harm)
    else:
        yield comeback.begin(world, host, Leg.BOOT, "it was powered on, and not by us")


def _is_past_its_work(world: World, host: Host, incident: Incident) -> bool:
    """Guests that only wait for room do not hold it off: it may be the only room there is."""
    if world.now - (host.fenced_at or 0) < _OFF_SECONDS:
        return False
    for evacuation in world.records.open_evacuations.values():
        may_be_bound_here = evacuation.state in IN_FLIGHT and evacuation.destination == host.name
        if may_be_bound_here or (evacuation.source == host.name and evacuation.state is GuestState.PENDING):
            return False
    own = {e.state for e in world.records.evacuations_of(incident.id) if e.is_open}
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
        yield from world.explain(host, Wait(f"it stays off: {wait.reason}", wait.alert))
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
        return Wait(f"it is to be quarantined, as {host.quarantine}", alert=True)
    if world.policy.readmit_mode is Readmit.MANUAL and not signs.is_ordered(host, Verb.READMIT):
        return Wait("readmission is manual; `hacontroller host readmit` brings it back", alert=True)
    if world.view.device_of(host.name) is None:
        return devices.NO_DEVICE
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
