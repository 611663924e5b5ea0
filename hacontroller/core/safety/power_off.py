"""Promise 2: the gate of every power-off."""

from enum import Enum

from hacontroller.core.calls.call import CLOUD
from hacontroller.core.calls.reads import AskHypervisor, ListGuests, ReadServices
from hacontroller.core.calls.writes import PowerOff
from hacontroller.core.model.host import Host, Verb
from hacontroller.core.model.margins import (
    ANY_AGE,
    HOST_CONTENTS_AGE,
    JUST_ON_SECONDS,
    KEY_LINGERS_SECONDS,
    NOVA_DOWN_SECONDS,
    ORDER_SECONDS,
    SERVICES_AGE,
)
from hacontroller.core.model.reasons import IN_SERVICE
from hacontroller.core.model.records import BRAKE_KEY, PAUSE_KEY, incident_key
from hacontroller.core.model.states import HostState
from hacontroller.core.safety import boot_harm, cut_off, death, disks, holds, lost_storage, power_on, signs
from hacontroller.core.safety.gate import NOVA_UNREAD, Gate, Rule, unknown
from hacontroller.core.world import Permitted, Wait, World

MOST_RESTARTS = 10


class Cut(Enum):
    """Why the power is to be cut."""

    FAILURE = "the host has fallen silent"
    ORDER = "an operator ran `host evacuate`"
    PACEMAKER = "Pacemaker has its own grounds, and fence_hacontroller sees only the journal"
    AGAIN = "a fenced host came on too soon"
    STORAGE = "a live host has lost its storage"
    CUT_OFF = "a host is fenced by Ceph's blocklist alone, and may still run old copies"
    RESTART = "a returning host must boot once more"


def order_stands(world: World, host: Host) -> Wait | None:
    order = host.ordered(Verb.EVACUATE)
    is_an_operators = order is not None and not (order.from_pacemaker or order.for_storage)
    if order and is_an_operators and abs(world.now - (order.taken_at or 0)) <= ORDER_SECONDS:
        return None
    return Wait("order-lapsed", "No command to power the host off is in force.", alert=True)


def order_is_for_this_boot(world: World, host: Host) -> Wait | None:
    """A restore of etcd brings back an order that was carried out, and for a moment the old boot's key."""
    evidence = world.evidence
    if host.order is None or not evidence.is_inherited(host.order):
        return None
    if signs.has_two_boot_ids(world, host):
        is_checked = signs.key_is_not_restored(world, host.name)
    else:
        is_checked = signs.service_of(world, host.name) is not None
    if not is_checked or signs.has_another_boot(world, host) or signs.has_outlived_its_order(world, host):
        return Wait(
            "order-lapsed", "The command may have been given before the host's last boot.", brief=True
        )
    return None


def was_fenced_by_its_power(world: World, host: Host) -> Wait | None:
    if host.state is HostState.FENCED and not host.is_cut_off:
        return None
    return Wait("not-fenced", f"{host.name} is not on record as having been off.")


def _was_just_off(world: World, host: Host) -> bool:
    """By our own readings. So even if its record is from a snapshot, it has not been back in service."""
    return world.evidence.was_long_off(host.name, after=world.now - JUST_ON_SECONDS)


def nova_holds_it_down(world: World, host: Host) -> Wait | None:
    """While Nova or its cell cannot be read, its last word stands. To wait would let a guest run twice."""
    last = world.evidence.reports(max_age=ANY_AGE)
    is_unread = world.evidence.trouble(ReadServices, CLOUD) or (last and last.delayed)
    max_age = ANY_AGE if is_unread else SERVICES_AGE
    omitted = last.omitted if last else {}
    service = world.evidence.service(host.name, max_age=max_age) or omitted.get(host.name)
    if service is None:
        is_unlisted = last is not None and host.name not in last.services
        if (is_unread or is_unlisted) and _was_just_off(world, host):
            return None
        return holds.nova_lists_it(world, host) or NOVA_UNREAD
    if service.forced_down or signs.is_marked_down(world, host, max_age):
        return None
    return Wait(IN_SERVICE, "The host is running, and is not forced down in Nova.")


def it_could_do_harm(world: World, host: Host) -> Wait | None:
    return None if boot_harm.harm(world, host) else Wait(IN_SERVICE, "Someone else powered the host on.")


def _first_signal_at(world: World, host: Host) -> float | None:
    """An agent may start long after its host, so reports that came earlier count too."""
    evidence, name = world.evidence, host.name
    beat_at, reports = evidence.beating_since.get(name), evidence.reports(max_age=ANY_AGE)
    if reports is None:
        return beat_at
    fenced_at = evidence.moment(host.fencing.at)
    report_at = max(fenced_at, reports.resumed_after.get(name, 0))
    if beat_at is None:
        # Our own mark-down may land late and more than once, and each time looks like a report.
        counts_from = fenced_at + (NOVA_DOWN_SECONDS if reports.is_overdue(name) else 0)
        return report_at if evidence.has_reported(name, after=counts_from) else None
    is_reporting = name in reports.punctual_since and name not in reports.edited
    return min(beat_at, report_at) if is_reporting else beat_at


