"""A guest as Nova showed it just now, and the conditions on it that several gates share."""

from dataclasses import dataclass
from itertools import dropwhile, takewhile
from typing import Any

from hacontroller.core.calls.call import Answer, Failure, Write
from hacontroller.core.calls.reads import ReadTrace
from hacontroller.core.calls.writes import (
    ConfirmResize,
    Delete,
    Evacuate,
    HardReboot,
    ResetState,
    SetAllocation,
    Start,
    Stop,
)
from hacontroller.core.model import reasons
from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.facts import Guest, Request, Stage, Trace
from hacontroller.core.model.margins import (
    SEND_DEADLINE_SECONDS,
    TRACE_AGE,
)
from hacontroller.core.model.restart import Restart
from hacontroller.core.model.states import GuestState, HostState
from hacontroller.core.safety import holds, signs
from hacontroller.core.safety.gate import unknown
from hacontroller.core.safety.off_proof import prove_still_off
from hacontroller.core.world import Wait, World
from hacontroller.errors import NotSent, Refused

_CHANGES: tuple[type[Write[Any]], ...] = (Start, Stop, ResetState, HardReboot, ConfirmResize, Delete)
UNPLACED = (Stage.QUEUED, Stage.SCHEDULING)
_PLACED = (Stage.SCHEDULED, Stage.UNSCHEDULED, Stage.REBUILDING)
_CALL_MAY_LAND = Wait(
    reasons.CALL_MAY_LAND,
    "Waiting, because an earlier call about the guest may still reach Nova.",
    brief=True,
)


@dataclass(frozen=True)
class Traced:
    evacuation: Evacuation
    answer: Answer[Trace]
    guest: Guest
    restart: Restart | None = None  # if it has crashed. `evacuation` is then not stored.

    @property
    def trace(self) -> Trace:
        return self.answer.value

    @property
    def requests(self) -> tuple[Request, ...]:
        """Those that are not known to have ended, oldest first. An earlier success ends all before it."""
        requests, known = self.trace.requests, self.evacuation.requests.known
        over = (
            count
            for count, each in enumerate(requests, 1)
            if each.id in known or (each.stage is Stage.FINISHED and count < len(requests))
        )
        return requests[max(over, default=0) :]

    @property
    def overtaken(self) -> list[Request]:
        """Those that no host had begun when another one moved the guest. They may still be queued."""
        known, host = self.evacuation.requests.known, self.guest.host
        newest_first = list(takewhile(lambda each: each.id not in known, reversed(self.trace.requests)))
        if host == self.evacuation.source:  # so those since it came here are still to move it
            # Nova saves the guest's host before it ends the request, and that host may die in between.
            others = list(
                dropwhile(lambda e: e.stage is not Stage.FINISHED and e.destination != host, newest_first)
            )
        else:
            others = newest_first if len(newest_first) > 1 else []
        return [each for each in others if each.may_be_queued]


def last_change_at(world: World, guest_id: str) -> float:
    """Of the guest's state or task, by a call of ours."""
    ours = (world.evidence.last_write(kind, guest_id) for kind in (*_CHANGES, Evacuate))
    return max((call.answered_at for call in ours if call), default=0)


def last_call_at(world: World, guest_id: str) -> float:
    allocated = world.evidence.last_write(SetAllocation, guest_id)
    return max(last_change_at(world, guest_id), allocated.answered_at if allocated else 0)


def changed_at(world: World, evacuation: Evacuation) -> float:
    """A trace from before this may not show what we did, or why the record is in its present state."""
    moments = (evacuation.since, *(request.at for request in evacuation.requests.abandoned))
    # Until its host is marked down, an owner's delete leaves only a task, which an evacuation would erase.
    marked_at = 0 if evacuation.has_been_sent else signs.marked_down_by(world, evacuation.source)
    landed_at = holds.lost_calls_land_by(world, world.records.incidents.get(evacuation.incident))
    ours = (last_call_at(world, evacuation.guest), marked_at, landed_at if landed_at <= world.now else 0)
    return max(*map(world.evidence.moment, moments), *ours)


def trace_of(evacuation: Evacuation) -> ReadTrace:
    return ReadTrace(evacuation.guest, evacuation.requests.known)


def trace_is_fresh(world: World, traced: Traced) -> Wait | None:
    answer, evacuation = traced.answer, traced.evacuation
    if world.now - answer.answered_at <= TRACE_AGE and answer.asked_at >= changed_at(world, evacuation):
        return None
    return unknown(world, trace_of(evacuation), "guest-unread", "The guest")


def no_call_may_land(world: World, traced: Traced) -> Wait | None:
    """A reset has no intent on record, so a record that may have had one waits out an earlier leader's."""
    evacuation, evidence = traced.evacuation, world.evidence
    ours = evacuation.requests
    was_sent = evacuation.state is GuestState.STAYING and (ours.attempt or ours.known)
    may_be_reset = evacuation.retry.reset_from or was_sent or evacuation.state is GuestState.REPAIRING
    if may_be_reset and not evidence.api_was_quiet(after=evidence.since + SEND_DEADLINE_SECONDS):
        return _CALL_MAY_LAND
    return earlier_call_may_land(world, traced.guest.id)


