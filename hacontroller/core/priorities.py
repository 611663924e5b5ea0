"""Which guests go first, across all failed hosts."""

from collections.abc import Iterable

from hacontroller.core import selection, signs
from hacontroller.core.calls import ListGuests
from hacontroller.core.model.facts import Guest
from hacontroller.core.model.records import Host
from hacontroller.core.model.states import SILENT, HostState
from hacontroller.core.world import Steps, World

_LIST_SECONDS = 2  # the most that others wait for the list of a host that has just failed


def priorities_of(world: World, expected: Iterable[Guest] = ()) -> dict[str, int]:
    """A restart group takes the priority of its highest member, even once that one has landed."""
    evacuations = world.records.open_evacuations.values()
    members = [(selection.restart_group_of(guest), selection.priority_of(guest)) for guest in expected]
    for incident in {evacuation.incident for evacuation in evacuations}:
        members += ((e.restart_group, e.priority) for e in world.records.evacuations_of(incident))
    groups = dict(sorted(member for member in members if member[0]))
    return {e.key: groups.get(e.restart_group, e.priority) for e in evacuations}


def expected_guests(world: World) -> list[Guest]:
    """Those of hosts that are about to be fenced. Guests of a lower priority must not take their room."""
    listings = (world.view.calls.answer(ListGuests, host.name, host.since - 60) for host in _failing(world))
    return [guest for listing in listings if listing for guest in listing.value]


def list_failing_hosts(world: World) -> Steps:
    for host in _failing(world):
        if service := world.view.reports.services.get(host.name):
            yield from world.ask(ListGuests(host.name, service), every=60)


def a_list_is_awaited(world: World) -> bool:
    """A host that failed a moment ago may have guests of a higher priority."""
    calls = world.view.calls
    return any(
        host.state is HostState.FENCED
        and 0 <= world.now - host.since < _LIST_SECONDS
        and not calls.outcome(ListGuests, host.name, host.since)
        for host in world.records.troubled_hosts.values()
    ) or any(
        calls.outcome(ListGuests, host.name, world.now - 60) is None
        and world.now - host.since < 2 * _LIST_SECONDS
        for host in _failing(world)
    )


def _failing(world: World) -> list[Host]:
    """For as long as a verdict takes when the fence device works."""
    seconds = world.policy.silence_seconds + world.policy.report_interval
    return [
        host
        for host in world.records.troubled_hosts.values()
        if host.state in SILENT
        and world.now - world.view.missing_since.get(host.name, 0) < seconds
        and signs.may_be_dead(world, host)
    ]
