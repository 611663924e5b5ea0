"""A host came back before its stale requests were recalled: find the harm, and put it right."""

from dataclasses import replace
from functools import partial

from hacontroller.core.calls.call import Answer
from hacontroller.core.calls.reads import AskHypervisor, ReadHistory
from hacontroller.core.calls.writes import Stop
from hacontroller.core.guests import landing, recall
from hacontroller.core.guests import records as guests
from hacontroller.core.model.evacuation import Abandoned, Evacuation, evacuation_key
from hacontroller.core.model.facts import Stage, Trace
from hacontroller.core.model.host import Host, Phase
from hacontroller.core.model.margins import HOST_CONTENTS_AGE, TRACE_AGE
from hacontroller.core.model.reasons import Reason
from hacontroller.core.model.states import UNSENT, GuestState, HostState
from hacontroller.core.safety import signs
from hacontroller.core.safety.start import How, Purpose, may_start, may_tidy
from hacontroller.core.safety.traced import Traced, changed_at, earlier_call_may_land, may_hide_a_start
from hacontroller.core.world import Steps, World

_DRAIN_SECONDS = 10  # for a nova-compute that reports to have read its queue
_POLL_SECONDS = 2


def repair_guests(world: World) -> Steps:
    records = world.records
    yield from world.each(
        (e for e in records.open_evacuations.values() if e.state is GuestState.REPAIRING), _repair
    )
    for host in records.troubled_hosts.values() if records.with_abandoned else ():
        is_on = host.name in world.evidence.beating or signs.has_power(
            world, host, signs.off_since(world, host)
        )
        for evacuation, request in (
            records.queued_on(host.name) if is_on or host.state is not HostState.FENCED else ()
        ):
            if evacuation.state is not GuestState.REPAIRING:
                yield from world.each([evacuation], partial(_watch, host=host, request=request))


def _history(world: World, evacuation: Evacuation, after: float = 0) -> Answer[Trace] | None:
    after = max(after, changed_at(world, evacuation))
    return world.evidence.read(ReadHistory, evacuation.guest, max_age=TRACE_AGE, after=after)


def _watch(world: World, evacuation: Evacuation, host: Host, request: Abandoned) -> Steps:
    yield from world.ask(ReadHistory(evacuation.guest), _POLL_SECONDS, changed_at(world, evacuation))
    answer, back = _history(world, evacuation), host.readmission
    if answer is None:
        return
    seen = next((each for each in answer.value.requests if each.id == request.request), None)
    if seen and may_hide_a_start(seen):
        yield from _note_stray_copy(world, evacuation, host, request)
        return
    stage = seen.stage if seen else None
    tidying = back is not None and back.phase is Phase.TIDY
    drained = back and tidying and answer.asked_at >= world.evidence.moment(back.at) + _DRAIN_SECONDS
    was_read = recall.unqueued(world, evacuation, lambda each: each.host == host.name)
    if evacuation.state is GuestState.DONE and (harm := _harm(host, evacuation, answer.value, stage)):
        others = [
            other for other in world.records.open_evacuations.values() if other.guest == evacuation.guest
        ]
        if not others:
            yield world.move(evacuation, GuestState.REPAIRING, Reason("replayed", harm, alert=True))
        elif all(other.state in UNSENT for other in others):  # its next rebuild or start undoes the harm
            yield was_read
    elif stage is Stage.FINISHED and evacuation.state is GuestState.WAITING:
        ready = replace(evacuation, retry=replace(evacuation.retry, not_before=0))
        yield world.move(
            ready,
            GuestState.PENDING,
            Reason("ready", f"{host.name} has finished with the old evacuation request that it held."),
        )
    elif stage in (Stage.FAILED, Stage.FINISHED) or (stage is not Stage.REBUILDING and drained):
        yield was_read


def _note_stray_copy(world: World, evacuation: Evacuation, host: Host, request: Abandoned) -> Steps:
    """The request stays on record, and so holds the guest, until the host has booted again."""
    boot_id = world.evidence.beating.get(host.name)
    if boot_id and not request.copy_in_boot:
        noted = replace(request, copy_in_boot=boot_id, purged=False)
        abandoned = tuple(noted if each == request else each for each in evacuation.requests.abandoned)
        yield world.amend(replace(evacuation, requests=replace(evacuation.requests, abandoned=abandoned)))
    elif boot_id != request.copy_in_boot and signs.has_beaten_for_long(world, host.name, 0):
        yield recall.unqueued(world, evacuation, request.__eq__)


