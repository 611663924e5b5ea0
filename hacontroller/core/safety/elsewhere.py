"""Promise 1: the conditions under which no migration or late write has left a copy on another host."""

from hacontroller.core.model import reasons
from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.facts import Guest, Stage
from hacontroller.core.model.states import HostState
from hacontroller.core.safety import holds, signs
from hacontroller.core.safety.death import by_hand
from hacontroller.core.safety.off_proof import OffProof, prove_still_off
from hacontroller.core.safety.traced import Traced
from hacontroller.core.world import Wait, World

# Its conductor outlives the source. It goes on to claim and free hosts, which wipes an evacuation's claim.
_CHOOSING_A_HOST = "accepted"
_NOTHING_COPIED_YET = ("queued", "preparing")
_DISK_IS_UNTOUCHED = ("migrating", "resize_prep")  # next, a resize renames its directory


def may_be_half_moved(guest: Guest) -> bool:
    return guest.is_being_moved and guest.task_state not in _DISK_IS_UNTOUCHED


def is_not_migrating(world: World, traced: Traced) -> Wait | None:
    guest, host = traced.guest, world.records.hosts.get(traced.guest.host)
    if not guest.is_being_moved:
        return None
    moved = f"The guest was being moved ({guest.task_state})"
    if host and host.is_cut_off:
        message = f"{moved}, and {host.name} may still run and go on with that. {by_hand(host)}"
        return Wait(reasons.MIGRATING, message, alert=True)
    if may_be_half_moved(guest):
        message = (
            f"{moved}, so its disk may be half copied, and another host may start it. Follow the runbook's "
            'steps for "A resize that was cut short".'
        )
        return Wait(reasons.MIGRATING, message, alert=True)
    if traced.trace.migration and traced.trace.migration.status == _CHOOSING_A_HOST:
        message = (
            f"{moved}, and Nova is still choosing a host for that. The evacuation follows when Nova gives "
            "up, which can take a minute for each host."
        )
        return Wait(reasons.MIGRATING, message, alert=True)
    if host and host.state is HostState.FENCED and _left_no_copy(world, traced):
        return None
    message = (
        f"{moved}, and may already run on another host. Destroy any copy there, move its allocation back to "
        f"{guest.host}, and reset its state. If the destination is fenced too, just wait two minutes."
    )
    return Wait(reasons.MIGRATING, message, alert=True)


def _left_no_copy(world: World, traced: Traced) -> bool:
    """Of a migration whose source has been off. Either host's last word may have been that it has moved."""
    migration, source = traced.trace.migration, world.records.hosts.get(traced.guest.host)
    if migration is None or migration.status == _CHOOSING_A_HOST or (source and source.is_cut_off):
        return False
    if migration.status in _NOTHING_COPIED_YET and traced.guest.task_state != "resize_prep":
        return True
    proof = prove_still_off(world, migration.destination or "")
    if not (isinstance(proof, OffProof) and source):
        return False
    saved_by = max(signs.last_word_is_saved_by(world, each) for each in (source, proof.host))
    return traced.answer.asked_at >= saved_by


def was_not_being_migrated(world: World, traced: Traced) -> Wait | None:
    """A start of nova-compute clears that task, and so does an evacuation. Placement still shows the move."""
    guest, holders, migration = traced.guest, traced.trace.allocated_on, traced.trace.migration
    if not holders or guest.host in holders or guest.is_being_moved:
        return None
    # A host's boot also frees the allocation of a guest whose evacuation it closes.
    failed = (each for each in traced.requests[-1:] if each.stage is not Stage.FINISHED)
    was_sent = traced.evacuation.requests.known or any("NoValidHost" not in each.error for each in failed)
    is_open = migration and migration.destination in holders and not _left_no_copy(world, traced)
    sent_to = {each.destination for each in traced.trace.requests}
    sent_to |= {each.host for each in traced.evacuation.requests.abandoned}
    is_left_over = traced.trace.evacuated_after_a_move and not holders <= sent_to
    if was_sent and not (traced.trace.migrated_since_evacuation or is_open or is_left_over):
        return None
    there = migration.destination if migration and is_open else min(holders)
    message = (
        f"Placement has the guest on {there}, so it was being migrated, and may run there. Destroy "
        f"any copy on that host, and move the allocation back to {guest.host}."
    )
    return Wait(reasons.WAS_MIGRATING, message, alert=True)


def was_not_migrated_since(world: World, traced: Traced) -> Wait | None:
    """Of a guest that has arrived. Its new host may have rebooted in the middle of a later migration."""
    return was_not_being_migrated(world, traced) if traced.trace.migrated_since_evacuation else None


def was_not_rebuilt_elsewhere(world: World, traced: Traced) -> Wait | None:
    """A dead destination's word, or that of a migration's source, can put the guest's host back late."""
    here, trace, record = traced.guest.host, traced.trace, traced.evacuation
    last = trace.requests[-1] if trace.requests else None
    there = last.destination if last and last.stage is Stage.FINISHED else None
    was_put_back = here == record.source and record.had_left_for and not (last and last.destination == here)
    there = there or (record.had_left_for if was_put_back else None)  # no failed request hides that
    if not there or there == here:
        return None
    has_migrated = trace.migrated_since_evacuation and trace.allocated_on == {here}  # or was rolled back
    if has_migrated and not (was_put_back and _source_is_still_fenced(world, record)):
        return None
    message = (
        f"Nova shows the guest on {here}, but an evacuation took it to {there}, so it may run there or on a "
        "later host. Destroy any such copy, and then evacuate or start the guest by hand."
    )
    return Wait(reasons.REBUILT_ELSEWHERE, message, alert=True)


def _source_is_still_fenced(world: World, record: Evacuation) -> bool:
    """So no migration can have led back there. A record from a snapshot does not show that."""
    source = world.records.hosts.get(record.source)
    is_fenced = source is not None and source.state is HostState.FENCED
    return is_fenced and not holds.records_may_be_old(world, world.records.incidents.get(record.incident))
