"""A host's return, phase by phase: power on, restart until Nova is done with it, tidy, settle, enable."""

from collections.abc import Callable
from dataclasses import replace

from hacontroller.core.calls.call import Answer
from hacontroller.core.calls.reads import AskHypervisor, ListOpenEvacuations, ReadPower
from hacontroller.core.calls.writes import MarkDown, PowerOff, PowerOn, SetService
from hacontroller.core.hosts import blocklisting, disk_alert, fencing, looking, signals, tidying
from hacontroller.core.model.facts import Power, PowerReading, Service
from hacontroller.core.model.host import Absence, Host, Phase, Readmission, Signal, Signals, Verb
from hacontroller.core.model.margins import (
    HOST_CONTENTS_AGE,
    JUST_ON_SECONDS,
    KEY_LINGERS_SECONDS,
    LEASE_SECONDS,
    OFF_AGE,
)
from hacontroller.core.model.reasons import (
    DISK_AT_RISK,
    EVACUATIONS_OPEN,
    GUEST_UNRECORDED,
    POWER_ON_FAILS,
    Reason,
)
from hacontroller.core.model.records import incident_key
from hacontroller.core.model.states import HostState, IncidentState
from hacontroller.core.safety import death, disks, holds, power_on, signs
from hacontroller.core.safety.enable import Enable, is_source_of_no_open_evacuation, may_enable
from hacontroller.core.safety.power_off import Cut, may_cut_power
from hacontroller.core.safety.power_on import Boot, may_power_on
from hacontroller.core.world import Step, Steps, Wait, World

REBOOTED = Reason("rebooted", "The host has rebooted, so its guests are started again on the same host.")
COMING_BACK = Reason("host-returning", "The host is coming back.")
_BOOTING = Reason("booting", "The host has power. Waiting for its agent and nova-compute.")
_POWER_ON_SECONDS = 60
# Only a fenced host is readmitted anew, and has records made for guests that arrive on it late.
_BACK_TO_FENCED = (POWER_ON_FAILS, GUEST_UNRECORDED)


def begin(world: World, host: Host, reason: Reason, phase: Phase = Phase.BOOT) -> Step:
    known = world.records.has(incident_key(host.incident or ""))
    host, opened = (
        (host, ()) if known else fencing.with_incident(world, host, IncidentState.RECOVERING, COMING_BACK)
    )
    back = Readmission(phase, world.now, boot_id=world.evidence.beating.get(host.name))
    order = host.order if host.order and host.order.verb is Verb.READMIT else None
    host = replace(host, readmission=back, order=order, signals=Signals())
    return Step((world.moved(host, HostState.RETURNING, reason), *opened))


def become_up(world: World, host: Host, reason: Reason) -> Step:
    boot_id = world.evidence.beating[host.name] or host.boot_id
    seen = Signals(Signal.NOVA) if host.signals.lost else Signals()  # only a report clears it
    host = replace(host.reset(), forgotten=False, boot_id=boot_id, has_rebooted=False, signals=seen)
    if host.in_maintenance:
        still = Reason("maintenance", f"{reason.message} The host is still in maintenance.")
        return world.move(host, HostState.MAINTENANCE, still)
    return world.move(host, HostState.UP, reason)


def note_reboot(world: World, host: Host, boot_id: str) -> Step:
    """In one write, so that a successor also knows that a host which was booting has been back."""
    back = host.readmission
    if back and back.phase is Phase.BOOT and back.boot_id is None:
        back = replace(back, boot_id=boot_id)
    return world.amend(replace(host, has_rebooted=True, readmission=back))


def returning(world: World, host: Host) -> Steps:
    back, boot_id = (
        host.readmission or Readmission(Phase.BOOT, host.since),
        world.evidence.beating.get(host.name),
    )
    cancelled = holds.not_cancelled(world, host)
    if not cancelled and _is_late(world, host, back) and (boot_id is None or host.absence.since is not None):
        yield _give_up(world, host)
    elif boot_id is None and _was_back(host, back):
        yield from _silent_again(world, host)
    elif (
        boot_id is not None
        and boot_id != back.boot_id
        and back.phase not in (Phase.POWER_ON, Phase.POWER_OFF)
    ):
        yield _note_boot(world, host, back, boot_id)
    elif (seen := _signals(world, host, back)) != host.signals:
        yield world.amend(replace(host, signals=seen))
    elif cancelled:
        yield from world.explain(host, replace(cancelled, alert=True))
    elif back.phase is Phase.POWER_ON:
        yield from _power_on(world, host, back)
    elif service := signs.service_of(world, host.name):
        yield from _PHASES[back.phase](world, host, back, service)
    elif wait := holds.nova_lists_it(world, host):
        yield from world.explain(host, wait)


