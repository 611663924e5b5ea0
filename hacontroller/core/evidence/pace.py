"""How many evacuate calls Nova's API takes at once, judged by how fast it has answered them."""

import math
from dataclasses import dataclass, replace

from hacontroller.core.calls.call import Failure, Outcome
from hacontroller.errors import Overtaken, Refused

_FIRST, _FEWEST = 8, 4
_QUICK_SECONDS = 1  # an answer is slow if it takes longer than this, and than twice the fastest
_MEMORY_SECONDS = 60


@dataclass(frozen=True)
class Pace:
    """Each quick answer allows one more call. A slow one halves them, if no other was quick meanwhile."""

    calls: int = _FIRST
    fastest: float = math.inf
    quick_at: float = -math.inf
    halved_at: float = -math.inf

    def at(self, now: float) -> "Pace":
        return self if now - max(self.quick_at, self.halved_at) <= _MEMORY_SECONDS else Pace()

    def after(self, outcome: Outcome, most: int) -> "Pace":
        now, error = outcome.answered_at, outcome.error if isinstance(outcome, Failure) else None
        pace, seconds = self.at(now), now - outcome.asked_at
        if isinstance(error, Overtaken | Refused):
            return pace
        usual = 2 * pace.fastest if pace.fastest < math.inf else 0
        if not error and seconds <= max(_QUICK_SECONDS, usual):
            return Pace(min(pace.calls + 1, most), min(pace.fastest, seconds), now, pace.halved_at)
        if max(pace.quick_at, pace.halved_at) > outcome.asked_at:
            return pace
        return replace(pace, calls=max(pace.calls // 2, _FEWEST), halved_at=now)
