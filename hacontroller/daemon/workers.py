"""Threads for the slow calls, so that the loop never waits for one."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from hacontroller.core.calls.call import Call, Outcome
from hacontroller.core.calls.writes import Evacuate


class ThreadWorkers:
    def __init__(self, max_in_flight: int, wake: threading.Event) -> None:
        self._max_in_flight = max_in_flight
        self._pools: dict[type[Call[Any]], ThreadPoolExecutor] = {}
        self._wake = wake

    def start(self, call: Call[Any], job: Callable[[], Outcome], deliver: Callable[[Outcome], None]) -> None:
        def work() -> None:
            deliver(job())
            self._wake.set()

        kind = type(call)
        if kind not in self._pools:
            threads = self._max_in_flight if kind is Evacuate else call.threads
            self._pools[kind] = ThreadPoolExecutor(threads, kind.__name__)
        self._pools[kind].submit(work)

    def drop_waiting(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(wait=False, cancel_futures=True)
        self._pools = {}
