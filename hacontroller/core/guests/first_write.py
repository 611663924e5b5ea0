"""Nova calls a guest active even if a dead client's lock keeps it from its disk. So look for a write."""

from dataclasses import replace

from hacontroller.core.calls.reads import AskForWrites
from hacontroller.core.guests import records as guests
from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.margins import ROUTINE_AGE
from hacontroller.core.model.reasons import NO_DISK_WRITE, Reason
from hacontroller.core.safety import signs
from hacontroller.core.world import Steps, World

_BOOT_SECONDS = 120  # Ceph holds a first write back for up to 30 s, and many guests boot at once
_POLL_SECONDS = 60
_GIVE_UP_SECONDS = 3600


def check_writes(world: World) -> Steps:
    if world.evidence.news is None:
        yield from world.each(world.records.awaiting_a_write.values(), _check)


def _check(world: World, evacuation: Evacuation) -> Steps:
    evidence, name = world.evidence, evacuation.destination or evacuation.source
    due_at = evidence.moment(evacuation.since) + _BOOT_SECONDS
    if world.now < due_at:
        return
    answer = evidence.read(AskForWrites, evacuation.guest, max_age=ROUTINE_AGE, after=due_at)
    is_troubled = name in world.records.troubled_hosts
    checked = replace(evacuation, awaits_a_write=False)
    if guests.is_tracked(world, evacuation.guest) or (answer and answer.value is not False):
        yield world.amend(checked)
    elif answer:
        message = (
            f"The guest runs on {name}, but has written nothing to its disks. The dead host may still hold "
            "the lock on a Ceph disk. Check that the compute hosts' Ceph key is allowed to blocklist."
        )
        yield world.move(evacuation, evacuation.state, Reason(NO_DISK_WRITE, message, alert=True))
    elif world.now - due_at > _GIVE_UP_SECONDS and evidence.trouble(AskForWrites, evacuation.guest):
        message = (
            f"Nova shows the guest as running on {name}, but does not say whether the guest writes to its "
            "disks."
        )
        yield world.move(checked, evacuation.state, Reason("writes-unread", message))
    elif name in evidence.beating or signs.nova_hears(world, name) or not is_troubled:
        # A question for a dead host would hold one of Nova's workers for a minute.
        yield from world.ask(AskForWrites(evacuation.guest), _POLL_SECONDS, due_at)
