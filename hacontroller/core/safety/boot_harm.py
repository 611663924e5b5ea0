"""Promise 1: the conditions under which a fenced host's boot can harm no guest."""

from collections.abc import Iterator
from dataclasses import replace

from hacontroller.core.calls.reads import (
    FindUnansweredStart,
    ListGuests,
    Peek,
    ReadHistory,
    ReadTrace,
)
from hacontroller.core.model.evacuation import EVACUATIONS, Evacuation
from hacontroller.core.model.host import Host
from hacontroller.core.model.margins import (
    ANY_AGE,
    QUEUE_AGE,
    ROUTINE_AGE,
)
from hacontroller.core.model.reasons import (
    GUEST_UNREAD,
    GUEST_UNRECORDED,
    MIGRATING,
    REBUILT_ELSEWHERE,
    WAS_MIGRATING,
)
from hacontroller.core.model.states import GuestState, HostState
from hacontroller.core.safety import elsewhere, holds, queues, signs
from hacontroller.core.safety.gate import unknown
from hacontroller.core.safety.off_proof import prove_still_off
from hacontroller.core.world import Wait, World

_MAY_RUN_ELSEWHERE = (MIGRATING, WAS_MIGRATING, REBUILT_ELSEWHERE)


def no_guest_is_moving(world: World, host: Host) -> Wait | None:
    """A booting nova-compute closes open evacuations, frees their capacity, and reads its queue."""
    stale = {evacuation.guest for evacuation, _ in world.records.queued_on(host.name)}
    for evacuation in world.records.in_flight.values():
        involved = (evacuation.source, *(request.host for request in evacuation.requests.abandoned))
        if host.name in involved or evacuation.guest in stale:
            return Wait("guests-moving", "Its boot could harm guests that are still being evacuated.")
    for evacuation, holder in _live_rebuilds(world):
        if evacuation.source == host.name != holder and (
            wait := _other_host_is_off(world, evacuation, holder)
        ):
            return wait
    # It may resume such a guest as it boots, beside the copy on the migration's destination.
    listing = world.evidence.read(ListGuests, host.name, max_age=ROUTINE_AGE)
    listed = {guest.id for guest in listing.value if guest.is_being_moved} if listing else set()
    for evacuation in world.records.evacuations_of(host.incident or ""):
        is_known = evacuation.guest in listed or evacuation.code in _MAY_RUN_ELSEWHERE
        if is_known and evacuation.state in (GuestState.PENDING, GuestState.HELD):
            return Wait("guests-moving", f"{evacuation.subject} was being moved, and may run elsewhere.")
    return None


def no_guest_is_about_to_leave(world: World, host: Host) -> Wait | None:
    """Until it has, its owner can add a start to the queue, and it is not known whether it was migrating."""
    incident = world.records.incident_of(host)
    for evacuation in world.records.evacuations_in_absence(host):
        is_retried = incident and incident.id == evacuation.incident and incident.retries > evacuation.retries
        comes_back = evacuation.state is GuestState.CANCELLED and is_retried and not evacuation.leave_alone
        if comes_back or evacuation.state in (GuestState.PENDING, GuestState.HELD):
            return Wait("guests-moving", f"{evacuation.subject} is still to be evacuated.", brief=True)
    return None


def no_guest_may_arrive(world: World, host: Host) -> Wait | None:
    """It, or a live migration's source, may yet tell Nova that it has a guest, which could start there."""
    for evacuation in world.records.in_flight.values():
        if evacuation.destination == host.name:
            return Wait("guests-moving", f"{evacuation.subject} was sent to the host.", brief=True)
    if world.now >= signs.last_word_is_saved_by(world, host):
        return None
    awaited = Wait("guests-moving", "For two minutes, Nova may still record a guest as being on the host.")
    if _records_allow_a_late_word(world, host):
        return awaited
    incoming, unrecorded = signs.migrating_to(world, host.name), queues.unrecorded_guests(world, host)
    if incoming is None:
        unread = holds.migrations_unknown(world, host.name)
    elif unrecorded is None:
        unread = holds.evacuations_unknown(world, host.name)
    else:
        return awaited if incoming or unrecorded else None
    return replace(awaited, needs=unread.needs, brief=unread.brief)  # no alert, since the wait ends by itself


def _records_allow_a_late_word(world: World, host: Host) -> bool:
    """Every rebuild ends with that word, so it may also be about a guest that has left."""
    records = world.records
    was_sent_one = any(
        old.request and not old.queued and old.host == host.name and records.is_current(old)
        for evacuation in records.with_abandoned.values()
        for old in evacuation.requests.abandoned
    )
    were_lost = host.absence.service_before is None
    return was_sent_one or were_lost or any(each.destination for each in records.evacuations_in_absence(host))


def its_guests_have_records(world: World, host: Host) -> Wait | None:
    """The other rules judge its guests by their records."""
    saved_by = signs.last_word_is_saved_by(world, host)
    after = saved_by if world.now >= saved_by else signs.listed_from(world, host)
    listing = world.evidence.read(ListGuests, host.name, max_age=ANY_AGE, after=after)
    if listing is None:
        return holds.guests_unknown(world, host.name)
    latest = {each.guest: each for each in world.records.evacuations_in_absence(host)}
    if any(guest.id not in latest or latest[guest.id].destination for guest in listing.value):
        return Wait(GUEST_UNRECORDED, "Nova shows a guest on the host that has no record there yet.")
    return None


