"""Keeping the scheduler off some hosts for as long as guests are being placed.

Disabling a service would last, block for a minute if its host is dead, and look like a report. A trait in
Placement does none of that.
"""

from dataclasses import replace

from hacontroller.core.calls.call import Answer
from hacontroller.core.calls.writes import Exclude
from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.host import Host
from hacontroller.core.model.margins import ROUTINE_AGE, SEND_DEADLINE_SECONDS
from hacontroller.core.model.states import TO_SEND, GuestState, HostState
from hacontroller.core.placement import destinations, setbacks
from hacontroller.core.placement.capacity import CLAIM_SECONDS
from hacontroller.core.safety import signs
from hacontroller.core.safety.start import may_tidy
from hacontroller.core.world import Step, Steps, World

_MARKING_SECONDS = 1  # a mark-down keeps the scheduler off a fenced host too, and usually at once
_AHEAD_SECONDS = 1
_MOST_HOSTS = 50  # beyond that the trouble is likelier ours than theirs


def exclude_hosts(world: World) -> Steps:
    if not (world.records.open_evacuations or world.records.excluded_hosts):
        return
    wanted = _doubtful(world) | unfit(world)
    hosts = (world.records.hosts[name] for name in dict.fromkeys([*wanted, *world.records.excluded_hosts]))
    yield from world.each(
        hosts,
        lambda world, host: (
            _exclude(world, host, wanted[host.name]) if host.name in wanted else _lift(world, host)
        ),
    )


def is_in_place(world: World) -> bool:
    """Whether guests can go. They never wait for an exclusion that Placement refuses."""
    return all(
        destinations.is_excluded(world, name) or world.evidence.trouble(Exclude, name)
        for name in unfit(world)
    )


def unfit(world: World) -> dict[str, str]:
    """Live hosts that are a last resort, and why. A guest that has found no capacity is not choosy."""
    records = world.records
    choosy = [
        e
        for e in records.open_evacuations.values()
        if _is_being_placed(world, e) and not e.retry.needs_capacity
    ]
    if not choosy:
        return {}
    why = {
        name: "it is in maintenance" for name, host in records.troubled_hosts.items() if host.in_maintenance
    }
    why |= dict.fromkeys(records.hosts_with_silent_probes, "its probes do not answer")
    why |= dict.fromkeys(records.hosts_without_storage, "it has lost its storage")
    failed = dict.fromkeys(name for evacuation in choosy for name in setbacks.hosts_to_avoid(evacuation))
    if not (why or failed):
        return {}
    usable = {name for name in destinations.services(world) if destinations.is_in_service(world, name)}
    why = {name: cause for name, cause in why.items() if name in usable}
    if len(why) > min(_MOST_HOSTS, len(usable) - 1):
        why = {}
    # A guest's own failures must not empty the cloud for everyone else.
    rest = usable.intersection(records.hosts) - why.keys()
    most = min(_MOST_HOSTS, len(rest) // 2)
    return why | dict.fromkeys([name for name in failed if name in rest][:most], "a rebuild failed there")


def _is_being_placed(world: World, evacuation: Evacuation) -> bool:
    if evacuation.state is GuestState.SENT:
        return world.now - evacuation.since < CLAIM_SECONDS
    return evacuation.state is GuestState.PENDING and evacuation.retry.not_before - world.now < _AHEAD_SECONDS


def _doubtful(world: World) -> dict[str, str]:
    """Hosts that may be dead. If they cannot be excluded, guests wait for the verdict on them."""
    hosts = world.records.hosts
    if not any(evacuation.state in TO_SEND for evacuation in world.records.open_evacuations.values()):
        return {}
    names = dict.fromkeys([*destinations.awaiting_verdict(world), *destinations.without_nova_compute(world)])
    doubtful = [
        name
        for name in names
        if name in hosts
        and not (hosts[name].state is HostState.FENCED and world.since(hosts[name].since) < _MARKING_SECONDS)
    ]
    others = (name for name in destinations.services(world) if name not in names)
    if 0 < len(doubtful) <= _MOST_HOSTS and any(destinations.is_in_service(world, name) for name in others):
        return dict.fromkeys(doubtful, "it may be dead")
    return {}


def _exclude(world: World, host: Host, why: str) -> Steps:
    service = world.evidence.service(host.name, max_age=ROUTINE_AGE)
    if service and not destinations.is_excluded(world, host.name):
        intent = () if host.excluded else (world.amended(replace(host, excluded=True)),)
        for step in world.send(may_tidy(world, Exclude(host.name, service, why)), every=0):
            yield Step(intent, step.call)


def _lift(world: World, host: Host) -> Steps:
    """A disabled service bears the trait by right, and Nova takes it off when that is enabled."""
    evidence, reports = world.evidence, world.evidence.reports(max_age=ROUTINE_AGE)
    service = reports.services.get(host.name) if reports else None
    if reports is None or service is None or evidence.is_running(Exclude, host.name):
        return
    last = evidence.last_write(Exclude, host.name, evidence.since)
    lifting = last is not None and isinstance(last.call, Exclude) and not last.call.why
    alive = host.name in evidence.beating or signs.nova_hears(world, host.name)
    made_by = last.answered_at if last else evidence.since
    landed = (
        lifting or isinstance(last, Answer) or evidence.api_was_quiet(after=made_by + SEND_DEADLINE_SECONDS)
    )
    if (lifting and isinstance(last, Answer)) or (service.disabled and signs.service_of(world, host.name)):
        yield world.amend(replace(host, excluded=False))
    elif alive and landed and host.name in reports.punctual_since and not service.disabled:
        yield from world.send(may_tidy(world, Exclude(host.name, service, "")), every=0)
