"""Whose turn it is: slots, priorities, and guests that wait for room."""

from collections import Counter

from hacontroller.core import incidents, signs
from hacontroller.core.calls import CLOUD, ListGuests, ReadGroups, ReadRoom, ReadTrace
from hacontroller.core.last_look import Sender
from hacontroller.core.records import Evacuation, Host
from hacontroller.core.room import Room
from hacontroller.core.states import GuestState, HostState
from hacontroller.core.world import Step, Steps, World

_LOOKS_AT_ONCE = 4  # for one host; with more they all end late, and so does the first call
_ROOM_POLL_SECONDS = 10


def wake_waiting_guests(world: World) -> Steps:
    waiting = [e for e in world.records.open_evacuations.values() if e.state is GuestState.WAITING]
    if not waiting:
        return
    yield from world.ask(ReadRoom(CLOUD), _ROOM_POLL_SECONDS)
    room = Room(world)
    for evacuation in waiting:
        seen = evacuation.places_seen
        if 0 < evacuation.not_before <= world.now:
            yield world.move(evacuation, GuestState.PENDING, "it is time for another try")
        elif (
            evacuation.waits_for_room
            and room.is_known
            and room.asked_at >= world.seen_since(evacuation.since)
        ):
            places = room.places(evacuation.resources)
            if seen is not None and places > seen:
                yield world.move(evacuation, GuestState.PENDING, "there is room now", not_before=0)
            elif places != seen:
                yield Step((world.amended(evacuation, places_seen=places),))


def send_guests(world: World) -> Steps:
    evacuations = list(world.records.open_evacuations.values())
    unsent = [e for e in evacuations if e.state in (GuestState.PENDING, GuestState.HELD)]
    if not unsent:
        return
    yield from world.ask(ReadGroups(CLOUD), every=60)
    sources = {incident: _source_if_clear(world, incident) for incident in {e.incident for e in unsent}}
    moving = [evacuation for evacuation in evacuations if _takes_a_slot(world, evacuation)]
    sender = Sender(world, moving)
    clear = [(evacuation, source) for evacuation in unsent if (source := sources[evacuation.incident])]
    queue = [(evacuation, source) for evacuation, source in clear if not _is_stuck(world, evacuation)]
    for evacuation, source in clear:
        if _is_stuck(world, evacuation):
            yield from sender.look_and_send(evacuation, source, may_send=False)
    if queue and not _a_list_is_awaited(world):
        yield from world.ask(ReadRoom(CLOUD), every=1)
        yield from _take_turns(world, sender, queue, moving)


def _take_turns(
    world: World, sender: Sender, queue: list[tuple[Evacuation, Host]], moving: list[Evacuation]
) -> Steps:
    """A guest goes only when none of a higher priority is ready or still on its way, from any host."""
    priorities = priorities_of(world)
    highest = max(priorities[evacuation.key] for evacuation in (*moving, *(pair[0] for pair in queue)))
    slots = world.policy.max_in_flight - len(moving)
    looks: Counter[str] = Counter()
    for evacuation, source in sorted(queue, key=lambda pair: not pair[0].restart_group):
        its_turn = priorities[evacuation.key] == highest and world.now >= evacuation.not_before
        if not its_turn or slots <= 0 or looks[source.name] >= _LOOKS_AT_ONCE:
            continue
        if wait := sender.wait_for_group(evacuation):
            yield from world.explain(evacuation, wait)
        else:
            steps = list(sender.look_and_send(evacuation, source, may_send=True))
            yield from steps
            slots -= 1
            looks[source.name] += not any(step.writes for step in steps)


def priorities_of(world: World) -> dict[str, int]:
    """A restart group takes the priority of its highest member, even once that one has landed."""
    evacuations = world.records.open_evacuations.values()
    groups: dict[str, int] = {}
    for incident in {evacuation.incident for evacuation in evacuations}:
        for member in world.records.evacuations_of(incident):
            if member.restart_group:
                groups[member.restart_group] = max(
                    member.priority, groups.get(member.restart_group, member.priority)
                )
    return {e.key: groups.get(e.restart_group, e.priority) for e in evacuations}


def _is_stuck(world: World, evacuation: Evacuation) -> bool:
    """It keeps being looked at, and holds nobody up."""
    return evacuation.state is GuestState.HELD or bool(world.view.calls.trouble(ReadTrace, evacuation.guest))


def _a_list_is_awaited(world: World) -> bool:
    """A host that was fenced a moment ago may have guests of a higher priority."""
    return any(
        host.state is HostState.FENCED
        and 0 <= world.now - host.since < 2
        and not world.view.calls.outcome(ListGuests, host.name, host.since)
        for host in world.records.troubled_hosts.values()
    )


def _takes_a_slot(world: World, evacuation: Evacuation) -> bool:
    """A request that is stalled, or lies with a silent host, is no load on Nova and delays nobody."""
    destination = world.records.troubled_hosts.get(evacuation.destination or "")
    parked = destination is not None and signs.may_be_dead(world, destination)
    return evacuation.state in (GuestState.SENT, GuestState.REBUILDING) and not parked


def _source_if_clear(world: World, incident_id: str) -> Host | None:
    incident = world.records.incidents.get(incident_id)
    host = incident and incidents.current_host(world, incident)
    if incident and host and host.state is HostState.FENCED:
        return None if incidents.reason_to_hold(world, incident, host) else host
    return None
