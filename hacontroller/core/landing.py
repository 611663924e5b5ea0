"""The last steps for a guest that Nova shows on another host."""

from hacontroller.core import guests, retries, signs
from hacontroller.core.calls import SetAllocation, SetRunning
from hacontroller.core.guards import orders
from hacontroller.core.model.facts import Guest, Trace
from hacontroller.core.model.records import Attempt, Evacuation
from hacontroller.core.model.states import GuestState, HostState
from hacontroller.core.world import Steps, Wait, World


def landed(world: World, evacuation: Evacuation, attempt: Attempt, trace: Trace, guest: Guest) -> Steps:
    host = world.records.hosts.get(guest.host)
    running = guest.vm_state == "active"
    # Where we foresaw the wanted state, any other is its owner's later choice.
    amiss = running == attempt.lands_running != evacuation.wants_running
    leaks = sorted(trace.allocated_on - {guest.host, evacuation.source})
    if host and host.state is HostState.FENCED and (incident := world.records.incident_of(host)):
        reason = f"it reached {host.name}, which then failed; it goes on in incident {incident.id}"
        closed = world.moved(evacuation, GuestState.DONE, reason, destination=host.name)
        yield guests.hand_over(world, closed, incident)
    elif host and signs.may_be_dead(world, host):
        yield from retries.watch(world, evacuation, Wait(f"it reached {host.name}, which has fallen silent"))
    elif guest.task_state:
        if retries.is_overdue(world, evacuation):
            yield from retries.watch(
                world, evacuation, Wait(f"it is on {guest.host}, but stuck in {guest.task_state}")
            )
    elif guest.vm_state == "error":
        reason = f"it reached {guest.host}, and is in ERROR there; see its fault, then hard-reboot it"
        yield world.move(evacuation, GuestState.FAILED, reason, alert=True, destination=guest.host)
    elif amiss:
        yield from _put_right(world, evacuation, guest)
    elif leaks and _may_free_room(world, evacuation, guest):
        yield from guests.nudge(world, SetAllocation(guest.id, leaks[0], {}), every=1)
    else:
        reason = f"{'running' if running else guest.vm_state} on {guest.host}"
        if evacuation.reset_from == "resized":
            reason += "; the migration record of its unconfirmed resize is still open"
        # The list grows with each evacuation in a guest's life, and only mending needs it from here on.
        known = evacuation.known_requests if evacuation.abandoned else ()
        yield world.move(evacuation, GuestState.DONE, reason, destination=guest.host, known_requests=known)


def _may_free_room(world: World, evacuation: Evacuation, guest: Guest) -> bool:
    """An earlier destination keeps the guest's room for ever. This is worth a try, and no long wait."""
    refused = world.view.calls.trouble(SetAllocation, guest.id)
    return guest.vm_state != "resized" and not (
        refused or orders.paused(world) or retries.is_overdue(world, evacuation)
    )


def _put_right(world: World, evacuation: Evacuation, guest: Guest) -> Steps:
    wanted = guests.state_name(evacuation.wants_running)
    wait = orders.paused(world)
    cause = wait.reason if wait else world.view.calls.trouble(SetRunning, guest.id) or "asking Nova for that"
    yield from retries.watch(
        world, evacuation, Wait(f"it reached {guest.host}, and should be {wanted}: {cause}")
    )
    yield from guests.nudge(world, SetRunning(guest.id, evacuation.wants_running))
