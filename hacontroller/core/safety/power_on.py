"""Promise 1: the gate of every power-on."""

from enum import Enum

from hacontroller.core.calls.reads import (
    ReadPower,
)
from hacontroller.core.calls.writes import PowerOn
from hacontroller.core.model.host import Host, Verb
from hacontroller.core.model.margins import (
    OFF_AGE,
    RESTART_SECONDS,
)
from hacontroller.core.model.policy import Readmit
from hacontroller.core.model.reasons import (
    POWER_ON_FAILS,
    QUARANTINED,
)
from hacontroller.core.model.records import PAUSE_KEY, incident_key
from hacontroller.core.model.states import HostState
from hacontroller.core.safety import boot_harm, cut_off, disks, holds, moved_by_others, signs
from hacontroller.core.safety.gate import Gate, Rule
from hacontroller.core.world import Permitted, Wait, World


class Boot(Enum):
    READMISSION = "a fenced host is brought back"
    RESTART = "we switched a returning host off to restart it, after it had read its queue"
    PACEMAKER = "Pacemaker asks, and fence_hacontroller sees only the journal"


def quarantine(host: Host, cause: str) -> Wait:
    message = (
        f"Quarantined (kept out of service), because {cause}. When the host is repaired, run "
        f"`hacontroller host readmit {host.name}`."
    )
    return Wait(QUARANTINED, message, alert=True)


def readmission_is_wanted(world: World, host: Host) -> Wait | None:
    if host.absence.quarantine:
        return quarantine(host, host.absence.quarantine)
    if world.policy.readmit_mode is Readmit.MANUAL:
        return _needs_an_order(host, "the settings say that hosts are readmitted by hand")
    if host.absence.service_before is None:
        return _needs_an_order(host, "it is not known whether an operator had disabled it")
    return None


def nobody_is_working_on_it(world: World, host: Host) -> Wait | None:
    absence = host.absence
    if absence.keep_off:
        return _needs_an_order(host, absence.keep_off)
    if absence.confirmed_by:
        return _needs_an_order(host, f"{absence.confirmed_by} confirmed by hand that it was off")
    if absence.service_before and absence.service_before.disabled:
        return _needs_an_order(host, "an operator had disabled it")
    return None


def _needs_an_order(host: Host, cause: str) -> Wait | None:
    if host.ordered(Verb.READMIT):
        return None
    return Wait(
        "readmit-needed",
        f"The host waits for `hacontroller host readmit {host.name}`, because {cause}.",
        True,
    )


def it_was_just_restarted(world: World, host: Host) -> Wait | None:
    """It had read its queue. The longer it is off, the more may have come, and it must be readmitted anew."""
    back, evidence = host.readmission, world.evidence
    is_current = back is not None and evidence.contact.revision <= back.revision <= evidence.revision
    if back and is_current and abs(world.now - back.at) <= RESTART_SECONDS:
        return None
    return Wait(POWER_ON_FAILS, "The host may have been off for too long since its restart.", alert=True)


def device_works(world: World, host: Host) -> Wait | None:
    """Once a power-on has been tried the host may be on, and its guests can no longer go elsewhere."""
    evidence = world.evidence
    is_silent = signs.device_is_silent(world, host)
    if evidence.off_run(host.name, max_age=OFF_AGE) and not is_silent:
        return None
    read = ReadPower(host.name, evidence.device_of(host.name) or "")
    return Wait("device-unread", "The host's fence device does not answer.", needs=read, brief=not is_silent)


def recovery_does_not_hold_it(world: World, host: Host) -> Wait | None:
    """A watched host that is off may be losing its guests this instant, whatever its record says yet."""
    if host.state is HostState.DEPARTED:
        return Wait(
            "shut-down",
            "The host was shut down cleanly, and someone may be working on it. Power it on by hand.",
        )
    if host.forgotten:
        return Wait("shut-down", "The host was retired with `hacontroller host forget`. Power it on by hand.")
    if host.state is not HostState.UNWATCHED:
        return Wait(
            "recovering", "hacontroller brings the host back when that is safe. See `hacontroller status`."
        )
    return None


POWER_ON: Gate[Host] = Gate(
    # Its boot can harm no guest.
    Rule(1, boot_harm.no_guest_is_moving, only=(Boot.READMISSION,)),
    Rule(1, boot_harm.no_guest_is_about_to_leave, only=(Boot.READMISSION,)),
    Rule(1, holds.not_cancelled, unless=(Boot.PACEMAKER,)),
    Rule(1, boot_harm.queue_is_clean, only=(Boot.READMISSION,)),
    Rule(1, boot_harm.no_stale_request_is_recorded, only=(Boot.READMISSION,)),
    Rule(1, boot_harm.queue_is_accounted_for, only=(Boot.READMISSION,)),
    Rule(1, boot_harm.no_start_is_hidden, only=(Boot.READMISSION,)),
    Rule(1, it_was_just_restarted, only=(Boot.RESTART,)),
    # Before any wait for a person, who must know of it before they boot the host for repairs.
    Rule(5, disks.no_disk_would_be_destroyed, only=(Boot.READMISSION,)),
    Rule(5, disks.destinations_see_the_storage, unless=(Boot.PACEMAKER,)),
    # It is ours to switch on.
    Rule(1, readmission_is_wanted, unless=(Boot.PACEMAKER,)),
    Rule(1, holds.not_in_maintenance),
    Rule(1, nobody_is_working_on_it, unless=(Boot.PACEMAKER,)),
    Rule(1, holds.not_paused),
    Rule(1, recovery_does_not_hold_it, only=(Boot.PACEMAKER,)),
    Rule(1, holds.has_a_device),
    Rule(1, holds.device_is_its_own),
    Rule(3, device_works, only=(Boot.READMISSION,)),
    Rule(3, cut_off.blocklist_is_lifted_if_it_can_be, only=(Boot.READMISSION,)),
    # Our records are whole, and still true.
    Rule(4, boot_harm.guests_records_are_readable, only=(Boot.READMISSION,)),
    Rule(4, holds.readings_follow_any_lost_call, only=(Boot.READMISSION,)),
    Rule(4, holds.nova_lists_it, unless=(Boot.PACEMAKER,)),
    Rule(4, holds.nova_shows_our_mark, unless=(Boot.PACEMAKER,)),
    Rule(1, moved_by_others.nobody_else_moves_a_guest, only=(Boot.READMISSION,)),
    Rule(1, moved_by_others.moved_guests_are_on_record, only=(Boot.READMISSION,)),
    Rule(1, moved_by_others.no_request_was_overtaken, only=(Boot.READMISSION,)),
    Rule(1, boot_harm.no_guest_may_arrive, only=(Boot.READMISSION,)),
    Rule(1, boot_harm.its_guests_have_records, only=(Boot.READMISSION,)),
    Rule(3, boot_harm.no_migration_waits_for_it, only=(Boot.READMISSION,)),
    Rule(1, boot_harm.queue_was_just_read, only=(Boot.READMISSION,)),
)


def may_power_on(world: World, host: Host, why: Boot) -> Permitted | Wait:
    return POWER_ON.objection(world, host, why) or Permitted(
        PowerOn(host.name, world.evidence.device_of(host.name) or ""),
        relies_on=(host.key, incident_key(host.incident or ""), PAUSE_KEY),
    )
