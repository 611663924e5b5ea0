"""What Placement says is free, and the claims that it may not know of yet."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property

from hacontroller.core.calls.call import CLOUD
from hacontroller.core.calls.reads import ReadCapacity
from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.facts import Resources, Room
from hacontroller.core.model.margins import CAPACITY_AGE, ROUTINE_AGE
from hacontroller.core.model.states import GuestState, HostState
from hacontroller.core.placement import destinations
from hacontroller.core.safety import signs
from hacontroller.core.world import Wait, World

CLAIM_SECONDS = 30  # in which the scheduler has taken a request, if it ever will
Size = frozenset[tuple[str, int]]


def times_it_fits(needs: Resources, free: Resources) -> int:
    """A class that the host does not list may come from a shared provider, as disk often does."""
    counts = (max(0, free[name]) // amount for name, amount in needs.items() if amount and name in free)
    return min(counts, default=1)


class Capacity:
    def __init__(self, world: World) -> None:
        answer = world.evidence.read(ReadCapacity, CLOUD, max_age=CAPACITY_AGE)
        self.is_known = answer is not None
        self.asked_at = answer.asked_at if answer else 0
        self._room = answer.value if answer else Room({})
        self.free: Mapping[str, Resources] = self._room.free
        self._world = world
        self._places: dict[Size, int] = {}
        self._racing = old_claims = 0
        self._all_may_rejoin = False  # or a steady flow of claims would keep the excluded hosts out for good
        self._unseen: Counter[Size] = Counter()
        for incident in {evacuation.incident for evacuation in world.records.open_evacuations.values()}:
            for evacuation in world.records.evacuations_of(incident):
                self._all_may_rejoin |= _waits_for_every_host(evacuation)
                placed = evacuation.state in (GuestState.REBUILDING, GuestState.DONE)
                if _may_be_claimed_now(world, evacuation):
                    self.claim(evacuation.profile.resources)
                elif evacuation.state is GuestState.SENT or (placed and evacuation.since >= self.asked_at):
                    old_claims += not placed
                    self._unseen[_size(evacuation.profile.resources)] += 1
        # One request may be lost. Two mean that the conductors are stalled, and will take all at once.
        self._racing += old_claims if old_claims > 1 else 0

    def claim(self, needs: Resources) -> None:
        self._racing += 1
        self._unseen[_size(needs)] += 1

    def places(self, needs: Resources) -> int:
        size = _size(needs)
        if size not in self._places:
            self._places[size] = sum(self._places_by_host(needs))
        return self._places[size]

    def has_place(self, needs: Resources) -> bool:
        return any(self._places_by_host(needs))

    def _places_by_host(self, needs: Resources) -> Iterator[int]:
        usable = (free for name, free in self.free.items() if destinations.is_usable(self._world, name))
        return (times_it_fits(needs, free) for free in usable)

    @cached_property
    def _pickable(self) -> list[Resources]:
        """Hosts with the same capacity count once."""
        return [free for free, names in self._room.alike if any(map(self._may_be_picked, names))]

    def _may_be_picked(self, name: str) -> bool:
        """An exclusion counts only while Placement shows it, since nova-compute undoes it now and then."""
        is_out = name in self._room.excluded and destinations.is_excluded(self._world, name)
        return (self._all_may_rejoin or not is_out) and _may_be_in_service(self._world, name)

    def could_be_overfilled(self, needs: Resources) -> Wait | None:
        """Placement checks a claim against old usage when another races it."""
        if self._racing and not self.holds_any_race(needs):
            return Wait(
                "capacity-tight",
                "Little capacity is left, so the guest waits until the previous guest has its "
                "allocation in Placement.",
            )
        return None

    def holds_any_race(self, needs: Resources) -> bool:
        """Whether each host could take every unseen claim that fits it. Any of them may be picked."""
        claims = self._unseen + Counter([_size(needs)])
        return self.is_known and all(claims) and all(_holds(free, claims) for free in self._pickable)

    def may_rejoin(self, name: str) -> bool:
        """Claims that were sent while a host was excluded took no account of it."""
        if self._racing < 2:
            return True
        return self.is_known and all(self._unseen) and _holds(self.free.get(name, {}), self._unseen)


def _waits_for_every_host(evacuation: Evacuation) -> bool:
    retry = evacuation.retry
    return retry.needs_every_host and not retry.needs_capacity and evacuation.state is GuestState.PENDING


def _may_be_claimed_now(world: World, evacuation: Evacuation) -> bool:
    """A request that lay in a stalled RabbitMQ is taken as soon as that works again."""
    attempt, reports = evacuation.requests.attempt, world.evidence.reports(max_age=ROUTINE_AGE)
    untaken = evacuation.state is GuestState.STALLED and evacuation.destination is None
    if attempt is None or not (untaken or evacuation.state is GuestState.SENT):
        return False
    free_to_go_at = max(attempt.at, (reports and reports.hearing_since(world.now)) or world.now)
    return world.now - free_to_go_at < CLAIM_SECONDS


def _may_be_in_service(world: World, name: str) -> bool:
    """We ourselves may enable a spare or a returning host before the claims are made."""
    host, service = world.records.troubled_hosts.get(name), destinations.services(world).get(name)
    if host and host.state in (HostState.FENCED, HostState.QUARANTINED):
        return False
    if host and host.in_maintenance and service and service.disabled:  # it is enabled only if it may rejoin
        return False
    if service is None or not service.disabled or service.disabled_reason.startswith("hacontroller: "):
        return True
    return signs.is_a_spare(world, service)


def _size(needs: Resources) -> Size:
    return frozenset(needs.items())


def _holds(free: Resources, claims: Counter[Size]) -> bool:
    total: Counter[str] = Counter()
    for size, count in claims.items():
        if times_it_fits(dict(size), free):
            total.update({name: amount * count for name, amount in size})
    return bool(times_it_fits(total, free))
