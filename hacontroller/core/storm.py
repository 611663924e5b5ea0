"""The storm brake. One dead switch silences both witnesses for a whole rack of healthy hosts."""

from hacontroller.core import signs
from hacontroller.core.calls import CLOUD, ReadAggregates
from hacontroller.core.guards import orders, power
from hacontroller.core.model.facts import Aggregate
from hacontroller.core.model.records import BRAKE_KEY, Host, Witness
from hacontroller.core.model.states import SILENT, BrakeState, HostState
from hacontroller.core.world import Step, Steps, World

_LIMIT_KEYS = ("hacontroller:max_failures", "instanceha:max_failures")


def work_the_brake(world: World) -> Steps:
    if BRAKE_KEY in world.records.unreadable:
        return
    brake = world.records.brake
    candidates = world.records.troubled_hosts | world.records.once_fenced_hosts
    failed = tuple(sorted(name for name, host in candidates.items() if _counts(world, host)))
    if excess := _excess(world, failed):
        covered = brake.state is BrakeState.RELEASED and set(failed) <= set(brake.hosts)
        standing = brake.state is BrakeState.ENGAGED and brake.calm_since is None
        unchanged = standing and failed == brake.hosts and brake.reason.startswith(excess)
        if not covered and not unchanged:
            reason = (
                f"{excess}, so nobody is powered off; if they are really dead, "
                "run `hacontroller storm release`"
            )
            yield world.move(brake, BrakeState.ENGAGED, reason, alert=True, hosts=failed, calm_since=None)
    elif power.aggregates_are_unread(world):
        return
    elif brake.state is BrakeState.RELEASED:
        yield world.move(brake, BrakeState.OFF, "the storm is over", hosts=())
    elif brake.state is BrakeState.ENGAGED:
        yield from _cool_down(world)


def _cool_down(world: World) -> Steps:
    brake, seconds = world.records.brake, world.policy.storm_cooldown_seconds
    if brake.calm_since is None:
        reason = f"few hosts are silent now; it lets go in {seconds:g} s, or at `hacontroller storm release`"
        yield Step((world.moved(brake, BrakeState.ENGAGED, reason, alert=True, calm_since=world.now),))
    elif not orders.brake_is_cooling(world, brake.calm_since):
        yield world.move(brake, BrakeState.OFF, "it has cooled down", hosts=(), calm_since=None)


def _counts(world: World, host: Host) -> bool:
    if host.state in SILENT:
        probing = signs.probing(world, host.name)
        seconded = host.probes_proven and not (probing and probing.answer)
        if host.lost_witness is not Witness.HEARTBEAT or seconded or host.state is HostState.FENCING:
            return True
    return host.fenced_at is not None and world.now - host.fenced_at < world.policy.storm_window_seconds


def _excess(world: World, failed: tuple[str, ...]) -> str | None:
    if not failed:
        return None
    policy = world.policy
    watched = sum(host.state is not HostState.UNWATCHED for host in world.records.hosts.values())
    many = len(failed) > policy.storm_min_hosts and 100 * len(failed) > policy.storm_percent * watched
    if many or len(failed) > policy.storm_max_hosts:
        silent = sum(world.records.hosts[name].state in SILENT for name in failed)
        lately = f", and {len(failed) - silent} more were fenced lately" if silent < len(failed) else ""
        return f"{silent} of {watched} hosts are silent{lately}"
    answer = world.view.calls.answer(ReadAggregates, CLOUD)
    for aggregate in answer.value if answer else ():
        count, limit = len(aggregate.hosts.intersection(failed)), limit_of(aggregate)
        if limit is not None and count > limit:
            return f"{count} hosts of aggregate {aggregate.name} have failed, and its limit is {limit}"
    return None


def limit_of(aggregate: Aggregate) -> int | None:
    """A limit that is not a number counts as 0: whoever set it wanted one."""
    values = [aggregate.metadata[key].strip() for key in _LIMIT_KEYS if key in aggregate.metadata]
    return min((int(value) if value.isdecimal() else 0 for value in values), default=None)
