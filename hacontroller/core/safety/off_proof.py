"""Promise 1: the one proof that a host is off. It is made anew for each call that relies on it."""

from dataclasses import dataclass
from enum import Enum

from hacontroller.core.calls.reads import Probe, ReadPower, Survey
from hacontroller.core.evidence.power import OffRun
from hacontroller.core.model.facts import Power
from hacontroller.core.model.host import Host, Verb
from hacontroller.core.model.margins import (
    ANY_AGE,
    DEVICE_TRIED_AGE,
    NOVA_DOWN_SECONDS,
    OFF_AGE,
    OFF_STEADY_AFTER_DOUBT_SECONDS,
    OFF_STEADY_SECONDS,
)
from hacontroller.core.model.reasons import SHOWS_LIFE
from hacontroller.core.model.states import HostState
from hacontroller.core.safety import death, holds, signs
from hacontroller.core.safety.gate import Gate, Rule
from hacontroller.core.world import Wait, World


@dataclass(frozen=True)
class OffProof:
    host: Host
    level: str  # the fencing level that reads off, or empty if the proof rests on someone's word


class Basis(Enum):
    """Who says that the host is off."""

    DEVICE = "a device that read on while the host was alive, or on which it is fenced already"
    UNPROVEN = "a device that never read on while the host was alive"
    COMMANDED = "such a device, after a power-off by us or on an order"
    PACEMAKER = "Pacemaker, for a host that has no device of ours"
    PERSON = "a person, with `host confirm-fenced`"
    WORD_ON_RECORD = "one of those two, on whose word it is fenced already"


def heartbeat_has_ended(world: World, host: Host) -> Wait | None:
    if host.name not in world.evidence.beating:
        return None
    if (run := off_run(world, host)) and signs.has_beaten_for_long(world, host.name, run.began_at):
        message = (
            f"The fence device of {host.name} reports off while the host still sends heartbeats, so the "
            "device may belong to another machine. See which machine is off, and correct the devices file."
        )
        return Wait("still-beats", message, alert=True)
    return Wait("still-beats", f"Waiting for the heartbeat of {host.name} to end.")


def device_does_not_say_on(world: World, host: Host) -> Wait | None:
    if signs.has_power(world, host, signs.off_since(world, host)):
        return Wait(SHOWS_LIFE, f"{host.name} should be off, but its fence device reports on.", alert=True)
    return None


def device_says_off_steadily(world: World, host: Host) -> Wait | None:
    run, read = off_run(world, host), ReadPower(host.name, world.evidence.device_of(host.name) or "")
    if run is None and signs.device_is_silent(world, host):
        message = f"The fence device of {host.name} does not answer, so nothing shows that the host is off."
        return Wait("device-silent", f"{message} {death.by_hand(host)}", alert=True, needs=read)
    if run is None:
        return Wait(
            "power-unread", f"The power state of {host.name} must be read first.", needs=read, brief=True
        )
    if run.lasted < steady_seconds(world, host, run):
        message = (
            f"The fence device of {host.name} reports off. Asking again, since a BMC can be wrong for a "
            "moment."
        )
        return Wait("off-unconfirmed", message, needs=read)
    return None


def device_was_asked(world: World, host: Host) -> Wait | None:
    """People mistake one rack for another, so the device and the probes get their chance to show life."""
    device, after = world.evidence.device_of(host.name), signs.watched_from(world, host)
    for read in (ReadPower(host.name, device), Probe(host.name, device)) if device else ():
        is_known = isinstance(read, Probe) and signs.probing(world, host.name, after)
        if not (
            is_known or world.evidence.was_tried(type(read), host.name, max_age=DEVICE_TRIED_AGE, after=after)
        ):
            return Wait(
                "asking-device",
                f"{host.name} was confirmed to be off. Asking its fence device once more.",
                needs=read,
            )
    return None


