"""The crash brake. When many guests crash at once, the cause is not theirs, and a restart may add to it."""

from collections import Counter
from dataclasses import replace

from hacontroller.core.model.reasons import Reason
from hacontroller.core.model.records import CRASH_BRAKE_KEY
from hacontroller.core.model.restart import Restart
from hacontroller.core.model.states import BrakeState, RestartState
from hacontroller.core.world import Steps, World


def work_the_brake(world: World) -> Steps:
    brake, records = world.records.crash_brake, world.records
    if CRASH_BRAKE_KEY in records.unreadable or not (
        records.open_restarts or brake.state is not BrakeState.OFF
    ):
        return
    hosts, excess = _excess(
        world, Counter(each.host for each in records.restarts.values() if _counts(world, each))
    )
    if not hosts:
        if brake.state is not BrakeState.OFF:
            over = Reason(
                "storm-over", "Few guests have crashed lately, so crashed guests are restarted again."
            )
            yield world.move(replace(brake, hosts=(), more_hosts=0), BrakeState.OFF, over)
    elif brake.state is not BrakeState.RELEASED or len(set(hosts) - set(brake.hosts)) > brake.more_hosts:
        message = (
            f"{excess}, so none is restarted. Find the cause, and then run `hacontroller storm release`."
        )
        engaged = replace(brake, hosts=hosts, more_hosts=0).bounded()
        if (brake.state, brake.reason, brake) != (BrakeState.ENGAGED, message, engaged):
            yield world.move(engaged, BrakeState.ENGAGED, Reason("crash-storm", message, alert=True))


def _counts(world: World, restart: Restart) -> bool:
    is_recent = world.now - restart.noticed_at < world.policy.storm_window_seconds
    return restart.is_open or (is_recent and restart.state is not RestartState.SKIPPED)


def _excess(world: World, counts: Counter[str]) -> tuple[tuple[str, ...], str]:
    """No one host's agent can engage the brake for the others."""
    on_host, in_cloud = world.policy.crashes_max_on_host, world.policy.crashes_max_in_cloud
    if len(counts) > 1 and sum(min(count, on_host) for count in counts.values()) > in_cloud:
        return tuple(sorted(counts)), f"More than {in_cloud} guests have crashed across the cloud"
    hosts = tuple(sorted(name for name, count in counts.items() if count > on_host))
    return hosts, f"More than {on_host} guests have crashed on {', '.join(hosts[:10])}"