def it_has_only_just_come_on(world: World, host: Host) -> Wait | None:
    """If it has been up for long, or since before we first looked, it may be running guests by right."""
    evidence, came_on = world.evidence, _first_signal_at(world, host)
    if _was_just_off(world, host):
        return None
    if came_on is None and evidence.would_have_heard_a_report():
        return None  # neither signal has begun, though we would have seen them by now
    if came_on and came_on >= max(evidence.since + KEY_LINGERS_SECONDS, world.now - JUST_ON_SECONDS):
        return None
    listing = evidence.read(ListGuests, host.name, max_age=HOST_CONTENTS_AGE)
    if listing is None:
        return holds.guests_unknown(world, host.name)
    if all(guest.is_rebuilding for guest in listing.value):
        return None
    if came_on is None:
        return Wait(
            "report-not-due", "The host has guests, and it is not known yet whether the host reports to Nova."
        )
    return Wait(IN_SERVICE, "The host has been up for a while, and has guests.")


def restarts_are_left(world: World, host: Host) -> Wait | None:
    if host.readmission and host.readmission.restarts > MOST_RESTARTS:
        return Wait("restarts-used", f"{MOST_RESTARTS} restarts of the host have not fixed this.", alert=True)
    return None


def no_guest_runs_on_it(world: World, host: Host) -> Wait | None:
    booted_at = world.evidence.beating_since.get(host.name, 0)
    listing = world.evidence.read(ListGuests, host.name, max_age=HOST_CONTENTS_AGE, after=booted_at)
    if listing is None:
        return holds.guests_unknown(world, host.name)
    for guest in listing.value:
        runs = world.evidence.read(AskHypervisor, guest.id, max_age=HOST_CONTENTS_AGE, after=booted_at)
        if runs is None:
            return unknown(
                world, AskHypervisor(guest.id), "hypervisor-unread", f"The power state of {guest.name}"
            )
        if runs.value:
            return Wait("guest-runs", f"{guest.name} runs on the host.", alert=True)
    return None


CUT_POWER: Gate[Host] = Gate(
    Rule(2, holds.has_a_device),
    Rule(2, holds.device_is_its_own),
    Rule(2, order_stands, only=(Cut.ORDER,)),
    Rule(4, order_is_for_this_boot, only=(Cut.ORDER,)),
    # Both signals are gone, for a reason that can only be the host's own, and nothing shows life.
    Rule(2, death.silence_is_long, only=(Cut.FAILURE,)),
    Rule(2, death.was_not_shut_down, only=(Cut.FAILURE,)),
    Rule(2, death.both_signals_count, only=(Cut.FAILURE,)),
    Rule(2, death.probes_were_run, only=(Cut.FAILURE,)),
    Rule(2, death.no_dump_is_running, only=(Cut.FAILURE,)),
    Rule(2, death.probes_have_stayed_silent, only=(Cut.FAILURE,)),
    Rule(2, holds.nova_lists_it, only=(Cut.FAILURE, Cut.RESTART)),
    Rule(2, death.report_is_overdue, only=(Cut.FAILURE,)),
    Rule(2, death.others_are_heard, only=(Cut.FAILURE,)),
    Rule(2, death.its_cell_has_settled, only=(Cut.FAILURE,)),
    Rule(2, death.reports_are_seen_in_time, only=(Cut.FAILURE,)),
    Rule(2, death.reports_are_not_just_slow, only=(Cut.FAILURE,)),
    # Or two checks of its storage have failed for long, while other hosts had that storage.
    Rule(2, lost_storage.others_have_the_storage, only=(Cut.STORAGE,)),
    Rule(2, lost_storage.operator_chose_it, only=(Cut.STORAGE,)),
    Rule(2, lost_storage.two_checks_fail, only=(Cut.STORAGE,)),
    Rule(2, lost_storage.loss_has_lasted, only=(Cut.STORAGE,)),
    # Or it is out of service already, and leaving it on would do harm.
    Rule(2, cut_off.is_still_cut_off, only=(Cut.CUT_OFF,)),
    Rule(2, cut_off.is_not_alive_in_a_later_boot, only=(Cut.CUT_OFF,)),
    Rule(2, nova_holds_it_down, only=(Cut.AGAIN,)),
    Rule(2, it_could_do_harm, only=(Cut.AGAIN,)),
    Rule(2, it_has_only_just_come_on, only=(Cut.AGAIN,)),
    Rule(5, disks.no_disk_would_be_destroyed, only=(Cut.RESTART,)),
    Rule(5, disks.destinations_see_the_storage, only=(Cut.RESTART,)),
    Rule(2, holds.nova_shows_our_mark, only=(Cut.RESTART,)),
    Rule(2, power_on.readmission_is_wanted, only=(Cut.RESTART,)),
    Rule(2, power_on.nobody_is_working_on_it, only=(Cut.RESTART,)),
    Rule(3, restarts_are_left, only=(Cut.RESTART,)),
    Rule(2, no_guest_runs_on_it, only=(Cut.RESTART,)),
    # Nobody says stop. A dead switch misleads Pacemaker just as it does us, so the brake holds that too.
    Rule(2, holds.not_in_maintenance, unless=(Cut.ORDER,)),
    Rule(2, holds.not_paused),
    Rule(2, holds.not_cancelled),
    Rule(2, was_fenced_by_its_power, only=(Cut.AGAIN,)),
    Rule(2, holds.brake_is_off, unless=(Cut.ORDER, Cut.AGAIN)),
    Rule(2, holds.aggregates_are_known, only=(Cut.FAILURE, Cut.STORAGE)),
    Rule(3, lost_storage.its_guests_would_gain, only=(Cut.STORAGE,)),
)


def may_cut_power(world: World, host: Host, why: Cut) -> Permitted | Wait:
    return CUT_POWER.objection(world, host, why) or Permitted(
        PowerOff(host.name, world.evidence.device_of(host.name) or ""),
        relies_on=(host.key, incident_key(host.incident or ""), PAUSE_KEY, BRAKE_KEY),
    )
