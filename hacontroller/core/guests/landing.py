"""The last steps for a guest that Nova shows on another host."""

from dataclasses import replace

from hacontroller.core.calls.writes import SetAllocation, Start, Stop
from hacontroller.core.guests import records as guests
from hacontroller.core.guests import retries, run_times, wanted_state
from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.facts import Guest
from hacontroller.core.model.host import Host, Phase
from hacontroller.core.model.reasons import Reason
from hacontroller.core.model.states import GuestState, HostState
from hacontroller.core.placement import destinations
from hacontroller.core.safety import queues
from hacontroller.core.safety.start import How, Purpose, may_start, may_tidy
from hacontroller.core.safety.traced import Traced, holder_of_overtaken, no_overtaken_request_may_wake
from hacontroller.core.world import Step, Steps, Wait, World


def may_have_run(evacuation: Evacuation) -> Reason:
    message = (
        "The guest may have been running until its host rebooted or shut down. If the guest should run, "
        "start it, or hard-reboot it if Nova shows ERROR. If not, dismiss this alert with "
        f"`hacontroller incident cancel {evacuation.incident}` once the host is back in service."
    )
    return Reason("may-have-run", message, alert=True)


def landed(world: World, traced: Traced) -> Steps:
    evacuation, guest = traced.evacuation, traced.guest
    host = world.records.hosts.get(guest.host)
    leaks = queues.leaks(world, traced)
    arrived = run_times.after_rebuild(world, replace(evacuation, destination=guest.host), guest)
    if host and (passed_on := pass_on(world, arrived, host)):
        yield passed_on
    elif host and destinations.may_be_dead(world, host):
        yield from retries.watch(
            world,
            evacuation,
            Wait("landed-silent", f"The guest reached {host.name}, but that host has no heartbeat now."),
        )
    elif wait := no_overtaken_request_may_wake(world, traced):
        # As the destination of a stalled guest, that host has the request recalled.
        stalled = replace(evacuation, destination=holder_of_overtaken(world, traced))
        yield from world.explain(stalled, wait, GuestState.STALLED)
    elif guest.task_state:
        stuck = Wait(
            "task-stuck",
            f"The guest is on {guest.host}, but is stuck in the task state {guest.task_state}.",
            brief=True,
        )
        yield from retries.watch(world, evacuation, stuck)
    elif guest.vm_state == "error":
        message = (
            f"The guest reached {guest.host}, and is in ERROR there. Read its fault in "
            "`openstack server show`, and then hard-reboot it."
        )
        yield world.move(
            replace(evacuation, destination=guest.host),
            GuestState.FAILED,
            Reason("landed-in-error", message, True),
        )
    elif wanted_state.has_landed_in_another(traced):
        yield from _put_right(world, traced)
    elif leaks and _may_free_capacity(world, traced):
        yield from world.send(may_tidy(world, SetAllocation(guest.id, leaks[0], {})), every=1)
    else:
        yield done(world, evacuation, guest)


def done(world: World, evacuation: Evacuation, guest: Guest) -> Step:
    reason = Reason(
        "recovered", f"{'Running' if guest.vm_state == 'active' else guest.vm_state.title()} on {guest.host}."
    )
    if evacuation.retry.reset_from == "resized":
        reason = replace(reason, message=f"{reason.message} Its last resize can no longer be reverted.")
    if evacuation.may_have_run and guest.vm_state == "stopped":
        doubt = may_have_run(evacuation)
        reason = replace(doubt, message=f"{reason.message} {doubt.message}")
    arrived = replace(evacuation, destination=guest.host, awaits_a_write=guest.vm_state == "active")
    if not arrived.profile.project:  # the first release did not record it
        arrived = replace(arrived, profile=replace(arrived.profile, project=guest.project_id))
    return world.move(run_times.after_rebuild(world, arrived, guest), GuestState.DONE, reason)


def pass_on(world: World, evacuation: Evacuation, host: Host) -> Step | None:
    """If its new host has failed or rebooted too. Nova shows the guest as active either way."""
    incident = world.records.incident_of(host)
    is_checked = host.readmission is None or host.readmission.phase is Phase.SETTLE
    if incident is None or (is_checked and host.state is not HostState.FENCED):
        return None
    reason = Reason(
        "passed-on",
        f"The guest reached {host.name}, which went down too. Its recovery continues in incident "
        f"{incident.id}.",
    )
    return guests.hand_over(world, world.moved(evacuation, GuestState.DONE, reason), incident)


def _may_free_capacity(world: World, traced: Traced) -> bool:
    """An earlier destination keeps the guest's allocation for ever. This is worth a try, and no long wait."""
    refused = world.evidence.trouble(SetAllocation, traced.guest.id)
    # A request is recalled only once it is overdue, and its allocation would pass for the request itself.
    is_late = retries.is_overdue(world, traced.evacuation) and not traced.overtaken
    held_up = refused or world.records.is_paused or is_late
    return traced.guest.vm_state != "resized" and not held_up


def _put_right(world: World, traced: Traced) -> Steps:
    guest, running = traced.guest, traced.evacuation.wants_running
    verdict = (
        may_start(world, traced, Purpose.LANDED, How.START) if running else may_tidy(world, Stop(guest.id))
    )
    cause = world.evidence.trouble(Start if running else Stop, guest.id) or "Asking Nova to change its state."
    if isinstance(verdict, Wait) and not verdict.brief:
        cause = verdict.message
    message = f"The guest reached {guest.host}, and should be {guests.state_name(running)}. {cause}"
    yield from retries.watch(world, traced.evacuation, Wait("wrong-state", message))
    yield from world.send(verdict, every=10)
