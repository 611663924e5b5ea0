"""What a fenced host's queue holds. The host acts on every message there when it boots."""

from hacontroller.core.calls.call import Answer
from hacontroller.core.calls.reads import Peek, ReadHistory
from hacontroller.core.calls.writes import Recall
from hacontroller.core.model.facts import Message, Queue
from hacontroller.core.model.host import Host
from hacontroller.core.model.margins import MESSAGE_AGE
from hacontroller.core.model.states import IN_FLIGHT, HostState
from hacontroller.core.world import World

REBUILD = "rebuild_instance"


def changed_at(world: World, host: Host) -> float:
    """The last time that we know its queue to have changed."""
    evidence = world.evidence
    recall = evidence.last_write(Recall, host.name)
    moments = [host.since if host.state is HostState.FENCED else host.fencing.at]
    moments += (request.at for _, request in world.records.queued_on(host.name))
    return max(*map(evidence.moment, moments), recall.answered_at if recall else 0)


def queue_of(world: World, host: Host, max_age: float) -> Answer[Queue] | None:
    return world.evidence.read(Peek, host.name, max_age=max_age, after=changed_at(world, host))


def is_stale(world: World, host: Host, message: Message) -> bool | None:
    """Whether its guest has moved on. None while we do not know."""
    if message.method.startswith("confirm_"):  # the source's half of a resize, which is rightly here
        return False
    for evacuation in world.records.open_evacuations.values():
        if evacuation.guest == message.guest:
            return evacuation.source != host.name or evacuation.state in IN_FLIGHT
    fenced_at = world.evidence.moment(host.fencing.at)
    history = world.evidence.read(ReadHistory, message.guest, max_age=MESSAGE_AGE, after=fenced_at)
    if history is None:
        return None
    guest = history.value.guest
    if guest is None:
        return message.method == REBUILD
    return guest.host != host.name and bool(history.value.requests)
