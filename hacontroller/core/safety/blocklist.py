"""Promises 1 and 2: the gates of blocklisting a host in Ceph, and of lifting that."""

from enum import Enum

from hacontroller.core.calls.call import Answer, Write
from hacontroller.core.calls.reads import ReadPower
from hacontroller.core.calls.writes import Block, PowerOff, Unblock
from hacontroller.core.model.facts import Power
from hacontroller.core.model.host import MOST_BLOCKLISTED, Host
from hacontroller.core.model.margins import (
    ANY_AGE,
    BLOCK_LANDS_SECONDS,
    BLOCK_OFF_AGE,
    DEVICE_TRIED_AGE,
    POWER_OFF_TRIED_SECONDS,
    QUEUE_READ_SECONDS,
)
from hacontroller.core.model.reasons import BLOCKLISTED
from hacontroller.core.model.records import BRAKE_KEY, PAUSE_KEY, incident_key
from hacontroller.core.model.states import HostState
from hacontroller.core.safety import boot_harm, cut_off, enable, holds, signs
from hacontroller.core.safety.gate import Gate, Rule
from hacontroller.core.safety.off_proof import off_run, prove_still_off
from hacontroller.core.safety.power_off import CUT_POWER, Cut
from hacontroller.core.world import Permitted, Wait, World


class Grounds(Enum):
    """Why a host is to be blocklisted."""

    FAILURE = "it has fallen silent, and cannot be powered off"
    ORDER = "an operator ran `host evacuate`, and it cannot be powered off"
    REPAIR = "it is cut off already, and an entry is missing"
    OFF = "it is proven off, and Ceph would wait 30 s for its dead clients"


def addresses_are_known(world: World, host: Host) -> Wait | None:
    if host.storage.addresses:
        return None
    message = f"The agent of {host.name} reports no storage address. Set [agent] storage_networks there."
    return Wait("no-storage-address", message, alert=True)


def addresses_are_its_own(world: World, host: Host) -> Wait | None:
    """Or an agent could have another host cut off, or let back in."""
    if len(cut_off.addresses_of(host)) > MOST_BLOCKLISTED:
        message = (
            f"{host.name} reports over {MOST_BLOCKLISTED} storage addresses. Check [agent] storage_networks "
            "there."
        )
        return Wait("shared-storage-address", message, alert=True)
    for address in sorted(cut_off.addresses_of(host)):
        listed_for = (
            other.name
            for other in world.records.blocklisted_hosts.values()
            if other.blocklisting and address in other.blocklisting.addresses
        )
        claimed_by = world.records.hosts_at(address).union(listed_for, world.evidence.agents_at(address))
        if others := claimed_by - {host.name}:
            message = (
                f"{host.name} and {min(others)} both report the storage address {address}, so neither can "
                "be cut off from Ceph. Check [agent] storage_networks on both."
            )
            return Wait("shared-storage-address", message, alert=True)
    return None


def ceph_answers(world: World, host: Host) -> Wait | None:
    """After a call, the host cannot go back into service until Ceph says what came of it."""
    return None if cut_off.blocklist(world) else cut_off.blocklist_unknown(world)


def its_silence_permits_a_power_off(world: World, host: Host) -> Wait | None:
    return CUT_POWER.objection(world, host, Cut.FAILURE)


def its_order_permits_a_power_off(world: World, host: Host) -> Wait | None:
    return CUT_POWER.objection(world, host, Cut.ORDER)


def every_power_level_has_failed(world: World, host: Host) -> Wait | None:
    """A dead device takes its whole timeout over each command, so we need not sit out the last of them."""
    evidence, after = world.evidence, max(signs.watched_from(world, host), world.evidence.since)
    last = evidence.last_write(PowerOff, host.name, after)
    if isinstance(last, Answer) and last.value.power is not Power.OFF:
        return None
    reading = evidence.read(ReadPower, host.name, max_age=DEVICE_TRIED_AGE, after=after)
    none_answers = reading is not None and reading.value.power is Power.UNKNOWN
    is_trying = host.state is HostState.FENCING and evidence.is_running(PowerOff, host.name)
    if none_answers and is_trying and world.since(host.since) >= POWER_OFF_TRIED_SECONDS:
        return None
    return Wait("powering-off", "Ceph's blocklist is used only after a power-off has failed.", brief=True)


def is_proven_off(world: World, host: Host) -> Wait | None:
    proof = prove_still_off(world, host.name)
    return proof if isinstance(proof, Wait) else None


def has_only_just_read_off(world: World, host: Host) -> Wait | None:
    """A call to Ceph may land later than one to Nova, and must not hit a host that has booted by then."""
    run = off_run(world, host)
    if run is None or world.now - run.latest.answered_at <= BLOCK_OFF_AGE:  # a person keeps it off
        return None
    read = ReadPower(host.name, world.evidence.device_of(host.name) or "")
    return Wait("power-unread", f"The power state of {host.name} must be read first.", needs=read, brief=True)


def _none_may_land(world: World, host: Host, kind: type[Write[None]], recorded_at: float) -> Wait | None:
    made_at = max(recorded_at, world.evidence.unheard_at(kind, host.name))
    if world.evidence.is_running(kind, host.name) or world.now - made_at < BLOCK_LANDS_SECONDS:
        return Wait(
            "ceph-call-may-land",
            "Waiting, because an earlier blocklist call may still reach Ceph.",
            brief=True,
        )
    return None


