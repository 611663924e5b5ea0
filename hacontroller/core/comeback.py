"""A host's return, leg by leg: power on, restart until Nova is done with it, tidy, settle, enable."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from hacontroller.core import devices, signs, tidying, verdict
from hacontroller.core.calls import (
    AskHypervisor,
    ListGuests,
    ListOpenEvacuations,
    MarkDown,
    PowerOff,
    PowerOn,
    ReadPower,
    SetService,
)
from hacontroller.core.guards import orders, power, returning
from hacontroller.core.model.facts import Power, Service, ServiceSettings
from hacontroller.core.model.policy import LEASE_SECONDS, Readmit
from hacontroller.core.model.records import (
    PAUSE_KEY,
    Comeback,
    Host,
    Leg,
    Verb,
    Witness,
    incident_key,
)
from hacontroller.core.model.states import GuestState, HostState, IncidentState
from hacontroller.core.world import Step, Steps, Wait, World

STAYS_OFF = "it stays off: "
_MOST_RESTARTS = 10
_POWER_ON_SECONDS = 60
_RESTART_OFF_SECONDS = 2 * LEASE_SECONDS  # so that the key of its last boot is gone


def begin(world: World, host: Host, leg: Leg, reason: str, **changes: Any) -> Step:
    known = world.records.has(incident_key(host.incident or ""))
    opened = (
        ()
        if known
        else verdict.open_incident(world, host, IncidentState.RECOVERING, "its host is coming back")
    )
    if opened:
        changes["incident"] = opened[0].id
    if not signs.is_ordered(host, Verb.READMIT):
        changes["order"] = None
    back = world.moved(
        host, HostState.RETURNING, reason, comeback=Comeback(leg, world.now), lost_witness=None, **changes
    )
    return Step((back, *opened))


def become_up(world: World, host: Host, reason: str) -> Step:
    """Only what we have learnt of its devices and its failures outlasts an absence."""
    kept = (
        "name",
        "state",
        "history",
        "since",
        "aggregates",
        "fenced_at",
        "was_evacuated",
        "proven_levels",
        "wrong_levels",
        "probes_proven",
        "in_maintenance",
        "barred",
    )
    if host.in_maintenance:
        reason += ", and still in maintenance"
    fresh = Host(**{name: getattr(host, name) for name in kept})
    return world.move(
        fresh,
        HostState.MAINTENANCE if host.in_maintenance else HostState.UP,
        reason,
        boot_id=world.view.beating[host.name] or host.boot_id,
    )


def quarantine_reason(host: Host, cause: str) -> str:
    return f"{cause}; when it is mended, run `hacontroller host readmit {host.name}`"


def poll_power(world: World, host: Host, every: float, since: float = 0) -> Steps:
    if device := world.view.device_of(host.name):
        since = max(since, world.view.since, world.view.beating_since.get(host.name, 0))
        yield from world.ask(ReadPower(host.name, device), every, since)


def returning_host(world: World, host: Host) -> Steps:
    back = host.comeback or Comeback(Leg.BOOT, host.since)
    beating = host.name in world.view.beating
    cancelled = orders.cancelled(world.records.incident_of(host))
    late = not cancelled and back.leg is not Leg.SETTLE and world.now - back.at > world.policy.return_timeout
    cause = f"it did not come back within {world.policy.return_timeout:g} s ({host.reason})"
    if late and beating and host.absent_since is not None:
        yield world.move(
            host, HostState.QUARANTINED, quarantine_reason(host, cause), alert=True, comeback=None, order=None
        )
    elif late and not beating:
        yield world.move(
            host, HostState.SUSPECT, cause, comeback=None, order=None, quarantine="it did not boot"
        )
    elif not beating and _was_back(world, host, back):
        if world.now - world.view.etcd_since >= LEASE_SECONDS:
            lost = Witness.HEARTBEAT if host.name in world.view.said_goodbye else host.lost_witness
            yield world.move(
                host,
                HostState.SUSPECT,
                "its heartbeat is missing again",
                comeback=None,
                order=None,
                lost_witness=lost,
            )
    elif back.leg is Leg.SETTLE and (lost := verdict.lost_witness(world, host)) is not host.lost_witness:
        yield Step((world.amended(host, lost_witness=lost),))
    elif cancelled:
        yield from world.explain(host, Wait(cancelled.reason, alert=True))
    elif service := signs.service_of(world, host.name):
        yield from _LEGS[back.leg](world, host, back, service)


def _was_back(world: World, host: Host, back: Comeback) -> bool:
    beat_in_this_leg = world.view.missing_since[host.name] > world.seen_since(back.at) + LEASE_SECONDS
    return back.leg in (Leg.TIDY, Leg.SETTLE) or (back.leg is Leg.BOOT and beat_in_this_leg)


def _next(world: World, host: Host, back: Comeback, leg: Leg, reason: str) -> Host:
    comeback = Comeback(leg, world.now, back.restarts + (leg is Leg.POWER_OFF))
    return world.moved(host, HostState.RETURNING, reason, comeback=comeback)


def _power_on(world: World, host: Host, back: Comeback, service: Service) -> Steps:
    device = world.view.device_of(host.name)
    # Only the first level can tell that the host is on, and not just its outlet.
    is_on = signs.has_power(world, replace(host, off_level=""), back.at)
    beats = world.view.beating_since.get(host.name, 0) > world.seen_since(back.at) + LEASE_SECONDS
    if device is None or is_on or beats:
        yield Step(
            (_next(world, host, back, Leg.BOOT, "it has power; waiting for its agent and nova-compute"),)
        )
    elif _stays_off(world, host, back) and _has_guests_to_start(world, host):
        # Its guests must not wait for it while there is room elsewhere.
        reason = f"{STAYS_OFF}its fence device does not power it on"
        yield world.move(host, HostState.FENCED, reason, alert=True, comeback=None)
    elif wait := (
        orders.paused(world)
        or returning.someone_may_be_working_on_it(host)
        or returning.nova_contradicts_the_record(world, host)
    ):
        yield from poll_power(world, host, every=10, since=world.seen_since(back.at))
        yield from world.explain(host, Wait(f"it is not powered on: {wait.reason}", wait.alert))
    elif not back.restarts or world.now - back.at >= _RESTART_OFF_SECONDS:
        calls = world.view.calls
        failed = calls.answer(PowerOn, host.name, world.seen_since(back.at))
        if failed and failed.value.detail:
            yield from world.explain(
                host, Wait(f"power-on keeps being tried: {failed.value.detail}", alert=True)
            )
        if calls.is_running(PowerOn, host.name) or calls.is_due(PowerOn, host.name, world.now, every=5):
            yield Step(call=PowerOn(host.name, device), relies_on=(host.key, PAUSE_KEY))


def _stays_off(world: World, host: Host, back: Comeback) -> bool:
    calls = world.view.calls
    tried = calls.answer(PowerOn, host.name, world.seen_since(back.at) + _POWER_ON_SECONDS)
    return bool(tried and tried.value.power is Power.OFF and not calls.is_running(PowerOn, host.name))


def _has_guests_to_start(world: World, host: Host) -> bool:
    evacuations = world.records.open_evacuations.values()
    return any(e.source == host.name and e.state is GuestState.STAYING for e in evacuations)


def _boot(world: World, host: Host, back: Comeback, service: Service) -> Steps:
    view, since = world.view, world.seen_since(back.at)
    if host.absent_since is None:
        yield from tidying.note_running_guests(world, host, service, since)
    if host.name not in view.beating:
        yield from poll_power(world, host, every=10, since=since)
        if signs.power_reads(world, host.name, Power.OFF, max(since, view.missing_since[host.name])):
            yield world.move(host, HostState.SUSPECT, "it went off again", comeback=None, order=None)
    elif view.reports.heard_after(host.name, max(since, view.beating_since[host.name])):
        # nova-compute reports only once it has been through its migration records.
        yield from world.ask(ListOpenEvacuations(host.name, service), every=10, since=since)
        if answer := view.calls.answer(ListOpenEvacuations, host.name, since):
            unclosed = returning.evacuations_are_open(answer.value)
            if service.forced_down and (wait := _may_run_a_second_copy(world, host, back) or unclosed):
                yield from _restart(world, host, back, service, wait)
            elif unclosed and service.disabled_reason.startswith(signs.MARK):
                # Someone has marked it up. No guest is started yet, as the restart could destroy it.
                reason = f"{unclosed.reason}, so restart nova-compute there"
                yield from world.explain(host, Wait(reason, alert=True))
            else:
                yield Step((_next(world, host, back, Leg.TIDY, "nova-compute is up; seeing to its guests"),))


def _may_run_a_second_copy(world: World, host: Host, back: Comeback) -> Wait | None:
    """It has read an owner's start for a guest that had moved. Nova does not know of that copy."""
    for evacuation, request in world.records.queued_on(host.name):
        if not request.request and not back.restarts:
            return Wait(
                f"it may run a second copy of {evacuation.subject}; destroy that, and run "
                f"`hacontroller host readmit --queue-purged {host.name}`"
            )
    return None


