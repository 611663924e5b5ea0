"""Sending guests: a last look at each, then the intent, then the call."""

from hacontroller.core import guests, incidents, signs
from hacontroller.core.calls import Evacuate, ReadTrace
from hacontroller.core.facts import Guest, Landing, Request, Trace
from hacontroller.core.guards import sending
from hacontroller.core.policy import FRESH_SECONDS, Storage
from hacontroller.core.records import PAUSE_KEY, Attempt, Evacuation, Host, incident_key
from hacontroller.core.states import UNSENT, GuestState, HostState
from hacontroller.core.world import Step, Steps, Wait, World

_HELD_POLL_SECONDS = 10
_LOOKS_AT_ONCE = 4  # for one host; with more they all end late, and so does the first call


def send_guests(world: World) -> Steps:
    evacuations = world.records.open_evacuations.values()
    calls = world.view.calls
    slots = world.policy.max_in_flight - sum(_takes_a_slot(world, evacuation) for evacuation in evacuations)
    unsent: dict[str, list[Evacuation]] = {}
    for evacuation in evacuations:
        if evacuation.state in UNSENT and world.now >= evacuation.not_before:
            unsent.setdefault(evacuation.incident, []).append(evacuation)
    for incident_id, waiting in unsent.items():
        source = _source_if_clear(world, incident_id)
        looks = 0
        for evacuation in waiting:
            if source is None or slots <= 0 or looks >= _LOOKS_AT_ONCE:
                break
            steps = list(_look_and_send(world, evacuation, source))
            yield from steps
            if evacuation.state is GuestState.PENDING and not calls.trouble(ReadTrace, evacuation.guest):
                slots -= 1
                looks += not any(step.writes for step in steps)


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


def _look_and_send(world: World, evacuation: Evacuation, source: Host) -> Steps:
    calls = world.view.calls
    since = world.seen_since(max(source.since, evacuation.attempt.at if evacuation.attempt else 0))
    trace = calls.answer(ReadTrace, evacuation.guest, since)
    if trace and world.now - trace.answered_at <= FRESH_SECONDS:
        yield from _decide(world, evacuation, source, trace.value)
        return
    every = _HELD_POLL_SECONDS if evacuation.state is GuestState.HELD else 0
    yield from world.ask(ReadTrace(evacuation.guest, evacuation.known_requests), every, since)
    if cause := calls.trouble(ReadTrace, evacuation.guest):
        yield from world.explain(
            evacuation, Wait(f"it is not sent unseen, and Nova does not show it: {cause}")
        )


def _decide(world: World, evacuation: Evacuation, source: Host, trace: Trace) -> Steps:
    guest = trace.guest
    requests = [request for request in trace.requests if request.id not in evacuation.known_requests]
    if guest is None:
        yield world.move(evacuation, GuestState.SKIPPED, "its owner has deleted it")
    elif wait := sending.guest_would_be_revived(guest):
        yield from world.explain(evacuation, wait, GuestState.SKIPPED)
    elif evacuation.state is GuestState.HELD:
        if not sending.guest_may_run_elsewhere(guest):
            yield world.move(evacuation, GuestState.PENDING, "it is no longer being moved")
    elif guest.host != source.name:
        yield _follow(world, evacuation, guest, f"Nova has it on {guest.host} already")
    elif wait := sending.request_is_under_way(requests, trace, guest):
        yield _follow(world, evacuation, guest, wait.reason)
    elif wait := sending.guest_may_run_elsewhere(guest):
        yield from world.explain(evacuation, wait, GuestState.HELD)
    elif wait := sending.disk_would_be_lost(world, guest):
        yield from world.explain(evacuation, wait, GuestState.SKIPPED)
    elif not world.view.calls.is_running(Evacuate, guest.id):
        yield _send(world, evacuation, source, guest, requests, trace)


def _follow(world: World, evacuation: Evacuation, guest: Guest, reason: str) -> Step:
    """Track a request that we have no intent for: someone else's, or one whose record was lost."""
    left = guest.host != evacuation.source
    lands_running = evacuation.wants_running if left else guest.vm_state != "stopped"
    attempt = Attempt(world.now, (evacuation.source,), lands_running)
    return world.move(evacuation, GuestState.SENT, reason, attempt=attempt, destination=None)


def _send(
    world: World, evacuation: Evacuation, source: Host, guest: Guest, settled: list[Request], trace: Trace
) -> Step:
    asked = guests.asked_to_run(guest)
    attempts = evacuation.attempts + 1
    intent = world.moved(
        evacuation,
        GuestState.SENT,
        f"asking Nova to evacuate it; attempt {attempts} of {world.policy.max_attempts}",
        attempts=attempts,
        attempt=Attempt(world.now, tuple(sorted(trace.allocated_on)), guest.vm_state != "stopped"),
        destination=None,
        known_requests=(*evacuation.known_requests, *(request.id for request in settled)),
        wants_running=evacuation.wants_running if asked is None else asked,
    )
    relies_on = (source.key, incident_key(evacuation.incident), PAUSE_KEY)
    return Step((intent,), Evacuate(guest.id, landing_for(world, guest)), relies_on)


def landing_for(world: World, guest: Guest) -> Landing:
    """Left to itself, a destination that cannot see the disk builds an empty one and reports success."""
    checked = guest.has_ephemeral_disk and world.policy.ephemeral_storage is Storage.SHARED
    return Landing.DISK_CHECKED if checked else Landing.AS_IT_WAS
