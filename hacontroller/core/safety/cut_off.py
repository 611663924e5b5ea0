"""Promise 1: the weaker proof, that a host cannot write to Ceph. It may still run, and so may its guests."""

from dataclasses import dataclass

from hacontroller.core.calls.call import CLOUD
from hacontroller.core.calls.reads import ReadBlocklist
from hacontroller.core.calls.writes import Block, Unblock
from hacontroller.core.model.facts import Blocklist
from hacontroller.core.model.host import Host
from hacontroller.core.model.margins import BLOCK_LANDS_SECONDS, BLOCKLIST_AGE, KEY_LINGERS_SECONDS
from hacontroller.core.model.reasons import BLOCKLISTED
from hacontroller.core.model.states import HostState
from hacontroller.core.safety import death, signs
from hacontroller.core.safety.gate import Gate, Rule, unknown
from hacontroller.core.safety.off_proof import OffProof, prove_still_off
from hacontroller.core.world import Wait, World


@dataclass(frozen=True)
class CutOffProof:
    """It is enough to mark the host down, and to move the guests whose every disk is on that Ceph."""

    host: Host


Proof = OffProof | CutOffProof


def changed_at(world: World, host: Host) -> float:
    """An older reading of the blocklist may not show what we did about this host."""
    calls = filter(None, (world.evidence.last_write(kind, host.name) for kind in (Block, Unblock)))
    recorded_at = world.evidence.moment(host.blocklisting.at if host.blocklisting else None)
    return max([recorded_at, *(call.answered_at for call in calls)])


def blocklist(world: World, after: float = 0) -> Blocklist | None:
    answer = world.evidence.read(ReadBlocklist, CLOUD, max_age=BLOCKLIST_AGE, after=after)
    return answer.value if answer and not world.evidence.trouble(ReadBlocklist, CLOUD) else None


def blocklist_for(world: World, host: Host) -> Blocklist | None:
    return blocklist(world, after=changed_at(world, host))


def blocklist_unknown(world: World) -> Wait:
    return unknown(world, ReadBlocklist(CLOUD), "ceph-unread", "Ceph's blocklist")


def addresses_of(host: Host) -> frozenset[str]:
    """Every one that it may use: those that its agent claimed last, and any that we listed before."""
    return frozenset((*host.storage.addresses, *(host.blocklisting.addresses if host.blocklisting else ())))


def is_in_another_boot(world: World, host: Host) -> bool:
    boot_id = world.evidence.beating.get(host.name)
    return bool(boot_id and host.blocklisting and boot_id != host.blocklisting.boot_id)


def boot_is_known(world: World, host: Host) -> bool:
    """Across a gap in our view of etcd, the record may be from a snapshot, and the entries newer."""
    known_at, evidence = host.blocklisting.boot_known_at if host.blocklisting else 0, world.evidence
    return bool(known_at) and evidence.contact.revision <= known_at <= evidence.revision


def storage_fencing_is_on(world: World, host: Host) -> Wait | None:
    if world.policy.storage_fencing:
        return None
    return Wait(
        "storage-fencing-off", "The setting [ceph] storage_fencing is off. Turn it on again.", alert=True
    )


def is_cut_off_on_record(world: World, host: Host) -> Wait | None:
    """Only the gate of a blocklisting leads to that record, and only for a host that is to be fenced."""
    if host.is_cut_off and not is_in_another_boot(world, host):
        return None
    return Wait("not-cut-off", f"{host.name} is not cut off from Ceph, or has booted since.", brief=True)


def every_osd_turns_it_away(world: World, host: Host) -> Wait | None:
    listing, addresses = blocklist_for(world, host), addresses_of(host)
    if listing is None:
        return blocklist_unknown(world)
    if addresses and addresses <= listing.enforced:
        return None
    if cause := world.evidence.trouble(Block, host.name):
        message = f"Ceph does not blocklist {host.name}: {cause} {death.by_hand(host)}"
        return Wait("blocklist-fails", message, alert=True)
    message = f"Waiting until every Ceph OSD blocks {host.name}."
    return Wait("blocklist-awaited", message, needs=ReadBlocklist(CLOUD))


