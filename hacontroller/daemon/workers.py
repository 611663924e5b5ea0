"""Threads for the slow calls, so that the loop never waits for one."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from hacontroller.core import calls
from hacontroller.core.calls import Call, Outcome

# Each kind of call has its own threads, so that a hung BMC or a slow Nova holds up only its own kind.
_THREADS: dict[type[Call[Any]], int] = {calls.ReadPower: 64, calls.PowerOff: 64, calls.Survey: 8}
_OTHER_THREADS = 32


class ThreadWorkers:
    def __init__(self, max_in_flight: int, wake: threading.Event) -> None:
        self._threads = _THREADS | {calls.Evacuate: max_in_flight}
        self._pools: dict[type[Call[Any]], ThreadPoolExecutor] = {}
        self._wake = wake

    def start(self, call: Call[Any], job: Callable[[], Outcome], deliver: Callable[[Outcome], None]) -> None:
        def work() -> None:
            deliver(job())
            self._wake.set()

        kind = type(call)
        if kind not in self._pools:
            self._pools[kind] = ThreadPoolExecutor(self._threads.get(kind, _OTHER_THREADS), kind.__name__)
        self._pools[kind].submit(work)

    def close(self) -> None:
        """Calls that have begun run to their deadlines."""
        for pool in self._pools.values():
            pool.shutdown(wait=False, cancel_futures=True)
