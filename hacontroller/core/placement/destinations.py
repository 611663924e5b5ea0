"""Which hosts the scheduler may pick, and which of those may be dead."""

from collections.abc import Mapping

from hacontroller.core.calls.call import CLOUD, Answer
from hacontroller.core.calls.reads import ReadCapacity
from hacontroller.core.calls.writes import Exclude
from hacontroller.core.model.facts import Service
from hacontroller.core.model.host import Host, Signal
from hacontroller.core.model.margins import LEASE_SECONDS, NOVA_DOWN_SECONDS, ROUTINE_AGE
from hacontroller.core.model.states import SILENT, HostState
from hacontroller.core.safety import signs
from hacontroller.core.world import World

VERDICT_SECONDS = NOVA_DOWN_SECONDS + LEASE_SECONDS  # by then the scheduler passes a dead host by in any case


def services(world: World) -> Mapping[str, Service]:
    reports = world.evidence.reports(max_age=ROUTINE_AGE)
    return reports.services if reports else {}


def is_excluded(world: World, name: str) -> bool:
    """Whether Placement has taken our word that the scheduler must pass it by."""
    if name not in world.records.excluded_hosts or world.evidence.is_running(Exclude, name):
        return False
    last = world.evidence.last_write(Exclude, name, world.evidence.since)
    if not (isinstance(last, Answer) and isinstance(last.call, Exclude) and last.call.why):
        return False
    # A live nova-compute takes the trait off whenever it refreshes its provider.
    room = world.evidence.read(ReadCapacity, CLOUD, max_age=ROUTINE_AGE, after=last.answered_at)
    return room is None or name in room.value.excluded or name not in room.value.free


def is_in_service(world: World, name: str) -> bool:
    service, host = world.evidence.service(name, max_age=ROUTINE_AGE), world.records.troubled_hosts.get(name)
    if service is None or not service.up or service.disabled:
        return False
    return host is None or not signs.is_marked_down(world, host, ROUTINE_AGE)


def is_usable(world: World, name: str) -> bool:
    return is_in_service(world, name) and not is_excluded(world, name)


def may_be_dead(world: World, host: Host) -> bool:
    """It has fallen silent, and nothing has shown yet whether it lives."""
    missing_since = world.evidence.missing_since.get(host.name)
    if (
        missing_since is None
        or host.state not in (HostState.UP, *SILENT)
        or host.signals.lost is Signal.HEARTBEAT
    ):
        return False
    return not (signs.nova_hears(world, host.name) or signs.answers_at(world, host.name, missing_since))


def awaiting_verdict(world: World) -> list[str]:
    """Hosts that may be dead, and that the scheduler could still pick."""
    return [
        name
        for name, since in world.evidence.missing_since.items()
        if world.now - since < VERDICT_SECONDS
        and (host := world.records.hosts.get(name))
        and (host.state is HostState.FENCED or may_be_dead(world, host))
        and is_usable(world, name)
    ]


def without_nova_compute(world: World) -> list[str]:
    """They have stopped reporting and await no verdict of ours, and the scheduler still picks them."""
    reports, troubled = world.evidence.reports(max_age=ROUTINE_AGE), world.records.troubled_hosts
    if reports is None or reports.flowing_since is None or reports.are_slow:
        return []
    return [
        name
        for name in sorted(reports.services.keys() - reports.punctual_since.keys())
        if reports.age(name) < 1.5 * NOVA_DOWN_SECONDS  # however long Nova is set to wait
        and is_usable(world, name)
        and not (name in troubled and may_be_dead(world, troubled[name]))
    ]
