"""Which guests go first. An owner's priority counts only in its project, unless the operator says so."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from hacontroller.core.calls.reads import ListGuests
from hacontroller.core.model import selection
from hacontroller.core.model.evacuation import Evacuation, Profile
from hacontroller.core.model.facts import Guest, ServerGroup
from hacontroller.core.model.host import Host
from hacontroller.core.model.margins import ANY_AGE, ROUTINE_AGE
from hacontroller.core.model.policy import Policy
from hacontroller.core.model.states import SILENT, HostState
from hacontroller.core.placement import destinations
from hacontroller.core.safety import signs
from hacontroller.core.world import Steps, Wait, World

_LIST_AHEAD_SECONDS = 3
_LIST_SECONDS = 2  # the most that others wait for the list of a host that has just failed


@dataclass(frozen=True)
class Rank:
    project: str
    own: int  # among the guests of its project
    shared: int  # among all guests

    def is_before(self, other: "Rank") -> bool:
        return self.own > other.own if self.project == other.project else self.shared > other.shared


class Ranks:
    """A restart group takes the priority of its highest member, even once that one has landed."""

    def __init__(self, policy: Policy, profiles: Iterable[Profile]) -> None:
        self._trusted = policy.priority_projects
        self._groups = dict(sorted((p.restart_group, p.priority) for p in profiles if p.restart_group))

    def of(self, profile: Profile) -> Rank:
        priority = self._groups.get(profile.restart_group, profile.priority)
        trusted = "*" in self._trusted or profile.project in self._trusted
        return Rank(profile.project, priority, priority if trusted else 0)


def has_failed(evacuation: Evacuation) -> bool:
    """Such a guest has given up its turn: it holds back no other, and goes after those that are untried."""
    retry = evacuation.retry
    return bool(retry.setbacks or retry.needs_capacity or retry.not_before)


def in_turn(ready: Iterable[Evacuation], moving: Collection[Evacuation]) -> list[Evacuation]:
    """Projects take the free slots by turns, beginning with the one that has the fewest on their way."""
    taken = Counter(evacuation.profile.project for evacuation in moving)
    places = {}
    queue = sorted(ready, key=lambda e: (has_failed(e), -e.profile.priority, not e.profile.restart_group))
    for evacuation in queue:
        failures = sum(setback.count for setback in evacuation.retry.setbacks)
        places[evacuation.key] = has_failed(evacuation), failures, taken[evacuation.profile.project]
        taken[evacuation.profile.project] += 1
    return sorted(queue, key=lambda evacuation: places[evacuation.key])


def group_is_at_rest(guest_id: str, groups: Collection[ServerGroup], moving: Collection[str]) -> Wait | None:
    """The scheduler does not see a member that is on its way, and would put the next beside it."""
    for group in groups:
        if (
            group.policy.endswith("anti-affinity")
            and guest_id in group.members
            and not group.members.isdisjoint(moving)
        ):
            return Wait("group-moving", "Another member of its anti-affinity group is moving.")
    return None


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


def listed_from(world: World, host: Host) -> float:
    """A list from just before the host was fenced is good for a beginning. It is read again at once."""
    missing_since = world.evidence.missing_since.get(host.name, world.now)
    return min(max(missing_since, host.since - _LIST_AHEAD_SECONDS), world.evidence.moment(host.since))


def a_list_is_awaited(world: World) -> bool:
    """A host that failed a moment ago may have guests of a higher priority."""
    tried = world.evidence.was_tried
    return any(
        not tried(ListGuests, host.name, max_age=ROUTINE_AGE, after=listed_from(world, host))
        for host in _just_fenced(world)
    ) or any(
        0 <= world.now - host.since < 2 * _LIST_SECONDS
        and not tried(ListGuests, host.name, max_age=ROUTINE_AGE)
        for host in _failing(world)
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
