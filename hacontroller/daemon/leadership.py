"""One term as leader: observe, decide, record, act."""

import logging
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any

from hacontroller.core.calls import Answer, Call, CallKey, Failure, Outcome
from hacontroller.core.decide import PHASES
from hacontroller.core.model.facts import Roster
from hacontroller.core.model.policy import SEND_DEADLINE_SECONDS, Policy
from hacontroller.core.view import View
from hacontroller.core.world import Step, World
from hacontroller.daemon.dispatch import dispatch_table
from hacontroller.daemon.narration import Narrator
from hacontroller.daemon.permit import Permit
from hacontroller.errors import Refused, Unavailable
from hacontroller.journal.journal import MOST_KEYS, Journal
from hacontroller.ports import Ports

log = logging.getLogger(__name__)

_WRITING_SECONDS = 1.5  # a tick writes no longer than this, so that the lease is always renewed in time
_CLOCK_JUMP_SECONDS = 10
_MEMORY_SECONDS = 3600


class Leadership:
    """Nothing here outlives the term, so start-up, takeover and an ordinary tick are one path."""

    def __init__(self, name: str, term: int, policy: Policy, ports: Ports, narrator: Narrator) -> None:
        self.term = term
        self.journal = Journal(ports.store)
        self._name, self._policy, self._ports, self._narrator = name, policy, ports, narrator
        self._epoch = ports.clock.wall() - ports.clock.monotonic()
        self.view = View(policy, ports.fencer.levels(), ports.broker is not None, self.now())
        self._dispatch = dispatch_table(ports)
        self._outcomes: deque[Outcome] = deque()
        self._permits: dict[CallKey, Permit] = {}
        self._roster = Roster({}, {})
        self._read_at: int | None = None
        self._tidied_at = self.now()

    def now(self) -> float:
        """Reads like the wall clock, but never jumps."""
        return self._epoch + self._ports.clock.monotonic()

    @property
    def clock_has_jumped(self) -> bool:
        """As when NTP steps it after a power cut. Our records' times would no longer be anyone else's."""
        return abs(self._ports.clock.wall() - self.now()) > _CLOCK_JUMP_SECONDS

    def look_afresh(self, in_touch_since: float) -> None:
        self.journal.forget()
        self._read_at = None
        try:
            self.journal.refresh()
        finally:
            self.view.restart_timers(self.now(), self._epoch + in_touch_since)

    def read_again(self) -> None:
        self._read_at = None

    def tick(self, revision: int) -> bool:
        """Returns whether anything was written, since the next decision may follow from it at once."""
        world = self._observe(revision)
        wrote = False
        for phase in PHASES:
            for batch in _batches(list(phase(world))):
                wrote |= self._record(batch)
                for step in batch:
                    if step.call:
                        self._act(step.call, step.relies_on, world.now)
                if self.now() - world.now > _WRITING_SECONDS:
                    return True
        return wrote

    def _observe(self, revision: int) -> World:
        if revision != self._read_at:
            self._roster = self._ports.heartbeats.read()
            self.journal.refresh()
            self._read_at = revision
        self.view.begin_tick(self.now(), self.journal.records.take_rewritten_hosts())
        while self._outcomes:
            outcome = self._outcomes.popleft()
            self._permits.pop(outcome.call.key, None)
            self._narrator.tell_outcome(outcome)
            self.view.take(outcome)
        now = self.now()
        self.view.take_roster(self._roster, self.journal.records.hosts, now)
        if now - self._tidied_at > _MEMORY_SECONDS:
            self.view.forget(before=self._tidied_at)
            self._tidied_at = now
        return World(now, self._name, self._policy, self.journal.records, self.view)

    def _record(self, batch: list[Step]) -> bool:
        writes = [record for step in batch for record in step.writes]
        deletes = [key for step in batch for key in step.deletes]
        if not writes and not deletes:
            return False
        before = [self.journal.records.by_key.get(record.key) for record in writes]
        relies_on = {key for step in batch for key in step.relies_on}
        revision = self.journal.commit(writes, self.term, deletes, relies_on)
        if self._read_at == revision - 1:  # nobody else has written, so there is nothing new to read
            self._read_at = revision
        for old, new in zip(before, writes, strict=True):
            self._narrator.tell_change(old, new)
        return True

    def _act(self, call: Call[Any], relies_on: tuple[str, ...], decided_at: float) -> None:
        expect = self.journal.revisions_of(relies_on)
        good_until = decided_at - self._epoch + SEND_DEADLINE_SECONDS
        if running := self._permits.get(call.key):
            running.expect, running.good_until = expect, good_until
            return
        permit = Permit(self._ports.store, self._ports.clock, self.term, expect, good_until)
        self._permits[call.key] = permit
        self.view.calls.running.add(call.key)
        self._ports.workers.start(
            call, partial(self._perform, call, permit, decided_at), self._outcomes.append
        )

    def _perform(self, call: Call[Any], permit: Permit, asked_at: float) -> Outcome:
        """Runs off the loop, and so touches nothing of the loop's."""
        try:
            value = self._dispatch[type(call)](call, permit.check)
        except (Unavailable, Refused) as error:
            return Failure(call, asked_at, self.now(), error)
        except Exception as error:
            log.exception("%s  a bug in %s", call.subject, type(call).__name__)
            return Failure(call, asked_at, self.now(), Unavailable(f"a bug: {type(error).__name__}"))
        return Answer(call, asked_at, self.now(), value)


def _batches(steps: list[Step]) -> Iterator[list[Step]]:
    batch: list[Step] = []
    keys: set[str] = set()
    for step in steps:
        own = {*(record.key for record in step.writes), *step.deletes, *step.relies_on}
        if len(keys | own) > MOST_KEYS:
            yield batch
            batch, keys = [], set()
        batch.append(step)
        keys |= own
    if batch:
        yield batch
