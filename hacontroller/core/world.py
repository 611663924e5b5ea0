"""The input and the output of every decision."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any

from hacontroller.core.calls import Call
from hacontroller.core.model.index import Records
from hacontroller.core.model.policy import Policy
from hacontroller.core.model.records import REASON_LENGTH, R, Record, Stamp, move
from hacontroller.core.view import View


@dataclass(frozen=True)
class Step:
    """Records to write in one transaction, and then a call to make."""

    writes: tuple[Record, ...] = ()
    call: Call[Any] | None = None
    relies_on: tuple[str, ...] = ()  # keys that must stay unchanged until the call is sent
    deletes: tuple[str, ...] = ()


Steps = Iterator[Step]


@dataclass(frozen=True)
class Wait:
    """Why something may not be done yet. The text holds no running count, as each change is written."""

    reason: str
    alert: bool = False


@dataclass(frozen=True)
class World:
    now: float  # reads like Unix time, and runs by the monotonic clock
    owner: str
    policy: Policy
    records: Records
    view: View

    @property
    def stamp(self) -> Stamp:
        return Stamp(self.owner, self.now, self.policy.rebuild_timeout)

    def seen_since(self, recorded: float) -> float:
        """From when our own readings postdate a recorded moment. Another leader's clock may be ahead."""
        return max(self.view.since, recorded if recorded <= self.now else 0)

    def moved(self, record: R, state: Enum, reason: str, **changes: Any) -> R:
        return move(record, state, reason, self.stamp, **changes)

    def amended(self, record: R, **changes: Any) -> R:
        return self.moved(record, record.state, record.reason, alert=record.alert, **changes)

    def move(self, record: Record, state: Enum, reason: str, **changes: Any) -> Step:
        return Step((self.moved(record, state, reason, **changes),))

    def explain(self, record: Record, wait: Wait, state: Enum | None = None) -> Steps:
        """Record why it waits, unless it says so already."""
        state = state or record.state
        if (
            state is not record.state
            or wait.reason[:REASON_LENGTH] != record.reason
            or wait.alert > record.alert
        ):
            yield self.move(record, state, wait.reason, alert=wait.alert)

    def ask(self, call: Call[Any], every: float, since: float = 0) -> Steps:
        """Repeat a call at this interval, with back-off, and at once if it was last made before `since`."""
        if self.view.calls.is_due(type(call), call.subject, self.now, every, since):
            yield Step(call=call)
