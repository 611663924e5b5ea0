"""Keeping the scheduler off a host that may be dead, so that other hosts' guests need not wait for it.

Disabling its service would block for a minute, and look like a report. A trait in Placement does neither.
"""

from hacontroller.core import signs
from hacontroller.core.calls import Answer, Bar
from hacontroller.core.guards import orders
from hacontroller.core.model.policy import SEND_DEADLINE_SECONDS
from hacontroller.core.model.records import PAUSE_KEY, Host
from hacontroller.core.model.states import TO_SEND, HostState
from hacontroller.core.world import Step, Steps, World

_MARKING_SECONDS = 1
_MOST_HOSTS = 50  # beyond that the trouble is likelier ours than theirs, and guests wait instead


def bar_doubtful_hosts(world: World) -> Steps:
    if orders.paused(world):
        return
    doubtful = _worth_barring(world)
    for name in doubtful:
        yield from _bar(world, world.records.hosts[name])
    for host in world.records.barred_hosts.values():
        if host.name not in doubtful:
            yield from _lift(world, host)


def _worth_barring(world: World) -> list[str]:
    if not any(evacuation.state in TO_SEND for evacuation in world.records.open_evacuations.values()):
        return []
    hosts = world.records.hosts
    names = dict.fromkeys([*signs.hosts_awaiting_verdict(world), *signs.hosts_without_nova_compute(world)])
    doubtful = [name for name in names if name in hosts and not _is_being_marked_down(world, hosts[name])]
    others = (name for name in world.view.reports.services if name not in names)
    is_any_left = bool(doubtful) and any(signs.is_usable(world, name) for name in others)
    return doubtful if is_any_left and len(doubtful) <= _MOST_HOSTS else []


def _is_being_marked_down(world: World, host: Host) -> bool:
    """That keeps the scheduler off it too, and usually at once."""
    return host.state is HostState.FENCED and world.now - host.since < _MARKING_SECONDS


def _bar(world: World, host: Host) -> Steps:
    service = signs.service_of(world, host.name)
    if service and world.view.calls.is_due(Bar, host.name, world.now, every=0):
        intent = () if host.barred else (world.amended(host, barred=True),)
        yield Step(intent, Bar(host.name, service, barred=True), (PAUSE_KEY,))


def _lift(world: World, host: Host) -> Steps:
    """A disabled service bears the trait by right, and Nova takes it off when that is enabled."""
    calls, service = world.view.calls, signs.service_of(world, host.name)
    if service is None or calls.is_running(Bar, host.name):
        return
    last = calls.outcome(Bar, host.name, world.view.since)
    lifted = isinstance(last, Answer) and isinstance(last.call, Bar) and not last.call.barred
    if lifted or service.disabled:
        yield Step((world.amended(host, barred=False),))
    elif _is_alive(world, host) and not _a_bar_may_still_land(world, host):
        for step in world.ask(Bar(host.name, service, barred=False), every=0):
            yield Step(call=step.call, relies_on=(PAUSE_KEY,))


def _is_alive(world: World, host: Host) -> bool:
    heard = host.name in world.view.beating or signs.nova_hears(world, host.name)
    return heard and world.view.reports.punctual_since(host.name) is not None


def _a_bar_may_still_land(world: World, host: Host) -> bool:
    last = world.view.calls.outcome(Bar, host.name, world.view.since)
    if last and (isinstance(last, Answer) or (isinstance(last.call, Bar) and not last.call.barred)):
        return False
    made_by = last.answered_at if last else world.view.since
    return not world.view.reports.were_quiet_after(made_by + SEND_DEADLINE_SECONDS)
