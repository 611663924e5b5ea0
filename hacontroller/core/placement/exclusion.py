"""Keeping the scheduler off some hosts for as long as guests are being placed.

Disabling a service would last, block for a minute if its host is dead, and look like a report. A trait in
Placement does none of that.
"""

from dataclasses import replace
from functools import cache

from hacontroller.core.calls.call import CLOUD, Answer
from hacontroller.core.calls.reads import ReadCapacity
from hacontroller.core.calls.writes import Exclude
from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.host import Host
from hacontroller.core.model.margins import ROUTINE_AGE, SEND_DEADLINE_SECONDS
from hacontroller.core.model.reasons import SHOWS_LIFE
from hacontroller.core.model.records import Incident
from hacontroller.core.model.states import TO_SEND, GuestState, HostState
from hacontroller.core.placement import destinations, setbacks
from hacontroller.core.placement.capacity import CLAIM_SECONDS, Capacity
from hacontroller.core.placement.nearly_full import nearly_full
from hacontroller.core.safety import signs
from hacontroller.core.safety.start import may_tidy
from hacontroller.core.world import Step, Steps, World

_NEARLY_FULL = "it is nearly full"
_SENDS_NOTHING = (
    "device-silent",
    SHOWS_LIFE,
    "probe-answers",
    "still-beats",
    "still-reports",
    "mark-refused",
)
_AHEAD_SECONDS = 1
_MOST_HOSTS = 50  # beyond that the trouble is likelier ours than theirs


def exclude_hosts(world: World) -> Steps:
    if not (world.records.open_evacuations or world.records.excluded_hosts):
        return
    choosy = _choosy(world)
    wanted = _doubtful(world) | _unfit(world, choosy)
    if not any(evacuation.retry.needs_every_host for evacuation in choosy):
        wanted |= dict.fromkeys(nearly_full(world, choosy, wanted), _NEARLY_FULL)
    capacity = cache(lambda: Capacity(world))
    hosts = (world.records.hosts[name] for name in dict.fromkeys([*wanted, *world.records.excluded_hosts]))
    yield from world.each(
        hosts,
        lambda world, host: (
            _exclude(world, host, wanted[host.name])
            if host.name in wanted
            else _lift(world, host, capacity())
        ),
    )


def is_in_place(world: World) -> bool:
    """Whether guests can go. They never wait for an exclusion that Placement refuses."""
    return all(
        destinations.is_excluded(world, name) or world.evidence.trouble(Exclude, name)
        for name in _unfit(world, _choosy(world))
    )


def keeps_full_hosts_out(world: World) -> bool:
    """No guest waits for one that has fallen silent, or that Placement will not let back in."""
    evidence = world.evidence
    calls = (
        evidence.last_write(Exclude, name)
        for name in world.records.excluded_hosts
        if name in evidence.beating
    )
    return any(
        isinstance(last, Answer)
        and isinstance(last.call, Exclude)
        and last.call.why == _NEARLY_FULL
        and _may_lift(world, last.call.subject)
        for last in calls
    )


def may_have_caused_a_refusal(world: World, evacuation: Evacuation) -> bool:
    """Hosts that look alike to us may differ in their cell, their traits or their guests' server groups."""
    attempt, retry = evacuation.requests.attempt, evacuation.retry
    if attempt is None or retry.needs_every_host or retry.needs_capacity:
        return False
    since = (world.evidence.last_write(Exclude, name, attempt.at) for name in world.evidence.beating)
    lifted = (last for last in since if last and isinstance(last.call, Exclude) and not last.call.why)
    return keeps_full_hosts_out(world) or any(lifted)


def _may_lift(world: World, name: str) -> bool:
    reports = world.evidence.reports(max_age=ROUTINE_AGE)
    return reports is not None and name in reports.punctual_since and destinations.is_in_service(world, name)


def last_change_at(world: World) -> float:
    """Capacity that was read before this does not show all of our exclusions."""
    calls = (world.evidence.last_write(Exclude, name) for name in world.records.excluded_hosts)
    return max((call.answered_at for call in calls if isinstance(call, Answer)), default=0)


def _choosy(world: World) -> list[Evacuation]:
    """A guest that has found no capacity takes any host."""
    records = world.records
    held_up = {each.id for each in records.open.values() if isinstance(each, Incident) and _is_held_up(each)}
    placing = (
        e
        for e in records.open_evacuations.values()
        if e.incident not in held_up or e.state is GuestState.SENT
    )
    return [e for e in placing if _is_being_placed(world, e) and not e.retry.needs_capacity]


def _is_held_up(incident: Incident) -> bool:
    """It waits for a person, as for a fence device that has gone silent, and sends no guest until then."""
    return incident.alert and incident.code in _SENDS_NOTHING


def _unfit(world: World, choosy: list[Evacuation]) -> dict[str, str]:
    """Live hosts that are a last resort, and why."""
    records = world.records
    if not choosy:
        return {}
    why = {
        name: "it is in maintenance" for name, host in records.troubled_hosts.items() if host.in_maintenance
    }
    why |= dict.fromkeys(records.hosts_with_silent_probes, "its probes do not answer")
    why |= dict.fromkeys(records.hosts_without_storage, "it has lost its storage")
    failed = dict.fromkeys(name for e in choosy if e.retry.setbacks for name in setbacks.hosts_to_avoid(e))
    if not (why or failed):
        return {}
    usable = {name for name in destinations.services(world) if destinations.is_in_service(world, name)}
    why = {name: cause for name, cause in why.items() if name in usable or _may_be_back(world, name)}
    if len(why) > _MOST_HOSTS or usable <= why.keys():
        why = {}
    # A guest's own failures must not empty the cloud for everyone else.
    rest = usable.intersection(records.hosts) - why.keys()
    most = min(_MOST_HOSTS, len(rest) // 2)
    return why | dict.fromkeys([name for name in failed if name in rest][:most], "a rebuild failed there")


def _may_be_back(world: World, name: str) -> bool:
    """Nova shows it as down, but its next report would give it to the scheduler before we hear of that."""
    service = world.evidence.service(name, max_age=ROUTINE_AGE)
    is_switched_on = service is not None and not (service.disabled or service.forced_down)
    return is_switched_on and name in world.evidence.beating


def _is_being_placed(world: World, evacuation: Evacuation) -> bool:
    if evacuation.state is GuestState.SENT:
        return world.now - evacuation.since < CLAIM_SECONDS
    return evacuation.state is GuestState.PENDING and evacuation.retry.not_before - world.now < _AHEAD_SECONDS


def _doubtful(world: World) -> dict[str, str]:
    """Hosts that may be dead. If they cannot be excluded, guests wait for the verdict on them."""
    hosts = world.records.hosts
    sources = {e.source for e in world.records.open_evacuations.values() if e.state in TO_SEND}
    if not sources:
        return {}
    names = dict.fromkeys([*destinations.awaiting_verdict(world), *destinations.without_nova_compute(world)])
    # A mark-down keeps the scheduler off a fenced host too. It is awaited while it holds up nobody else.
    may_await_marks = names.keys() >= sources
    doubtful = [
        name
        for name in names
        if name in hosts and not (may_await_marks and hosts[name].state is HostState.FENCED)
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


def _lift(world: World, host: Host, capacity: Capacity) -> Steps:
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
        if capacity.may_rejoin(host.name):
            yield from world.send(may_tidy(world, Exclude(host.name, service, "")), every=0)
        else:
            yield from world.ask(ReadCapacity(CLOUD), every=10)
