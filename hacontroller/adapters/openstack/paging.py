"""Follows Nova's lists by marker or offset. The URLs in its links are often wrong behind a proxy."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

from hacontroller.adapters.openstack.replies import Row, expect, rows
from hacontroller.adapters.openstack.session import Call, OpenStackSession, Reply
from hacontroller.errors import Unavailable

T = TypeVar("T")


@dataclass(frozen=True)
class ListShape:
    rows_key: str
    marker_key: str
    links_key: str | None  # None where only an empty page marks the end


SERVERS = ListShape("servers", "id", "servers_links")
ACTIONS = ListShape("instanceActions", "request_id", "links")
MIGRATIONS = ListShape("migrations", "uuid", "migrations_links")
# Nova drops hypervisors that have no service from a full page, and then omits the link to the next.
HYPERVISORS = ListShape("hypervisors", "id", None)
# The same happens when it drops the second record of a resize between cells.
RESIZES = ListShape("migrations", "uuid", None)


def pages(
    session: OpenStackSession, first: Call, shape: ListShape, parse: Callable[[Row], T]
) -> Iterator[list[T]]:
    return pages_with_replies(session, first, shape, lambda row, _: parse(row))


def pages_with_replies(
    session: OpenStackSession, first: Call, shape: ListShape, parse: Callable[[Row, Reply], T]
) -> Iterator[list[T]]:
    """For rows that need their reply's headers."""
    call = first
    markers: set[str] = set()
    while True:
        page, marker = session.read(call, lambda reply: _page(reply, shape, parse))
        yield page
        if marker is None:
            return
        if marker in markers:
            raise Unavailable(f"Nova's pages of {first.path} repeat without end")
        markers.add(marker)
        call = replace(first, query={**first.query, "marker": marker})


def rows_by_offset(
    session: OpenStackSession, first: Call, rows_key: str, parse: Callable[[Row], T]
) -> tuple[T, ...]:
    """For a list that has neither markers nor links, where only an empty page marks the end."""
    found: dict[str, T] = {}
    offset = 0
    while page := session.read(
        replace(first, query={**first.query, "offset": str(offset)}),
        lambda reply: {expect(str, row["id"]): parse(row) for row in rows(reply.body, rows_key)},
    ):
        if page.keys() <= found.keys():
            raise Unavailable(f"Nova's pages of {first.path} repeat without end")
        found |= page
        offset += len(page)
    return tuple(found.values())


def _page(reply: Reply, shape: ListShape, parse: Callable[[Row, Reply], T]) -> tuple[list[T], str | None]:
    body = reply.body
    found = rows(body, shape.rows_key)
    more = shape.links_key is None or any(link["rel"] == "next" for link in body.get(shape.links_key, ()))
    marker = expect(str, found[-1][shape.marker_key]) if found and more else None
    return [parse(row, reply) for row in found], marker
