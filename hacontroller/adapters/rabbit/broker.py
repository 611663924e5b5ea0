"""The Broker port, on the RabbitMQ of each cell."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future, wait
from functools import partial
from itertools import takewhile
from typing import Any, TypeVar

from hacontroller.adapters.rabbit.allowance import Allowance, CountsInMemory, DeliveryCounts, delivery_limit
from hacontroller.adapters.rabbit.link import Link, Survey, Unreachable, version_of
from hacontroller.adapters.rabbit.queue import RabbitQueue
from hacontroller.adapters.rabbit.url import Cell, parse_transport_url
from hacontroller.core.calls.ports import LastCheck
from hacontroller.core.model.facts import Queue
from hacontroller.errors import Unavailable, UserError
from hacontroller.text import plain
from hafence.background import begin

T = TypeVar("T")

TIMEOUT_SECONDS = 10
_TOPICS = ("compute", "compute-alt")  # Nova 34 has the second, for the steps of migrations and resizes
_GRACE_SECONDS = 1  # for a cell to report its own timeout, which names the node


class RabbitBroker:
    """Safe to call from many threads. Raises UserError for a bad URL, and connects only when called."""

    def __init__(
        self,
        transport_urls: Sequence[str],
        timeout: float = TIMEOUT_SECONDS,
        counts: DeliveryCounts | None = None,
    ) -> None:
        try:
            cells = dict.fromkeys(map(parse_transport_url, transport_urls))
        except ValueError as error:
            raise UserError(f'"transport_url" {error}') from None
        self._links = [Link(cell, timeout) for cell in cells]
        self._timeout = timeout
        self._counts = counts or CountsInMemory()

    def verify(self) -> set[str]:
        """Returns their versions. Raises UserError for a URL turned down, Unavailable for a cell down."""
        return self.survey().versions

    def survey(self) -> Survey:
        """As `verify`, and it also names each node that fails while its cell works."""
        outcomes = self._in_every_cell(Link.verify)
        errors = [error for each in outcomes if (error := each.exception())]
        if errors:
            wrong = [error for error in errors if not isinstance(error, Unavailable)]
            raise wrong[0] if wrong else Unavailable("; ".join(map(str, errors)))
        cells = [each.result() for each in outcomes]
        failures = [failure for cell in cells for failure in cell.failures]
        return Survey({version for cell in cells for version in cell.versions}, failures)

    def peek(self, host: str) -> Queue:
        """An empty queue in one cell says nothing of the host's queue in a cell that cannot be reached."""
        found, down = self._on_queue(host, RabbitQueue.peek)
        if down:
            raise Unavailable(down)
        messages = tuple(message for queue in found for message in queue.messages)
        return Queue(messages, sum(queue.consumers for queue in found), exists=bool(found))

    def recall(self, host: str, message_ids: Collection[str], last_check: LastCheck) -> frozenset[str]:
        """Reports nothing while the queue has a consumer, which may have been given what we missed."""
        removed, down = self._on_queue(host, lambda queue: queue.recall(message_ids, last_check))
        if down and not removed:
            raise Unavailable(down)
        return frozenset().union(*removed)

    def _on_queue(self, host: str, act: Callable[[RabbitQueue], T]) -> tuple[list[T], str]:
        """Asks every cell, since a host may have changed cells. Also says which could not be reached."""

        def visit(link: Link) -> list[T]:
            with link.open() as connection:
                queues = (self._queue(link.cell, connection, f"{topic}.{host}") for topic in _TOPICS)
                return [act(queue) for queue in takewhile(RabbitQueue.exists, queues)]

        found, down = [], []
        for outcome in self._in_every_cell(visit):
            try:
                found += outcome.result()
            except Unreachable as error:
                down.append(str(error))
        return found, "; ".join(down)

    def _queue(self, cell: Cell, connection: Any, name: str) -> RabbitQueue:
        limit = delivery_limit(cell.delivery_limit, version_of(connection))
        return RabbitQueue(connection, name, partial(Allowance, self._counts, cell.identity, name, limit))

    def _in_every_cell(self, act: Callable[[Link], T]) -> "list[Future[T]]":
        """All at once, so that a dead cell does not use up the time in which another may act."""
        outcomes = [begin(act, link) for link in self._links]
        wait(outcomes, self._timeout + _GRACE_SECONDS)
        return [
            each if each.done() else self._overdue(link)
            for link, each in zip(self._links, outcomes, strict=True)
        ]

    def _overdue(self, link: Link) -> "Future[T]":
        """Nothing cuts a name lookup short. Its connection would be cut as soon as it was made."""
        late: Future[T] = Future()
        cause = f"RabbitMQ at {plain(link.cell.label)} gave no answer within {self._timeout:g} s"
        late.set_exception(Unavailable(cause))
        return late
