"""Reasons not to send an evacuate request, for the first time or again."""

from collections.abc import Collection, Sequence

from hacontroller.core import signs
from hacontroller.core.calls import Answer, ReadPower
from hacontroller.core.model.facts import (
    Guest,
    Migration,
    Power,
    Queue,
    Request,
    Resources,
    ServerGroup,
    Stage,
    Trace,
)
from hacontroller.core.model.policy import LONG_SECONDS, SEND_DEADLINE_SECONDS, Storage
from hacontroller.core.model.records import Evacuation, Host, Incident
from hacontroller.core.model.states import HostState
from hacontroller.core.room import Room
from hacontroller.core.world import Wait, World

_UNFINISHED = (Stage.QUEUED, Stage.SCHEDULING, Stage.SCHEDULED, Stage.REBUILDING)
_NOTHING_COPIED_YET = ("accepted", "queued", "preparing")
_MOVING_TASKS = ("migrating", "resize_")
# These can strike after the guest has started, and Nova then leaves it running.
_LATE_ERRORS = (
    "MessagingTimeout",
    "MessageDeliveryFailure",
    "RemoteError",
    "DBConnectionError",
    "Expected: {'task_state': ['rebuild_spawning']}",  # someone reset its state in the meantime
)


def host_shows_life(world: World, host: Host) -> Wait | None:
    if (
        signs.came_on(world, host)
        or signs.has_beaten_for_long(world, host)
        or signs.lives_unseen(world, host)
    ):
        return Wait(f"{host.name} was fenced, but shows life", alert=True)
    if host.name in world.view.beating:
        return Wait(f"waiting for the heartbeat of {host.name} to end")
    return None


def off_is_unconfirmed(world: World, host: Host) -> Wait | None:
    """The record may come from an old snapshot, so the device must say it again.

    Where the device has gone quiet, a full silence stands in for it, with Nova's mark or a person's word.
    """
    view = world.view
    if signs.power_reads(world, host.name, Power.OFF):
        return None
    asked = view.calls.outcome(ReadPower, host.name, view.since) or not view.device_of(host.name)
    overdue = view.reports.age(host.name) > world.policy.report_limit
    vouched = asked and (signs.is_marked_down(world, host.name) or (host.confirmed_by and overdue))
    if vouched and world.now - view.since >= world.policy.silence_seconds:
        return None
    return Wait(f"waiting for the fence device to confirm that {host.name} is still off")


def unrecorded_calls_may_land(world: World, incident: Incident) -> Wait | None:
    """While we were out of touch, etcd may have lost the record of a call that is still on its way."""
    view = world.view
    may_be_incomplete = incident.resumed or incident.opened_at < view.etcd_since
    if may_be_incomplete and not view.reports.were_quiet_after(view.etcd_since + SEND_DEADLINE_SECONDS):
        return Wait("we were out of touch with etcd; letting any call from before that land first")
    return None


def request_is_under_way(requests: Sequence[Request], trace: Trace, guest: Guest) -> Wait | None:
    """Nova takes a second request without complaint, and the guest then runs twice."""
    if not requests:
        return None
    latest = requests[-1]
    rebuilding = (guest.task_state or "").startswith("rebuild")
    claimed = bool(trace.allocated_on - {guest.host})
    open_ended = latest.stage in (*_UNFINISHED, Stage.UNSCHEDULED) and (rebuilding or claimed)
    if open_ended or (guest.vm_state == "error" and failure_may_hide_a_start(latest)):
        return Wait(f"request {latest.id} is under way already, so following that one")
    return None


def guest_would_be_revived(guest: Guest) -> Wait | None:
    """Nova evacuates a guest whatever its task, and so forgets a delete."""
    if guest.task_state in ("deleting", "soft-deleting"):
        return Wait("its owner is deleting it")
    if guest.vm_state in ("shelved", "shelved_offloaded", "soft-delete"):
        return Wait(f"it is {guest.vm_state}, and is left alone")
    return None


