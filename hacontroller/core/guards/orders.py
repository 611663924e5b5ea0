"""What an operator or the storm brake forbids."""

from hacontroller.core.model.records import BRAKE_KEY, PAUSE_KEY, Host, Incident
from hacontroller.core.model.states import BrakeState, IncidentState, PauseState
from hacontroller.core.world import Wait, World


def paused(world: World) -> Wait | None:
    if world.records.pause.state is PauseState.PAUSED or PAUSE_KEY in world.records.unreadable:
        return Wait("recovery is paused; `hacontroller resume` lets it go on", alert=True)
    return None


def cancelled(incident: Incident | None) -> Wait | None:
    if incident and incident.state is IncidentState.CANCELLED:
        return Wait(f"its incident is cancelled; `hacontroller incident retry {incident.id}` resumes it")
    return None


def in_maintenance(host: Host) -> Wait | None:
    if host.in_maintenance:
        return Wait(
            f"it is in maintenance until `hacontroller host readmit {host.name}`",
            alert=True,
        )
    return None


def braked(world: World) -> Wait | None:
    if world.records.brake.state is BrakeState.ENGAGED or BRAKE_KEY in world.records.unreadable:
        return Wait(
            "the storm brake holds its power-off; if the silent hosts are really dead, "
            "run `hacontroller storm release`",
            alert=True,
        )
    return None


def brake_is_cooling(world: World, calm_since: float) -> Wait | None:
    """When a switch comes back, its hosts return one by one, and the last must not pay for being last."""
    if world.now - world.seen_since(calm_since) < world.policy.storm_cooldown_seconds:
        return Wait("the storm brake is cooling down")
    return None