def earlier_call_may_land(world: World, guest_id: str) -> Wait | None:
    """A call of ours whose fate is unknown could land on top of whatever follows it."""
    evidence = world.evidence
    for kind in _CHANGES:
        last = evidence.last_write(kind, guest_id)
        unheard = isinstance(last, Failure) and not isinstance(last.error, NotSent | Refused)
        if last and unheard and not evidence.api_was_quiet(after=last.answered_at + SEND_DEADLINE_SECONDS):
            return _CALL_MAY_LAND
    is_running = any(evidence.is_running(kind, guest_id) for kind in (*_CHANGES, Evacuate))
    return _CALL_MAY_LAND if is_running else None


def may_hide_a_start(request: Request) -> Wait | None:
    """After a late error Nova leaves the guest running. An error is late unless Nova shows that it is not."""
    if request.stage is Stage.FAILED and not request.failed_before_start:
        message = (
            f"The rebuild on {request.destination} failed late ({request.error}), so the guest may be "
            "running there. Destroy any copy on that host, and then evacuate the guest by hand."
        )
        return Wait(reasons.MAY_HAVE_STARTED, message, alert=True)
    return None


def _may_have_failed_unseen(world: World, traced: Traced, request: Request) -> bool:
    """A host that fails late clears the task and its allocation, and Nova may lose the record of it."""
    guest = traced.guest
    if request.stage is not Stage.REBUILDING or request.destination == guest.host:
        return False
    if traced.trace.started_since_evacuation and guest.vm_state == "active" and not guest.task_state:
        return False
    return all(request.id not in each.requests.known for each in world.records.evacuations_of_guest(guest.id))


def no_request_is_under_way(world: World, traced: Traced) -> Wait | None:
    """Nova takes a second request without complaint, and the guest then runs twice."""
    guest, requests = traced.guest, traced.requests
    if not requests or requests[-1].stage is Stage.FINISHED or requests[-1].destination == guest.host:
        return None
    # A request that has been scheduled stays unfinished for ever if its host dies, and then holds nothing.
    # But the rollback of an earlier migration can wipe both the task and the allocation of a live one.
    trace = traced.trace
    is_busy = guest.is_rebuilding or bool(trace.allocated_on - {guest.host}) or trace.evacuated_after_a_move
    for request in requests:
        placed = request.stage in _PLACED and "NoValidHost" not in request.error
        unfinished = (
            request.stage in UNPLACED
            or (placed and is_busy)
            or _may_have_failed_unseen(world, traced, request)
        )
        if unfinished or (request.destination != guest.host and may_hide_a_start(request)):
            message = (
                f"Nova is already working on request {request.id} for the guest, so that request is tracked."
            )
            return Wait(reasons.REQUEST_UNDER_WAY, message)
    return None


def holder_of_overtaken(world: World, traced: Traced) -> str | None:
    """Only its allocation shows where such a request lies. `POWER_ON` answers for a host that is off."""
    if all(world.evidence.was_recalled(request.id) for request in traced.overtaken):
        return None
    names = traced.trace.allocated_on - {traced.guest.host, traced.evacuation.source}
    return min((name for name in names if not _is_kept_off(world, name)), default=None)


def _is_kept_off(world: World, name: str) -> bool:
    host = world.records.hosts.get(name)
    if host is None or host.is_cut_off or name in world.evidence.beating:
        return False
    return host.state in (HostState.FENCED, HostState.QUARANTINED)


def no_overtaken_request_may_wake(world: World, traced: Traced) -> Wait | None:
    """Its host would rebuild the guest beside the next rebuild, or else leave it in ERROR."""
    if name := holder_of_overtaken(world, traced):
        message = (
            f"{name} may still hold an earlier evacuation request for the guest. Delete the RabbitMQ queue "
            f"compute.{name}, restart nova-compute there, and then remove the guest's allocation on that "
            "host."
        )
        return Wait("overtaken", message, alert=True)
    return None


def would_not_be_revived(world: World, traced: Traced) -> Wait | None:
    """Nova evacuates or resets a guest whatever its task, and so forgets a delete."""
    guest = traced.guest
    if guest.task_state == "deleting":
        return Wait(reasons.DELETING, "The guest's owner is deleting it.")
    if guest.task_state == "soft-deleting" or guest.vm_state in (
        "shelved",
        "shelved_offloaded",
        "soft-delete",
    ):
        return Wait(reasons.SHELVED, f"The guest is {guest.task_state or guest.vm_state}, and is left alone.")
    return None


def no_old_request_may_wake(world: World, traced: Traced) -> Wait | None:
    """A host that boots reads its queue, and would rebuild the guest beside whatever we do."""
    for old in world.records.queued_for(traced.guest.id):
        if old.request and old.host != traced.guest.host:
            proof = prove_still_off(world, old.host)
            if isinstance(proof, Wait):
                message = (
                    f"{old.host} holds an old evacuation request for the guest, and that host may be "
                    f"running. {proof.message}"
                )
                return Wait("old-request", message, proof.alert, proof.needs, proof.brief)
    return None
