"""Following each request to its end. An evacuation is a one-way message, so nothing tells us."""

from collections import Counter

from hacontroller.core.calls.call import Failure
from hacontroller.core.calls.reads import ListGuests, ReadTrace
from hacontroller.core.calls.writes import Evacuate
from hacontroller.core.guests import landing, progress, retries
from hacontroller.core.guests import records as guests
from hacontroller.core.guests.preflight import CHECKS_AT_ONCE
from hacontroller.core.model.evacuation import Abandoned, Evacuation
from hacontroller.core.model.facts import Stage
from hacontroller.core.model.margins import ROUTINE_AGE
from hacontroller.core.model.reasons import MAY_HAVE_STARTED, Reason
from hacontroller.core.model.states import GuestState, HostState
from hacontroller.core.safety import ended as proofs
from hacontroller.core.safety.ended import Ended, prove_ended
from hacontroller.core.safety.traced import Traced, last_call_at, trace_of
from hacontroller.core.world import Step, Steps, Wait, World
from hacontroller.errors import NotSent, Refused

_POLL_SECONDS = {GuestState.SENT: 5, GuestState.REBUILDING: 10, GuestState.STALLED: 30}


def track_guests(world: World) -> Steps:
    in_flight = world.records.in_flight.values()
    if not in_flight:
        return
    fenced = (host for host in world.records.troubled_hosts.values() if host.state is HostState.FENCED)
    last_fencing = max((world.evidence.moment(host.since) for host in fenced), default=0)
    reads = Counter(e.source for e in in_flight if world.evidence.is_running(ReadTrace, e.guest))
    polled: Counter[str] = Counter()
    plain: list[Evacuation] = []

    def track(world: World, evacuation: Evacuation) -> Steps:
        is_plain = progress.is_plain(world, evacuation)
        polled[evacuation.source] += is_plain or progress.is_failing(world, evacuation)
        # A fencing is news only for a guest whose request we have not found yet.
        news_at = 0 if evacuation.destination else last_fencing
        for step in progress.follow(world, evacuation) if is_plain else _trace(world, evacuation, news_at):
            reads[evacuation.source] += isinstance(step.call, ReadTrace)
            if not isinstance(step.call, ReadTrace) or reads[evacuation.source] <= CHECKS_AT_ONCE:
                yield step
        plain.extend([evacuation] if is_plain else ())

    yield from world.each(in_flight, track)
    yield from progress.look_at_the_landed(world, plain)
    for source, count in (+polled).items():
        yield from progress.poll(world, source, count)


def _trace(world: World, evacuation: Evacuation, news_at: float) -> Steps:
    evidence, attempt = world.evidence, evacuation.requests.attempt
    if attempt is None or evidence.is_running(Evacuate, evacuation.guest):
        return
    call = evidence.last_write(Evacuate, evacuation.guest, attempt.at)
    if isinstance(call, Failure) and isinstance(call.error, NotSent):
        yield retries.try_again(
            world,
            evacuation,
            Reason("not-sent", f"The evacuate call was not sent: {call.error}."),
            used=False,
        )
        return
    if isinstance(call, Failure) and isinstance(call.error, Refused):
        yield retries.after_refusal(world, evacuation, call.error)
        return
    after = max(evidence.moment(attempt.at), last_call_at(world, evacuation.guest))
    answer = evidence.read(ReadTrace, evacuation.guest, max_age=ROUTINE_AGE, after=after)
    guest = answer.value.guest if answer else None
    has_landed = guest is not None and guest.host != evacuation.source
    every = (
        2 if has_landed and evacuation.state is not GuestState.STALLED else _POLL_SECONDS[evacuation.state]
    )
    if not has_landed:
        news_at = max(
            news_at, _ended_at(world, evacuation, after, was_busy=guest is None or bool(guest.task_state))
        )
    yield from world.ask(trace_of(evacuation), every, max(after, news_at))
    if answer and guest:
        traced = Traced(evacuation, answer, guest)
        yield from landing.landed(world, traced) if has_landed else _under_way(world, traced)
    elif answer:
        yield guests.skip_deleted(world, evacuation, answer.value)
    elif cause := evidence.trouble(ReadTrace, evacuation.guest):
        yield from retries.watch(
            world, evacuation, Wait("guest-unread", f"Nova does not show the guest: {cause}")
        )


def _ended_at(world: World, evacuation: Evacuation, after: float, was_busy: bool) -> float:
    """The time of the source's list, if it shows an end that the guest's own trace does not."""
    listing = world.evidence.read(ListGuests, evacuation.source, max_age=ROUTINE_AGE, after=after)
    if listing is None:
        return 0
    listed = next((guest for guest in listing.value if guest.id == evacuation.guest), None)
    return listing.asked_at if listed is None or (was_busy and listed.task_state is None) else 0


def _under_way(world: World, traced: Traced) -> Steps:
    """A migration record cannot stand for a request: the conductor fills in the oldest open one."""
    evacuation, holders = traced.evacuation, proofs.holders(traced)
    latest = traced.requests[-1] if traced.requests else None
    if latest and holders:
        begun_on = latest.destination if latest.destination in holders else None
        destination = begun_on or evacuation.destination or min(holders)
        if news := progress.note_destination(world, evacuation, destination, has_begun=bool(begun_on)):
            yield news
            return
    ended = prove_ended(world, traced)
    if isinstance(ended, Ended):
        yield from _send_again(world, traced, ended, sorted(holders))
    elif ended.code == MAY_HAVE_STARTED:
        yield from world.explain(evacuation, ended, GuestState.STALLED)
    else:
        yield from retries.watch(world, evacuation, ended)


def _send_again(world: World, traced: Traced, ended: Ended, holders: list[str]) -> Steps:
    evacuation, names = retries.settled(world, traced.evacuation, ended), " and ".join(holders)
    latest = ended.requests[-1] if ended.requests else None
    dead = [
        host for name in holders if (host := world.records.hosts.get(name)) and host.state is HostState.FENCED
    ]
    if latest is None:
        yield retries.try_again(
            world, evacuation, Reason("call-lost", "The evacuate call never reached Nova.")
        )
    elif dead:
        queued = latest.destination is None or len(ended.requests) > 1
        left = [Abandoned(host.name, latest.id, world.now, host.absence.since, queued) for host in dead]
        cause = Reason("destination-fenced", f"Destination {names} was fenced.")
        yield retries.try_again(
            world, retries.settled(world, traced.evacuation, ended, left), cause, at_once=True
        )
    elif latest.stage is Stage.QUEUED:
        if retries.is_overdue(world, evacuation):
            yield retries.try_again(
                world,
                evacuation,
                Reason("request-lost", "The evacuation request never reached nova-conductor."),
            )
    elif holders:
        yield _after_a_live_holder(world, traced, evacuation, names)
    else:
        yield retries.after_failure(world, evacuation, latest)


def _after_a_live_holder(world: World, traced: Traced, evacuation: Evacuation, name: str) -> Step:
    if proofs.has_rebooted(world, traced):
        cause = Reason("destination-rebooted", f"Destination {name} rebooted during the rebuild.")
        return retries.try_again(world, evacuation, cause, at_once=True)
    return retries.try_again(
        world,
        evacuation,
        Reason("recalled", f"The evacuation request was taken back from the RabbitMQ queue of {name}."),
    )