def _harm(host: Host, evacuation: Evacuation, trace: Trace, stage: Stage | None) -> str | None:
    guest = trace.guest
    if guest and stage is Stage.FAILED and guest.vm_state == "error":
        return f"{host.name} acted on an old evacuation request, which left the guest in ERROR."
    if guest and stage is Stage.FINISHED and guest.host == host.name != evacuation.destination:
        return f"{host.name} acted on an old evacuation request, and started a second copy of the guest."
    return None


def _repair(world: World, evacuation: Evacuation) -> Steps:
    """The guest itself ran on untouched, so the hypervisor says what Nova should show."""
    after = changed_at(world, evacuation)
    yield from world.ask(ReadHistory(evacuation.guest), _POLL_SECONDS, after)
    answer = _history(world, evacuation)
    if answer is None or earlier_call_may_land(world, evacuation.guest):
        return
    guest = answer.value.guest
    if guest is None:
        yield world.move(evacuation, GuestState.DONE, Reason("deleted", "The guest's owner has deleted it."))
        return
    traced, host = (
        Traced(guests.with_all_known(world, evacuation), answer, guest),
        world.records.hosts.get(guest.host),
    )
    if _is_a_second_copy(world, traced):
        yield from _stop_the_second_copy(world, traced)
    elif (
        host
        and not _was_started_in_this_boot(world, host, guest.id)
        and (passed_on := landing.pass_on(world, evacuation, host))
    ):
        yield passed_on
    elif guest.vm_state == "error":
        yield from world.send(may_start(world, traced, Purpose.REPAIR, How.RESET_TO_ACTIVE), every=10)
    elif not guest.task_state:
        yield from world.ask(AskHypervisor(guest.id), _POLL_SECONDS, after)
        runs = world.evidence.read(AskHypervisor, guest.id, max_age=HOST_CONTENTS_AGE, after=after)
        if runs and (runs.value or guest.vm_state != "active"):
            message = f"Repaired, and {guests.state_name(runs.value)} on {guest.host}."
            yield world.move(evacuation, GuestState.DONE, Reason("repaired", message))
        elif runs:
            yield from world.send(may_tidy(world, Stop(guest.id)), every=10)


def _was_started_in_this_boot(world: World, host: Host, guest_id: str) -> bool:
    """Its host's incident has then finished with it, and would not take it up again."""
    record = world.records.by_key.get(evacuation_key(host.incident or "", guest_id))
    has_stayed = isinstance(record, Evacuation) and record.destination is None
    is_finished = record is not None and record.state in (GuestState.DONE, GuestState.REPAIRING)
    return (
        has_stayed and is_finished and host.readmission is not None and host.readmission.phase is Phase.TIDY
    )


def _is_a_second_copy(world: World, traced: Traced) -> bool:
    """A host that is back in service may have been given the guest by an ordinary migration."""
    evacuation, name = traced.evacuation, traced.guest.host
    finished = {request.id for request in traced.trace.requests if request.stage is Stage.FINISHED}
    return name != evacuation.destination and any(
        stale.request in finished or world.records.is_current(stale)
        for stale in evacuation.requests.abandoned
        if stale.host == name != evacuation.source
    )


def _stop_the_second_copy(world: World, traced: Traced) -> Steps:
    evacuation, guest = traced.evacuation, traced.guest
    if guest.vm_state != "stopped" and guest.host in world.evidence.beating:
        yield from world.send(may_tidy(world, Stop(guest.id)), every=10)
        return
    message = (
        f"The guest ran twice. The copy on {guest.host} is stopped or off. Nova no longer knows of the copy "
        f"on {evacuation.destination}. Destroy that copy, check the disk, and start the guest."
    )
    twice = replace(evacuation, leave_alone=True, ran_twice=True)
    yield world.move(twice, GuestState.FAILED, Reason("ran-twice", message, alert=True))
