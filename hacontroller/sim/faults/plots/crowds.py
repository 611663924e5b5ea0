"""Plots with enough guests that they are read by host, and race for capacity."""

from contextlib import suppress

from hacontroller.core.model.facts import Landing
from hacontroller.errors import Refused
from hacontroller.sim.faults import hosts
from hacontroller.sim.faults.plots.script import WARM_UP, Script, another_host, configure, guests_of
from hacontroller.sim.faults.saboteur import Saboteur


def crowd_meets_nearly_full_hosts(saboteur: Saboteur) -> Script:
    sim, dice = saboteur.sim, saboteur.dice
    configure(sim, max_in_flight=dice.choice((4, 32)))
    sim.boot(saboteur.victim.name, dice.randint(4, 12))
    roomy = another_host(saboteur)
    for machine in sim.machines.values():
        if machine is not saboteur.victim:
            machine.capacity = 16 if machine is roomy else dice.choice((1, 2, 3, 8))
    yield WARM_UP
    hosts.host_goes_off(saboteur, saboteur.victim)
    yield lambda: any(service.excluded for service in sim.nova.services.values())
    yield dice.uniform(0, 6)
    for name, service in sim.nova.services.items():
        if service.excluded and sim.machines[name].runs_nova and dice.random() < 0.5:
            sim.say(f"nova-compute on {name} refreshes its provider, which ends its exclusion")
            service.excluded = False


def admin_evacuates_a_guest_and_resets_it_while_the_conductors_stall(saboteur: Saboteur) -> Script:
    """The guest then looks untouched, and only its migration record shows the request."""
    sim, victim = saboteur.sim, saboteur.victim
    configure(sim, max_in_flight=1, rebuild_timeout=60)
    sim.boot(victim.name, 3)
    for machine in sim.machines.values():
        machine.spawn_seconds = 8  # so that its turn comes well after the admin's call
    yield WARM_UP
    hosts.host_goes_off(saboteur, victim)
    yield lambda: any(row.status == "pre-migrating" for row in sim.nova.migrations)
    guest = saboteur.dice.choice([each for each in guests_of(sim, victim) if not each.requests])
    sim.say(f"an admin evacuates {guest.name} and resets its state, while the conductors stall")
    sim.nova.conductor.set_open(False)
    with suppress(Refused):
        sim.nova.evacuate(guest.id, Landing.AS_IT_WAS)
        sim.nova.reset_state(guest.id, to_active=True)
    yield saboteur.dice.uniform(15, 40)
    sim.nova.conductor.set_open(True)
