"""Starting the guests that were still on a host when it came back."""

from dataclasses import replace

from hacontroller.core.calls.call import Failure
from hacontroller.core.calls.reads import AskHypervisor, ListOpenEvacuations, ReadTrace
from hacontroller.core.calls.writes import ConfirmResize, HardReboot, SetAllocation, Stop
from hacontroller.core.guests import landing, retries, run_times, wanted_state
from hacontroller.core.guests import records as guests
from hacontroller.core.model import reasons
from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.facts import Stage
from hacontroller.core.model.host import Phase
from hacontroller.core.model.margins import ANY_AGE, HOST_CONTENTS_AGE, TRACE_AGE
from hacontroller.core.model.reasons import Reason
from hacontroller.core.model.states import GuestState, HostState
from hacontroller.core.safety import queues
from hacontroller.core.safety.gate import unknown
from hacontroller.core.safety.start import START, How, Purpose, may_start, may_tidy
from hacontroller.core.safety.traced import Traced, changed_at, last_change_at, trace_of
from hacontroller.core.world import Permitted, Step, Steps, Wait, World

_MOST_SECONDS = 300
_TASK_SECONDS = 30  # after which a task that dates from before the boot is taken as stuck
_CONFIRM_SECONDS = 240  # for the host that a resize came from, which may have failed too
_POLL_SECONDS = 2
_BOUND_ELSEWHERE = (
    "A rebuild had begun on another host, so the guest's ports and volumes may still be bound there. Check "
    "them, and migrate the guest if they are. If not, dismiss this alert with "
    "`hacontroller incident cancel` once the host is back in service."
)


def start_guests_in_place(world: World) -> Steps:
    staying = [e for e in world.records.open_evacuations.values() if e.state is GuestState.STAYING]
    # One that has an alert takes no slot, so that it holds up no other.
    untroubled = [e for e in staying if not e.alert and _ready_at(world, e)]
    turn = {evacuation.key for evacuation in untroubled[world.policy.max_in_flight :]}
    return world.each((e for e in staying if e.key not in turn), _start)


def _ready_at(world: World, evacuation: Evacuation) -> float | None:
    """From when its host has been fit to run it, with no restart to come."""
    host, moment = world.records.hosts.get(evacuation.source), world.evidence.moment
    if host is None or host.name not in world.evidence.beating:
        return None
    if host.readmission and host.readmission.phase in (Phase.TIDY, Phase.SETTLE):
        return max(moment(host.readmission.at), moment(evacuation.since))
    return moment(evacuation.since) if host.state in (HostState.UP, HostState.MAINTENANCE) else None


def _start(world: World, evacuation: Evacuation) -> Steps:
    host, ready_at = world.records.hosts.get(evacuation.source), _ready_at(world, evacuation)
    if host and host.state is HostState.QUARANTINED:
        message = (
            f"{host.name} is quarantined. Run `hacontroller host readmit {host.name}`, or power the host "
            f"off and run `hacontroller incident retry {host.name}`."
        )
        yield world.move(evacuation, GuestState.FAILED, Reason("host-quarantined", message, alert=True))
    elif ready_at:
        after = max(ready_at, changed_at(world, evacuation))
        yield from world.ask(trace_of(evacuation), 10 if evacuation.alert else _POLL_SECONDS, after)
        # Side by side with the trace, or each could be too old by the time that the other is known.
        if service := world.evidence.service(evacuation.source, max_age=ANY_AGE):
            evacuations = ListOpenEvacuations(service.host, service)
            yield from world.ask(evacuations, 10, world.evidence.moment(evacuation.since))
        answer = world.evidence.read(ReadTrace, evacuation.guest, max_age=TRACE_AGE, after=after)
        if answer is None:
            unread = unknown(world, trace_of(evacuation), "guest-unread", "The guest")
            yield from world.explain(evacuation, replace(unread, needs=None))
        elif answer.value.guest is None:
            yield guests.skip_deleted(world, evacuation, answer.value)
        elif evacuation.is_bare:
            yield guests.fill_in(world, evacuation, answer.value.guest)
        else:
            yield from _decide(world, Traced(evacuation, answer, answer.value.guest), ready_at)


def _decide(world: World, traced: Traced, ready_at: float) -> Steps:
    evacuation, guest = traced.evacuation, traced.guest
    wait = START.objection(world, traced, Purpose.IN_PLACE)
    leaks = queues.leaks(world, traced) if evacuation.requests.known else []
    if not guest.launched:
        yield _end(
            world, evacuation, GuestState.SKIPPED, Reason("never-launched", "The guest was never launched.")
        )
    elif wait and wait.code in (reasons.DELETING, reasons.SHELVED):
        yield _end(world, evacuation, GuestState.SKIPPED, wait)
    elif wait and wait.code in (reasons.MOVED_ALREADY, reasons.REQUEST_UNDER_WAY):
        yield guests.follow(world, traced, wait)
    elif wait and wait.code in (reasons.MIGRATING, reasons.WAS_MIGRATING):
        left = replace(wait, message=f"{wait.message} Then start the guest by hand.")
        yield _end(world, evacuation, GuestState.FAILED, left)
    elif wait and wait.code == reasons.REBUILT_ELSEWHERE:
        yield _end(world, evacuation, GuestState.FAILED, wait)
    elif wait:
        yield from world.explain(evacuation, wait)
    elif leaks:
        yield from world.send(may_tidy(world, SetAllocation(guest.id, leaks[0], {})), every=1)
    else:
        yield from _bring_to_wanted_state(world, traced, ready_at)