def no_call_may_land(world: World, host: Host) -> Wait | None:
    """A lifting, also an earlier leader's, would remove the new entries. A repair just repeats."""
    return _none_may_land(world, host, Unblock, 0 if host.is_cut_off else world.evidence.since)


_INSTEAD_OF_POWER = (Grounds.FAILURE, Grounds.ORDER)

BLOCK: Gate[Host] = Gate(
    Rule(2, cut_off.storage_fencing_is_on),
    # It stops the host's guests as surely as a power-off, so it needs all that a power-off does.
    Rule(2, its_silence_permits_a_power_off, only=(Grounds.FAILURE,)),
    Rule(2, its_order_permits_a_power_off, only=(Grounds.ORDER,)),
    Rule(1, every_power_level_has_failed, only=_INSTEAD_OF_POWER),
    Rule(2, cut_off.is_still_cut_off, only=(Grounds.REPAIR,)),
    Rule(2, cut_off.is_not_alive_in_a_later_boot, only=(Grounds.REPAIR,)),
    Rule(2, is_proven_off, only=(Grounds.OFF,)),
    Rule(2, has_only_just_read_off, only=(Grounds.OFF,)),
    Rule(3, holds.not_paused, unless=_INSTEAD_OF_POWER),
    Rule(3, holds.not_cancelled, only=(Grounds.OFF,)),
    # It hits this host, and no other.
    Rule(1, addresses_are_known, unless=(Grounds.REPAIR,)),
    Rule(2, addresses_are_its_own),
    Rule(4, ceph_answers),
    Rule(4, no_call_may_land),
)


def may_block(world: World, host: Host, why: Grounds) -> Permitted | Wait:
    return BLOCK.objection(world, host, why) or Permitted(
        Block(host.name, tuple(sorted(cut_off.addresses_of(host)))),
        relies_on=(host.key, incident_key(host.incident or ""), PAUSE_KEY, BRAKE_KEY),
    )


def no_block_may_land(world: World, host: Host) -> Wait | None:
    """It would come after the lifting, and cut a working host off."""
    recorded_at = world.evidence.moment(host.blocklisting.at if host.blocklisting else None)
    return _none_may_land(world, host, Block, recorded_at)


def _its_queue_is_worked_off(world: World, name: str) -> Wait | None:
    """A start from its queue must fail, even with no record of it. A minute's silence restarts the count."""
    evidence = world.evidence
    reports = evidence.reports(max_age=ANY_AGE)
    began_at = reports.first_heard_at.get(name, 0) if reports else 0
    if began_at >= evidence.beating_since[name] and evidence.has_reported(
        name, after=began_at + QUEUE_READ_SECONDS
    ):
        return None
    message = f"Waiting until nova-compute on {name} has run for {QUEUE_READ_SECONDS} s, and read its queue."
    return Wait("settling", message)


def old_guests_are_gone(world: World, host: Host) -> Wait | None:
    """The host is off. Or it has booted since the entries, and nova-compute has been through its records."""
    evidence, name = world.evidence, host.name
    if host.is_cut_off:
        return Wait(
            BLOCKLISTED,
            f"Only Ceph's blocklist keeps the old copies of the guests on {name} from writing to their "
            "disks.",
        )
    if name not in evidence.beating:
        not_read = Wait(BLOCKLISTED, f"The fence device of {name} does not report off.", brief=True)
        by_its_device = holds.device_is_its_own(world, host) if off_run(world, host) else not_read
        return is_proven_off(world, host) or by_its_device
    if not signs.has_beaten_for_long(world, name, 0):  # a restore of etcd brings back an old key
        return Wait(BLOCKLISTED, f"The heartbeat of {name} has only just started.", brief=True)
    if not (cut_off.boot_is_known(world, host) and cut_off.is_in_another_boot(world, host)):
        message = (
            f"Nothing shows that {name} has booted since it was blocklisted, so old copies of its guests "
            "may still run. Reboot the host."
        )
        return Wait(BLOCKLISTED, message, alert=True)
    if wait := _its_queue_is_worked_off(world, name):
        return wait
    left_at = (
        evidence.moment(each.since) for each in world.records.evacuations_in_absence(host) if each.destination
    )
    return enable.no_evacuation_is_open(world, host, after=max(left_at, default=0))


UNBLOCK: Gate[Host] = Gate(
    Rule(3, cut_off.storage_fencing_is_on),
    Rule(1, old_guests_are_gone),
    # Nor can it start a new copy of one.
    Rule(1, boot_harm.no_guest_is_moving),
    Rule(1, boot_harm.no_guest_is_about_to_leave),
    Rule(1, holds.not_cancelled),
    Rule(1, boot_harm.no_stale_request_is_recorded),
    Rule(1, boot_harm.no_start_is_hidden),
    Rule(4, boot_harm.guests_records_are_readable),
    Rule(4, no_block_may_land),
    Rule(3, holds.not_paused),
)


def may_unblock(world: World, host: Host) -> Permitted | Wait:
    addresses = host.blocklisting.addresses if host.blocklisting else ()
    relies_on = (host.key, incident_key(host.incident or ""), PAUSE_KEY)
    return UNBLOCK.objection(world, host) or Permitted(Unblock(host.name, addresses), relies_on)
