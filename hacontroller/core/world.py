"""The input and the output of every decision."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any

from hacontroller.core.calls.call import Read, Write
from hacontroller.core.evidence.evidence import Evidence
from hacontroller.core.model.index import Records
from hacontroller.core.model.policy import Policy
from hacontroller.core.model.reasons import BUG, Reason
from hacontroller.core.model.records import REASON_LENGTH, R, Record, Stamp, move

_REREAD_SECONDS = 2


@dataclass(frozen=True)
class Wait(Reason):
    """Why something may not be done yet."""

    needs: Read[Any] | None = None  # the reading that could end the wait
    brief: bool = False  # it is over in a moment, and not worth a write


@dataclass(frozen=True)
class Permitted:
    """A write that a gate has let through. Only `safety` constructs one."""

    call: Write[Any]
    relies_on: tuple[str, ...]  # the keys that must stay unchanged until the call is sent


@dataclass(frozen=True)
class Bug:
    key: str  # of the record, or the name of the phase
    error: Exception


@dataclass(frozen=True)
class Step:
    """Records to write in one transaction, and then a call to make."""

    writes: tuple[Record, ...] = ()
    call: Read[Any] | Permitted | None = None
    deletes: tuple[str, ...] = ()
    bug: Bug | None = None


Steps = Iterator[Step]


@dataclass(frozen=True, slots=True)
class World:
    now: float  # reads like Unix time, and runs by the monotonic clock
    owner: str
    policy: Policy
    records: Records
    evidence: Evidence

    @property
    def stamp(self) -> Stamp:
        return Stamp(self.owner, self.now, self.policy.rebuild_timeout)

    def since(self, recorded: float | None) -> float:
        """The seconds that have surely passed since a time that a leader recorded."""
        return self.now - self.evidence.moment(recorded)

    def moved(self, record: R, state: Enum, reason: Reason) -> R:
        return move(record, state, reason, self.stamp)

    def amended(self, record: R) -> R:
        return self.moved(record, record.state, record.why)

    def move(self, record: Record, state: Enum, reason: Reason) -> Step:
        return Step((self.moved(record, state, reason),))

    def amend(self, record: Record) -> Step:
        return Step((self.amended(record),))

    def explain(self, record: Record, reason: Reason, state: Enum | None = None) -> Steps:
        """Record the reason, unless the record says so already, and ask for what a wait needs."""
        if isinstance(reason, Wait):
            if reason.needs:
                yield from self.ask(reason.needs, _REREAD_SECONDS)
            if reason.brief:
                return
        state, message = state or record.state, reason.message[:REASON_LENGTH]
        if state is not record.state or message != record.reason or reason.alert > record.alert:
            yield self.move(record, state, reason)

    def ask(self, read: Read[Any], every: float, after: float = 0) -> Steps:
        """Repeat a read at this interval, and at once if it was last made before `after` or a gap."""
        if self.evidence.is_due(read, every, max(after, self.evidence.since)):
            yield Step(call=read)

    def send(self, verdict: Permitted | Wait, every: float, after: float = 0) -> Steps:
        """Repeat a write at this interval, for as long as its gate permits it."""
        if isinstance(verdict, Wait):
            yield from self.ask(verdict.needs, _REREAD_SECONDS) if verdict.needs else ()
        elif self.evidence.is_due(verdict.call, every, after):
            yield Step(call=verdict)

    def keep_sending(self, verdict: Permitted | Wait, every: float, after: float = 0) -> Steps:
        """As `send`. Permitting a power command that is running lets it go on to the next fencing level."""
        if isinstance(verdict, Permitted) and self.evidence.is_running(*verdict.call.key):
            yield Step(call=verdict)
        else:
            yield from self.send(verdict, every, after)

    def each(self, records: Iterable[R], decide: Callable[["World", R], Iterable[Step]]) -> Steps:
        """Decide about each record by itself, so that an exception about one stops no other."""
        bugs = self.evidence.bugs
        for record in records:
            if not (bugs and self.evidence.is_backing_off(record.key)):
                yield from self.confined(record, decide)

    def confined(self, record: R, decide: Callable[["World", R], Iterable[Step]]) -> list[Step]:
        try:
            return list(decide(self, record))
        except Exception as error:
            message = (
                f"A bug in hacontroller ({type(error).__name__}) stopped a decision about {record.subject}. "
                "The decision is tried again each minute. Please report the bug, with the controller's log."
            )
            return [*self.explain(record, Reason(BUG, message, alert=True)), Step(bug=Bug(record.key, error))]