def _is_late(world: World, host: Host, back: Readmission) -> bool:
    """Copying a disk takes as long as it takes, and the time starts again with the readmit that follows."""
    if back.phase is Phase.SETTLE or host.code == DISK_AT_RISK:
        return False
    copied_at = (host.order.taken_at or world.now) if host.order and host.order.disks_copied else 0
    return world.now - max(back.at, copied_at) > world.policy.return_timeout


def _signals(world: World, host: Host, back: Readmission) -> Signals:
    """In a boot, the agent beats well before nova-compute reports."""
    beating_for = world.now - world.evidence.beating_since.get(host.name, world.now)
    has_had_time = back.phase in (Phase.TIDY, Phase.SETTLE) or beating_for > JUST_ON_SECONDS
    seen = signals.observed(world, host)
    return seen if has_had_time or seen.lost is not Signal.NOVA else host.signals


def _give_up(world: World, host: Host) -> Step:
    cause = f"it did not come back within {world.policy.return_timeout:g} s"
    gone = replace(host, readmission=None, order=None)
    if host.name in world.evidence.beating:
        return world.move(gone, HostState.QUARANTINED, power_on.quarantine(host, f"{cause} ({host.reason})"))
    gone = replace(gone, absence=replace(host.absence, quarantine="it did not boot"))
    return world.move(
        gone, HostState.SUSPECT, Reason("no-boot", f"The host may have failed, because {cause}.")
    )


def _was_back(host: Host, back: Readmission) -> bool:
    if back.phase is Phase.BOOT:
        return back.boot_id is not None or host.absence.since is None
    return back.phase in (Phase.TIDY, Phase.SETTLE)


def _silent_again(world: World, host: Host) -> Steps:
    if world.now - world.evidence.contact.at >= LEASE_SECONDS:  # after trouble in etcd, let the agent rejoin
        seen = Signals(Signal.HEARTBEAT) if host.name in world.evidence.stopped_cleanly else host.signals
        silent = replace(host, readmission=None, order=None, signals=seen)
        yield world.move(silent, HostState.SUSPECT, Reason("no-heartbeat", "The heartbeat is missing again."))


def _note_boot(world: World, host: Host, back: Readmission, boot_id: str) -> Step:
    """Whatever was found or started in an earlier boot no longer holds."""
    if back.boot_id is None:
        return world.amend(replace(host, readmission=replace(back, boot_id=boot_id)))
    return _next(world, host, replace(back, boot_id=boot_id), Phase.BOOT, REBOOTED)


def _next(world: World, host: Host, back: Readmission, phase: Phase, reason: Reason) -> Step:
    restarts = back.restarts + (phase is Phase.POWER_OFF)
    boot_id = None if phase in (Phase.POWER_ON, Phase.POWER_OFF) else back.boot_id
    moved = replace(
        host, readmission=Readmission(phase, world.now, restarts, boot_id, world.evidence.revision)
    )
    return world.move(moved, HostState.RETURNING, reason)


def _power_on(world: World, host: Host, back: Readmission) -> Steps:
    evidence, after = world.evidence, world.evidence.moment(back.at)
    # Only the first level can tell that the host is on, and not just its outlet.
    is_on = signs.has_power(world, replace(host, absence=Absence()), after)
    began_to_beat = evidence.beating_since.get(host.name, 0) > after + LEASE_SECONDS
    beats = began_to_beat or signs.has_beaten_for_long(world, host.name, after)
    last = evidence.last_write(PowerOn, host.name, after)
    tried = last if isinstance(last, Answer) else None
    verdict = may_power_on(world, host, Boot.RESTART if back.restarts else Boot.READMISSION)
    advice = f" {death.by_hand(host)}" if tidying.has_guests_to_start(world, host) else ""
    if is_on or beats or evidence.device_of(host.name) is None:
        yield _next(world, host, back, Phase.BOOT, _BOOTING)
    elif tried and _stays_off(world, tried, after) and tidying.has_guests_to_start(world, host):
        # Its guests must not wait for it while there is capacity elsewhere.
        reason = Reason(POWER_ON_FAILS, "The host stays off. Its fence device does not power it on.", True)
        yield world.move(replace(host, readmission=None), HostState.FENCED, reason)
    elif isinstance(verdict, Wait) and verdict.code in _BACK_TO_FENCED and _reads_off(world, host, after):
        yield world.move(replace(host, readmission=None), HostState.FENCED, verdict)
    elif isinstance(verdict, Wait):
        yield from looking.read_power(world, host, 10, after)
        is_stuck = bool(advice) and evidence.fell_short(ReadPower, host.name)
        message = f"The host is not powered on. {verdict.message}{advice if is_stuck else ''}"
        yield from world.explain(host, replace(verdict, message=message, alert=verdict.alert or is_stuck))
    elif not back.restarts or world.now - after >= KEY_LINGERS_SECONDS:  # the key of its last boot is gone
        if tried and tried.value.detail:
            message = f"Still trying to power the host on: {tried.value.detail}.{advice}"
            yield from world.explain(host, Reason(POWER_ON_FAILS, message, alert=True))
        yield from world.keep_sending(verdict, every=5)


