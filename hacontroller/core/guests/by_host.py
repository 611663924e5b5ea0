"""Reading the guests of a host before their calls, through its lists."""

from functools import cache
from typing import Any

from hacontroller.core.calls.call import CLOUD, Answer, Read
from hacontroller.core.calls.reads import ListAllocations, ListEvacuated, ListGuests, ReadProgress
from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.facts import Trace
from hacontroller.core.model.margins import ANY_AGE, TRACE_AGE
from hacontroller.core.safety import listed, signs
from hacontroller.core.safety.traced import changed_at
from hacontroller.core.world import Steps, Wait, World

_FEWEST = 2  # one guest's own trace costs less than the lists
_RELIST_SECONDS = TRACE_AGE - 1  # so that the next lists are there before these are too old
_PATIENCE_SECONDS = 2  # with a list that takes longer, guests are traced one by one meanwhile


class HostLists:
    """For one tick."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._untried = cache(self._untried_on)
        self._lists: dict[str, listed.Lists | None] = {}
        self._asked: set[str] = set()

    def trace(self, evacuation: Evacuation) -> Answer[Trace] | None:
        lists = self._lists_for(evacuation)
        answer = listed.trace_by_lists(self._world, evacuation, lists) if lists else None
        return None if isinstance(answer, Wait) else answer

    def are_awaited_by(self, evacuation: Evacuation) -> bool:
        """Otherwise it is traced by itself, unless they have answered for it."""
        evidence, reads = self._world.evidence, self._reads(evacuation.source)
        if not reads or self._lists_for(evacuation) or not listed.is_untried(self._world, evacuation):
            return False
        return not any(
            evidence.trouble(*read.key) or evidence.running_for(*read.key) > _PATIENCE_SECONDS
            for read in reads
        )

    def ask(self, source: str) -> Steps:
        world, reads = self._world, () if source in self._asked else self._reads(source)
        self._asked.add(source)
        # A list that fails or lags is not worth asking for more often than its back-off allows.
        after = max((changed_at(world, each) for each in self._untried(source)), default=0) if reads else 0
        for read in reads:
            if isinstance(read, ListEvacuated):
                yield from world.ask(read, ANY_AGE, signs.listed_from(world, world.records.hosts[source]))
            else:
                yield from world.ask(read, _RELIST_SECONDS, 0 if world.evidence.trouble(*read.key) else after)

    def _untried_on(self, source: str) -> list[Evacuation]:
        world = self._world
        evacuations = world.records.evacuations_of(world.records.hosts[source].incident or "")
        return [evacuation for evacuation in evacuations if listed.is_untried(world, evacuation)]

    def _reads(self, source: str) -> tuple[Read[Any], ...]:
        service = self._world.evidence.service(source, max_age=ANY_AGE)
        if service is None or len(self._untried(source)) < _FEWEST:
            return ()
        of_the_host = ListGuests(source, service), ListAllocations(source, service), ReadProgress(source)
        return *of_the_host, ListEvacuated(CLOUD)

    def _lists_for(self, evacuation: Evacuation) -> listed.Lists | None:
        world, source = self._world, evacuation.source
        if source not in self._lists:
            host = world.records.hosts.get(source)
            self._lists[source] = listed.lists_of(world, host) if host else None
        lists = self._lists[source]
        return lists if lists and lists.asked_at >= changed_at(world, evacuation) else None