def _restart(world: World, host: Host, back: Comeback, service: Service, why: Wait) -> Steps:
    device, recently = world.view.device_of(host.name), world.now - 15
    yield from world.ask(ListGuests(host.name, service), every=10, since=world.seen_since(back.at))
    listing = world.view.calls.answer(ListGuests, host.name, max(recently, world.seen_since(back.at)))
    for guest in listing.value if listing else ():
        yield from world.ask(AskHypervisor(guest.id), every=10)
    if listing is None:
        return
    wait = _reason_not_to_restart(world, host, back) or returning.guest_runs_on_it(
        world, listing.value, recently
    )
    if wait or device is None:
        cause = (wait or devices.NO_DEVICE).reason
        held = f"{why.reason}, so restart nova-compute there; we may not restart the host, as {cause}"
        if wait is None or wait.alert:
            yield from world.explain(host, Wait(held, alert=True))
    else:
        restarting = _next(world, host, back, Leg.POWER_OFF, f"{why.reason}, so restarting it")
        yield Step((restarting,), PowerOff(host.name, device), verdict.relied_on(host))


def _reason_not_to_restart(world: World, host: Host, back: Comeback) -> Wait | None:
    if back.restarts >= _MOST_RESTARTS:
        return Wait(f"{back.restarts} restarts have not closed them", alert=True)
    return (
        _needs_an_order(world, host)
        or returning.someone_may_be_working_on_it(host)
        or power.device_is_wrong(host)
        or verdict.restraint(world, host)
        or returning.nova_contradicts_the_record(world, host)
    )


