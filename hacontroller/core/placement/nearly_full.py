"""The hosts that are kept out of a race for capacity, so that guests can go to the others in parallel."""

from collections import Counter
from collections.abc import Collection

from hacontroller.core.calls.call import CLOUD
from hacontroller.core.calls.reads import ReadCapacity
from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.margins import ROUTINE_AGE
from hacontroller.core.placement import destinations
from hacontroller.core.placement.capacity import times_it_fits
from hacontroller.core.world import World

_GUESTS_FOR_EACH = 4  # an exclusion and its end cost four calls
_MOST_HOSTS = 100


def nearly_full(world: World, placing: Collection[Evacuation], passed_by: Collection[str]) -> list[str]:
    """The fullest first. Each has a peer in the same aggregates with at least twice its room."""
    answer = world.evidence.read(ReadCapacity, CLOUD, max_age=ROUTINE_AGE)
    most, race = len(placing) // _GUESTS_FOR_EACH, min(len(placing), world.policy.max_in_flight)
    if not (answer and most):
        return []
    # A guest's size is known only once it has had its turn, so those that went before stand for the rest.
    kin = (e for name in {each.incident for each in placing} for e in world.records.evacuations_of(name))
    sizes = [each.resources for each in {e.profile.needs: e.profile for e in kin if e.profile.needs}.values()]
    if not sizes:
        return []
    largest: Counter[str] = Counter()
    for size in sizes:
        largest |= Counter(size)
    by_places = [(times_it_fits(largest, free), free, names) for free, names in answer.value.alike]
    if all(places >= race for places, _, _ in by_places):
        return []
    hosts, best, tight = world.records.hosts, Counter[tuple[str, ...]](), []
    for places, free, names in by_places:
        takes_any = places or any(times_it_fits(size, free) for size in sizes)
        for name in names if takes_any else ():
            if name in hosts and name not in passed_by and destinations.is_in_service(world, name):
                best[hosts[name].aggregates] = max(best[hosts[name].aggregates], places)
                tight.append((places, name))
    tight.sort()
    # The fullest host that stays sets the pace, so nothing is gained by excluding one with as much room.
    most = min(most, _MOST_HOSTS, len(tight) // 2)
    limit = min(race, tight[most][0]) if tight else 0
    return [
        name
        for places, name in tight[:most]
        if places < limit and best[hosts[name].aggregates] >= 2 * max(places, 1)
    ]
