"""A last look at a guest whose turn has come, then the intent, then the call."""

from dataclasses import replace
from functools import cached_property

from hacontroller.core import guests, selection, signs
from hacontroller.core.calls import (
    CLOUD,
    Call,
    Delete,
    Evacuate,
    ReadGroups,
    ReadImage,
    ReadRoom,
    ReadTrace,
    ResetState,
    SetAllocation,
)
from hacontroller.core.guards import sending
from hacontroller.core.model.facts import Guest, Landing, Request, Stage, Trace
from hacontroller.core.model.policy import FRESH_SECONDS, Storage
from hacontroller.core.model.records import (
    PAUSE_KEY,
    Abandoned,
    Attempt,
    Evacuation,
    Host,
    Need,
    incident_key,
)
from hacontroller.core.model.states import IN_FLIGHT, GuestState
from hacontroller.core.room import Room
from hacontroller.core.world import Step, Steps, Wait, World

_HELD_POLL_SECONDS = 10
_CLAIM_POLL_SECONDS = 0.3
_SENDABLE_STATES = ("active", "stopped", "error")


class Sender:
    """For one tick. It remembers what it has sent, which the records do not show yet."""

    def __init__(self, world: World, moving: list[Evacuation]) -> None:
        self._world = world
        self._unplaced = [evacuation for evacuation in moving if evacuation.state is GuestState.SENT]
        self._moving = {e.guest for e in world.records.open_evacuations.values() if e.state in IN_FLIGHT[:2]}
        groups = world.view.calls.answer(ReadGroups, CLOUD, world.now - 180)
        self._groups = groups.value if groups else None

    @cached_property
    def _room(self) -> Room:
        return Room(self._world)

    def wait_for_group(self, evacuation: Evacuation) -> Wait | None:
        if self._groups is not None:
            return sending.group_member_is_moving(evacuation.guest, self._groups, self._moving)
        if cause := self._world.view.calls.trouble(ReadGroups, CLOUD):
            return (
                Wait(f"server groups cannot be read, so guests go one by one: {cause}")
                if self._moving
                else None
            )
        return Wait(evacuation.reason)

    def look_and_send(self, evacuation: Evacuation, source: Host, may_send: bool) -> Steps:
        world, calls = self._world, self._world.view.calls
        sent_at = evacuation.attempt.at if evacuation.attempt else 0
        since = max(
            world.seen_since(max(source.since, sent_at)), guests.last_nudged_at(world, evacuation.guest)
        )
        trace = calls.answer(ReadTrace, evacuation.guest, since)
        if trace and world.now - trace.answered_at <= FRESH_SECONDS:
            yield from self._decide(evacuation, source, trace.value, may_send)
            return
        every = _HELD_POLL_SECONDS if evacuation.state is GuestState.HELD else 0
        yield from world.ask(ReadTrace(evacuation.guest, evacuation.known_requests), every, since)
        if (cause := calls.trouble(ReadTrace, evacuation.guest)) and evacuation.state is GuestState.PENDING:
            yield from world.explain(
                evacuation, Wait(f"it is not sent unseen, and Nova does not show it: {cause}", alert=True)
            )

    def _decide(self, evacuation: Evacuation, source: Host, trace: Trace, may_send: bool) -> Steps:
        world, guest = self._world, trace.guest
        requests = [request for request in trace.requests if request.id not in evacuation.known_requests]
        if guest is None:
            yield world.move(evacuation, GuestState.SKIPPED, "its owner has deleted it", leave_alone=True)
        elif elsewhere := _under_way(evacuation, requests, trace, guest):
            if evacuation.state is GuestState.HELD:
                yield world.move(evacuation, GuestState.PENDING, elsewhere)
            else:
                yield guests.follow(world, evacuation, guest, elsewhere)
        elif (obstacle := self._obstacle(evacuation, trace, guest)) is not None:
            yield from obstacle
        elif evacuation.state is GuestState.HELD:
            yield world.move(evacuation, GuestState.PENDING, "nothing holds it any more")
        elif may_send and not world.view.calls.is_running(Evacuate, guest.id):
            yield from self._send_if_there_is_room(evacuation, source, guest, requests, trace)

    def _obstacle(self, evacuation: Evacuation, trace: Trace, guest: Guest) -> list[Step] | None:
        """What is done instead of sending it."""
        world = self._world
        if wait := sending.guest_would_be_revived(guest):
            if guest.task_state != "deleting":
                return [world.move(evacuation, GuestState.SKIPPED, wait.reason, leave_alone=True)]
            # The delete waits for the dead host. Now that it is forced down, Nova does it without.
            return [*world.explain(evacuation, wait, GuestState.HELD), *guests.nudge(world, Delete(guest.id))]
        if wait := sending.guest_may_run_elsewhere(
            world, guest, trace.migration
        ) or sending.abandoned_request_may_wake(world, evacuation):
            return list(world.explain(evacuation, wait, GuestState.HELD))
        if (unselected := _selection(world, evacuation, guest)) is not None:
            return unselected
        if wait := sending.disk_would_be_lost(guest, _storage(world, guest)):
            return list(world.explain(evacuation, wait, GuestState.SKIPPED))
        if reason := self._why_it_can_never_move(guest):
            return [
                world.move(evacuation, GuestState.FAILED, reason, alert=True, leave_alone=not guest.launched)
            ]
        call = _preparation(evacuation, guest, trace)
        if call and (cause := world.view.calls.trouble(type(call), guest.id)):
            wait = Wait(f"it cannot be made ready for Nova to move: {cause}", alert=True)
            return [*world.explain(evacuation, wait, GuestState.HELD), *guests.nudge(world, call)]
        return None

    def _why_it_can_never_move(self, guest: Guest) -> str | None:
        if not guest.launched:
            return "it never ran, so Nova cannot evacuate it; its owner must delete it and create it again"
        for group in self._groups or ():
            if group.policy == "affinity" and guest.id in group.members and len(group.members) > 1:
                return (
                    f"hard affinity ties it to the rest of server group {group.id}, so it waits for its host"
                )
        return None

    def _send_if_there_is_room(
        self, evacuation: Evacuation, source: Host, guest: Guest, settled: list[Request], trace: Trace
    ) -> Steps:
        world, room = self._world, self._room
        needs = trace.needs or evacuation.resources
        recorded = tuple(Need(name, amount) for name, amount in sorted(needs.items()))
        if guests.nudge_may_land(world, guest.id) or not (
            room.is_known or world.view.calls.trouble(ReadRoom, CLOUD)
        ):
            return
        if room.is_known and not room.has_place(needs) and not evacuation.send_to:
            reason = "no usable host has room for it; it goes on by itself when one has"
            waiting = {"waits_for_room": True, "places_seen": 0, "not_before": 0}
            yield world.move(evacuation, GuestState.WAITING, reason, alert=True, needs=recorded, **waiting)
        elif wait := sending.host_could_be_overfilled(needs, room):
            yield from world.explain(evacuation, wait)
            for other in self._unplaced:
                every = max(_CLAIM_POLL_SECONDS, (world.now - other.since) / 5)
                yield from world.ask(ReadTrace(other.guest, other.known_requests), every)
            self._unplaced = []
        elif call := _preparation(evacuation, guest, trace):
            yield from guests.nudge(world, call, every=1 if isinstance(call, SetAllocation) else 10)
        else:
            room.claim(needs)
            self._moving.add(guest.id)
            yield _send(world, replace(evacuation, needs=recorded), source, guest, settled, trace)