def _power_off(world: World, host: Host, back: Comeback, service: Service) -> Steps:
    """The record alone repeats no power-off: unless ours is running, the host is looked at afresh."""
    device = world.view.device_of(host.name)
    if device and world.view.calls.is_running(PowerOff, host.name):
        if not verdict.restraint(world, host):
            yield Step(call=PowerOff(host.name, device), relies_on=verdict.relied_on(host))
    elif signs.power_reads(world, host.name, Power.OFF, back.at):
        yield Step((_next(world, host, back, Leg.POWER_ON, "it is off, and is powered on again"),))
    elif device is None or signs.power_reads(world, host.name, Power.ON, back.at):
        yield Step((_next(world, host, back, Leg.BOOT, "it did not go off"),))
    else:
        yield from poll_power(world, host, every=10, since=world.seen_since(back.at))


def _tidy(world: World, host: Host, back: Comeback, service: Service) -> Steps:
    calls, since = world.view.calls, world.seen_since(back.at)
    yield from world.ask(ListGuests(host.name, service), every=30, since=since)
    listing = calls.answer(ListGuests, host.name, since)
    if listing is None:
        return
    work = [Step((staying,)) for guest in listing.value if (staying := tidying.to_start(world, host, guest))]
    leaks = list(tidying.free_leaks(world, host, service, since, {guest.id for guest in listing.value}))
    yield from (*work, *leaks)
    unfinished = _has_guests_to_start(world, host)
    if not (work or leaks or unfinished or world.records.queued_on(host.name)):
        seconds = world.policy.settle_seconds
        reason = (
            f"it must now stay healthy for {seconds:g} s" if service.forced_down else "its guests are seen to"
        )
        yield Step((_next(world, host, back, Leg.SETTLE, reason),))


def _settle(world: World, host: Host, back: Comeback, service: Service) -> Steps:
    forced_before = host.service_before is not None and host.service_before.forced_down
    forced_by_us = service.forced_down and host.absent_since is not None and not forced_before
    if forced_by_us or service.disabled_reason.startswith(signs.MARK):
        yield from _restore(world, host, back, service)
    elif not world.view.calls.is_running(MarkDown, host.name):
        yield become_up(world, host, "it is back in service")


def _restore(world: World, host: Host, back: Comeback, service: Service) -> Steps:
    """Undo our own changes to its service, and no one else's."""
    view = world.view
    healthy_since = max(world.seen_since(back.at), view.beating_since[host.name])
    if world.now - healthy_since < world.policy.settle_seconds or not view.reports.heard_after(
        host.name, world.now - 60
    ):
        return
    before = host.service_before or ServiceSettings(False, False, "")
    if not service.disabled_reason.startswith(signs.MARK):
        before = ServiceSettings(before.forced_down, service.disabled, service.disabled_reason)
    if wait := _needs_an_order(world, host) or orders.paused(world):
        yield from world.explain(host, Wait(f"it is ready, but {wait.reason}", alert=True))
        return
    # A stale request that was replayed in the meantime reopens its record.
    yield from world.ask(ListOpenEvacuations(host.name, service), every=5, since=healthy_since)
    records = view.calls.answer(ListOpenEvacuations, host.name, max(healthy_since, world.now - 10))
    if records is None:
        return
    if wait := returning.evacuations_are_open(records.value):
        yield Step((_next(world, host, back, Leg.BOOT, wait.reason),))
        return
    if cause := view.calls.trouble(SetService, host.name):
        yield from world.explain(host, Wait(f"Nova does not take it back: {cause}", alert=True))
    if view.calls.is_due(SetService, host.name, world.now, every=10):
        yield Step(call=SetService(host.name, service, before), relies_on=(host.key, PAUSE_KEY))


def _needs_an_order(world: World, host: Host) -> Wait | None:
    manual = world.policy.readmit_mode is Readmit.MANUAL
    if (manual or host.in_maintenance or host.quarantine or not host.service_before) and not signs.is_ordered(
        host, Verb.READMIT
    ):
        return Wait(f"it waits for `hacontroller host readmit {host.name}`", alert=True)
    return None


_LEGS: dict[Leg, Callable[[World, Host, Comeback, Service], Steps]] = {
    Leg.POWER_ON: _power_on,
    Leg.BOOT: _boot,
    Leg.POWER_OFF: _power_off,
    Leg.TIDY: _tidy,
    Leg.SETTLE: _settle,
}