def _reads_off(world: World, host: Host, after: float) -> bool:
    is_off = world.evidence.off_run(host.name, max_age=OFF_AGE, after=after) is not None
    return is_off and not world.evidence.is_running(PowerOn, host.name)


def _stays_off(world: World, tried: Answer[PowerReading], after: float) -> bool:
    for_long = tried.asked_at >= after + _POWER_ON_SECONDS
    return for_long and tried.value.power is Power.OFF and not world.evidence.is_running(*tried.call.key)


def _boot(world: World, host: Host, back: Readmission, service: Service) -> Steps:
    evidence, after = world.evidence, world.evidence.moment(back.at)
    if host.absence.since is None:
        yield from tidying.note_running_guests(world, host, after)
    doubted = list(tidying.doubt_started_guests(world, host))
    yield from doubted
    if host.name not in evidence.beating:
        yield from looking.read_power(world, host, 10, after)
        if evidence.off_run(host.name, max_age=OFF_AGE, after=max(after, evidence.missing_since[host.name])):
            off = replace(host, readmission=None, order=None)
            yield world.move(off, HostState.SUSPECT, Reason("off-again", "The host went off again."))
            return
    beats_since = evidence.beating_since.get(host.name)
    if beats_since is None or not evidence.has_reported(host.name, after=max(after, beats_since)):
        yield from disk_alert.keep(world, host, _BOOTING)[0]
    elif not doubted:
        # nova-compute reports only once it has been through its migration records.
        yield from world.ask(ListOpenEvacuations(host.name, service), 10, after)
        unclosed = is_source_of_no_open_evacuation(world, host)
        if unclosed and unclosed.code != EVACUATIONS_OPEN:
            yield from world.explain(host, unclosed)
        elif service.forced_down and (cause := _second_copy(world, host, back) or unclosed):
            yield from _restart(world, host, back, cause)
        elif unclosed and service.disabled_reason.startswith(signs.MARK):  # someone has marked it up
            yield from _ask_for_a_restart_by_hand(world, host, unclosed, "")
        else:
            yield _next(
                world,
                host,
                back,
                Phase.TIDY,
                Reason("tidying", "nova-compute is up. Checking the host's guests."),
            )


def _second_copy(world: World, host: Host, back: Readmission) -> Reason | None:
    """It has acted on a stale request, such as an owner's start. Nova does not know of that copy."""
    for evacuation, request in world.records.queued_on(host.name):
        if (request.copy_in_boot and request.copy_in_boot == back.boot_id) or not (
            request.request or back.restarts
        ):
            message = (
                f"The host may run a second copy of {evacuation.subject}. Unless the host is restarted, "
                f"destroy that copy, and run `hacontroller host readmit --queue-purged {host.name}`."
            )
            return Reason("second-copy", message)
    return None


def _ask_for_a_restart_by_hand(world: World, host: Host, cause: Reason, objection: str) -> Steps:
    """Unless that would delete a disk."""
    advice = " Restart nova-compute there." if cause.code == EVACUATIONS_OPEN else ""
    by_hand = Reason(cause.code, f"{cause.message}{advice} {objection}".strip(), alert=True)
    return world.explain(host, disks.no_disk_would_be_destroyed(world, host) or by_hand)


def _ask_what_runs(world: World, host: Host) -> Steps:
    yield from looking.list_guests(world, host.name, every=10)
    for guest in looking.guests_of(world, host.name, max_age=HOST_CONTENTS_AGE) or ():
        yield from world.ask(AskHypervisor(guest.id), 10, world.evidence.beating_since.get(host.name, 0))


def _restart(world: World, host: Host, back: Readmission, cause: Reason) -> Steps:
    yield from _ask_what_runs(world, host)
    counted = replace(host, readmission=replace(back, restarts=back.restarts + 1))
    verdict = may_cut_power(world, counted, Cut.RESTART)
    if not isinstance(verdict, Wait):
        restarting = Reason("restarting", f"{cause.message} Restarting the host.")
        yield replace(_next(world, host, back, Phase.POWER_OFF, restarting), call=verdict)
    elif verdict.alert:
        objection = f"hacontroller may not restart the host. {verdict.message}"
        yield from _ask_for_a_restart_by_hand(world, host, cause, objection)
    elif verdict.needs:
        yield from world.ask(verdict.needs, every=10)


