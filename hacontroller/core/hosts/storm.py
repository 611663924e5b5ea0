"""The storm brake. One dead switch silences both signals for a whole rack of healthy hosts."""

from dataclasses import replace

from hacontroller.core.calls.call import CLOUD
from hacontroller.core.calls.reads import ReadAggregates
from hacontroller.core.model.facts import Aggregate
from hacontroller.core.model.host import Host, Signal
from hacontroller.core.model.margins import ANY_AGE
from hacontroller.core.model.reasons import Reason
from hacontroller.core.model.records import BRAKE_KEY, Brake
from hacontroller.core.model.states import SILENT, BrakeState, HostState
from hacontroller.core.safety import lost_storage, signs
from hacontroller.core.world import Steps, World

_LIMIT_KEYS = ("hacontroller:max_failures", "instanceha:max_failures")


def work_the_brake(world: World) -> Steps:
    if BRAKE_KEY in world.records.unreadable:
        return
    brake = world.records.brake
    candidates = (
        world.records.troubled_hosts | world.records.once_fenced_hosts | world.records.hosts_without_storage
    )
    failed = tuple(sorted(name for name, host in candidates.items() if _counts(world, host)))
    if excess := _excess(world, failed):
        message = (
            f"{excess}, so no host is powered off. If they really have failed, run "
            "`hacontroller storm release`."
        )
        engaged = replace(brake, hosts=failed, more_hosts=0, calm_since=None).bounded()
        if brake.state is BrakeState.RELEASED and len(set(failed) - set(brake.hosts)) <= brake.more_hosts:
            return
        if (brake.state, brake.reason, brake) != (BrakeState.ENGAGED, message, engaged):
            yield world.move(engaged, BrakeState.ENGAGED, Reason("storm", message, alert=True))
    elif brake.state is BrakeState.OFF or not world.evidence.read(ReadAggregates, CLOUD, max_age=ANY_AGE):
        return
    elif brake.state is BrakeState.RELEASED:
        yield world.move(
            _idle(brake),
            BrakeState.OFF,
            Reason("storm-over", "Few hosts are failing now, so the storm brake is off."),
        )
    else:
        yield from _cool_down(world, brake)


def has_cooled_down(world: World, calm_since: float) -> bool:
    """When a switch comes back, its hosts return one by one, and the last must not pay for being last."""
    return world.since(calm_since) >= world.policy.storm_cooldown_seconds


def _cool_down(world: World, brake: Brake) -> Steps:
    if brake.calm_since is None:
        seconds = world.policy.storm_cooldown_seconds
        message = (
            f"Few hosts are failing now. The storm brake ends in {seconds:g} s, or when you run "
            "`hacontroller storm release`."
        )
        yield world.move(
            replace(brake, calm_since=world.now), brake.state, Reason("cooling", message, alert=True)
        )
    elif has_cooled_down(world, brake.calm_since):
        yield world.move(
            _idle(brake), BrakeState.OFF, Reason("storm-over", "The storm brake's waiting time is over.")
        )


def _idle(brake: Brake) -> Brake:
    return replace(brake, hosts=(), more_hosts=0, calm_since=None)


def _counts(world: World, host: Host) -> bool:
    is_due = world.policy.lost_storage_seconds and host.state is HostState.UP
    if is_due and lost_storage.seconds_alone(world, host) is not None:  # as when a storage switch dies
        return True
    if host.state in SILENT:
        answers = signs.answers_at(world, host.name, world.evidence.missing_since.get(host.name, world.now))
        seconded = host.devices.probes_proven and not answers
        if host.signals.lost is not Signal.HEARTBEAT or seconded or host.state is HostState.FENCING:
            return True
    return host.fencing.at is not None and world.now - host.fencing.at < world.policy.storm_window_seconds


def _excess(world: World, failed: tuple[str, ...]) -> str | None:
    if not failed:
        return None
    policy, hosts = world.policy, world.records.hosts
    if len(failed) > min(policy.storm_min_hosts, policy.storm_max_hosts):
        watched = sum(host.state is not HostState.UNWATCHED for host in hosts.values())
        if 100 * len(failed) > policy.storm_percent * watched or len(failed) > policy.storm_max_hosts:
            silent = sum(hosts[name].state in SILENT for name in failed)
            bereft = sum(
                hosts[name].state is HostState.UP and bool(hosts[name].storage.lost) for name in failed
            )
            fenced = len(failed) - silent - bereft
            lately = f", {bereft} more have lost their storage" if bereft else ""
            lately += f", and {fenced} more were fenced lately" if fenced else ""
            return f"{silent} of {watched} hosts are silent{lately}"
    # Old limits can only engage the brake. The gate of a power-off demands new ones.
    answer = world.evidence.read(ReadAggregates, CLOUD, max_age=ANY_AGE)
    for aggregate in answer.value if answer else ():
        count, limit = len(aggregate.hosts.intersection(failed)), limit_of(aggregate)
        if limit is not None and count > limit:
            return f"Aggregate {aggregate.name[:255]} may lose {limit} of its hosts, and has lost {count}"
    return None


def limit_of(aggregate: Aggregate) -> int | None:
    """A limit that is not a number counts as 0: whoever set it wanted one."""
    values = [aggregate.metadata[key].strip() for key in _LIMIT_KEYS if key in aggregate.metadata]
    return min((int(value) if value.isdecimal() else 0 for value in values), default=None)
