"""The conditions under which a guest that its agent calls crashed may be started again."""

from hacontroller.core.calls.call import Failure
from hacontroller.core.calls.reads import AskHypervisor
from hacontroller.core.calls.writes import HardReboot, Start
from hacontroller.core.model import reasons
from hacontroller.core.model.evacuation import EVACUATIONS
from hacontroller.core.model.margins import KEY_LINGERS_SECONDS, RESTART_TAKES_SECONDS, RUNNING_AGE
from hacontroller.core.model.records import CRASH_BRAKE_KEY
from hacontroller.core.model.restart import Restart
from hacontroller.core.model.states import BrakeState
from hacontroller.core.safety import holds
from hacontroller.core.safety.gate import unknown
from hacontroller.core.safety.traced import Traced, last_change_at
from hacontroller.core.world import Wait, World

HOUR = 3600


def restart_of(traced: Traced) -> Restart:
    if traced.restart is None:
        raise ValueError(f"no crash of {traced.guest.id} is on record")
    return traced.restart


def changed_at(world: World, restart: Restart) -> float:
    """A reading from before this may not show the crash, or what we did about it."""
    recorded = (restart.noticed_at, *restart.sent_at[-1:])
    return max(*map(world.evidence.moment, recorded), last_change_at(world, restart.guest))


def is_claimed(world: World, restart: Restart) -> bool:
    claims = world.evidence.claims.get(restart.host)
    crashes = claims.crashes if claims and claims.watches_guests else ()
    return any((crash.guest, crash.id) == (restart.guest, restart.crash) for crash in crashes)


def runs(world: World, restart: Restart) -> bool | None:
    after = changed_at(world, restart)
    answer = world.evidence.read(AskHypervisor, restart.guest, max_age=RUNNING_AGE, after=after)
    return answer.value if answer else None


def recent_restarts(world: World, restart: Restart) -> tuple[float, ...]:
    return tuple(at for at in restart.sent_at if world.now - at < HOUR)


def last_call_failed(world: World, restart: Restart) -> Exception | None:
    after = max(world.evidence.since, restart.sent_at[-1]) if restart.is_sent else world.now
    calls = (world.evidence.last_write(kind, restart.guest, after) for kind in (HardReboot, Start))
    return next((call.error for call in calls if isinstance(call, Failure)), None)


def restarts_are_on(world: World, traced: Traced) -> Wait | None:
    if world.policy.restart_crashed:
        return None
    return Wait(reasons.NOT_RESTARTED, "The setting [crashes] restart is off.")


def nobody_else_has_it_in_hand(world: World, traced: Traced) -> Wait | None:
    records, guest_id = world.records, traced.guest.id
    is_unread = any(key.startswith(EVACUATIONS) and key.endswith(guest_id) for key in records.unreadable)
    if is_unread or any(each.guest == guest_id for each in records.open_evacuations.values()):
        return Wait("guest-busy", "The guest is part of a host's incident, which must finish first.")
    if task := traced.guest.task_state:
        return Wait("guest-busy", f"Nova has a task for the guest ({task}), which must finish first.")
    return None


def its_owner_wants_it_running(world: World, traced: Traced) -> Wait | None:
    """Soon after a crash, Nova itself records the guest as stopped."""
    state, trace = traced.guest.vm_state, traced.trace
    if state in ("paused", "suspended") or (state == "stopped" and trace.stopped_by_a_user):
        return Wait(reasons.AS_ASKED, f"The guest is {state}, as its owner or an operator last asked.")
    if _ran_only_for_its_rebuild(world, traced):
        return Wait(reasons.AS_ASKED, "The guest was evacuated, and should be stopped.")
    is_ours_to_start = trace.stopped_by_nova_age is not None or restart_of(traced).is_sent
    if state == "active" or (state == "stopped" and is_ours_to_start):
        return None
    return Wait(reasons.NOT_RESTARTED, f"Nova shows the guest as {state}.")


def _ran_only_for_its_rebuild(world: World, traced: Traced) -> bool:
    """It crashed before we could stop it, so the stop is Nova's own."""
    restart = restart_of(traced)
    return not traced.trace.started_since_evacuation and any(
        each.destination == restart.host and each.since >= restart.noticed_at and not each.wants_running
        for each in world.records.evacuations_of_guest(restart.guest)[-1:]
    )


def its_agent_claims_the_crash(world: World, traced: Traced) -> Wait | None:
    """Only libvirt can tell a crash from a power-off inside the guest."""
    evidence, restart = world.evidence, restart_of(traced)
    claims = evidence.claims.get(restart.host)
    if world.now - evidence.contact.at < KEY_LINGERS_SECONDS:  # a restore of etcd brings back old claims
        return Wait("after-a-gap", "The controller has only just reached etcd.", brief=True)
    if not (claims and claims.watches_guests):
        return Wait("crash-unwatched", "The agent on the guest's host cannot reach libvirt just now.")
    if is_claimed(world, restart):
        return None
    return Wait(
        reasons.CRASH_UNCLAIMED, "The agent on the guest's host no longer reports the crash.", brief=True
    )


def nova_sees_that_it_is_down(world: World, traced: Traced) -> Wait | None:
    """A hard reboot of a guest that runs would be a crash of our own making."""
    verdict = runs(world, restart_of(traced))
    if verdict is None:
        return unknown(world, AskHypervisor(traced.guest.id), "hypervisor-unread", "The guest's power state")
    return Wait("guest-runs", "The guest runs.", brief=True) if verdict else None


def last_restart_has_had_time(world: World, traced: Traced) -> Wait | None:
    """It may be on its way to Nova, also from an earlier leader."""
    restart = restart_of(traced)
    if restart.is_sent and world.since(restart.sent_at[-1]) < RESTART_TAKES_SECONDS:
        return Wait("restart-sent", "Waiting for the restart.", brief=True)
    return None


def restarts_are_left(world: World, traced: Traced) -> Wait | None:
    if len(recent_restarts(world, restart_of(traced))) < world.policy.restarts_per_hour:
        return None
    message = (
        "The guest has used all its restarts for this hour, and is left down. Find out why it crashes, and "
        "then start it."
    )
    return Wait(reasons.CRASH_LOOP, message, alert=True)


def crash_brake_is_off(world: World, traced: Traced) -> Wait | None:
    brake, records = world.records.crash_brake, world.records
    is_held = brake.state is BrakeState.ENGAGED and (traced.guest.host in brake.hosts or brake.more_hosts)
    if is_held or CRASH_BRAKE_KEY in records.unreadable or world.evidence.is_backing_off(CRASH_BRAKE_KEY):
        message = (
            "Many guests have crashed at once, so restarts are held back. To allow them, run "
            "`hacontroller storm release`."
        )
        return Wait("crash-braked", message, alert=True)
    return None


def its_host_is_fit(world: World, traced: Traced) -> Wait | None:
    host = world.records.hosts.get(traced.guest.host)
    return holds.not_in_maintenance(world, host) or holds.has_its_storage(world, host) if host else None
