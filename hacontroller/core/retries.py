"""What follows when a request is overdue, refused or has failed."""

import re
from collections.abc import Sequence
from typing import Any

from hacontroller.core import steering
from hacontroller.core.model.facts import Request
from hacontroller.core.model.records import Evacuation
from hacontroller.core.model.states import GuestState
from hacontroller.core.world import Step, Steps, Wait, World
from hacontroller.errors import Refused

SLOW_RETRY_SECONDS = 120
# Nova checks these before the state, so a guest that can never move is never reset.
_NEVER_MOVES = re.compile(r"vTPM|have shares|accelerator|extended resource request|invalid state for", re.I)
_NEEDS_RESET = re.compile(r"in vm_state (paused|suspended|rescued|resized)")
_NO_KEY = re.compile(r"KeyManagerError|ManagedObjectNotFound")


def is_overdue(world: World, evacuation: Evacuation) -> bool:
    sent_at = evacuation.attempt.at if evacuation.attempt else evacuation.since
    return world.now - sent_at >= world.policy.rebuild_timeout


def watch(world: World, evacuation: Evacuation, wait: Wait) -> Steps:
    if is_overdue(world, evacuation):
        reason = f"overdue, and still watched: {wait.reason}"
        yield from world.explain(evacuation, Wait(reason, alert=True), GuestState.STALLED)
    else:
        yield from world.explain(evacuation, wait)


def after_refusal(world: World, evacuation: Evacuation, refusal: Refused) -> Step:
    if state := _NEEDS_RESET.search(str(refusal)):
        cause = f"it is {state[1]}, so its state is reset first"
        return try_again(world, evacuation, cause, used=False, at_once=True, reset_from=state[1])
    if refusal.status in (400, 409) and _NEVER_MOVES.search(str(refusal)):
        reason = f"Nova can never move it, so it waits for its host: {refusal}"
        return world.move(evacuation, GuestState.FAILED, reason, alert=True)
    return try_again(world, evacuation, f"Nova refused it: {refusal}")


def after_failure(world: World, evacuation: Evacuation, requests: Sequence[Request]) -> Step:
    latest = requests[-1]
    cause = f"{latest.destination or 'scheduling'} failed: {latest.error}"
    settled = _settled(evacuation, requests)
    if "NoValidHost" in latest.error:
        # Placement's figures do not show what a filter refuses, so there is a timer too.
        pause = min(max(30, world.now - evacuation.history[0].at), 300)
        return _wait(
            world, evacuation, "the scheduler found no host for it", pause, waits_for_room=True, **settled
        )
    if latest.destination is None:
        return try_again(world, evacuation, cause, requests)
    if _NO_KEY.search(latest.error):
        reason = f"{cause}; our account cannot read its volume's key, so its owner must evacuate it"
        return world.move(evacuation, GuestState.FAILED, reason, alert=True, **settled)
    setbacks = steering.with_setback(world, evacuation, latest.destination, latest.error)
    if hosts := steering.sharing_the_cause(world, setbacks[-1]):
        reason = f"rebuilds fail alike on {', '.join(hosts)}, so the cause is shared: {latest.error}"
        return _wait(
            world, evacuation, reason, SLOW_RETRY_SECONDS, waits_for_room=False, setbacks=setbacks, **settled
        )
    return try_again(world, evacuation, cause, requests, setbacks=setbacks)


def try_again(
    world: World,
    evacuation: Evacuation,
    cause: str,
    requests: Sequence[Request] = (),
    *,
    used: bool = True,
    at_once: bool = False,
    **changes: Any,
) -> Step:
    attempts, most = evacuation.attempts - (not used), world.policy.max_attempts
    changes = _settled(evacuation, requests) | {"attempts": attempts} | changes
    if not requests:
        changes["send_to"] = evacuation.send_to
    if attempts >= most:
        reason = f"{cause}; all {most} attempts are used, so mend that and `hacontroller incident retry`"
        return world.move(evacuation, GuestState.FAILED, reason, alert=True, **changes)
    delay = 0 if at_once else min(2 ** max(attempts, 1), 60)
    reason = f"{cause}; attempt {attempts + 1} of {most} is next" if used else cause
    return world.move(evacuation, GuestState.PENDING, reason, not_before=world.now + delay, **changes)


def _wait(world: World, evacuation: Evacuation, cause: str, seconds: float, **changes: Any) -> Step:
    """Waiting has no limit, so it uses no attempt."""
    return world.move(
        evacuation,
        GuestState.WAITING,
        f"{cause}; it goes on by itself",
        alert=True,
        attempts=max(0, evacuation.attempts - 1),
        not_before=world.now + seconds,
        places_seen=None,
        **changes,
    )


def _settled(evacuation: Evacuation, requests: Sequence[Request]) -> dict[str, Any]:
    known = (*evacuation.known_requests, *(request.id for request in requests))
    return {"known_requests": known, "destination": None, "send_to": None}
