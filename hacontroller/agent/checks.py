"""Watches one check of a storage."""

import logging
import time
from enum import Enum

from hacontroller.agent.command import Command, Result
from hacontroller.agent.watch import Watch

PAUSE_SECONDS = 5.0
TIMEOUT_SECONDS = 10.0
STALE_SECONDS = 2 * PAUSE_SECONDS + TIMEOUT_SECONDS + 5
FAILURES_IN_A_ROW = 3

log = logging.getLogger(__name__)


class Verdict(Enum):
    UNKNOWN = "unknown"
    PASSING = "passing"
    FAILING = "failing"
    NEVER_PASSED = "never passed"


class CheckWatch(Watch):
    def __init__(self, name: str, words: tuple[str, ...]) -> None:
        super().__init__(PAUSE_SECONDS)
        self.name = name  # such as "Check 2 of ceph", since the command may hold a secret
        self._command = Command(words)
        self._failures = 0
        self._has_passed = False
        self._latest: tuple[Verdict, Result | None, float] = Verdict.UNKNOWN, None, time.monotonic()

    def found(self) -> tuple[Verdict, str]:
        """The verdict and any trouble."""
        verdict, result, at = self._latest
        if time.monotonic() - at > STALE_SECONDS:
            return Verdict.UNKNOWN, f"{self.name} has had no result for over {STALE_SECONDS:.0f} s."
        if result is Result.NOT_STARTED:
            return verdict, f"{self.name} cannot be started. See that the agent's user can run its program."
        return verdict, ""

    def step(self) -> None:
        result = self._command.run(TIMEOUT_SECONDS)
        if not self._stopping.is_set():
            self.record(result)

    def stop(self) -> None:
        super().stop()
        self._command.kill()

    def record(self, result: Result) -> None:
        earlier, _ = self.found()
        verdict = self._judge(result, earlier)
        self._latest = verdict, result, time.monotonic()
        if verdict is not earlier:
            level = logging.INFO if verdict is Verdict.PASSING else logging.WARNING
            log.log(level, "%s  %s -> %s  %s", self.name, earlier.value, verdict.value, result.value)

    def _judge(self, result: Result, earlier: Verdict) -> Verdict:
        if result is Result.PASSED:
            self._failures, self._has_passed = 0, True
            return Verdict.PASSING
        if result is Result.NOT_STARTED:
            self._failures = 0
            return Verdict.UNKNOWN
        self._failures += 1
        if self._failures < FAILURES_IN_A_ROW:
            return earlier
        return Verdict.FAILING if self._has_passed else Verdict.NEVER_PASSED