def no_migration_waits_for_it(world: World, host: Host) -> Wait | None:
    """A guest that was migrating to it can be evacuated only while it is off, and only after a wait."""
    for evacuation in world.records.open_evacuations.values():
        source = world.records.hosts.get(evacuation.source)
        is_next = evacuation.state is GuestState.PENDING or evacuation.code in (MIGRATING, WAS_MIGRATING)
        if not (is_next and source and source.state is HostState.FENCED and not source.is_cut_off):
            continue
        answer = world.evidence.read(ReadTrace, evacuation.guest, max_age=ANY_AGE)
        guest, migration = (answer.value.guest, answer.value.migration) if answer else (None, None)
        was_coming = migration is not None and migration.destination == host.name
        if guest and was_coming and not elsewhere.may_be_half_moved(guest):
            return Wait("guests-moving", f"{evacuation.subject} was migrating to it, and must leave first.")
    return None


def _live_rebuilds(world: World) -> Iterator[tuple[Evacuation, str]]:
    """Old ones with their holders. Each would succeed, while the guest's source may resume it at boot."""
    for evacuation in world.records.with_abandoned.values():
        if evacuation.state is not GuestState.DONE and evacuation.may_still_leave:
            queued = world.records.still_queued(evacuation)
            yield from ((evacuation, old.host) for old in queued if old.request and not old.copy_in_boot)


def _other_host_is_off(world: World, evacuation: Evacuation, other: str) -> Wait | None:
    if isinstance(proof := prove_still_off(world, other), Wait):
        message = f"{other} may be running, and both could start {evacuation.subject}."
        return Wait("guests-moving", message, needs=proof.needs)
    return None


def harm(world: World, host: Host) -> Wait | None:
    """One stale rebuild breaks a guest, which can be repaired. Two, or an owner's start, run it twice."""
    for evacuation, request in world.records.queued_on(host.name):
        if not request.request or any(
            r.host != host.name for r in world.records.queued_for(evacuation.guest)
        ):
            message = (
                f"An old evacuation request in the host's RabbitMQ queue could run {evacuation.subject} "
                f"twice. {queues.how_to_clear(world, host)}"
            )
            return Wait("stale-request", message, alert=True)
    for evacuation, holder in _live_rebuilds(world):
        source = evacuation.source
        if holder == host.name != source and (wait := _other_host_is_off(world, evacuation, source)):
            return wait
    return no_guest_is_moving(world, host)


def guests_records_are_readable(world: World, host: Host) -> Wait | None:
    if any(key.startswith(EVACUATIONS) for key in world.records.unreadable):
        message = "A guest's record cannot be read, and the host's boot could harm that guest."
        return Wait("record-unreadable", message, alert=True)
    return None


def no_stale_request_is_recorded(world: World, host: Host) -> Wait | None:
    if stale := world.records.queued_on(host.name):
        message = (
            "The host's RabbitMQ queue holds an old evacuation request that would harm "
            f"{stale[0][0].subject}. {queues.how_to_clear(world, host)}"
        )
        return Wait("stale-request", message, alert=not queues.is_readable(world, host))
    return None


def queue_is_accounted_for(world: World, host: Host) -> Wait | None:
    """If we did not see its service before our mark, the records of what its queue holds are lost too."""
    if (
        queues.is_within_reach(world, host)
        or host.absence.service_before
        or queues.is_said_to_be_purged(host)
    ):
        return None
    message = (
        "The host's RabbitMQ queue may hold old evacuation requests, whose records were lost. "
        f"{queues.how_to_clear(world, host)}"
    )
    return Wait("stale-request", message, alert=True)


def no_start_is_hidden(world: World, host: Host) -> Wait | None:
    """One that is found goes on its guest's record, and then `no_stale_request_is_recorded` objects."""
    for evacuation, has_one in queues.unchecked_guests(world, host):
        if has_one is not False:
            read = FindUnansweredStart(evacuation.guest)
            return unknown(world, read, GUEST_UNREAD, f"The instance actions of {evacuation.subject}")
    return None


def queue_is_clean(world: World, host: Host) -> Wait | None:
    """By the last look, however old. `queue_was_just_read` asks for a new one when all else is ready."""
    return _look_at_queue(world, host, ANY_AGE)


def queue_was_just_read(world: World, host: Host) -> Wait | None:
    return _look_at_queue(world, host, QUEUE_AGE)


def _look_at_queue(world: World, host: Host, max_age: float) -> Wait | None:
    evidence = world.evidence
    unreadable = evidence.trouble(Peek, host.name)
    if not evidence.can_recall or (unreadable and queues.is_said_to_be_purged(host)):
        return None
    queue = queues.queue_of(world, host, max_age)
    if queue is None or unreadable:
        return unknown(world, Peek(host.name), "queue-unread", f"The RabbitMQ queue of {host.name}")
    for message in queue.value.messages:
        stale = queues.is_stale(world, host, message)
        if stale is None:
            return unknown(world, ReadHistory(message.guest), GUEST_UNREAD, f"Guest {message.guest}")
        if stale:
            return Wait(
                "recalling", "Old evacuation requests are being removed from the host's RabbitMQ queue."
            )
    if queue.value.consumers:
        return Wait(
            "still-connected",
            "RabbitMQ has not dropped the host's connection yet, which may hold old evacuation requests.",
        )
    return None