def reports_have_stopped(world: World, host: Host) -> Wait | None:
    """A host that has reported without a heartbeat, or since it was fenced, is alive until that ends too."""
    evidence, reports = world.evidence, death.fresh_reports(world)
    if reports is None:
        return death.still_reports(world, host)
    if host.state is HostState.FENCED:
        reported = evidence.has_reported(host.name, after=signs.off_since(world, host))
    else:
        missing_for = reports.asked_at - evidence.missing_since.get(host.name, 0)
        reported = host.signals.lost is not None or reports.age(host.name) < missing_for
    ended = reports.age(host.name) > (NOVA_DOWN_SECONDS if reports.are_slow else reports.limit)
    return death.still_reports(world, host) if reported and not ended else None


def reports_were_read_since(world: World, host: Host) -> Wait | None:
    """A list that waited for a hung cell is fresh by its answer, and its rows may be older than the word."""
    reports = death.fresh_reports(world)
    if reports and reports.delayed and reports.asked_at < signs.watched_from(world, host):
        return Wait(
            "report-not-due",
            "A cell of Nova hangs. Waiting for a list of services that is newer than this command.",
        )
    return None


def a_report_would_have_shown(world: World, host: Host) -> Wait | None:
    """Our own mark moves the time of the last report, so we must then have watched for one ourselves."""
    reports = death.fresh_reports(world)
    watched = reports is not None and reports.asked_at - world.evidence.since > reports.limit
    return None if watched and signs.is_marked_down(world, host) else death.report_is_overdue(world, host)


def order_is_about_this_absence(world: World, host: Host) -> Wait | None:
    if signs.has_outlived_its_order(world, host):
        return Wait("order-lapsed", f"{host.name} has reported since it was confirmed to be off.", brief=True)
    return None


def word_is_about_this_absence(world: World, host: Host) -> Wait | None:
    """A restored record may hold a word from before the host came back, so Nova must agree with it."""
    reports, given_at = death.fresh_reports(world), host.absence.confirmed_at_by_nova
    if reports is None:
        return None  # other rules wait for the list
    if given_at is None:  # an earlier release took it
        given_at = reports.by_novas_clock(host.absence.confirmed_at or host.fencing.at or 0)
    elif given_at > reports.by_novas_clock(world.evidence.since):
        return None  # we have watched the host ever since
    # Our own mark moves the time of its last report too, but soon after the word.
    allowed = NOVA_DOWN_SECONDS if signs.is_marked_down(world, host) else 0
    if not reports.has_reported_since(host.name, given_at + allowed):
        return None
    message = f"{host.name} was confirmed to be off, but may have been on since."
    return Wait("mark-missing", f"{message} {death.by_hand(host)}", alert=True)


_DEVICES = (Basis.DEVICE, Basis.UNPROVEN, Basis.COMMANDED)
_WORDS = (Basis.PACEMAKER, Basis.PERSON, Basis.WORD_ON_RECORD)

PROVE_OFF: Gate[Host] = Gate(
    # Something says that it is off.
    Rule(1, holds.has_a_device, only=_DEVICES),
    Rule(1, holds.device_is_its_own, only=_DEVICES),
    Rule(1, device_does_not_say_on),
    Rule(1, device_says_off_steadily, only=_DEVICES),
    Rule(1, device_was_asked, only=_WORDS),
    # Nothing says that it lives.
    Rule(1, heartbeat_has_ended),
    Rule(1, death.probes_were_run, unless=(Basis.PERSON, Basis.WORD_ON_RECORD)),
    Rule(1, death.no_probe_answers),
    Rule(1, holds.nova_lists_it),
    Rule(1, reports_have_stopped),
    Rule(1, reports_were_read_since, only=(Basis.PACEMAKER, Basis.PERSON)),
    # Only a proven device is believed by itself. Anything else needs both signals gone as well.
    Rule(1, death.silence_is_long, unless=(Basis.DEVICE,)),
    Rule(1, death.report_is_overdue, unless=(Basis.DEVICE, Basis.WORD_ON_RECORD)),
    Rule(1, a_report_would_have_shown, only=(Basis.WORD_ON_RECORD,)),
    Rule(1, order_is_about_this_absence, only=(Basis.PACEMAKER, Basis.PERSON)),
    Rule(1, word_is_about_this_absence, only=(Basis.WORD_ON_RECORD,)),
    # If nobody cut the power, an unproven device needs all that a power-off would.
    Rule(1, death.was_not_shut_down, only=(Basis.UNPROVEN,)),
    Rule(1, death.both_signals_count, only=(Basis.UNPROVEN,)),
    Rule(1, death.probes_have_stayed_silent, only=(Basis.UNPROVEN,)),
    Rule(1, death.no_dump_is_running, only=(Basis.UNPROVEN,)),
    Rule(1, death.others_are_heard, only=(Basis.UNPROVEN,)),
    Rule(1, death.its_cell_has_settled, only=(Basis.UNPROVEN,)),
    Rule(1, death.reports_are_seen_in_time, only=(Basis.UNPROVEN,)),
    Rule(1, death.reports_are_not_just_slow, only=(Basis.UNPROVEN,)),
)


