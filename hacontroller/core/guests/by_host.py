"""Reading the guests of a host before their calls, through its lists."""

from functools import cache

from hacontroller.core.calls.call import CLOUD, Answer
from hacontroller.core.calls.reads import ListEvacuatedOrResized, ReadContents
from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.facts import Trace
from hacontroller.core.model.margins import ANY_AGE, ROUTINE_AGE, TRACE_AGE
from hacontroller.core.safety import listed, signs
from hacontroller.core.safety.traced import changed_at
from hacontroller.core.world import Steps, Wait, World

_FEWEST = 2  # one guest's own trace costs less than the lists
_RELIST_SECONDS = TRACE_AGE - 0.5  # so that the next lists are there as these become too old
_PATIENCE_SECONDS = 2  # a cloud may have thousands of old evacuations, and guests do not wait for that list


def listed_trace(world: World, evacuation: Evacuation) -> Answer[Trace] | None:
    answer = listed.trace_by_lists(world, evacuation)
    return None if isinstance(answer, Wait) else answer


class HostLists:
    """For one tick."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._untried = cache(self._untried_on)
        self._asked: set[str] = set()

    def are_awaited_by(self, evacuation: Evacuation) -> bool:
        """Otherwise it is traced by itself, unless they have answered for it."""
        world, source = self._world, evacuation.source
        if listed.lists_for(world, evacuation) or not listed.is_untried(world, evacuation):
            return False
        return (
            bool(self._read(source))
            and self._all_is_listed()
            and not world.evidence.trouble(ReadContents, source)
        )

    def are_new(self, source: str) -> bool:
        """They have not answered yet, and no guest of that host has gone."""
        evacuations = self._world.records.evacuations_of(self._world.records.hosts[source].incident or "")
        is_unread = not self._world.evidence.was_tried(ReadContents, source, max_age=ROUTINE_AGE)
        return is_unread and len(self._untried(source)) == len(evacuations)

    def ask(self, source: str) -> Steps:
        world, read = self._world, None if source in self._asked else self._read(source)
        self._asked.add(source)
        if read is None:
            return
        yield from world.ask(
            ListEvacuatedOrResized(CLOUD), ANY_AGE, signs.listed_from(world, world.records.hosts[source])
        )
        last = world.evidence.read(ReadContents, source, max_age=_RELIST_SECONDS)
        is_current = last and all(last.asked_at >= changed_at(world, each) for each in self._untried(source))
        if self._all_is_listed() and not is_current:
            yield from world.ask(read, every=0)

    def _all_is_listed(self) -> bool:
        """Or soon will be."""
        evidence = self._world.evidence
        is_slow = evidence.running_for(ListEvacuatedOrResized, CLOUD) > _PATIENCE_SECONDS
        return not (is_slow or evidence.trouble(ListEvacuatedOrResized, CLOUD))

    def _untried_on(self, source: str) -> list[Evacuation]:
        world = self._world
        evacuations = world.records.evacuations_of(world.records.hosts[source].incident or "")
        return [evacuation for evacuation in evacuations if listed.is_untried(world, evacuation)]

    def _read(self, source: str) -> ReadContents | None:
        service = self._world.evidence.service(source, max_age=ANY_AGE)
        return ReadContents(source, service) if service and len(self._untried(source)) >= _FEWEST else None
