"""Whose turn it is: slots, the pace of Nova's API, and priorities."""

from collections import Counter
from collections.abc import Mapping
from itertools import takewhile

from hacontroller.core.calls.writes import Evacuate
from hacontroller.core.guests import progress
from hacontroller.core.guests.by_host import listed_trace
from hacontroller.core.guests.preflight import CHECKS_AT_ONCE, Sender
from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.reasons import BUG
from hacontroller.core.placement import priorities
from hacontroller.core.safety.cut_off import Proof
from hacontroller.core.world import Permitted, Steps, Wait, World

_TELL_SECONDS = 5  # a wait for its turn that is shorter than this is not worth a write
_OUTRANKED = Wait("outranked", "Guests with a higher priority go first.")
_NO_SLOT = Wait("no-slot", "Waiting for other evacuations to finish, because max_in_flight is reached.")
_NOVA_BUSY = Wait("nova-busy", "Nova is answering slowly, so only a few guests are evacuated at a time.")
# These two alternate from tick to tick, which is not worth a write either.
_ALIKE = {_NO_SLOT.code: _NOVA_BUSY.code, _NOVA_BUSY.code: _NO_SLOT.code}


def free_slots(world: World, moving: list[Evacuation]) -> int:
    """A rebuild that has ended is no load on Nova, though its guest has yet to be looked at."""
    return world.policy.max_in_flight - sum(not progress.has_ended(world, each) for each in moving)


class Turns:
    """A guest goes only when none that ranks before it is ready or on its way, from any host."""

    def __init__(
        self,
        world: World,
        sender: Sender,
        proofs: Mapping[str, Proof],
        ready: list[Evacuation],
        moving: list[Evacuation],
    ) -> None:
        self._world, self._sender, self._proofs = world, sender, proofs
        self._queue = priorities.in_turn(world, ready, moving)
        self._slots = free_slots(world, moving)
        self._checks: Counter[str] = Counter()
        self._calls = Counter(e.source for e in moving if world.evidence.is_running(Evacuate, e.guest))
        expected = list(priorities.expected_profiles(world))
        incidents = {evacuation.incident for evacuation in world.records.open_evacuations.values()}
        known = [e.profile for name in incidents for e in world.records.evacuations_of(name)]
        free = (e for e in ready if not sender.wait_for_group(e))
        # A guest with no priority of its own holds nobody back before its host is even fenced.
        ahead = [e.profile for e in (*moving, *free) if not priorities.has_failed(e) and e.code != BUG]
        ahead += (profile for profile in expected if profile.priority)
        self._ranks = priorities.Ranks(world.policy, [*expected, *known], ahead)

    def take(self) -> Steps:
        tells_all = self._world.evidence.news is None
        return self._world.each(
            takewhile(lambda _: tells_all or self._slots > 0, self._queue), self._take_one
        )

    def _take_one(self, world: World, evacuation: Evacuation) -> Steps:
        if self._ranks.is_outranked(evacuation.profile):
            wait = _OUTRANKED
        elif self._slots <= 0:
            wait = _NO_SLOT
        elif group := self._sender.wait_for_group(evacuation):
            yield from world.explain(evacuation, group)
            return
        elif self._calls[evacuation.source] and self._calls.total() >= world.evidence.calls_at_once:
            # A host with no call under way may always make one, so that a slow host delays no other.
            self._slots -= 1
            wait = _NOVA_BUSY
        else:
            yield from self._check(evacuation)
            return
        if world.now - evacuation.since >= _TELL_SECONDS and evacuation.code != _ALIKE.get(wait.code):
            yield from world.explain(evacuation, wait)

    def _check(self, evacuation: Evacuation) -> Steps:
        source, lists = evacuation.source, self._sender.lists
        yield from lists.ask(source)
        # A host's very first guest does not wait for the lists, since its own trace is quicker.
        if lists.are_awaited_by(evacuation) and (source in self._checks or not lists.are_new(source)):
            self._slots -= 1
        elif self._checks[source] < CHECKS_AT_ONCE or listed_trace(self._world, evacuation):
            steps = list(self._sender.check(evacuation, self._proofs[evacuation.incident]))
            self._slots -= 1
            self._checks[source] += not any(step.writes for step in steps)
            self._calls[source] += any(
                isinstance(step.call, Permitted) and isinstance(step.call.call, Evacuate) for step in steps
            )
            yield from steps
