"""Changes that admins and Nova make to where guests are, and where they may go."""

from functools import partial

from hacontroller.core.model.facts import Aggregate
from hacontroller.sim.faults.saboteur import Saboteur
from hacontroller.sim.machines import Machine
from hacontroller.sim.nova_state import GuestRow
from hacontroller.sim.referee import STORAGE_KEY

_METADATA: tuple[dict[str, str], ...] = (
    {STORAGE_KEY: "local"},
    {STORAGE_KEY: "local"},
    {STORAGE_KEY: "local"},
    {STORAGE_KEY: "rebuild"},
    {"evacuable": "false"},
    {},
)


def aggregate_changes(saboteur: Saboteur) -> None:
    sim, host = saboteur.sim, saboteur.machine().name
    no_change = {STORAGE_KEY: sim.policy.ephemeral_storage.value}
    metadata = saboteur.dice.choice([each for each in _METADATA if each != no_change])
    sim.say(f"an admin puts {host} in an aggregate with {metadata}")
    sim.referee.old_aggregates.append((sim.timeline.now, sim.nova.aggregates))
    others = (aggregate for aggregate in sim.nova.aggregates if aggregate.name != host)
    sim.nova.aggregates = (*others, Aggregate(host, frozenset({host}), metadata))


def capacity_appears(saboteur: Saboteur) -> None:
    saboteur.sim.say("every host gains capacity")
    for machine in saboteur.sim.machines.values():
        machine.capacity += 2


def guest_fails_everywhere(saboteur: Saboteur) -> None:
    """As when its project's network or volumes are broken."""
    guests = list(saboteur.sim.nova.guests.values())
    project = saboteur.dice.choice(guests).project_id
    for guest in [guest for guest in guests if guest.project_id == project][:3]:
        begin, end = (partial(setattr, guest, "fails_spawn", fails) for fails in (True, False))
        saboteur.for_a_while(f"every rebuild of {guest.name} fails", begin, end, least=40)


def lock_cannot_be_broken(saboteur: Saboteur) -> None:
    """As with a Ceph key that may not blocklist."""
    for guest in list(saboteur.sim.nova.guests.values())[:3]:
        begin, end = (partial(setattr, guest, "has_a_stale_lock", has) for has in (True, False))
        saboteur.for_a_while(f"the lock on the disk of {guest.name} cannot be broken", begin, end, least=40)


def migration_ends_late(saboteur: Saboteur) -> None:
    """A cold migration from a healthy host ends when a timeout does, on a host that has died meanwhile."""
    moment = saboteur.dice.choice(("fenced", "done", "done"))
    saboteur.ambush(moment, _land_a_guest, within=saboteur.dice.choice((15, 60)))


def _land_a_guest(saboteur: Saboteur) -> None:
    sim, destination = saboteur.sim, saboteur.victim
    if destination.powered or not sim.nova.services[destination.name].forced_down:
        return
    for guest in sim.nova.guests.values():
        source = sim.machines[guest.host]
        is_at_rest = guest.id in source.running and not guest.task_state and not guest.requests
        if is_at_rest and source.runs_nova and source.boots == 1 and source.cell == destination.cell:
            _land(saboteur, guest, source, destination)
            return


def _land(saboteur: Saboteur, guest: GuestRow, source: Machine, destination: Machine) -> None:
    sim = saboteur.sim
    sim.say(f"a migration of {guest.name} ends on {destination.name}")
    source.running.discard(guest.id)
    sim.nova.free(guest, source.name)
    destination.capacity += 1
    guest.host = destination.name
    guest.allocated_on.add(destination.name)
    guest.vm_state, guest.task_state = saboteur.dice.choice((("error", None), ("active", "resize_migrated")))
    sim.referee.landed_late.add(guest.id)
    sim.referee.either_state.add(guest.id)
