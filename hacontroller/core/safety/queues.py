"""What a fenced host's queue holds. The host acts on every message there when it boots."""

from collections.abc import Iterator

from hacontroller.core.calls.call import Answer
from hacontroller.core.calls.reads import FindUnansweredStart, ListOpenEvacuations, Peek, ReadHistory
from hacontroller.core.calls.writes import Recall
from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.facts import Message, Queue
from hacontroller.core.model.host import Host, Verb
from hacontroller.core.model.margins import ANY_AGE, HOST_CONTENTS_AGE, MESSAGE_AGE
from hacontroller.core.model.states import IN_FLIGHT, GuestState, HostState
from hacontroller.core.safety.elsewhere import was_not_migrated_since, was_not_rebuilt_elsewhere
from hacontroller.core.safety.traced import Traced, holder_of_overtaken
from hacontroller.core.world import World

REBUILD = "rebuild_instance"
_ROLLBACK = "rollback_live_migration_at_destination"  # it deletes a directory that the guest may use by now
# These bring a guest to the host. While it has this task, it still waits for the message.
_AWAITED_IN = {
    "unshelve_instance": "unshelving",
    "prep_resize": "resize_prep",
    "finish_revert_resize": "resize_reverting",
}


def is_readable(world: World, host: Host) -> bool:
    return is_within_reach(world, host) and not world.evidence.trouble(Peek, host.name)


def is_within_reach(world: World, host: Host) -> bool:
    """A queue that RabbitMQ has dropped looks just like a wrong transport_url, so both count as none."""
    last = world.evidence.read(Peek, host.name, max_age=ANY_AGE, after=world.evidence.moment(host.fencing.at))
    return world.evidence.can_recall and (last is None or last.value.exists)


def is_said_to_be_purged(host: Host) -> bool:
    order = host.ordered(Verb.READMIT)
    return order is not None and order.queue_purged


def moved_guests(world: World, host: Host) -> list[Evacuation]:
    """Those that have left it, once no more are on their way."""
    evacuations = world.records.evacuations_in_absence(host)
    if any(each.state is GuestState.PENDING or each.state in IN_FLIGHT for each in evacuations):
        return []
    return [each for each in evacuations if each.destination]


def unrecorded_guests(world: World, host: Host) -> list[str] | None:
    """Those that Nova has evacuated from it, and whose leaving no record of this absence covers."""
    evidence, records = world.evidence, world.records
    after = evidence.moment(host.fencing.at)
    answer = evidence.read(ListOpenEvacuations, host.name, max_age=HOST_CONTENTS_AGE, after=after)
    if answer is None:
        return None
    evacuations = records.evacuations_in_absence(host)
    recorded = {each.guest for each in evacuations if each.incident == host.incident or each.destination}
    return sorted(set(answer.value) - recorded)


def guests_on_record(world: World, host: Host) -> set[str]:
    """Its own, and those of which we know that a request was left with it in this absence."""
    records = world.records
    left = (
        each
        for each in records.with_abandoned.values()
        if any(r.host == host.name and records.is_current(r) for r in each.requests.abandoned)
    )
    return {each.guest for each in (*records.evacuations_in_absence(host), *left)}


def leaks(world: World, traced: Traced) -> list[str]:
    """The hosts on which its allocation may be freed. `POWER_ON` finds an unrecorded request by it."""
    if holder_of_overtaken(world, traced) or was_not_rebuilt_elsewhere(world, traced):
        return []
    if traced.guest.is_being_moved or was_not_migrated_since(world, traced):  # only this shows its other copy
        return []
    hosts, unknown, guest = world.records.hosts, world.records.unreadable_hosts, traced.guest
    return [
        name
        for name in sorted(traced.trace.allocated_on - {guest.host, traced.evacuation.source} - unknown)
        if name not in hosts
        or hosts[name].absence.since is None
        or guest.id in guests_on_record(world, hosts[name])
    ]


def emptied_at(world: World, host: Host) -> float:
    """Until a guest has left, its owner can put a start for it in the queue."""
    return max((world.evidence.moment(each.since) for each in moved_guests(world, host)), default=0)


def unchecked_guests(world: World, host: Host) -> Iterator[tuple[Evacuation, bool | None]]:
    """Each guest with no start on record, and whether Nova shows one. Unless the queue shows that."""
    may_have_taken_it = host.blocklisting is not None and host.name in world.evidence.beating
    for each in () if is_readable(world, host) and not may_have_taken_it else moved_guests(world, host):
        on_record = (r for r in each.requests.abandoned if r.host == host.name and not r.request)
        if not any(map(world.records.is_current, on_record)):
            after = world.evidence.moment(each.since)
            answer = world.evidence.read(FindUnansweredStart, each.guest, max_age=ANY_AGE, after=after)
            yield each, answer.value if answer else None


def changed_at(world: World, host: Host) -> float:
    """The last time that we know its queue to have changed."""
    evidence = world.evidence
    recall = evidence.last_write(Recall, host.name)
    moments = [host.since if host.state is HostState.FENCED else 0, host.fencing.at, emptied_at(world, host)]
    moments += (request.at for _, request in world.records.queued_on(host.name))
    return max(*map(evidence.moment, moments), recall.answered_at if recall else 0)


def queue_of(world: World, host: Host, max_age: float) -> Answer[Queue] | None:
    return world.evidence.read(Peek, host.name, max_age=max_age, after=changed_at(world, host))


def is_stale(world: World, host: Host, message: Message) -> bool | None:
    """Whether its guest has moved on. None while we do not know."""
    is_a_confirmation = message.method.startswith("confirm_")  # the old host's half of a resize
    for evacuation in world.records.open_evacuations.values():
        if evacuation.guest == message.guest and not is_a_confirmation:
            return evacuation.source != host.name or evacuation.has_been_sent
    after = max(world.evidence.moment(host.fencing.at), emptied_at(world, host))
    history = world.evidence.read(ReadHistory, message.guest, max_age=MESSAGE_AGE, after=after)
    if history is None:
        return None
    guest = history.value.guest
    if guest is None:
        return message.method == REBUILD
    if is_a_confirmation and guest.vm_state == "resized":
        return False
    if guest.task_state and guest.task_state == _AWAITED_IN.get(message.method):
        return False
    return guest.host != host.name and (bool(history.value.requests) or message.method == _ROLLBACK)


def how_to_clear(world: World, host: Host) -> str:
    if is_readable(world, host):
        return "Waiting until hacontroller has cleared the queue of old requests."
    # A purge would spare the messages that the dead host's connection still holds.
    verb = "Fix" if world.evidence.can_recall else "Set"
    return (
        f"{verb} transport_url, or delete the queue compute.{host.name}, and compute-alt.{host.name} if "
        f"there is one, and run `hacontroller host readmit --queue-purged {host.name}`."
    )
