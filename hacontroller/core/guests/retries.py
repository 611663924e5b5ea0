"""What follows when a request is overdue, was refused or has ended without the guest."""

import re
from collections.abc import Sequence
from dataclasses import replace

from hacontroller.core.calls.call import Failure
from hacontroller.core.calls.writes import ConfirmResize
from hacontroller.core.model.evacuation import MOST_KNOWN, Abandoned, Evacuation, Requests
from hacontroller.core.model.facts import DISK_NOT_SEEN, Request
from hacontroller.core.model.reasons import CALL_MAY_LAND, RESIZE_UNCONFIRMED, Reason
from hacontroller.core.model.states import GuestState
from hacontroller.core.placement import exclusion, setbacks
from hacontroller.core.safety.ended import Ended
from hacontroller.core.world import Step, Steps, Wait, World
from hacontroller.errors import Refused

SLOW_RETRY_SECONDS = 120
_CONFIRM_AGAIN_SECONDS = 30
_LONGEST_PAUSE_SECONDS = 300
# Nova checks these before the state, so a guest that can never move is never reset.
_NEVER_MOVES = re.compile(r"vTPM|have shares|accelerator|extended resource request|invalid state for", re.I)
_NEEDS_RESET = re.compile(r"in vm_state (paused|suspended|rescued|resized)")
_REFUSED_TASK = re.compile(r"in task_state (\w+)")  # by Nova 22.4 to 25.0
_LOST_CLAIM = "Insufficient compute resources"
_RACES = 2  # a host that refuses more claims than this is not just losing races
_NO_KEY = re.compile(r"KeyManagerError|ManagedObjectNotFound")


def is_due(world: World, evacuation: Evacuation) -> bool:
    """A longer wait than we ever set is by another leader's clock."""
    return not 0 < evacuation.retry.not_before - world.now <= _LONGEST_PAUSE_SECONDS


def is_overdue(world: World, evacuation: Evacuation) -> bool:
    attempt = evacuation.requests.attempt
    sent_at = min(attempt.at, evacuation.since) if attempt else evacuation.since
    return world.now - sent_at >= world.policy.rebuild_timeout


def watch(world: World, evacuation: Evacuation, wait: Wait) -> Steps:
    if is_overdue(world, evacuation) and not (wait.brief and (wait.needs or wait.code == CALL_MAY_LAND)):
        stalled = replace(
            wait,
            message=f"The evacuation is overdue, and is still being tracked. {wait.message}",
            alert=True,
            brief=False,
        )
        yield from world.explain(evacuation, stalled, GuestState.STALLED)
    else:
        yield from world.explain(evacuation, wait)


def settled(world: World, evacuation: Evacuation, ended: Ended, left: Sequence[Abandoned] = ()) -> Evacuation:
    """With its requests known to have ended."""
    known = (*evacuation.requests.known, *(request.id for request in ended.requests))
    requests = Requests(evacuation.requests.attempt, known, abandoning(world, evacuation, left))
    if not ended.requests:
        return evacuation
    retry = replace(evacuation.retry, send_to=None)
    return replace(with_aftermath(evacuation, ended.requests), requests=requests, retry=retry)


def with_aftermath(evacuation: Evacuation, ended: Sequence[Request]) -> Evacuation:
    """What must be remembered of requests that no trace will show again."""
    unseen = any(request.error.startswith(DISK_NOT_SEEN) for request in ended)
    return replace(
        evacuation,
        may_be_rebound=evacuation.may_be_rebound or any(map(_may_have_rebound, ended)),
        may_be_claimed_late=evacuation.may_be_claimed_late or any(each.may_claim_late for each in ended),
        disk_was_unseen=evacuation.disk_was_unseen or unseen,
    )


def _may_have_rebound(request: Request) -> bool:
    """A destination binds ports and volumes after its claim and its disk check, and never undoes that."""
    was_refused = _LOST_CLAIM in request.error or request.error.startswith(DISK_NOT_SEEN)
    return request.destination is not None and not was_refused


def abandoning(world: World, evacuation: Evacuation, left: Sequence[Abandoned]) -> tuple[Abandoned, ...]:
    """Of those that have left their queues, repair needs only the last few."""
    # An owner's requests to one host are all alike to us, and the newest is the one that no purge covers.
    old = [
        r
        for r in evacuation.requests.abandoned
        if not any((r.host, r.request) == (n.host, n.request) for n in left)
    ]
    queued = set(world.records.still_queued(evacuation))
    return (*(r for r in old if r in queued or r in old[-MOST_KNOWN:]), *left)


def after_refusal(world: World, evacuation: Evacuation, refusal: Refused) -> Step:
    if state := _NEEDS_RESET.search(str(refusal)):
        to_reset = replace(evacuation, retry=replace(evacuation.retry, reset_from=state[1]))
        remedy = "its resize is confirmed" if state[1] == "resized" else "its state is reset"
        cause = Reason("needs-reset", f"The guest is {state[1]}, so {remedy} first.")
        return try_again(world, to_reset, cause, used=False, at_once=True)
    if refusal.status == 409 and (task := _REFUSED_TASK.search(str(refusal))):
        retry = replace(evacuation.retry, reset_from=evacuation.retry.reset_from or task[1])
        cause = Reason(
            "needs-reset",
            f"This Nova does not evacuate a guest in the task state {task[1]}, so the state is reset first.",
        )
        return try_again(world, replace(evacuation, retry=retry), cause, used=False, at_once=True)
    if refusal.status in (400, 409) and _NEVER_MOVES.search(str(refusal)):
        message = f"Nova can never evacuate the guest, so it waits for its host to return: {refusal}"
        return _give_up(world, evacuation, Reason("cannot-move", message, alert=True))
    return try_again(
        world, evacuation, Reason("refused", f"Nova refused the evacuation: {str(refusal).rstrip('.')}.")
    )


def after_failed_confirmation(world: World, evacuation: Evacuation) -> Step | None:
    """A guest that waits does not keep its host off, and that host may be the one that Nova needs."""
    last = world.evidence.last_write(ConfirmResize, evacuation.guest, world.evidence.moment(evacuation.since))
    if evacuation.state is not GuestState.PENDING or not isinstance(last, Failure):
        return None
    return _wait(world, evacuation, RESIZE_UNCONFIRMED, why_unconfirmed(last), _CONFIRM_AGAIN_SECONDS)


def why_unconfirmed(failure: Failure) -> str:
    return (
        "The guest's resize must be confirmed first, which needs the host that it was resized from. "
        f"The confirmation failed: {str(failure.error).rstrip('.')}."
    )


def after_failure(world: World, evacuation: Evacuation, latest: Request) -> Step:
    cause = Reason(
        "rebuild-failed", f"{latest.destination or 'Scheduling'} failed: {latest.error.rstrip('.')}."
    )
    if "NoValidHost" in latest.error and exclusion.may_have_caused_a_refusal(world, evacuation):
        message = (
            "The scheduler found no host while nearly full hosts were excluded. Trying again with those."
        )
        retry = replace(evacuation.retry, needs_every_host=True, attempts=evacuation.retry.attempts - 1)
        again = replace(evacuation, retry=retry, destination=None)
        return world.move(again, GuestState.PENDING, Reason("ready", message))
    if "NoValidHost" in latest.error:
        # Placement's figures do not show what a filter refuses, so there is a timer too.
        pause = min(max(30, world.now - (evacuation.open_since or 0)), _LONGEST_PAUSE_SECONDS)
        refused = replace(evacuation, retry=replace(evacuation.retry, needs_capacity=True))
        return _wait(world, refused, "no-valid-host", "The scheduler found no host for the guest.", pause)
    lost_a_race = _LOST_CLAIM in latest.error and evacuation.retry.attempts <= _RACES
    if latest.destination is None or lost_a_race:
        return try_again(world, evacuation, cause)
    if _NO_KEY.search(latest.error):
        message = (
            f"{cause.message} hacontroller's account cannot read the key of the encrypted volume, so the "
            "guest's owner must evacuate the guest."
        )
        return _give_up(world, replace(evacuation, destination=None), Reason("no-key", message, alert=True))
    failures = setbacks.with_setback(world, evacuation, latest.destination, latest.error)
    hosts = setbacks.sharing_the_cause(world, failures)
    retry = replace(evacuation.retry, setbacks=failures, shared_cause=bool(hosts), needs_capacity=False)
    if hosts:
        message = (
            f"Rebuilds fail in the same way on {', '.join(hosts[:10])}, so the cause is not one host. "
            f"{cause.message}"
        )
        return _wait(world, replace(evacuation, retry=retry), "shared-cause", message, SLOW_RETRY_SECONDS)
    return try_again(world, replace(evacuation, retry=retry), cause)


def try_again(
    world: World, evacuation: Evacuation, cause: Reason, *, used: bool = True, at_once: bool = False
) -> Step:
    attempts, most = evacuation.retry.attempts - (not used), world.policy.max_attempts
    delay = 0 if at_once else min(2 ** max(attempts, 1), 60)
    retry = replace(evacuation.retry, attempts=attempts, not_before=world.now + delay)
    again = replace(evacuation, retry=retry, destination=None)
    if attempts >= most:
        message = (
            f"{cause.message} All {most} attempts have failed. Fix the cause, and run "
            f"`hacontroller incident retry {evacuation.incident}`."
        )
        return _give_up(world, again, Reason("attempts-used", message, alert=True))
    message = f"{cause.message} Attempt {attempts + 1} of {most} is next." if used else cause.message
    return world.move(again, GuestState.PENDING, Reason(cause.code, message))


def wait_for_capacity(world: World, evacuation: Evacuation) -> Step:
    retry = replace(evacuation.retry, needs_capacity=True, places_seen=0, not_before=0)
    message = (
        "No usable host has capacity for the guest. The evacuation continues automatically when one has."
    )
    return world.move(
        replace(evacuation, retry=retry), GuestState.WAITING, Reason("no-capacity", message, True)
    )


def _give_up(world: World, evacuation: Evacuation, reason: Reason) -> Step:
    """A host that came back meanwhile may be past the point at which it takes up such guests."""
    host = world.records.hosts.get(evacuation.source)
    if host and (host.readmission or host.incident != evacuation.incident):
        return world.move(evacuation, GuestState.PENDING, Reason("ready", f"{host.name} is coming back."))
    return world.move(evacuation, GuestState.FAILED, reason)


def _wait(world: World, evacuation: Evacuation, code: str, message: str, seconds: float) -> Step:
    """Waiting has no limit, so it uses no attempt."""
    attempts = max(0, evacuation.retry.attempts - 1)
    retry = replace(evacuation.retry, attempts=attempts, not_before=world.now + seconds, places_seen=None)
    reason = Reason(code, f"{message} The evacuation is tried again automatically.", alert=True)
    return world.move(replace(evacuation, retry=retry, destination=None), GuestState.WAITING, reason)