def _preparation(evacuation: Evacuation, guest: Guest, trace: Trace) -> Call[None] | None:
    if evacuation.send_to and (shares := trace.allocated_on - {evacuation.source}):
        # With a named host and the disk check, Nova refuses a guest that holds room on two.
        return SetAllocation(guest.id, min(shares), {})
    if evacuation.reset_from and guest.vm_state not in _SENDABLE_STATES:
        return ResetState(guest.id, to_active=False)
    return None


def _under_way(evacuation: Evacuation, requests: list[Request], trace: Trace, guest: Guest) -> str | None:
    if guest.host and guest.host != evacuation.source:
        return f"Nova has it on {guest.host} already"
    wait = sending.request_is_under_way(requests, trace, guest)
    return wait.reason if wait else None


def _selection(world: World, evacuation: Evacuation, guest: Guest) -> list[Step] | None:
    image = None
    if selection.needs_image(world.policy, guest):
        answer = world.view.calls.answer(ReadImage, guest.image_id, world.now - 600)
        if answer is None:
            asking = list(world.ask(ReadImage(guest.image_id), every=0))
            if cause := world.view.calls.trouble(ReadImage, guest.image_id):
                wait = Wait(f"its image decides whether it moves, and cannot be read: {cause}", alert=True)
                asking += world.explain(evacuation, wait, GuestState.HELD)
            return asking
        image = answer.value
    if why := selection.why_excluded(world.policy, guest, image, signs.aggregates_of(world, guest.host)):
        return [
            world.move(evacuation, GuestState.SKIPPED, f"it is not selected, so it waits for its host: {why}")
        ]
    return None


def _send(
    world: World, evacuation: Evacuation, source: Host, guest: Guest, settled: list[Request], trace: Trace
) -> Step:
    asked = guests.asked_to_run(guest)
    attempts = evacuation.attempts + 1
    abandoned = evacuation.abandoned
    if _has_its_owners_task(evacuation, guest, settled):  # whose request is in the source's queue
        abandoned += (Abandoned(source.name, "", world.now, source.absent_since, queued=True),)
    intent = world.moved(
        evacuation,
        GuestState.SENT,
        f"asking Nova to evacuate it; attempt {attempts} of {world.policy.max_attempts}",
        attempts=attempts,
        attempt=Attempt(world.now, tuple(sorted(trace.allocated_on)), guest.vm_state != "stopped"),
        destination=None,
        known_requests=(*evacuation.known_requests, *(request.id for request in settled)),
        wants_running=evacuation.wants_running if asked is None else asked,
        abandoned=abandoned,
    )
    named = evacuation.send_to if evacuation.send_to and signs.is_usable(world, evacuation.send_to) else None
    call = Evacuate(guest.id, landing_for(guest, _storage(world, guest)), named)
    return Step((intent,), call, (source.key, incident_key(evacuation.incident), PAUSE_KEY))


def _has_its_owners_task(evacuation: Evacuation, guest: Guest, settled: list[Request]) -> bool:
    """An owner's rebuild shows as ours does, but has no evacuate request to explain it."""
    if not (guest.task_state or "").startswith("rebuild"):
        return bool(guest.task_state)
    unfinished = any(request.stage is not Stage.FINISHED for request in settled[-1:])
    return not (evacuation.attempt or evacuation.known_requests or unfinished)


def _storage(world: World, guest: Guest) -> Storage:
    return selection.storage_of(world.policy, signs.aggregates_of(world, guest.host))


def landing_for(guest: Guest, storage: Storage) -> Landing:
    """Left to itself, a destination that cannot see the disk builds an empty one and reports success."""
    return (
        Landing.DISK_CHECKED if guest.has_ephemeral_disk and storage is Storage.SHARED else Landing.AS_IT_WAS
    )
