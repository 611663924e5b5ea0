"""Which guests are ready to go, and waking those that wait for capacity."""

from dataclasses import replace
from functools import cached_property

from hacontroller.core.calls.call import CLOUD
from hacontroller.core.calls.reads import ReadCapacity, ReadGroups, ReadTrace
from hacontroller.core.guests import retries
from hacontroller.core.guests.preflight import Sender
from hacontroller.core.guests.turns import Turns, free_slots
from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.reasons import MARKING_DOWN, Reason
from hacontroller.core.model.records import Incident
from hacontroller.core.model.states import GuestState
from hacontroller.core.placement import destinations, exclusion, priorities
from hacontroller.core.placement.capacity import Capacity
from hacontroller.core.safety.cut_off import Proof, prove_fenced
from hacontroller.core.safety.evacuation import EVACUATE_FROM
from hacontroller.core.world import Steps, Wait, World

_CAPACITY_POLL_SECONDS = 10


class Clearance:
    """Whether the guests of an incident can go now. What holds for all incidents is worked out once."""

    def __init__(self, world: World) -> None:
        self._world = world

    @cached_property
    def doubtful(self) -> list[str]:
        return destinations.awaiting_verdict(self._world)

    @cached_property
    def _deaf(self) -> list[str]:
        return destinations.without_nova_compute(self._world)

    def of(self, incident: Incident) -> Proof | Wait:
        proof = prove_fenced(self._world, incident.host)
        if isinstance(proof, Wait):
            return proof
        return EVACUATE_FROM.objection(self._world, proof.host) or self._destinations_wait(incident) or proof

    def _destinations_wait(self, incident: Incident) -> Wait | None:
        now = self._world.now
        if self.doubtful and now - (incident.doubt_since or now) < destinations.VERDICT_SECONDS:
            message = (
                f"{self.doubtful[0]} may be dead too. Waiting until that is known, so that no guest is sent "
                "there."
            )
            return Wait("verdict-awaited", message)
        if self._deaf:
            message = (
                f"{self._deaf[0]} has stopped reporting to Nova. Waiting until Nova no longer schedules to "
                "that host."
            )
            return Wait("destination-silent", message)
        return None


def wake_waiting_guests(world: World) -> Steps:
    if waiting := [e for e in world.records.open_evacuations.values() if e.state is GuestState.WAITING]:
        yield from world.ask(ReadCapacity(CLOUD), _CAPACITY_POLL_SECONDS)
        capacity = Capacity(world)
        yield from world.each(waiting, lambda world, evacuation: _wake(world, evacuation, capacity))


def _wake(world: World, evacuation: Evacuation, capacity: Capacity) -> Steps:
    retry = evacuation.retry
    if retry.not_before and retries.is_due(world, evacuation):
        yield world.move(
            evacuation,
            GuestState.PENDING,
            Reason("ready", "The wait is over, and the evacuation is tried again."),
        )
    elif retry.needs_capacity and capacity.asked_at >= world.evidence.moment(evacuation.since):
        places = capacity.places(evacuation.profile.resources)
        if retry.places_seen is not None and places > retry.places_seen:
            ready = replace(evacuation, retry=replace(retry, not_before=0))
            yield world.move(
                ready, GuestState.PENDING, Reason("ready", "A host has capacity for the guest now.")
            )
        elif places != retry.places_seen:
            yield world.amend(replace(evacuation, retry=replace(retry, places_seen=places)))


def send_guests(world: World) -> Steps:
    evacuations = world.records.open_evacuations.values()
    unsent = [e for e in evacuations if e.state in (GuestState.PENDING, GuestState.HELD)]
    if not unsent:
        return
    yield from world.ask(ReadGroups(CLOUD), every=60)
    yield from priorities.list_failing_hosts(world)
    clearance = Clearance(world)
    verdicts = {
        name: _verdict_on(world, clearance, name) for name in dict.fromkeys(e.incident for e in unsent)
    }
    proofs = {name: proof for name, proof in verdicts.items() if proof and not isinstance(proof, Wait)}
    moving = [
        evacuation for evacuation in world.records.in_flight.values() if _takes_a_slot(world, evacuation)
    ]
    sender, slots = Sender(world, moving), free_slots(world, moving)
    clear = [evacuation for evacuation in unsent if evacuation.incident in proofs]
    stuck = {evacuation.guest: evacuation for evacuation in clear if _is_stuck(world, evacuation)}
    yield from world.each(stuck.values(), lambda _, evacuation: sender.check(evacuation))
    ready = [e for e in clear if e.guest not in stuck and retries.is_due(world, e)]
    marking = any(isinstance(wait, Wait) and wait.code == MARKING_DOWN for wait in verdicts.values())
    if (ready or marking) and slots > 0:
        yield from world.ask(ReadCapacity(CLOUD), every=2, after=exclusion.last_change_at(world))
    # With no free slot, the guests are only told now and then why they wait.
    is_worth_a_look = slots > 0 or world.evidence.news is None
    if ready and is_worth_a_look and not priorities.a_list_is_awaited(world) and exclusion.is_in_place(world):
        yield from Turns(world, sender, proofs, ready, moving).take()


def _verdict_on(world: World, clearance: Clearance, incident_id: str) -> Proof | Wait | None:
    """A bug here is met again by the incident's own decision, which raises the alert."""
    incident = world.records.incidents.get(incident_id)
    if (
        incident is None
        or world.records.host_of(incident) is None
        or world.evidence.is_backing_off(incident.key)
    ):
        return None
    return clearance.of(incident)


def _is_stuck(world: World, evacuation: Evacuation) -> bool:
    """It keeps being looked at, and holds nobody up."""
    return evacuation.state is GuestState.HELD or bool(world.evidence.trouble(ReadTrace, evacuation.guest))


def _takes_a_slot(world: World, evacuation: Evacuation) -> bool:
    """A request that is stalled, or lies with a silent host, is no load on Nova and delays nobody."""
    destination = world.records.troubled_hosts.get(evacuation.destination or "")
    parked = destination is not None and destinations.may_be_dead(world, destination)
    on_its_way = evacuation.state in (GuestState.SENT, GuestState.REBUILDING)
    return on_its_way and not parked and not world.evidence.is_backing_off(evacuation.key)
