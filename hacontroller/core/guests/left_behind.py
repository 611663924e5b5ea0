"""A guest that recovery has given up keeps its alert until it runs, is deleted, or its owner stops it."""

from typing import Any

from hacontroller.core.calls.call import Read
from hacontroller.core.calls.reads import AskForWrites, AskHypervisor, ReadTrace
from hacontroller.core.guests import records as guests
from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.margins import ROUTINE_AGE
from hacontroller.core.model.reasons import BOUND_ELSEWHERE, NO_DISK_WRITE, Reason
from hacontroller.core.safety.traced import trace_of
from hacontroller.core.world import Steps, World

_POLL_SECONDS = 60


def clear_alerts(world: World) -> Steps:
    if world.evidence.news is None:
        yield from world.each(world.records.left_behind.values(), _clear_if_well)


def _clear_if_well(world: World, evacuation: Evacuation) -> Steps:
    host, evidence = world.records.hosts.get(evacuation.source), world.evidence
    is_current = host and host.incident == evacuation.incident and evacuation.code != NO_DISK_WRITE
    if is_current or guests.is_tracked(world, evacuation.guest):
        return  # a retry, or its host's return, may yet take it up
    after = evidence.moment(evacuation.since)
    yield from world.ask(trace_of(evacuation), _POLL_SECONDS, after)
    answer = evidence.read(ReadTrace, evacuation.guest, max_age=ROUTINE_AGE, after=after)
    if answer is None:
        return
    guest, ended = answer.value.guest, None
    may_be_our_stop = evacuation.ran_twice or evacuation.may_have_run
    if guest is None:
        ended = "The guest has since been deleted."
    elif evacuation.code == BOUND_ELSEWHERE and guest.host == evacuation.source:
        return  # it may run, and have no network
    elif guest.vm_state == "stopped" and answer.value.stopped_by_a_user and not may_be_our_stop:
        ended = "The guest has been stopped on purpose."
    elif guest.vm_state == "active" and not guest.task_state and guest.host in evidence.beating:
        must_write = evacuation.code == NO_DISK_WRITE
        question: Read[Any] = AskForWrites(guest.id) if must_write else AskHypervisor(guest.id)
        yield from world.ask(question, _POLL_SECONDS, answer.asked_at)
        reply = evidence.read(type(question), guest.id, max_age=ROUTINE_AGE, after=answer.asked_at)
        ended = f"The guest runs on {guest.host} now." if reply and reply.value else None
    if ended:
        yield world.move(evacuation, evacuation.state, Reason("resolved", ended))
