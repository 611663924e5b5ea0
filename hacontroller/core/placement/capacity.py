"""What Placement says is free, and the claims that it may not know of yet."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property

from hacontroller.core.calls.call import CLOUD
from hacontroller.core.calls.reads import ReadCapacity
from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.facts import Resources
from hacontroller.core.model.margins import CAPACITY_AGE, ROUTINE_AGE
from hacontroller.core.model.states import GuestState, HostState
from hacontroller.core.placement import destinations
from hacontroller.core.safety import signs
from hacontroller.core.world import Wait, World

CLAIM_SECONDS = 30  # in which the scheduler has taken a request, if it ever will


def times_it_fits(needs: Resources, free: Resources) -> int:
    """A class that the host does not list may come from a shared provider, as disk often does."""
    counts = (max(0, free[name]) // amount for name, amount in needs.items() if amount and name in free)
    return min(counts, default=1)


class Capacity:
    def __init__(self, world: World) -> None:
        answer = world.evidence.read(ReadCapacity, CLOUD, max_age=CAPACITY_AGE)
        self.is_known = answer is not None
        self.asked_at = answer.asked_at if answer else 0
        self.free: Mapping[str, Resources] = answer.value if answer else {}
        self._world = world
        self._places: dict[frozenset[tuple[str, int]], int] = {}
        self.has_racing_claims = False
        self._unseen: list[Resources] = []
        old_claims = 0
        for incident in {evacuation.incident for evacuation in world.records.open_evacuations.values()}:
            for evacuation in world.records.evacuations_of(incident):
                placed = evacuation.state in (GuestState.REBUILDING, GuestState.DONE)
                if _may_be_claimed_now(world, evacuation):
                    self.claim(evacuation.profile.resources)
                elif evacuation.state is GuestState.SENT:
                    old_claims += 1
                    self._unseen.append(evacuation.profile.resources)
                elif placed and evacuation.since >= self.asked_at:
                    self._unseen.append(evacuation.profile.resources)
        # One request may be lost. Two mean that the conductors are stalled, and will take all at once.
        self.has_racing_claims |= old_claims > 1

    def claim(self, needs: Resources) -> None:
        self.has_racing_claims = True
        self._unseen.append(needs)

    def places(self, needs: Resources) -> int:
        size = frozenset(needs.items())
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
        """Hosts with the same capacity count once, since a large cloud has many alike."""
        pickable = (free for name, free in self.free.items() if _may_be_picked(self._world, name))
        return list({tuple(free.items()): free for free in pickable}.values())

    def could_be_overfilled(self, needs: Resources) -> Wait | None:
        """Placement checks a claim against old usage when another races it."""
        if self.has_racing_claims and not self.holds_any_race(needs):
            return Wait(
                "capacity-tight", "Capacity is tight, so the guest goes when the last one has its allocation."
            )
        return None

    def holds_any_race(self, needs: Resources) -> bool:
        """Whether each host could take every unseen claim that fits it. Any of them may be picked."""
        claims = [*self._unseen, needs]
        if not self.is_known or not all(claims):
            return False
        everything = _total(claims)
        for free in self._pickable:
            if not times_it_fits(everything, free):
                fitting = [claim for claim in claims if times_it_fits(claim, free)]
                if not times_it_fits(_total(fitting), free):
                    return False
        return True


def _may_be_claimed_now(world: World, evacuation: Evacuation) -> bool:
    """A request that lay in a stalled RabbitMQ is taken as soon as that works again."""
    attempt, reports = evacuation.requests.attempt, world.evidence.reports(max_age=ROUTINE_AGE)
    untaken = evacuation.state is GuestState.STALLED and evacuation.destination is None
    if attempt is None or not (untaken or evacuation.state is GuestState.SENT):
        return False
    free_to_go_at = max(attempt.at, (reports and reports.hearing_since(world.now)) or world.now)
    return world.now - free_to_go_at < CLAIM_SECONDS


def _may_be_picked(world: World, name: str) -> bool:
    """We ourselves may enable a spare or a returning host before the claims are made."""
    host, service = world.records.troubled_hosts.get(name), destinations.services(world).get(name)
    if host and host.state in (HostState.FENCED, HostState.QUARANTINED):
        return False
    if service is None or not service.disabled or service.disabled_reason.startswith("hacontroller: "):
        return True
    return signs.is_a_spare(world, service)


def _total(claims: list[Resources]) -> Resources:
    total: Counter[str] = Counter()
    for claim in claims:
        total.update(claim)
    return total
