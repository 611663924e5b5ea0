"""Taking stale requests off a host's queue, before it boots and acts on them."""

from dataclasses import replace

from hacontroller.core import retries
from hacontroller.core.calls import Answer, Peek, ReadHistory, Recall
from hacontroller.core.guards import orders, sending
from hacontroller.core.model.facts import Message, Queue
from hacontroller.core.model.records import PAUSE_KEY, Evacuation, Host
from hacontroller.core.model.states import IN_FLIGHT, GuestState, HostState
from hacontroller.core.world import Step, Steps, World

REBUILD = "rebuild_instance"


def recall_requests(world: World) -> Steps:
    cleared: dict[str, Evacuation] = {}
    for host in world.records.troubled_hosts.values():
        if host.state is HostState.FENCED and world.view.can_recall:
            yield from _clean(world, host)
        _note_cleared(world, host, cleared)
    yield from (Step((evacuation,)) for evacuation in cleared.values())
    if world.view.can_recall:
        yield from _recall_overdue(world)


def queue_of(world: World, host: Host) -> Answer[Queue] | None:
    """As it was read after everything that we know to have changed it."""
    return world.view.calls.answer(Peek, host.name, _changed_at(world, host))


def is_stale(world: World, host: Host, message: Message) -> bool | None:
    """Whether its guest has moved on. None while we do not know."""
    if message.method.startswith("confirm_"):  # the source's half of a resize, which is rightly here
        return False
    for evacuation in world.records.open_evacuations.values():
        if evacuation.guest == message.guest:
            return evacuation.source != host.name or evacuation.state in IN_FLIGHT
    history = world.view.calls.answer(ReadHistory, message.guest, world.seen_since(host.since))
    if history is None:
        return None
    guest = history.value.guest
    if guest is None:
        return message.method == REBUILD
    return guest.host != host.name and bool(history.value.requests)


def _changed_at(world: World, host: Host) -> float:
    recall = world.view.calls.outcome(Recall, host.name)
    left_at = (request.at for _, request in world.records.queued_on(host.name))
    return max(world.seen_since(max([host.since, *left_at])), recall.answered_at if recall else 0)


def _clean(world: World, host: Host) -> Steps:
    """Each reading counts as a delivery on a quorum queue, so it is read no oftener than it must be."""
    queue = queue_of(world, host)
    every = 3600 if not queue or not queue.value.consumers else 20 if queue.value.messages else 5
    if not world.view.calls.is_running(Recall, host.name):
        yield from world.ask(Peek(host.name), every, _changed_at(world, host))
    messages = queue.value.messages if queue else ()
    verdicts = {message: is_stale(world, host, message) for message in messages}
    for guest in dict.fromkeys(message.guest for message, stale in verdicts.items() if not stale):
        yield from world.ask(ReadHistory(guest), every=30, since=world.seen_since(host.since))
    yield from _recall(world, host.name, [message for message, stale in verdicts.items() if stale])


def _note_cleared(world: World, host: Host, cleared: dict[str, Evacuation]) -> None:
    is_off = not sending.destination_may_run_it(world, [host.name])
    queue = queue_of(world, host) if host.state is HostState.FENCED else None
    for evacuation, request in world.records.queued_on(host.name):
        # A message that the dead host's connection holds comes back only when the broker drops it.
        gone = (
            queue
            and not queue.value.consumers
            and all(m.guest != evacuation.guest for m in queue.value.messages)
        )
        # A host that is up may have read a rebuild before the purge, so mending must see what came of it.
        purged = host.order and host.order.queue_purged and (is_off or not request.request)
        if gone or purged:
            cleared[evacuation.key] = unqueued(world, cleared.get(evacuation.key, evacuation), request.host)


def unqueued(world: World, evacuation: Evacuation, host: str) -> Evacuation:
    left = tuple(replace(r, queued=False) if r.host == host else r for r in evacuation.abandoned)
    return world.amended(evacuation, abandoned=left)


def _recall_overdue(world: World) -> Steps:
    """From a destination that is not fenced, and has not begun."""
    overdue: dict[str, dict[str, Evacuation]] = {}
    for evacuation in world.records.open_evacuations.values():
        host = world.records.hosts.get(evacuation.destination or "")
        stalled = evacuation.state is GuestState.STALLED and retries.is_overdue(world, evacuation)
        if stalled and host and host.state is not HostState.FENCED:
            overdue.setdefault(host.name, {})[evacuation.guest] = evacuation
    for name, by_guest in overdue.items():
        since = world.seen_since(max(evacuation.since for evacuation in by_guest.values()))
        yield from world.ask(Peek(name), every=60, since=since)
        queue = world.view.calls.answer(Peek, name, since)
        if queue and not world.view.calls.outcome(Recall, name, queue.asked_at):
            yield from _recall(
                world, name, [m for m in queue.value.messages if m.method == REBUILD and m.guest in by_guest]
            )


def _recall(world: World, host: str, messages: list[Message]) -> Steps:
    if messages and not orders.paused(world) and world.view.calls.is_due(Recall, host, world.now, every=1):
        yield Step(call=Recall(host, tuple(messages)), relies_on=(PAUSE_KEY,))