def _bring_to_wanted_state(world: World, traced: Traced, ready_at: float) -> Steps:
    evacuation, guest, trace, trouble = traced.evacuation, traced.guest, traced.trace, world.evidence.trouble
    called_at, needs = last_change_at(world, guest.id), evacuation.profile.resources
    # A stale request from an earlier incident, replayed, leaves it in ERROR with nothing in this record.
    broken = guest.vm_state == "error" and any(r.stage is Stage.FAILED for r in trace.requests)
    touched = broken or evacuation.requests.attempt is not None or bool(evacuation.requests.known)
    must_be_stopped = touched and guest.vm_state in ("active", "error")  # unless it should run
    if called_at > ready_at and world.now - ready_at > _MOST_SECONDS and guest.vm_state != "active":
        yield _give_up(world, traced)
    elif guest.host not in trace.allocated_on and needs and not trouble(SetAllocation, guest.id):
        # Closing an evacuation's record frees the source's allocation, even if the guest never left.
        yield from world.send(may_tidy(world, SetAllocation(guest.id, guest.host, needs)), every=1)
    elif guest.task_state:
        from_before = called_at < ready_at and world.now - ready_at > _TASK_SECONDS
        if touched and (traced.guest.is_rebuilding or from_before):
            yield from world.send(may_start(world, traced, Purpose.IN_PLACE, How.RESET_TO_ERROR), every=10)
    elif (resolved := wanted_state.with_doubt_resolved(world, traced)) is not evacuation:
        yield world.amend(resolved)
    elif (
        evacuation.may_have_run and guest.vm_state in ("stopped", "resized", "error") and not must_be_stopped
    ):
        yield _end(world, evacuation, GuestState.FAILED, landing.may_have_run(evacuation))
    elif guest.vm_state == "stopped" and trace.stopped_by_a_user:
        yield _end(
            world,
            evacuation,
            GuestState.DONE,
            Reason("as-it-was", f"Stopped on {guest.host}, as its owner or an operator last asked."),
        )
    elif evacuation.wants_running:
        yield from _run(world, traced, ready_at, called_at)
    elif must_be_stopped:
        yield from world.send(may_tidy(world, Stop(guest.id)), every=10)
    else:
        yield _end(
            world,
            evacuation,
            GuestState.DONE,
            Reason(
                "as-it-was",
                f"Nova shows the guest as {guest.vm_state} on {guest.host}. The guest is left in that state.",
            ),
        )


def _run(world: World, traced: Traced, ready_at: float, called_at: float) -> Steps:
    """Nova shows it as active either way, and the host may have resumed it by itself."""
    evacuation, guest, after = traced.evacuation, traced.guest, max(ready_at, called_at)
    yield from world.ask(AskHypervisor(guest.id), _POLL_SECONDS, after)
    runs = world.evidence.read(AskHypervisor, guest.id, max_age=HOST_CONTENTS_AGE, after=after)
    if runs is None:
        if cause := world.evidence.trouble(AskHypervisor, guest.id):
            yield from world.explain(
                evacuation,
                Wait("hypervisor-unread", f"The guest's host does not say whether the guest runs: {cause}"),
            )
    elif not runs.value and called_at > ready_at and world.now - ready_at > _MOST_SECONDS:
        yield _give_up(world, traced)
    elif not runs.value:
        yield from _reboot(world, traced, ready_at)
    elif guest.vm_state == "error":
        yield from world.send(may_start(world, traced, Purpose.IN_PLACE, How.RESET_TO_ACTIVE), every=10)
    else:
        started = run_times.after_start(world, replace(evacuation, awaits_a_write=True), guest, ready_at)
        yield _end(world, started, GuestState.DONE, Reason("recovered", f"Running on {guest.host} again."))


def _reboot(world: World, traced: Traced, ready_at: float) -> Steps:
    verdict = may_start(world, traced, Purpose.IN_PLACE, How.HARD_REBOOT)
    tried = world.evidence.last_write(ConfirmResize, traced.guest.id, ready_at)
    if traced.guest.vm_state == "resized" and isinstance(tried, Failure):
        unconfirmed = Reason(reasons.RESIZE_UNCONFIRMED, retries.why_unconfirmed(tried), alert=True)
        # Its host stays out of service meanwhile, and must not be quarantined for this.
        if world.now - ready_at > min(_CONFIRM_SECONDS, world.policy.return_timeout / 2):
            message = f"{unconfirmed.message} It is not tried again."
            yield _end(world, traced.evacuation, GuestState.FAILED, replace(unconfirmed, message=message))
            return
        yield from world.explain(traced.evacuation, unconfirmed)
    if isinstance(verdict, Permitted):
        yield from world.send(verdict, every=30)
    elif verdict.code == reasons.RESIZE_UNCONFIRMED:
        yield _end(world, traced.evacuation, GuestState.FAILED, verdict)
    else:
        yield from world.explain(traced.evacuation, verdict)


def _give_up(world: World, traced: Traced) -> Step:
    guest, trouble = traced.guest, world.evidence.trouble
    cause = (
        trouble(HardReboot, guest.id)
        or trouble(Stop, guest.id)
        or f"Nova shows the guest as {guest.vm_state}."
    )
    wanted = guests.state_name(traced.evacuation.wants_running)
    message = f"The guest is still not {wanted} on {guest.host} after {_MOST_SECONDS // 60} minutes. {cause}"
    return _end(world, traced.evacuation, GuestState.FAILED, Reason("start-fails", message, alert=True))


def _end(world: World, evacuation: Evacuation, state: GuestState, reason: Reason) -> Step:
    if state is GuestState.DONE and evacuation.may_be_rebound:
        reason = Reason(reasons.BOUND_ELSEWHERE, f"{reason.message} {_BOUND_ELSEWHERE}", alert=True)
    return world.move(replace(evacuation, leave_alone=True), state, reason)