def _power_off(world: World, host: Host, back: Readmission, service: Service) -> Steps:
    """The record alone repeats no power-off: unless ours is running, the host is looked at afresh."""
    evidence, after = world.evidence, world.evidence.moment(back.at)
    if evidence.is_running(PowerOff, host.name):
        yield from _ask_what_runs(world, host)
        yield from world.keep_sending(may_cut_power(world, host, Cut.RESTART), every=0)
    elif _reads_off(world, host, after) and (late := power_on.it_was_just_restarted(world, host)):
        yield world.move(replace(host, readmission=None), HostState.FENCED, late)
    elif evidence.off_run(host.name, max_age=OFF_AGE, after=after):
        yield _next(
            world, host, back, Phase.POWER_ON, Reason("powering-on", "The host is off. Powering on again.")
        )
    elif evidence.device_of(host.name) is None or evidence.read_on(host.name, after=after):
        yield _next(
            world,
            host,
            back,
            Phase.BOOT,
            Reason("restart-failed", "The host did not power off for its restart."),
        )
    elif evidence.beating_since.get(host.name, 0) > after + LEASE_SECONDS:
        yield _next(
            world, host, back, Phase.BOOT, Reason("booting", "The host's heartbeat has started again.")
        )
    else:
        yield from looking.read_power(world, host, 10, after)
        if evidence.fell_short(ReadPower, host.name):
            message = "The host must be restarted, and its fence device does not answer. Reboot it by hand."
            yield from world.explain(host, Reason("restart-failed", message, alert=True))


def _tidy(world: World, host: Host, back: Readmission, service: Service) -> Steps:
    if service.forced_down and (cause := _second_copy(world, host, back)):
        yield from _restart(world, host, back, cause)
        return
    work = list(tidying.tidy(world, host, service, world.evidence.moment(back.at)))
    yield from work
    if not any(step.writes for step in work) and (listed := blocklisting.why_it_stays_listed(world, host)):
        yield from world.explain(host, listed)
        return
    if not any(step.writes for step in work) and _must_be_marked_up(world, host, service):
        yield from _set_service(world, host, back, service, Enable.MARK_UP)
        return
    has_guests = tidying.has_guests_to_start(world, host) or tidying.may_gain_a_guest(world, host)
    if not (work or has_guests or world.records.queued_on(host.name)):
        wait = (
            f" The host must now stay healthy for {world.policy.settle_seconds:g} s."
            if service.forced_down or signs.bears_our_mark(service)
            else ""
        )
        yield _next(
            world, host, back, Phase.SETTLE, Reason("settling", f"The host's guests are checked.{wait}")
        )


def _must_be_marked_up(world: World, host: Host, service: Service) -> bool:
    return (
        service.forced_down and signs.was_forced_down_by_us(host) and tidying.has_guests_to_start(world, host)
    )


def _settle(world: World, host: Host, back: Readmission, service: Service) -> Steps:
    forced_by_us = service.forced_down and signs.was_forced_down_by_us(host)
    if listed := blocklisting.why_it_stays_listed(world, host):
        yield from world.explain(host, listed)
    elif _must_be_marked_up(world, host, service):
        yield _next(world, host, back, Phase.TIDY, Reason("tidying", "Another guest is to be started."))
    elif forced_by_us or service.disabled_reason.startswith(signs.MARK):
        yield from _set_service(world, host, back, service, Enable.READMISSION)
    elif not world.evidence.is_running(MarkDown, host.name):
        yield become_up(world, host, Reason("up", "The host is back in service."))


def _set_service(world: World, host: Host, back: Readmission, service: Service, why: Enable) -> Steps:
    verdict = may_enable(world, host, why)
    saved = fencing.with_service_saved(host, service) if why is Enable.MARK_UP else host
    if isinstance(verdict, Wait) and verdict.code == EVACUATIONS_OPEN:  # a stale request reopened one
        yield _next(world, host, back, Phase.BOOT, verdict)
    elif isinstance(verdict, Wait):
        yield from world.explain(host, replace(verdict, message=f"The host is ready. {verdict.message}"))
    elif saved != host:  # our reason is about to replace an operator's
        yield world.amend(saved)
    else:
        if cause := world.evidence.trouble(SetService, host.name):
            yield from world.explain(
                host, Reason("enable-fails", f"The host's service cannot be enabled in Nova: {cause}", True)
            )
        yield from world.send(verdict, every=10)


_PHASES: dict[Phase, Callable[[World, Host, Readmission, Service], Steps]] = {
    Phase.BOOT: _boot,
    Phase.POWER_OFF: _power_off,
    Phase.TIDY: _tidy,
    Phase.SETTLE: _settle,
}
