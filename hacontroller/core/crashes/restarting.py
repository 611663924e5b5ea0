"""A crashed guest: check the claim against Nova, restart the guest in place, and see that it runs."""

from dataclasses import replace

from hacontroller.core.calls.call import CLOUD
from hacontroller.core.calls.reads import AskHypervisor, ReadAggregates, ReadHistory
from hacontroller.core.guests import records as guests
from hacontroller.core.model import reasons
from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.margins import ROUTINE_AGE, TRACE_AGE
from hacontroller.core.model.reasons import Reason
from hacontroller.core.model.restart import Restart
from hacontroller.core.model.states import RestartState
from hacontroller.core.safety import crashed, selected
from hacontroller.core.safety.gate import unknown
from hacontroller.core.safety.start import How, Purpose, may_start
from hacontroller.core.safety.traced import Traced
from hacontroller.core.world import Permitted, Step, Steps, Wait, World
from hacontroller.errors import NotSent

_POLL_SECONDS, _SLOW_POLL_SECONDS, _GIVEN_UP_POLL_SECONDS = 2, 30, 60
_TAGS_SECONDS = 300  # the aggregates are read more often than this in any case
_AGREE_SECONDS = 30  # for Nova and the agent to tell the same story, as after a rebuild or a migration


def restart_guests(world: World) -> Steps:
    records = world.records
    yield from world.each(records.open_restarts.values(), _restart)
    if world.evidence.news is None:
        yield from world.each(records.failed_restarts.values(), _clear_if_well)


def _restart(world: World, restart: Restart) -> Steps:
    if isinstance(crashed.last_call_failed(world, restart), NotSent):
        yield world.amend(replace(restart, is_sent=False, sent_at=restart.sent_at[:-1]))
        return
    # A new crash, an operator's command or the end of the brake is news, and is acted on at once.
    holds = (world.records.crash_brake.since, world.records.pause.since)
    after = max(crashed.changed_at(world, restart), *map(world.evidence.moment, holds))
    is_slow = restart.alert and world.now - after > _SLOW_POLL_SECONDS
    yield from _look(world, restart, _SLOW_POLL_SECONDS if is_slow else _POLL_SECONDS, after)
    answer = world.evidence.read(ReadHistory, restart.guest, max_age=TRACE_AGE, after=after)
    if answer is None:
        unread = unknown(world, ReadHistory(restart.guest), reasons.GUEST_UNREAD, "The guest")
        yield from world.explain(restart, replace(unread, needs=None))
    elif (guest := answer.value.guest) is None:
        yield world.move(restart, RestartState.SKIPPED, Reason("deleted", "Nova has no such guest."))
    else:
        if guest.host == restart.host:
            restart = replace(restart, name=guest.name, project=guest.project_id, is_confirmed=True)
        yield from _decide(world, restart, Traced(_as_evacuation(world, restart), answer, guest, restart))


def _look(world: World, restart: Restart, every: float, after: float) -> Steps:
    """Side by side, or one could be too old whenever the other is new. A dead host would only hang."""
    history = list(world.ask(ReadHistory(restart.guest), every, after))
    yield from history
    last = world.evidence.read(ReadHistory, restart.guest, max_age=ROUTINE_AGE)
    guest = last.value.guest if last else None
    if (guest.host if guest else restart.host) in world.evidence.beating:
        yield from world.ask(AskHypervisor(restart.guest), 0 if history else every, after)
    if restart.is_open and not restart.is_sent:  # for its tags
        yield from world.ask(ReadAggregates(CLOUD), ROUTINE_AGE / 2)


def _as_evacuation(world: World, restart: Restart) -> Evacuation:
    """It is never stored. It lets the gate ask of this guest what it asks of any other."""
    view = Evacuation(
        incident="",
        guest=restart.guest,
        name=restart.name,
        source=restart.host,
        wants_running=True,
        since=restart.noticed_at,
    )
    return guests.with_all_known(world, view)


def _decide(world: World, restart: Restart, traced: Traced) -> Steps:
    guest = traced.guest
    how = How.START if guest.vm_state == "stopped" else How.HARD_REBOOT
    verdict = may_start(world, traced, Purpose.CRASHED, how)
    if guest.vm_state == "active" and not guest.task_state and crashed.runs(world, restart):
        running = Reason("recovered", f"Running on {guest.host}{' again' if restart.is_sent else ''}.")
        yield world.move(
            restart, RestartState.DONE if restart.is_confirmed else RestartState.SKIPPED, running
        )
    elif (left := _why_it_is_left(world, restart, traced)) is not None:
        end = RestartState.FAILED if left.alert else RestartState.SKIPPED
        yield from world.explain(restart, left, None if isinstance(left, Wait) else end)
    elif isinstance(verdict, Permitted):
        yield from _send(world, restart, verdict)
    else:
        yield from _hold_or_end(world, restart, verdict)


