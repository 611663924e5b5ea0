"""The threads that make the slow calls."""

import threading
from functools import partial
from queue import SimpleQueue
from unittest.mock import Mock

from hacontroller.core.calls.reads import FindUnansweredStart
from hacontroller.daemon.workers import ThreadWorkers
from tests.scenarios.scenes import quick_cloud


def test_calls_that_wait_for_a_thread_are_dropped_and_later_ones_are_made():
    workers, delivered = ThreadWorkers(1, threading.Event()), SimpleQueue()
    begun, go_on = threading.Semaphore(0), threading.Event()

    def job(name):
        begun.release()
        go_on.wait(20)
        return name

    def start(name):
        workers.start(FindUnansweredStart(name), partial(job, name), delivered.put)

    for name in ("begun-1", "begun-2", "waiting"):
        start(name)
    assert begun.acquire(timeout=20)
    assert begun.acquire(timeout=20)
    workers.drop_waiting()
    start("later")
    go_on.set()
    assert {delivered.get(timeout=20) for _ in range(3)} == {"begun-1", "begun-2", "later"}
    assert delivered.empty()


def test_a_new_term_drops_the_calls_that_the_last_one_left_waiting():
    sim = quick_cloud()
    process = sim.leader
    process.drop_waiting = Mock()
    sim.run(10)
    process.drop_waiting.assert_not_called()
    process.controller.leadership = None
    sim.run(1)
    process.drop_waiting.assert_called_once()
