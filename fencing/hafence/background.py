"""Starts a call that its caller may give up on."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

A = TypeVar("A")
T = TypeVar("T")


def begin(job: Callable[[A], T], argument: A) -> "Future[T]":
    """A pool's threads are joined at exit, so one stuck name lookup would keep the process alive."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(job(argument))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome
