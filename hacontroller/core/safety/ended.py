"""Promise 1: the one proof that a guest's requests can no longer start it, so that it may be sent again."""

from dataclasses import dataclass

from hacontroller.core.calls.call import Answer
from hacontroller.core.calls.reads import FindUnendedRebuilds
from hacontroller.core.calls.writes import Evacuate
from hacontroller.core.model.facts import Request, Stage
from hacontroller.core.model.margins import (
    ANY_AGE,
    HELD_UP_SECONDS,
    LATE_SAVE_SECONDS,
    LOST_REQUEST_SECONDS,
    QUEUE_READ_SECONDS,
    SEND_DEADLINE_SECONDS,
)
from hacontroller.core.model.reasons import GIVING_UP, GUEST_UNREAD, MARKING_DOWN, REBUILT_ELSEWHERE
from hacontroller.core.model.states import HostState
from hacontroller.core.safety import death, evacuation, holds, signs
from hacontroller.core.safety.gate import Gate, Rule, unknown
from hacontroller.core.safety.off_proof import prove_still_off
from hacontroller.core.safety.traced import (
    UNPLACED,
    Traced,
    may_hide_a_start,
    no_call_may_land,
    trace_is_fresh,
    trace_of,
)
from hacontroller.core.world import Wait, World


@dataclass(frozen=True)
class Ended:
    """Only with one of these does a request become known to have ended."""

    requests: tuple[Request, ...]


def sent_at(traced: Traced) -> float:
    attempt = traced.evacuation.requests.attempt
    return attempt.at if attempt else traced.evacuation.since


def _gained(traced: Traced) -> frozenset[str]:
    """The hosts on which it has been given an allocation since the attempt began."""
    attempt = traced.evacuation.requests.attempt
    return traced.trace.allocated_on - {
        traced.evacuation.source,
        *(attempt.allocated_before if attempt else ()),
    }


def holders(traced: Traced) -> frozenset[str]:
    """The hosts that may yet start the guest. A dead one never says so, but Placement names it."""
    requests, attempt = traced.requests, traced.evacuation.requests.attempt
    if not requests:
        return frozenset()
    latest = requests[-1]
    elsewhere, gained = traced.trace.allocated_on - {traced.evacuation.source}, _gained(traced)
    # A new allocation names the latest request's host only if nothing else can have claimed it.
    has_a_rival = any(each.may_claim_late or not each.was_never_placed for each in requests[:-1])
    may_be_late = traced.evacuation.may_be_claimed_late or traced.trace.evacuated_after_a_move
    is_in_doubt = may_be_late or latest.may_claim_late or has_a_rival
    claimed = elsewhere if is_in_doubt else gained
    if not gained:  # it went to a host that had an allocation already, or Nova has freed the new one
        claimed = elsewhere - set(attempt.down_before if attempt else ())
    claimed |= {traced.evacuation.destination} if traced.evacuation.destination else set()
    begun = {each.destination for each in requests if each.destination and not each.failed_before_start}
    earlier = frozenset(begun if all(each.was_never_placed for each in requests[:-1]) else begun | gained)
    if any(each.may_be_queued for each in requests[:-1]):  # its host may have had the allocation already
        earlier |= elsewhere
    if latest.stage in UNPLACED:
        return earlier
    if latest.stage is Stage.UNSCHEDULED:
        return earlier if latest.was_never_placed else earlier | claimed
    if latest.failed_before_start:
        return earlier - {latest.destination} | begun
    return earlier if latest.destination else earlier | claimed


def call_cannot_arrive(world: World, traced: Traced) -> Wait | None:
    """Unless Nova has answered our call, a request that it shows may be someone else's."""
    made_at = world.evidence.moment(sent_at(traced))
    call = world.evidence.last_write(Evacuate, traced.guest.id, made_at)
    if isinstance(call, Answer):
        unseen = Wait("no-trace", "Nova accepted the evacuate call, but shows no instance action for it.")
        return None if traced.requests else unseen
    left_by = (call.answered_at if call else made_at) + SEND_DEADLINE_SECONDS
    may_have_hung = call is None or call.answered_at - call.asked_at >= LOST_REQUEST_SECONDS
    # A request that no conductor took may be an old one, which the API never finished.
    if may_have_hung and all(each.stage is Stage.QUEUED for each in traced.requests):
        sent_by = (call.asked_at if call else made_at) + SEND_DEADLINE_SECONDS
        left_by = max(left_by, max(sent_by, world.evidence.api_failed_at) + HELD_UP_SECONDS)
    if (
        world.evidence.api_was_quiet(after=left_by)
        and traced.answer.asked_at >= left_by + LOST_REQUEST_SECONDS
    ):
        return None
    return Wait(
        "reply-lost",
        "It is unknown whether Nova got the evacuate call. Watching the guest's instance actions, for up to "
        "three minutes if Nova's API is well.",
    )


