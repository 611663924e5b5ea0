"""What became of the latest call of each kind, and when the next is due."""

from typing import Any

from hacontroller.core.calls.call import Answer, CallKey, Failure, Outcome
from hacontroller.errors import NotSent, Overtaken, Refused


class CallLog:
    def __init__(self) -> None:
        self.running: dict[CallKey, float] = {}  # since when
        self.answers: dict[CallKey, Answer[Any]] = {}
        self.outcomes: dict[CallKey, Outcome] = {}
        self.setbacks: dict[CallKey, int] = {}
        self.causes: dict[CallKey, str] = {}
        self.unheard_at: dict[CallKey, float] = {}

    def finish(self, outcome: Outcome) -> None:
        key = outcome.call.key
        self.running.pop(key, None)
        self.outcomes[key] = outcome
        if _was_overtaken(outcome):
            return
        if isinstance(outcome, Failure):
            # The first cause stands for the whole run of failures, so that reasons do not churn.
            self.causes.setdefault(key, str(outcome.error))
            if not isinstance(outcome.error, NotSent | Refused):
                self.unheard_at[key] = outcome.answered_at
        else:
            self.answers[key] = outcome
            self.causes.pop(key, None)
        if isinstance(outcome, Failure) or outcome.call.fell_short(outcome.value):
            self.setbacks[key] = self.setbacks.get(key, 0) + 1
        else:
            self.setbacks.pop(key, None)

    def is_due(self, key: CallKey, now: float, every: float, after: float) -> bool:
        if key in self.running:
            return False
        last = self.outcomes.get(key)
        if last is None or last.asked_at < after or _was_overtaken(last):
            return True
        if setbacks := self.setbacks.get(key):
            return now - last.answered_at >= back_off(setbacks, key[0].longest_back_off)
        return now - last.asked_at >= every

    def forget(self, key: CallKey) -> None:
        for table in (self.answers, self.outcomes, self.setbacks, self.causes, self.unheard_at):
            table.pop(key, None)


def back_off(failures: int, longest: float) -> float:
    return min(2.0 ** min(failures - 1, 16), longest)


def _was_overtaken(outcome: Outcome) -> bool:
    return isinstance(outcome, Failure) and isinstance(outcome.error, Overtaken)