def prove_off(world: World, host: Host) -> OffProof | Wait:
    run, word = off_run(world, host), _word(world, host)
    wait = PROVE_OFF.objection(world, host, _device(host, run))
    if run and wait is None:
        return OffProof(host, run.level)
    if word is None and wait:
        return wait
    return PROVE_OFF.objection(world, host, word) or OffProof(host, "")


def prove_still_off(world: World, name: str) -> OffProof | Wait:
    """Of a host that is on record as fenced. The record comes first, so that a successor keeps it off."""
    host = world.records.hosts.get(name)
    if host is None or host.state is not HostState.FENCED:
        return Wait("not-fenced", f"{name} is not fenced.")
    return prove_off(world, host)


def off_run(world: World, host: Host) -> OffRun | None:
    """A host's key outlives it, so a power-off that was ordered may be read back while it still beats."""
    ordered_at = world.evidence.moment(host.order.taken_at if host.order else None)
    after = ordered_at if host.ordered(Verb.EVACUATE) or host.state is HostState.FENCED else 0
    return world.evidence.off_run(host.name, max_age=OFF_AGE, after=after or signs.watched_from(world, host))


def steady_seconds(world: World, host: Host, run: OffRun) -> float:
    """If the heartbeat ended before our view began, we do not know what the device has done since."""
    evidence = world.evidence
    unseen = host.name not in evidence.seen_beating  # also if it is fenced: it may have been on since
    # A host that is only cut off counts as fenced, and has never been off.
    unsure = not run.caused and (unseen or host.is_cut_off or _failed_its_check(world, host))
    in_doubt = unsure or run.was_mute or run.doubted_at >= signs.off_since(world, host)
    return OFF_STEADY_AFTER_DOUBT_SECONDS if in_doubt else OFF_STEADY_SECONDS


def _failed_its_check(world: World, host: Host) -> bool:
    """A check that read off did not fail. It may have come just after the host lost its power."""
    check = world.evidence.read(Survey, host.name, max_age=ANY_AGE)
    was_silent = (
        any(each.power is Power.UNKNOWN for each in check.value) if check else host.devices.failed_check
    )
    return was_silent or world.evidence.trouble(Survey, host.name) is not None


def _device(host: Host, run: OffRun | None) -> Basis:
    fenced_on_it = host.state is HostState.FENCED and run is not None and run.level == host.absence.off_level
    if run is None or fenced_on_it or run.level in host.devices.proven_levels:
        return Basis.DEVICE
    order = host.ordered(Verb.EVACUATE)
    return Basis.COMMANDED if run.caused or (order and not order.for_storage) else Basis.UNPROVEN


def _word(world: World, host: Host) -> Basis | None:
    order = host.ordered(Verb.EVACUATE)
    if host.ordered(Verb.CONFIRM_FENCED):
        return Basis.PERSON
    if order and order.from_pacemaker and not world.evidence.levels_of(host.name):
        return Basis.PACEMAKER
    return Basis.WORD_ON_RECORD if host.state is HostState.FENCED and host.absence.confirmed_by else None
