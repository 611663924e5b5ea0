"""Reads one queue, and removes messages from it, without ever publishing one.

We take every message as one consumer, acknowledge those to be removed, and close the channel. RabbitMQ
then puts the rest back at the head, just as it does if we die. The obvious ways reorder a quorum queue:
a rejected message goes to its tail, and messages taken one by one go behind any that were returned
earlier. Being a consumer also tells any other reader that the queue is not as empty as it looks.

Each taking costs the messages in a quorum queue one delivery, so it must first fit the queue's `Allowance`.
"""

import contextlib
import logging
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from amqp.exceptions import NotFound

from hacontroller.adapters.rabbit.allowance import Allowance
from hacontroller.adapters.rabbit.envelope import read_message
from hacontroller.core.calls.ports import LastCheck
from hacontroller.core.model.facts import Message, Queue
from hacontroller.errors import Unavailable

MAX_MESSAGES = 1000  # a quorum queue gives one consumer 2,000 at most
_ACKS_AT_ONCE = 16  # beyond 32 a channel holds acks for a quorum queue back, and closing it drops them
_POLL_SECONDS = 0.01
_LOST = (
    "%s lost %d of its messages while it was read. If they did not expire, its delivery limit is %d or less. "
    "Lift that limit, or give it as rabbit_quorum_delivery_limit in transport_url."
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Taken:
    channel: Any
    messages: dict[int, Message | None]  # by delivery tag, oldest first
    consumers: int  # other than us
    acknowledged: list[int] = field(default_factory=list)


class RabbitQueue:
    """Every wait here ends when the connection is cut at its deadline."""

    def __init__(self, connection: Any, name: str, new_allowance: Callable[[], Allowance]) -> None:
        self._connection = connection
        self._name = name
        self._new_allowance = new_allowance
        self._control = connection.channel()

    def exists(self) -> bool:
        try:
            self._counts()
        except NotFound:
            return False
        return True

    def peek(self) -> Queue:
        with self._take() as taken:
            # A publisher that lost its connection may have sent a message twice.
            listed = {each.id: each for each in taken.messages.values() if each}
            return Queue(tuple(listed.values()), taken.consumers)

    def recall(self, message_ids: Collection[str], last_check: LastCheck) -> frozenset[str]:
        with self._take() as taken:
            named = {tag: each.id for tag, each in taken.messages.items() if each and each.id in message_ids}
            if not named:
                return frozenset()
            last_check()
            taken.acknowledged.extend(named)
            self._acknowledge(taken.channel, list(named))
        return self._surely_gone(frozenset(named.values()), kept=len(taken.messages) - len(named))

    def _surely_gone(self, acknowledged: frozenset[str], kept: int) -> frozenset[str]:
        """An ack has no reply, and is lost if the queue's leader changes. Only the queue's state counts."""
        if kept and self._counts() == (kept, 0):
            return acknowledged  # which spares the others a second delivery
        after = self.peek()
        return frozenset() if after.consumers else acknowledged - {each.id for each in after.messages}

    def _acknowledge(self, channel: Any, tags: list[int]) -> None:
        for start in range(0, len(tags), _ACKS_AT_ONCE):
            for tag in tags[start : start + _ACKS_AT_ONCE]:
                channel.basic_ack(tag)
            channel.basic_get(self._name)  # finds nothing, and is answered only after the acks before it

    @contextlib.contextmanager
    def _take(self) -> Iterator[_Taken]:
        allowance = self._new_allowance()
        ready, consumers = self._counts()
        if ready > MAX_MESSAGES:
            raise Unavailable(
                f"{self._name} holds {ready:,} messages, and at most {MAX_MESSAGES:,} can be read in order. "
                "Find out why, and empty the queue with rabbitmqctl purge_queue."
            )
        if not ready:
            self._confirm_empty(allowance, consumers)
            yield _Taken(None, {}, consumers)
            return
        allowance.spend()
        channel = self._connection.channel()
        try:
            delivered = self._receive(channel, ready)
            taken = _Taken(channel, {each.delivery_tag: _read(each) for each in delivered}, consumers)
            yield taken
        finally:
            channel.close()
        left, others = self._wait_until_returned(consumers)
        used = max(map(_deliveries, delivered))
        saw_all = not consumers and left <= len(delivered)
        allowance.note_returned(used, exact=saw_all or any(map(_came_back_uncounted, delivered)))
        if used > 1 and not others and (lost := len(delivered) - len(taken.acknowledged) - left) > 0:
            log.warning(_LOST, self._name, lost, used - 1)

    def _confirm_empty(self, allowance: Allowance, consumers: int) -> None:
        """A quorum queue that has no leader counts as empty, but cannot answer a get."""
        channel = self._connection.channel()
        try:
            newcomer = channel.basic_get(self._name)
        finally:
            channel.close()
        if newcomer:
            allowance.note_returned(_deliveries(newcomer), exact=False)
            raise Unavailable(f"{self._name} changed while it was being read")
        allowance.note_empty(consumers)

    def _receive(self, channel: Any, count: int) -> list[Any]:
        delivered: list[Any] = []
        channel.basic_qos(0, 2 * MAX_MESSAGES, False)
        channel.basic_consume(self._name, callback=delivered.append)
        while len(delivered) < count:
            self._connection.drain_events()
        return list(delivered)

    def _wait_until_returned(self, other_consumers: int) -> tuple[int, int]:
        """A quorum queue learns of a closed channel a moment later. A newcomer uses up the deadline."""
        while (counts := self._counts())[1] > other_consumers:
            time.sleep(_POLL_SECONDS)
        return counts

    def _counts(self) -> tuple[int, int]:
        _, ready, consumers = self._control.queue_declare(self._name, passive=True)
        return ready, consumers


def _read(delivered: Any) -> Message | None:
    return read_message(delivered.body, (delivered.headers or {}).get("compression"))


def _came_back_uncounted(delivered: Any) -> bool:
    """Which shows a classic queue."""
    return bool(delivered.delivery_info["redelivered"]) and _deliveries(delivered) == 1


def _deliveries(delivered: Any) -> int:
    """With this one. A classic queue does not count them."""
    earlier = (delivered.headers or {}).get("x-delivery-count")
    return 1 + (max(earlier, 0) if isinstance(earlier, int) else 0)