def no_lifting_may_land(world: World, host: Host) -> Wait | None:
    """A restore of etcd brings the record back, although a call to lift its entries may be on its way."""
    if blocklist(world, after=world.evidence.contact.at + BLOCK_LANDS_SECONDS):
        return None
    message = "The controller is new, or had lost contact with etcd. An earlier call may still reach Ceph."
    return Wait("ceph-call-may-land", message, needs=ReadBlocklist(CLOUD))


PROVE_CUT_OFF: Gate[Host] = Gate(
    Rule(1, is_cut_off_on_record),
    Rule(1, storage_fencing_is_on),
    Rule(1, every_osd_turns_it_away),
    Rule(4, no_lifting_may_land),
)


def prove_cut_off(world: World, host: Host) -> CutOffProof | Wait:
    return PROVE_CUT_OFF.objection(world, host) or CutOffProof(host)


def prove_fenced(world: World, name: str) -> Proof | Wait:
    """Of the source of an evacuation. Whatever is asked of any other host needs `prove_still_off`."""
    host = world.records.hosts.get(name)
    if host and host.state is HostState.FENCED and host.is_cut_off:
        return prove_cut_off(world, host)
    return prove_still_off(world, name)


def is_still_cut_off(world: World, host: Host) -> Wait | None:
    """The record may come from an old snapshot of etcd, so Ceph or Nova must agree with it."""
    if wait := is_cut_off_on_record(world, host):
        return wait
    listing, is_settled = blocklist(world), world.now - world.evidence.contact.at > KEY_LINGERS_SECONDS
    is_listed = listing is not None and not listing.listed.isdisjoint(addresses_of(host))
    # Our mark outlasts the entries, so the host may have been back.
    has_reported = world.evidence.has_reported(host.name, after=world.evidence.since)
    was_back = has_reported and not _is_in_the_same_boot(world, host)
    doubt = is_not_alive_in_a_later_boot(world, host)
    if is_settled and (is_listed or (signs.is_marked_down(world, host) and not (was_back or doubt))):
        return None
    message = f"Neither Ceph nor Nova shows that {host.name} is fenced."
    return Wait("not-cut-off", message, needs=doubt.needs if doubt else None, brief=True)


def _is_in_the_same_boot(world: World, host: Host) -> bool:
    """We have watched it ever since, or else it beats."""
    return boot_is_known(world, host) or signs.key_is_not_restored(world, host.name)


def is_not_alive_in_a_later_boot(world: World, host: Host) -> Wait | None:
    if _is_in_the_same_boot(world, host):
        return None
    rules = (
        death.report_is_overdue,
        death.others_are_heard,
        death.its_cell_has_settled,
        death.reports_are_seen_in_time,
        death.reports_are_not_just_slow,
        death.probes_were_run,
        death.probes_have_stayed_silent,
    )
    return next(filter(None, (rule(world, host) for rule in rules)), None)


def is_not_blocklisted(world: World, host: Host) -> Wait | None:
    """No guest could use its disks there."""
    if host.blocklisting is None:
        return None
    return Wait(
        BLOCKLISTED, f"{host.name} is still on Ceph's blocklist. Waiting until hacontroller has removed it."
    )


def blocklist_is_lifted_if_it_can_be(world: World, host: Host) -> Wait | None:
    """Otherwise the host boots without Ceph, and the entry is lifted later."""
    trouble = world.evidence.trouble
    is_stuck = trouble(ReadBlocklist, CLOUD) or trouble(Unblock, host.name)
    if host.state is not HostState.FENCED or is_stuck or not world.policy.storage_fencing:
        return None
    return is_not_blocklisted(world, host)
