"""How many more times a queue may be read before RabbitMQ would drop a message.

A quorum queue counts each return of a message, however it is returned, and drops the message past the
queue's delivery limit. A message shows its count only to a reader that has taken it, and then it is too
late. So the highest count in each queue is stored, and is raised before the messages are taken. A reader
that dies, or takes over, then errs on the side of reading less.
"""

import json
import threading
from contextlib import suppress
from typing import Protocol

from hacontroller.errors import Unavailable
from hacontroller.ports import Entry

DEFAULT_LIMIT = 20  # from RabbitMQ 4.0. Before, there is none.


class DeliveryCounts(Protocol):
    """One value for each queue. Raises Unavailable."""

    def read(self, key: str) -> Entry | None: ...

    def replace(self, key: str, value: bytes | None, revision: int) -> int | None:
        """Write or delete it if it still has this revision, where 0 is absent. Returns the new one."""


class CountsInMemory:
    """Forgotten with the process, so not for a controller."""

    def __init__(self) -> None:
        self._entries: dict[str, Entry] = {}
        self._revision = 0
        self._lock = threading.Lock()

    def read(self, key: str) -> Entry | None:
        return self._entries.get(key)

    def replace(self, key: str, value: bytes | None, revision: int) -> int | None:
        with self._lock:
            if revision != (self._entries[key].revision if key in self._entries else 0):
                return None
            self._revision += 1
            self._entries.pop(key, None)
            if value is not None:
                self._entries[key] = Entry(value, self._revision)
            return self._revision


def delivery_limit(told: int, broker_version: str) -> int | None:
    """AMQP does not show a queue's limit, so it is what the URL says or else the broker's default."""
    if told:
        return told if told > 0 else None
    return None if broker_version.startswith("3.") else DEFAULT_LIMIT


class Allowance:
    """For one reading of one queue, made before its messages are counted. With no limit it is idle."""

    def __init__(self, counts: DeliveryCounts, cell: str, queue: str, limit: int | None) -> None:
        self._counts, self._key, self._queue, self._limit = counts, f"{cell}/{queue}", queue, limit
        self._used, self._reading, self._revision = 0, False, 0
        self._load()

    def spend(self) -> None:
        """Raises Unavailable unless the messages may be taken once more."""
        if self._limit is None:
            return
        # The last fifth is for the host, and for deliveries that we could not count.
        if self._used >= self._limit - self._limit // 5:
            raise Unavailable(
                f"{self._queue} is no longer read, since RabbitMQ drops a message after {self._limit} "
                "readings. Remove the queue's delivery-limit and set rabbit_quorum_delivery_limit=-1 in "
                "transport_url, or purge the queue."
            )
        if not self._store(self._used + 1, reading=True):
            raise Unavailable(f"{self._queue} is being read by another call")

    def note_returned(self, used: int, exact: bool) -> None:
        """An exact count replaces our guess. So a classic queue, which counts nothing, stays at 1."""
        if self._limit is not None:
            with suppress(Unavailable):  # what `spend` stored will do
                if not self._store(used if exact else max(used, self._used), reading=False):
                    self._load()
                    self._store(max(used, self._used), self._reading)

    def note_empty(self, consumers: int) -> None:
        """A consumer is the host, which has then been given the messages, unless one of us is reading."""
        if self._revision and not (consumers and self._reading):
            with suppress(Unavailable):
                self._counts.replace(self._key, None, self._revision)

    def _load(self) -> None:
        if self._limit is None:
            return
        entry = self._counts.read(self._key)
        self._used, self._reading = (_decode(entry.value) or (self._limit, True)) if entry else (0, False)
        self._revision = entry.revision if entry else 0

    def _store(self, used: int, reading: bool) -> bool:
        value = json.dumps({"format": 1, "used": used, "reading": reading}).encode()
        revision = self._counts.replace(self._key, value, self._revision)
        if revision is not None:
            self._used, self._reading, self._revision = used, reading, revision
        return revision is not None


def _decode(value: bytes) -> tuple[int, bool] | None:
    with suppress(ValueError, RecursionError):
        match json.loads(value):
            case {"format": 1, "used": int(used), "reading": bool(reading)} if used >= 0:
                return used, reading
    return None