def guest_may_run_elsewhere(world: World, guest: Guest, migration: Migration | None) -> Wait | None:
    if migration and guest.task_state == "migrating" and migration.status in _NOTHING_COPIED_YET:
        return None
    if migration and migration.destination and not destination_may_run_it(world, [migration.destination]):
        return None
    if (guest.task_state or "").startswith(_MOVING_TASKS):
        return Wait(
            f"it was being moved ({guest.task_state}) and may already run on another host; "
            "check that migration's destination, then reset the guest's state",
            alert=True,
        )
    return None


def disk_would_be_lost(guest: Guest, storage: Storage) -> Wait | None:
    if guest.has_ephemeral_disk and storage is Storage.LOCAL:
        return Wait(
            f"its disk is on {guest.host}, and ephemeral_storage is local, so it waits for that host; "
            "to lose the disk instead, set `rebuild` and retry",
            alert=True,
        )
    return None


def call_may_still_land(world: World, made_by: float) -> Wait | None:
    if not world.view.reports.were_quiet_after(made_by + SEND_DEADLINE_SECONDS):
        return Wait("it is unknown whether Nova got the call; watching for its trace")
    return None


def conductor_may_still_take_it(world: World, sent_at: float, seen_untaken_at: float) -> Wait | None:
    since = world.view.reports.conducting_since
    if since is None or seen_untaken_at - max(since, sent_at) < LONG_SECONDS:
        return Wait("no conductor has taken its request; check RabbitMQ and the conductors")
    return None


def destination_may_run_it(world: World, destinations: Collection[str]) -> Wait | None:
    for name in sorted(destinations):
        host = world.records.hosts.get(name)
        if host is None or host.state is not HostState.FENCED:
            return Wait(f"{name} holds its request, and is not fenced")
        if wait := host_shows_life(world, host) or off_is_unconfirmed(world, host):
            return wait
    return None


def destination_may_still_read_it(world: World, name: str, request: str, queue: Answer[Queue]) -> Wait | None:
    steady_since = world.view.reports.punctual_since(name)
    waiting = any(message.request == request for message in queue.value.messages)
    if waiting or steady_since is None or queue.asked_at - steady_since < LONG_SECONDS:
        return Wait(f"{name} may still read its request")
    return None


def abandoned_request_may_wake(world: World, evacuation: Evacuation) -> Wait | None:
    """A host that boots reads its queue, and would rebuild the guest alongside whatever we do."""
    records = (record for record in world.records.with_abandoned.values() if record.guest == evacuation.guest)
    # Those of its earlier incidents count too.
    for request in (request for record in records for request in record.abandoned if request.request):
        elsewhere = request.queued and request.host != evacuation.source
        if elsewhere and world.records.is_current(request) and destination_may_run_it(world, [request.host]):
            return Wait(f"{request.host} holds an old request for it, and may be running")
    return None


def group_member_is_moving(
    guest_id: str, groups: Collection[ServerGroup], moving: Collection[str]
) -> Wait | None:
    """The scheduler does not see a member that is on its way, and would put the next beside it."""
    for group in groups:
        if (
            group.policy.endswith("anti-affinity")
            and guest_id in group.members
            and group.members & set(moving)
        ):
            return Wait("another member of its anti-affinity group is moving")
    return None


def host_could_be_overfilled(needs: Resources, room: Room) -> Wait | None:
    """Placement checks a claim against old usage when another races it."""
    if room.has_racing_claims and not room.holds_any_race(needs):
        return Wait("room is tight, so it goes when the last guest has its allocation")
    return None


def failure_may_hide_a_start(request: Request) -> Wait | None:
    if request.stage is Stage.FAILED and any(name in request.error for name in _LATE_ERRORS):
        return Wait(
            f"{request.destination} could not record the rebuild ({request.error}) and may be running "
            "it; look there before you evacuate it by hand",
            alert=True,
        )
    return None