def _why_it_is_left(world: World, restart: Restart, traced: Traced) -> Reason | None:
    """A `Wait` if that is not known yet."""
    if restart.is_sent or traced.guest.host != restart.host:
        return None
    why = selected.why_excluded(world, traced.guest, ROUTINE_AGE)
    if isinstance(why, str):
        return Reason(
            "not-selected", f"The guest is not selected for recovery, so it is not restarted: {why}."
        )
    stopped_for = (traced.trace.stopped_by_nova_age or 0) - (world.now - restart.noticed_at)
    if why is None and traced.guest.vm_state == "stopped" and stopped_for > crashed.HOUR:
        message = (
            "The guest has been down for over an hour, which its owner may intend, so it is not restarted. "
            "If it should run, start it."
        )
        return Reason("old-crash", message, alert=True)
    return why


def _send(world: World, restart: Restart, verdict: Permitted) -> Steps:
    sent_at = (*crashed.recent_restarts(world, restart), world.now)
    count = f"Restart {len(sent_at)} of {world.policy.restarts_per_hour} in an hour."
    message = f"Asking Nova to restart the guest ({restart.guest}). {count}"
    intent = world.moved(
        replace(restart, is_sent=True, sent_at=sent_at), RestartState.CRASHED, Reason("restart-sent", message)
    )
    yield from (Step((intent,), step.call) for step in world.send(verdict, every=0))


def _hold_or_end(world: World, restart: Restart, wait: Wait) -> Steps:
    disagree = wait.code in (reasons.MOVED_ALREADY, reasons.CRASH_UNCLAIMED)
    changed_at = max(crashed.changed_at(world, restart), world.evidence.claims_changed_at(restart.host))
    is_settled = world.now - changed_at > _AGREE_SECONDS
    if wait.code in (reasons.AS_ASKED, reasons.SHELVED, reasons.DELETING):
        yield world.move(restart, RestartState.SKIPPED, wait)
    elif wait.code == reasons.CRASH_LOOP:
        yield world.move(restart, RestartState.FAILED, wait)
    elif wait.code == reasons.MOVED_ALREADY and is_settled and not restart.is_confirmed:
        message = f"Nova does not have the guest on {restart.host}, so the agent's crash report is ignored."
        yield world.move(restart, RestartState.SKIPPED, Reason("not-its-guest", message))
    elif wait.code == reasons.NOT_RESTARTED or (disagree and is_settled):
        message = (
            f"The guest crashed, and is not restarted. {wait.message} If the guest should run, start it."
        )
        yield world.move(restart, RestartState.FAILED, Reason(reasons.NOT_RESTARTED, message, alert=True))
    elif error := crashed.last_call_failed(world, restart):
        yield from world.explain(
            restart, Reason("restart-fails", f"Nova did not restart the guest: {error}", True)
        )
    else:
        is_our_own_doing = restart.is_sent and not wait.alert  # such as the task of our restart
        yield from world.explain(restart, replace(wait, brief=wait.brief or disagree or is_our_own_doing))


def _clear_if_well(world: World, restart: Restart) -> Steps:
    evidence, after = world.evidence, world.evidence.moment(restart.since)
    claims = evidence.claims.get(restart.host)
    is_down = claims is not None and any(crash.guest == restart.guest for crash in claims.crashes)
    # Its agent is the first to know that someone has started it.
    news_at = after if is_down else max(after, evidence.claims_changed_at(restart.host))
    yield from _look(world, restart, _GIVEN_UP_POLL_SECONDS, news_at)
    answer = evidence.read(ReadHistory, restart.guest, max_age=ROUTINE_AGE, after=after)
    runs = evidence.read(AskHypervisor, restart.guest, max_age=ROUTINE_AGE, after=after)
    guest, ended = answer.value.guest if answer else None, None
    if answer and guest is None:
        ended = "The guest has since been deleted."
    elif guest and guest.vm_state in ("shelved", "shelved_offloaded", "soft-delete"):
        ended = "The guest's owner has shelved or deleted it."
    elif guest and runs and runs.value and not is_down:
        ended = f"The guest runs on {guest.host} now."
    elif guest and (why := selected.why_excluded(world, guest, _TAGS_SECONDS)):
        # This dismisses the alert. A stop cannot: Nova refuses one, or it is our own after an evacuation.
        yield from world.send(why, every=0) if isinstance(why, Wait) else ()
        ended = None if isinstance(why, Wait) else f"The guest is no longer selected for recovery: {why}."
    if ended:
        yield world.move(restart, RestartState.DONE, Reason("resolved", ended))
