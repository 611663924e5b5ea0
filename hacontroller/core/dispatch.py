"""Whose turn it is: slots, priorities, and guests that wait for room."""

from collections import Counter

from hacontroller.core import incidents, priorities, selection, signs
from hacontroller.core.calls import CLOUD, ReadGroups, ReadRoom, ReadTrace
from hacontroller.core.last_look import Sender
from hacontroller.core.model.policy import LOOKS_AT_ONCE
from hacontroller.core.model.records import Evacuation, Host
from hacontroller.core.model.states import GuestState, HostState
from hacontroller.core.room import Room
from hacontroller.core.world import Step, Steps, World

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
    yield from priorities.list_failing_hosts(world)
    sources = {incident: _source_if_clear(world, incident) for incident in {e.incident for e in unsent}}
    moving = [evacuation for evacuation in evacuations if _takes_a_slot(world, evacuation)]
    sender = Sender(world, moving)
    clear = [(evacuation, source) for evacuation in unsent if (source := sources[evacuation.incident])]
    queue = []
    for evacuation, source in clear:
        if _is_stuck(world, evacuation):
            yield from sender.look_and_send(evacuation, source, may_send=False)
        else:
            queue.append((evacuation, source))
    if queue and len(moving) < world.policy.max_in_flight:
        yield from world.ask(ReadRoom(CLOUD), every=2)
        if not priorities.a_list_is_awaited(world):
            yield from _take_turns(world, sender, queue, moving)


def _take_turns(
    world: World, sender: Sender, queue: list[tuple[Evacuation, Host]], moving: list[Evacuation]
) -> Steps:
    """A guest goes only when none of a higher priority is ready or still on its way, from any host."""
    expected = priorities.expected_guests(world)
    ranks = priorities.priorities_of(world, expected)
    ready = (ranks[evacuation.key] for evacuation in (*moving, *(pair[0] for pair in queue)))
    # A guest with no priority of its own holds nobody back before its host is even fenced.
    highest = max([*ready, *filter(None, map(selection.priority_of, expected))])
    slots = world.policy.max_in_flight - len(moving)
    looks: Counter[str] = Counter()
    for evacuation, source in sorted(queue, key=lambda pair: not pair[0].restart_group):
        if slots <= 0:
            return
        its_turn = ranks[evacuation.key] == highest and world.now >= evacuation.not_before
        if not its_turn or looks[source.name] >= LOOKS_AT_ONCE:
            continue
        if wait := sender.wait_for_group(evacuation):
            yield from world.explain(evacuation, wait)
        else:
            steps = list(sender.look_and_send(evacuation, source, may_send=True))
            yield from steps
            slots -= 1
            looks[source.name] += not any(step.writes for step in steps)


def _is_stuck(world: World, evacuation: Evacuation) -> bool:
    """It keeps being looked at, and holds nobody up."""
    return evacuation.state is GuestState.HELD or bool(world.view.calls.trouble(ReadTrace, evacuation.guest))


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
