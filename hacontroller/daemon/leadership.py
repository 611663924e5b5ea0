"""One term as leader: observe, decide, record, act."""

import logging
import math
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from hacontroller.core.calls.call import Answer, Call, CallKey, Failure, Outcome, Read
from hacontroller.core.calls.writes import PowerOff, PowerOn
from hacontroller.core.decide import PHASES, decide
from hacontroller.core.evidence.evidence import Evidence
from hacontroller.core.evidence.observations import Contact, Observations
from hacontroller.core.model.facts import Roster
from hacontroller.core.model.margins import OFF_STEADY_SECONDS, SEND_DEADLINE_SECONDS
from hacontroller.core.model.policy import Policy
from hacontroller.core.world import Bug, Permitted, Step, World
from hacontroller.daemon.narration import Narrator
from hacontroller.daemon.permit import Permit
from hacontroller.errors import Refused, Unavailable
from hacontroller.journal.journal import Journal, TooLarge, Transaction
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
        self.seen = Observations(policy, ports.fencer.levels(), ports.broker is not None, self.now())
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

    @property
    def seconds_to_confirm_off(self) -> float:
        """Until the next first reading of "off" can be confirmed. Every guest of that host waits for it."""
        now, runs = self.now(), (power.off for power in self.seen.power.values() if power.off)
        waits = (run.began_at + OFF_STEADY_SECONDS - now for run in runs)
        return min((wait for wait in waits if wait > 0), default=math.inf)

    def look_afresh(self, in_touch_since: float, revision_then: int) -> None:
        self.journal.forget()
        self._read_at = None
        self.journal.refresh()
        orders = (host.order for host in self.journal.records.troubled_hosts.values() if host.order)
        self.seen.restart(self.now(), Contact(self._epoch + in_touch_since, revision_then), orders)

    def read_again(self) -> None:
        self._read_at = None

    def tick(self, revision: int) -> bool:
        """Returns whether anything was written, since the next decision may follow from it at once."""
        world = self._observe(revision)
        wrote = False
        for phase in PHASES:
            steps = decide(world, phase)
            for transaction, batch in self._batches(steps) if steps else ():
                wrote |= self._record(transaction)
                for step in batch:
                    if step.call:
                        self._act(step.call, world.now)
                if self.now() - world.now > _WRITING_SECONDS:
                    return True
        return wrote

    def _observe(self, revision: int) -> World:
        if revision != self._read_at:
            self._roster = self._ports.heartbeats.read()
            self.journal.refresh()
            self._read_at = revision
        seen, records = self.seen, self.journal.records
        seen.begin_tick(self.now(), revision, records.take_rewritten_hosts())
        while self._outcomes:
            self._take(self._outcomes.popleft())
        now = self.now()
        seen.take_roster(self._roster, records.hosts, now)
        if now - self._tidied_at > _MEMORY_SECONDS:
            seen.forget(before=self._tidied_at)
            self._tidied_at = now
        return World(now, self._name, self._policy, records, Evidence(now, seen))

    def _take(self, outcome: Outcome) -> None:
        self._permits.pop(outcome.call.key, None)
        self._narrator.tell_outcome(outcome)
        try:
            self.seen.take(outcome)
        except Exception as error:
            self._take_bug(Bug(f"the answer to {outcome.call.label}", error))
            failure = Failure(outcome.call, outcome.asked_at, outcome.answered_at, _as_trouble(error))
            self.seen.take_unreadable(failure)

    def _take_bug(self, bug: Bug) -> None:
        self.seen.take_bug(bug.key, type(bug.error).__name__, self.now())
        self._narrator.tell_bug(bug)

    def _batches(self, steps: list[Step]) -> Iterator[tuple[Transaction, list[Step]]]:
        """A step about a record that this phase has changed already is left to the next tick."""
        transaction, batch = Transaction(), list[Step]()
        changed: set[str] = set()
        for step in steps:
            if step.bug:
                self._take_bug(step.bug)
            relies_on = step.call.relies_on if isinstance(step.call, Permitted) else ()
            if step.writes or step.deletes or relies_on:
                try:
                    own = Transaction(step.writes, step.deletes, relies_on)
                except TooLarge as error:
                    self._take_bug(Bug(step.writes[0].key, error))
                    continue
                if not changed.isdisjoint(own.stored):
                    continue
                changed.update(own.stored)
                if not transaction.take_in(own):
                    yield transaction, batch
                    transaction, batch = own, []
            batch.append(step)
        yield transaction, batch

    def _record(self, transaction: Transaction) -> bool:
        if not transaction.stored:
            return False
        before = [self.journal.records.by_key.get(record.key) for record in transaction.writes]
        revision = self.journal.commit(transaction, self.term)
        if self._read_at == revision - 1:  # nobody else has written, so there is nothing new to read
            self._read_at = revision
        for old, new in zip(before, transaction.writes, strict=True):
            self._narrator.tell_change(old, new)
        return True

    def _act(self, wanted: Read[Any] | Permitted, decided_at: float) -> None:
        ports = self._ports
        call = wanted.call if isinstance(wanted, Permitted) else wanted
        if isinstance(wanted, Permitted):
            expect = self.journal.revisions_of(wanted.relies_on)
            good_until = decided_at - self._epoch + SEND_DEADLINE_SECONDS
            permit = self._permits.setdefault(
                call.key, Permit(ports.store, ports.clock, self.term, expect, good_until)
            )
            if isinstance(call, PowerOff | PowerOn):  # which are permitted anew for each level
                permit.expect, permit.good_until = expect, good_until
            perform = partial(wanted.call.perform, ports, permit.check)
        else:
            perform = partial(wanted.perform, ports)
        if call.key not in self.seen.calls.running:
            self.seen.calls.running[call.key] = decided_at
            ports.workers.start(
                call, partial(self._perform, call, perform, decided_at), self._outcomes.append
            )

    def _perform(self, call: Call[Any], perform: Callable[[], object], asked_at: float) -> Outcome:
        """Runs off the loop, and so touches nothing of the loop's."""
        try:
            value = perform()
        except (Unavailable, Refused) as error:
            return Failure(call, asked_at, self.now(), error)
        except Exception as error:
            log.exception("%s  a bug in %s", call.subject, type(call).__name__)
            return Failure(call, asked_at, self.now(), _as_trouble(error))
        return Answer(call, asked_at, self.now(), value)


def _as_trouble(error: Exception) -> Unavailable:
    return Unavailable(f"a bug: {type(error).__name__}")
