"""Runs one command again and again, though any run may hang in a way that no signal ends."""

import os
import subprocess
from contextlib import suppress
from enum import Enum
from typing import Any

# Before Python 3.11.5, all threads stand still until a child's exec is done. With `env` in between,
# a program that lies on a hung mount holds up only that child.
_LAUNCHER = ("/usr/bin/env", "--")
_NOT_STARTED_STATUSES = (126, 127)  # as `env` and shells give them
_MOST_SWEEPS = 10


class Result(Enum):
    PASSED = "It succeeded."
    FAILED = "It ended with an error."
    TIMED_OUT = "It did not end in time."
    STUCK = "An earlier run cannot be killed."
    NOT_STARTED = "Its command cannot be started."


class Command:
    """Its words and its output may hold secrets, so neither ever leaves here."""

    def __init__(self, words: tuple[str, ...]) -> None:
        self._words = words
        self._process: subprocess.Popen[bytes] | None = None
        self._killed: list[Any] = []  # of psutil, which is imported only once a check runs

    def run(self, timeout_seconds: float) -> Result:
        if self._is_stuck():
            return Result.STUCK
        try:
            self._process = process = self._start()
        except OSError:
            return Result.NOT_STARTED
        try:
            status = process.wait(timeout_seconds)
        except subprocess.TimeoutExpired:
            return Result.TIMED_OUT
        finally:
            self._killed = _kill_session(process.pid)
        if status in _NOT_STARTED_STATUSES:
            return Result.NOT_STARTED
        return Result.FAILED if status else Result.PASSED

    def kill(self) -> None:
        """Any thread may call it, and it does not wait."""
        if (process := self._process) and process.returncode is None:
            _kill_session(process.pid)

    def _start(self) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            (*_LAUNCHER, *self._words),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={name: value for name, value in os.environ.items() if name != "NOTIFY_SOCKET"},
            start_new_session=True,
        )

    def _is_stuck(self) -> bool:
        lingers = self._process is not None and self._process.poll() is None
        return lingers or any(map(_is_alive, self._killed))


def _kill_session(leader: int) -> list[Any]:
    """The whole session, since it is often a script's child that hangs, perhaps in a group of its own."""
    import psutil

    killed: dict[int, Any] = {}
    for _ in range(_MOST_SWEEPS):  # a process may fork between the listing and its death
        count = len(killed)
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                if pid not in killed and os.getsid(pid) == leader:
                    killed[pid] = psutil.Process(pid)
                    killed[pid].kill()
        if len(killed) == count:
            break
    return list(killed.values())


def _is_alive(process: Any) -> bool:
    """In a container, nobody may ever collect a zombie. One with threads left has not ended yet."""
    import psutil

    try:
        return bool(
            process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
        )
    except psutil.Error:
        return False