def no_conductor_can_take_it(world: World, traced: Traced) -> Wait | None:
    queued = [request.id for request in traced.requests if request.stage is Stage.QUEUED]
    if not queued:
        return None
    reports = death.fresh_reports(world)
    made_at = max(world.evidence.queued_since(traced.guest.id, request) for request in queued)
    working_since = reports.conducting_since if reports else None
    if working_since and traced.answer.asked_at - max(working_since, made_at) >= QUEUE_READ_SECONDS:
        return None
    return Wait(
        "not-taken",
        "No nova-conductor has taken the evacuation request. Check RabbitMQ and nova-conductor.",
        brief=True,
    )


def scheduling_has_ended(world: World, traced: Traced) -> Wait | None:
    latest = traced.requests[-1] if traced.requests else None
    placed = (
        latest and latest.stage not in (Stage.QUEUED, Stage.UNSCHEDULED) and not latest.failed_before_start
    )
    if (placed and not holders(traced)) or any(each.stage is Stage.SCHEDULING for each in traced.requests):
        return Wait("scheduling", "Nova does not show which host got the evacuation request.", brief=True)
    return None


def _may_lie_unread(world: World, traced: Traced) -> bool:
    return any(each.may_be_queued for each in traced.requests) and not was_recalled(world, traced)


def allocations_name_the_holder(world: World, traced: Traced) -> Wait | None:
    """A resize that crosses our call takes every allocation and claims a host, or else puts them back."""
    trace, source = traced.trace, traced.evacuation.source
    was_moved = trace.evacuated_after_a_move or trace.migrated_since_evacuation
    is_unread = _may_lie_unread(world, traced)
    if was_moved and is_unread and not (source in trace.allocated_on and _gained(traced)):
        message = "A migration has taken the allocations, so nothing shows which host got the request."
        return Wait("scheduling", message, brief=True)
    return None


def down_hosts_have_stayed_down(world: World, traced: Traced) -> Wait | None:
    """`holders` passes them over, but the scheduler may have chosen one that is back in service."""
    attempt = traced.evacuation.requests.attempt
    is_unread = _may_lie_unread(world, traced)
    for name in attempt.down_before if attempt and is_unread and not _gained(traced) else ():
        service, host = signs.service_of(world, name), world.records.hosts.get(name)
        absent_since = host.absence.since if host else None
        if not (service and service.forced_down and absent_since and absent_since <= sent_at(traced)):
            return Wait("scheduling", f"{name} may have been back, and got the request.", brief=True)
    return None


def no_holder_can_start_it(world: World, traced: Traced) -> Wait | None:
    """An empty queue proves nothing: a nova-compute can sit on a message, and still report on time."""
    if has_rebooted(world, traced) or was_recalled(world, traced):
        return None
    for name in sorted(holders(traced)):
        host = world.records.hosts.get(name)
        if host is None or host.state is not HostState.FENCED:
            its_own = [each for each in traced.requests if each.destination == name]
            message = (
                f"{name} has the evacuation request, and has not {'finished' if its_own else 'begun'} the "
                "rebuild. Read nova-compute's log there. As a last resort, "
                f"`hacontroller host evacuate {name}` powers that host off, and evacuates all its guests."
            )
            late = next(filter(None, map(may_hide_a_start, its_own)), None)
            return late or Wait("rebuild-unfinished", message, brief=True)
        if isinstance(proof := prove_still_off(world, name), Wait):
            return proof
    return None


def fenced_holders_are_out_of_the_way(world: World, traced: Traced) -> Wait | None:
    for name in sorted(holders(traced)):
        host = world.records.hosts.get(name)
        if host and host.state is HostState.FENCED:
            has_begun = any(each.destination == name for each in traced.requests)
            if has_begun and (wait := evacuation.storage_locks_have_lapsed(world, host)):
                return wait
            if not signs.is_down_in_nova(world, host):
                return Wait(MARKING_DOWN, f"{name} is fenced, but not yet forced down in Nova.", brief=True)
    return None


def _is_at_work(traced: Traced) -> bool:
    return traced.guest.is_rebuilding and traced.guest.task_state != "rebuilding"  # its owner can set that


def no_arrival_may_be_saved(world: World, traced: Traced) -> Wait | None:
    """A destination clears the task, and then saves itself as the guest's host without any check."""
    is_at_work = _is_at_work(traced)
    for name in (each.destination or "" for each in traced.requests if each.may_have_arrived):
        host = world.records.hosts.get(name)
        if host and host.state is HostState.FENCED:
            saved_by = signs.last_word_is_saved_by(world, host)
        else:  # it has rebooted
            saved_by = world.evidence.beating_since.get(name, world.now) + LATE_SAVE_SECONDS
        if is_at_work and traced.answer.asked_at < saved_by - LATE_SAVE_SECONDS:  # before it went down
            return unknown(world, trace_of(traced.evacuation), GUEST_UNREAD, "The guest")
        if not is_at_work and traced.answer.asked_at < saved_by:
            message = (
                f"{name} may have gone down at the very end of the rebuild, so Nova may still record the "
                "arrival."
            )
            return Wait("arrival-awaited", message)
    return None


def no_arrival_was_undone(world: World, traced: Traced) -> Wait | None:
    """If the guest had arrived, its destination may start it at a boot, or on its owner's request."""
    reached = [each.destination for each in traced.requests if each.may_have_arrived]
    if not reached or (_is_at_work(traced) and not has_rebooted(world, traced)):
        return None
    record = traced.evacuation
    incoming = signs.migrating_to(world, record.source)
    if incoming is None:
        return holds.migrations_unknown(world, record.source)
    after = world.evidence.moment(sent_at(traced))
    unended = world.evidence.read(FindUnendedRebuilds, record.guest, max_age=ANY_AGE, after=after)
    if unended is None:
        return unknown(world, FindUnendedRebuilds(record.guest), GUEST_UNREAD, "The guest's rebuilds")
    if record.guest not in incoming and record.source not in unended.value:
        return None
    message = (
        f"An earlier live migration or rebuild may hide that the guest had arrived on {reached[-1]}. Destroy "
        "any copy on that host, or delete its RabbitMQ queue if it is off, and then evacuate the guest by "
        "hand."
    )
    return Wait(REBUILT_ELSEWHERE, message, alert=True)


def destination_has_let_go(world: World, traced: Traced) -> Wait | None:
    """It clears the task a moment after it fails, if at all, and would clear that of a new request."""
    latest, record = traced.requests[-1] if traced.requests else None, traced.evacuation
    waited = record.code == GIVING_UP and world.since(record.history[-1].at) >= QUEUE_READ_SECONDS
    if latest and latest.failed_before_start and traced.guest.is_rebuilding and not waited:
        host = world.records.hosts.get(latest.destination or "")
        if host is None or host.state is not HostState.FENCED or host.is_cut_off:
            return Wait(
                GIVING_UP,
                f"The rebuild failed, and {latest.destination} is still cleaning up: {latest.error}",
            )
    return None


def has_rebooted(world: World, traced: Traced) -> bool:
    """A reboot ends a rebuild that had begun, and its message is not delivered again."""
    attempt, known = traced.evacuation.requests.attempt, traced.evacuation.requests.known
    # Also those that have finished: a restored record may be about one of them.
    requests = [each for each in traced.trace.requests if each.id not in known]
    name = requests[0].destination if len(requests) == 1 else None
    if not (attempt and attempt.begun_by_boot and name and name == traced.evacuation.destination):
        return False
    other_boot = world.evidence.beating.get(name, "") not in ("", attempt.begun_by_boot)
    return other_boot and signs.key_is_not_restored(world, name)


def was_recalled(world: World, traced: Traced) -> bool:
    requests = traced.requests
    return len(requests) == 1 and not requests[0].destination and world.evidence.was_recalled(requests[0].id)


PROVE_ENDED: Gate[Traced] = Gate(
    Rule(1, no_conductor_can_take_it),
    Rule(1, scheduling_has_ended),
    Rule(1, allocations_name_the_holder),
    Rule(1, down_hosts_have_stayed_down),
    Rule(1, no_holder_can_start_it),
    Rule(1, fenced_holders_are_out_of_the_way),
    Rule(1, no_arrival_may_be_saved),
    Rule(1, no_arrival_was_undone),
    Rule(1, destination_has_let_go),
    Rule(1, call_cannot_arrive),
    Rule(1, no_call_may_land),
    Rule(1, trace_is_fresh),
)


def prove_ended(world: World, traced: Traced) -> Ended | Wait:
    return PROVE_ENDED.objection(world, traced) or Ended(traced.requests)
