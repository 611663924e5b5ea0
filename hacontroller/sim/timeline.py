"""Virtual time. The same seed gives the same events in the same order."""

import heapq
import itertools
from collections.abc import Callable

EPOCH = 1_800_000_000.0  # the Unix time at which every simulation starts


class Timeline:
    def __init__(self) -> None:
        self.now = 0.0
        self.after_each_event: Callable[[], None] = lambda: None
        self._events: list[tuple[float, int, Callable[[], object]]] = []
        self._order = itertools.count()

    def after(self, seconds: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._events, (self.now + seconds, next(self._order), action))

    def run(self, seconds: float) -> None:
        """An event may call this too, which is how a process freezes in the middle of a step."""
        end = self.now + seconds
        while self._events and self._events[0][0] <= end:
            self.now, _, action = heapq.heappop(self._events)
            action()
            self.after_each_event()
        self.now = max(self.now, end)


class Gate:
    """Holds actions back while it is shut, as a stalled queue or a hung host does."""

    def __init__(self) -> None:
        self.is_open = True
        self._held: list[Callable[[], object]] = []

    def pass_through(self, action: Callable[[], object]) -> None:
        if self.is_open:
            action()
        else:
            self._held.append(action)

    def set_open(self, is_open: bool) -> None:
        self.is_open = is_open
        while self.is_open and self._held:
            self._held.pop(0)()

    def drop_all(self) -> None:
        self._held.clear()
