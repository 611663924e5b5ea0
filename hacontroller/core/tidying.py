"""What a returning host still has: guests that did not move, and room held for those that did."""

from hacontroller.core import guests
from hacontroller.core.calls import ListConsumers, ListGuests, ReadHistory, SetAllocation
from hacontroller.core.model.facts import Guest, Service
from hacontroller.core.model.policy import FRESH_SECONDS
from hacontroller.core.model.records import Evacuation, Host, evacuation_key
from hacontroller.core.model.states import GuestState
from hacontroller.core.world import Step, Steps, World


def to_start(world: World, host: Host, guest: Guest) -> Evacuation | None:
    incident = world.records.incident_of(host)
    if incident is None:
        return None
    if any(evacuation.guest == guest.id for evacuation in world.records.open_evacuations.values()):
        return None
    key = evacuation_key(incident.id, guest.id)
    if not world.records.has(key):
        worth_a_look = guest.vm_state == "active" or host.absent_since is not None
        return guests.new_evacuation(world, incident, guest, GuestState.STAYING) if worth_a_look else None
    record = world.records.by_key.get(key)
    if (
        isinstance(record, Evacuation)
        and record.state in (GuestState.FAILED, GuestState.SKIPPED)
        and not record.leave_alone
    ):
        return world.moved(record, GuestState.STAYING, f"{host.name} is back")
    return None


def note_running_guests(world: World, host: Host, service: Service, since: float) -> Steps:
    """After a reboot, before nova-compute finds them off and has Nova record them as stopped."""
    yield from world.ask(ListGuests(host.name, service), every=3600, since=since)
    listing = world.view.calls.answer(ListGuests, host.name, since)
    for guest in listing.value if listing else ():
        if staying := to_start(world, host, guest):
            yield Step((staying,))


def free_leaks(world: World, host: Host, service: Service, since: float, own: set[str]) -> Steps:
    """Room held for guests that were evacuated, and live elsewhere. An empty step means "not done yet"."""
    calls = world.view.calls
    yield from world.ask(ListConsumers(host.name, service), every=3600, since=since)
    consumers = calls.answer(ListConsumers, host.name, since)
    if consumers is None:
        yield Step()
    for guest_id in sorted(consumers.value - own) if consumers else ():
        looked_since = max(since, guests.last_nudged_at(world, guest_id))
        history = calls.answer(ReadHistory, guest_id, looked_since)
        trace = history.value if history else None
        guest = trace.guest if trace else None
        leaked = (
            trace and guest and trace.requests and host.name in trace.allocated_on and guest.host != host.name
        )
        if history is None or (leaked and world.now - history.answered_at > FRESH_SECONDS):
            yield from world.ask(ReadHistory(guest_id), every=5, since=looked_since)
        elif leaked and guest and not guest.task_state:
            yield from guests.nudge(world, SetAllocation(guest_id, host.name, {}), every=2)
        if history is None or (leaked and guest and not guest.task_state):
            yield Step()
