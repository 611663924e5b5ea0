"""Keeps an eye on etcd's space quota, on a thread of its own so that the loop never waits for it."""

import logging
import threading
from collections.abc import Callable

from hacontroller.adapters.etcd.space import QUOTA_UNKNOWN, Space
from hacontroller.daemon.narration import Narrator

log = logging.getLogger(__name__)

EVERY_SECONDS = 5


class SpaceWatch:
    def __init__(self, read: Callable[[], Space | None], narrator: Narrator) -> None:
        self.latest: Space | None = None  # None while etcd does not answer
        self._read, self._narrator = read, narrator
        self._told = Space(full=False, used_percent=0)
        self._told_unknown = False

    def start(self, stopping: threading.Event) -> None:
        threading.Thread(target=self._run, args=[stopping], name="etcd-space", daemon=True).start()

    def look(self) -> None:
        self.latest = space = self._read()
        if space is None:
            return
        if space.used_percent is None and not self._told_unknown:
            self._told_unknown = True
            self._tell(QUOTA_UNKNOWN, logging.WARNING)
        if (space.full, space.nearly_full) == (self._told.full, self._told.nearly_full):
            return
        if space.warning:
            self._tell(space.warning, logging.ERROR if space.full else logging.WARNING)
        elif space.used_percent is None and not self._told.full:
            return  # an unknown size is not good news
        else:
            self._tell("etcd is below its space quota again.", logging.INFO)
        self._told = space

    def _run(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            try:
                self.look()
            except Exception:
                self.latest = None
                log.exception("etcd  a bug in reading its space quota")
            stopping.wait(EVERY_SECONDS)

    def _tell(self, message: str, level: int) -> None:
        self._narrator.tell("etcd", "", message, level)
