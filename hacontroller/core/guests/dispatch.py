"""Whose turn it is: slots, priorities, and guests that wait for capacity."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from hacontroller.core.calls.call import CLOUD
from hacontroller.core.calls.reads import ReadCapacity, ReadGroups, ReadTrace
from hacontroller.core.guests import retries
from hacontroller.core.guests.preflight import CHECKS_AT_ONCE, Sender
from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.reasons import BUG, Reason
from hacontroller.core.model.records import Incident
from hacontroller.core.model.states import GuestState
from hacontroller.core.placement import destinations, exclusion, priorities
from hacontroller.core.placement.capacity import Capacity
from hacontroller.core.safety.cut_off import Proof, prove_fenced
from hacontroller.core.safety.evacuation import EVACUATE_FROM
from hacontroller.core.world import Steps, Wait, World

_CAPACITY_POLL_SECONDS = 10
_TELL_SECONDS = 5  # a wait for its turn that is shorter than this is not worth a write
_OUTRANKED = Wait("outranked", "Guests with a higher priority go first.")
_NO_SLOT = Wait("no-slot", "As many guests are on their way as max_in_flight allows.")


def clearance(world: World, incident: Incident) -> Proof | Wait:
    """Whether the guests of this incident can go now."""
    proof = prove_fenced(world, incident.host)
    if isinstance(proof, Wait):
        return proof
    return EVACUATE_FROM.objection(world, proof.host) or destinations_are_known(world, incident) or proof


def destinations_are_known(world: World, incident: Incident) -> Wait | None:
    doubtful = destinations.awaiting_verdict(world)
    if doubtful and world.now - (incident.doubt_since or world.now) < destinations.VERDICT_SECONDS:
        return Wait(
            "verdict-awaited", f"Waiting for the verdict on {doubtful[0]}, so that no guest is sent there."
        )
    if deaf := destinations.without_nova_compute(world):
        message = f"{deaf[0]} has stopped reporting. Waiting until Nova no longer schedules to it."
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
        yield world.move(evacuation, GuestState.PENDING, Reason("ready", "It is time for another try."))
    elif retry.needs_capacity and capacity.asked_at >= world.evidence.moment(evacuation.since):
        places = capacity.places(evacuation.profile.resources)
        if retry.places_seen is not None and places > retry.places_seen:
            ready = replace(evacuation, retry=replace(retry, not_before=0))
            yield world.move(ready, GuestState.PENDING, Reason("ready", "There is capacity now."))
        elif places != retry.places_seen:
            yield world.amend(replace(evacuation, retry=replace(retry, places_seen=places)))


def send_guests(world: World) -> Steps:
    evacuations = world.records.open_evacuations.values()
    unsent = [e for e in evacuations if e.state in (GuestState.PENDING, GuestState.HELD)]
    if not unsent:
        return
    yield from world.ask(ReadGroups(CLOUD), every=60)
    yield from priorities.list_failing_hosts(world)
    proofs = {name: proof for name in {e.incident for e in unsent} if (proof := _proof_for(world, name))}
    moving = [evacuation for evacuation in evacuations if _takes_a_slot(world, evacuation)]
    sender = Sender(world, moving)
    clear = [evacuation for evacuation in unsent if evacuation.incident in proofs]
    yield from world.each((e for e in clear if _is_stuck(world, e)), lambda _, e: sender.check(e))
    ready = [e for e in clear if not _is_stuck(world, e) and retries.is_due(world, e)]
    if ready and len(moving) < world.policy.max_in_flight:
        yield from world.ask(ReadCapacity(CLOUD), every=2)
    if ready and not priorities.a_list_is_awaited(world) and exclusion.is_in_place(world):
        yield from _Turns(world, sender, proofs, ready, moving).take()


class _Turns:
    """A guest goes only when none that ranks before it is ready or on its way, from any host."""

    def __init__(
        self,
        world: World,
        sender: Sender,
        proofs: Mapping[str, Proof],
        ready: list[Evacuation],
        moving: list[Evacuation],
    ) -> None:
        self._world, self._sender, self._proofs = world, sender, proofs
        self._queue = priorities.in_turn(ready, moving)
        self._slots = world.policy.max_in_flight - len(moving)
        self._checks: Counter[str] = Counter()
        expected = list(priorities.expected_profiles(world))
        incidents = {evacuation.incident for evacuation in world.records.open_evacuations.values()}
        known = (e.profile for name in incidents for e in world.records.evacuations_of(name))
        self._ranks = priorities.Ranks(world.policy, [*expected, *known])
        free = (e for e in ready if not sender.wait_for_group(e))
        # A guest with no priority of its own holds nobody back before its host is even fenced.
        ahead = [e.profile for e in (*moving, *free) if not priorities.has_failed(e) and e.code != BUG]
        self._ahead = set(
            map(self._ranks.of, [*ahead, *(profile for profile in expected if profile.priority)])
        )

    def take(self) -> Steps:
        return self._world.each(self._queue, self._take_one)

    def _take_one(self, world: World, evacuation: Evacuation) -> Steps:
        rank = self._ranks.of(evacuation.profile)
        if any(other.is_before(rank) for other in self._ahead):
            wait = _OUTRANKED
        elif self._slots <= 0:
            wait = _NO_SLOT
        elif group := self._sender.wait_for_group(evacuation):
            yield from world.explain(evacuation, group)
            return
        else:
            if self._checks[evacuation.source] < CHECKS_AT_ONCE:
                steps = list(self._sender.check(evacuation, self._proofs[evacuation.incident]))
                self._slots -= 1
                self._checks[evacuation.source] += not any(step.writes for step in steps)
                yield from steps
            return
        if world.now - evacuation.since >= _TELL_SECONDS:
            yield from world.explain(evacuation, wait)


def _proof_for(world: World, incident_id: str) -> Proof | None:
    """A bug here is met again by the incident's own decision, which raises the alert."""
    incident = world.records.incidents.get(incident_id)
    if (
        incident is None
        or world.records.host_of(incident) is None
        or world.evidence.is_backing_off(incident.key)
    ):
        return None
    proof = clearance(world, incident)
    return None if isinstance(proof, Wait) else proof


def _is_stuck(world: World, evacuation: Evacuation) -> bool:
    """It keeps being looked at, and holds nobody up."""
    return evacuation.state is GuestState.HELD or bool(world.evidence.trouble(ReadTrace, evacuation.guest))


def _takes_a_slot(world: World, evacuation: Evacuation) -> bool:
    """A request that is stalled, or lies with a silent host, is no load on Nova and delays nobody."""
    destination = world.records.troubled_hosts.get(evacuation.destination or "")
    parked = destination is not None and destinations.may_be_dead(world, destination)
    on_its_way = evacuation.state in (GuestState.SENT, GuestState.REBUILDING)
    return on_its_way and not parked and not world.evidence.is_backing_off(evacuation.key)
