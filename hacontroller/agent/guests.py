"""Watches this host's guests through libvirt."""

import logging
import threading
import time
from collections import deque
from dataclasses import dataclass

from hacontroller.adapters.libvirt.codes import Event
from hacontroller.adapters.libvirt.connection import Look, connected
from hacontroller.agent.crashes import CrashBook
from hacontroller.agent.watch import Watch
from hacontroller.core.model.claims import MOST_CRASHES, Crash
from hacontroller.errors import Unavailable, UserError

RETRY_SECONDS = 1.0
LOOK_SECONDS = 2.0  # an event brings the next look forward
EVENT_LAG_SECONDS = 0.05
STALE_SECONDS = 10.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Guests:
    watched: bool = False
    crashes: tuple[Crash, ...] = ()
    trouble: str = ""


class GuestWatch(Watch):
    def __init__(self, uri: str) -> None:
        super().__init__(RETRY_SECONDS)
        self.uri = uri
        self._book = CrashBook()
        self._events: deque[tuple[str, Event]] = deque()
        self._news = threading.Event()
        self._latest = Guests(), time.monotonic()

    def found(self) -> Guests:
        """No crash is claimed while libvirt is out of sight, since the guest may be running again."""
        guests, at = self._latest
        if time.monotonic() - at > STALE_SECONDS:
            return Guests(trouble=f"libvirt has not answered for over {STALE_SECONDS:.0f} s.")
        return guests

    def step(self) -> None:
        try:
            with connected(self.uri, self._tell) as look:
                self._hear()
                self._book.resume(look())
                while not self._stopping.is_set():
                    if self._follow(look):
                        self._news.wait(LOOK_SECONDS)
        except (Unavailable, UserError) as error:
            self._latest = Guests(trouble=str(error)), time.monotonic()

    def _tell(self, guest: str, event: Event) -> None:
        self._events.append((guest, event))
        self._news.set()

    def _follow(self, look: Look) -> bool:
        """False if a guest changed meanwhile, and needs another look."""
        self._hear()
        earlier = self._book.crashes
        states = look()
        # A state can arrive before the events that led to it. Judged then, one crash could get two ids.
        time.sleep(EVENT_LAG_SECONDS)
        changing = self._hear()
        self._book.see(states, changing)
        crashes = self._book.crashes
        for crash in set(crashes).difference(earlier):
            log.warning("guest %s  crashed (%s)", crash.guest, crash.kind.value)
        excess = f"Over {MOST_CRASHES} guests have crashed. Only the first {MOST_CRASHES} are reported."
        trouble = excess if len(crashes) > MOST_CRASHES else ""
        self._latest = Guests(True, crashes[:MOST_CRASHES], trouble), time.monotonic()
        return not changing

    def _hear(self) -> set[str]:
        self._news.clear()
        events = [self._events.popleft() for _ in range(len(self._events))]
        for guest, event in events:
            self._book.hear(guest, event)
        return {guest for guest, _ in events}
