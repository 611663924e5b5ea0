"""What the agent's watches have in common: a thread of their own, which nobody ever waits for."""

import logging
import threading
from abc import ABC, abstractmethod

log = logging.getLogger(__name__)


class Watch(ABC):
    """Other threads read its findings, so it replaces them whole and never changes them in place."""

    def __init__(self, pause_seconds: float) -> None:
        self._pause_seconds = pause_seconds
        self._stopping = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._run, name=type(self).__name__, daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    @abstractmethod
    def step(self) -> None: ...

    def _run(self) -> None:
        has_failed = False
        while not self._stopping.is_set():
            try:
                self.step()
                has_failed = False
            except Exception:  # its findings go stale, which is reported as trouble
                if not has_failed:
                    log.exception("%s failed, and will try again", type(self).__name__)
                has_failed = True
            self._stopping.wait(self._pause_seconds)
