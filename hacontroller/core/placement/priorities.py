"""Which guests go first. An owner's priority counts only in its project, unless the operator says so."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from hacontroller.core.calls.reads import ListGuests
from hacontroller.core.model import selection
from hacontroller.core.model.evacuation import Evacuation, Profile
from hacontroller.core.model.facts import Guest, ServerGroup
from hacontroller.core.model.host import Host
from hacontroller.core.model.margins import ANY_AGE, OFF_STEADY_SECONDS, ROUTINE_AGE
from hacontroller.core.model.policy import Policy
from hacontroller.core.model.states import SILENT, HostState
from hacontroller.core.placement import destinations
from hacontroller.core.safety import signs
from hacontroller.core.world import Steps, World

_ROUND = 16  # guests of one host go together, so that one reading of its lists serves them all
_LIST_SECONDS = 2  # the most that others wait for the list of a host that has just failed


class Ranks:
    """A restart group takes the priority of its highest member, even once that one has landed."""

    def __init__(self, policy: Policy, known: Iterable[Profile], ahead: Iterable[Profile]) -> None:
        self._trusted = policy.priority_projects
        self._groups = dict(sorted((p.restart_group, p.priority) for p in known if p.restart_group))
        # The highest of each project among those ahead: within the project, and among all guests.
        self._own = dict(sorted({(profile.project, self._priority(profile)) for profile in ahead}))
        shared = ((self._shared(project, priority), project) for project, priority in self._own.items())
        self._best_two = sorted(shared, reverse=True)[:2]

    def is_outranked(self, profile: Profile) -> bool:
        project, priority = profile.project, self._priority(profile)
        if self._own.get(project, priority) > priority:
            return True
        shared = self._shared(project, priority)
        return any(best > shared for best, other in self._best_two if other != project)

    def _priority(self, profile: Profile) -> int:
        return self._groups.get(profile.restart_group, profile.priority)

    def _shared(self, project: str, priority: int) -> int:
        return priority if "*" in self._trusted or project in self._trusted else 0


def has_failed(evacuation: Evacuation) -> bool:
    """Such a guest has given up its turn: it holds back no other, and goes after those that are untried."""
    retry = evacuation.retry
    return bool(retry.setbacks or retry.needs_capacity or retry.not_before)


def in_turn(world: World, ready: list[Evacuation], moving: Collection[Evacuation]) -> list[Evacuation]:
    """Projects take the free slots by turns, beginning with the one that has the fewest on their way."""
    taken = Counter(evacuation.profile.project for evacuation in moving)
    places = {}
    queue = sorted(
        _in_rounds(world, ready),
        key=lambda e: (has_failed(e), -e.profile.priority, not e.profile.restart_group),
    )
    for evacuation in queue:
        failures = sum(setback.count for setback in evacuation.retry.setbacks)
        places[evacuation.guest] = has_failed(evacuation), failures, taken[evacuation.profile.project]
        taken[evacuation.profile.project] += 1
    return sorted(queue, key=lambda evacuation: places[evacuation.guest])


def _in_rounds(world: World, ready: list[Evacuation]) -> list[Evacuation]:
    """Incidents take turns too. In each round the latest is first, since all others have had their chance."""
    by_incident: dict[str, list[Evacuation]] = {}
    for evacuation in ready:
        by_incident.setdefault(evacuation.incident, []).append(evacuation)
    rounds: dict[int, list[Evacuation]] = {}
    for incident in sorted(by_incident, reverse=True):
        served = len(world.records.evacuations_of(incident)) - len(by_incident[incident])
        for number, evacuation in enumerate(by_incident[incident], served):
            rounds.setdefault(number // _ROUND, []).append(evacuation)
    return [evacuation for number in sorted(rounds) for evacuation in rounds[number]]


def held_by_groups(groups: Iterable[ServerGroup], moving: Collection[str]) -> set[str]:
    """The scheduler does not see a member that is on its way, and would put the next beside it."""
    apart = (group.members for group in groups if group.policy.endswith("anti-affinity"))
    return {guest for members in apart if not members.isdisjoint(moving) for guest in members}


def expected_profiles(world: World) -> Iterator[Profile]:
    """Of hosts that are about to be evacuated. Guests of a lower priority must not take their capacity."""
    unmarked = (host for host in _just_fenced(world) if not signs.is_marked_down(world, host))
    for host in (*_failing(world), *unmarked):
        listing = world.evidence.read(ListGuests, host.name, max_age=ROUTINE_AGE)
        yield from filter(None, map(_profile_if_any, listing.value if listing else ()))


def list_failing_hosts(world: World) -> Steps:
    for host in _failing(world):
        if service := world.evidence.service(host.name, max_age=ANY_AGE):
            yield from world.ask(ListGuests(host.name, service), every=60)


def a_list_is_awaited(world: World) -> bool:
    """A host that failed a moment ago may have guests of a higher priority."""
    evidence = world.evidence

    def is_awaited(host: Host, after: float) -> bool:
        is_overdue = evidence.running_for(ListGuests, host.name) >= OFF_STEADY_SECONDS
        return not (is_overdue or evidence.was_tried(ListGuests, host.name, max_age=ROUTINE_AGE, after=after))

    return any(is_awaited(host, signs.listed_from(world, host)) for host in _just_fenced(world)) or any(
        0 <= world.now - host.since < 2 * _LIST_SECONDS and is_awaited(host, 0) for host in _failing(world)
    )


def _profile_if_any(guest: Guest) -> Profile | None:
    """A guest that cannot be read gets an alert once it has a record. Until then it must stop no other."""
    try:
        return selection.profile_of(guest)
    except Exception:
        return None


def _just_fenced(world: World) -> list[Host]:
    hosts = world.records.troubled_hosts.values()
    return [h for h in hosts if h.state is HostState.FENCED and 0 <= world.now - h.since < _LIST_SECONDS]


def _failing(world: World) -> list[Host]:
    """For as long as a verdict takes when the fence device works."""
    seconds = world.policy.silence_seconds + world.policy.report_interval
    return [
        host
        for host in world.records.troubled_hosts.values()
        if host.state in SILENT
        and world.now - world.evidence.missing_since.get(host.name, 0) < seconds
        and destinations.may_be_dead(world, host)
    ]
