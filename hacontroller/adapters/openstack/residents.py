"""Finds the guests of a host by calls that go to its own cell alone, for use while another cell hangs."""

from hacontroller.adapters.openstack import calls, replies
from hacontroller.adapters.openstack.errors import unless_deleted
from hacontroller.adapters.openstack.hosts import Spellings
from hacontroller.adapters.openstack.session import OpenStackSession, Reply
from hacontroller.core.model.facts import Guest
from hacontroller.errors import Unavailable


def guests_among(
    session: OpenStackSession, consumers: frozenset[str], host: str, names: Spellings
) -> list[Guest]:
    """A guest can lack an allocation, so Placement's consumers alone prove nothing.

    Nova adds up the memory of all the host's guests, and each has some. So none is missing if ours add up
    to the same. The sum is read before and after, or a guest that moves could stand in for a missing one.
    """
    before = _memory_on(session, host)
    shown = (_show(session, consumer) for consumer in sorted(consumers))
    own = [(guest, memory) for guest, memory in filter(None, shown) if names.same_host(guest.host, host)]
    if not before == sum(memory for _, memory in own) == _memory_on(session, host):
        raise Unavailable(f"One of Nova's cells hangs, and Placement does not show every guest of {host}")
    return [guest for guest, _ in own]


def _memory_on(session: OpenStackSession, host: str) -> int:
    return session.read(calls.host_usage(host), lambda reply: replies.memory_of_guests(reply.body))


def _show(session: OpenStackSession, consumer: str) -> tuple[Guest, int] | None:
    """None for a consumer that is a migration, or a guest that is gone."""
    return unless_deleted(consumer, lambda: session.read(calls.server(consumer), _guest_and_memory))


def _guest_and_memory(reply: Reply) -> tuple[Guest, int]:
    row = reply.body["server"]
    return replies.guest(row), replies.expect(int, row["flavor"]["ram"])
