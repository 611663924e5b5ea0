"""Plots about a fenced host's way back."""

from hacontroller.core.model.policy import Readmit
from hacontroller.core.orders import host_verbs
from hacontroller.sim.faults import hosts, operators, services
from hacontroller.sim.faults.plots.script import (
    WARM_UP,
    Script,
    another_host,
    any_is,
    configure,
    faulty_bmc,
    guests_of,
    host_is,
    is_marked_down,
    leave_no_capacity,
    next_destination,
    suffering,
)
from hacontroller.sim.faults.saboteur import Saboteur
from hacontroller.sim.machines import BOOT_SECONDS, Bmc, Trouble


def admin_claims_a_fenced_host_during_a_pause(saboteur: Saboteur) -> Script:
    sim = saboteur.sim
    configure(sim, max_in_flight=32)
    for machine in sim.machines.values():
        machine.spawn_seconds = 2
    yield WARM_UP
    hosts.host_goes_off(saboteur, saboteur.victim)
    yield any_is(sim, "incidents", "done")
    operators.operator_orders(saboteur, "pause", undo_after=saboteur.dice.uniform(20, 40))
    operators.admin_takes_charge_of_a_service(saboteur)
    yield 60


def host_is_booted_with_an_owners_start_in_its_queue(saboteur: Saboteur) -> Script:
    sim, victim = saboteur.sim, saboteur.victim
    sim.can_recall = False
    (guest,) = sim.boot(victim.name, 1, "stopped")
    yield WARM_UP
    hosts.host_goes_off(saboteur, victim)
    services.owner_presses_the_button(saboteur, guest)
    yield any_is(sim, "incidents", "done")
    yield saboteur.dice.uniform(0, 30)
    hosts.host_is_powered_on_regardless(saboteur, victim)
    yield BOOT_SECONDS + 5


def two_stale_requests_are_replayed_under_a_pause(saboteur: Saboteur) -> Script:
    sim, victim = saboteur.sim, saboteur.victim
    configure(sim, max_in_flight=32)
    sim.can_recall = False
    for guest in guests_of(sim, victim)[1:]:
        services.owner_deletes(saboteur, guest)
    for machine in sim.machines.values():
        machine.spawn_seconds = 2
    yield WARM_UP
    hosts.host_goes_off(saboteur, victim)
    destinations = []
    for _ in range(2):
        destinations.append((yield from next_destination(sim)))
        hosts.host_goes_off(saboteur, destinations[-1])
    yield lambda: not guests_of(sim, victim)
    yield 15
    sim.referee.was_overruled = sim.operator.pause()
    for machine in destinations:
        hosts.host_is_powered_on_regardless(saboteur, machine)
    yield BOOT_SECONDS + 30


def host_with_the_only_room_will_not_power_on(saboteur: Saboteur) -> Script:
    sim, victim = saboteur.sim, saboteur.victim
    configure(sim, return_timeout=400)
    leave_no_capacity(sim)
    yield WARM_UP
    with faulty_bmc(sim, victim, Bmc.IGNORES_POWER):
        hosts.host_goes_off(saboteur, victim)
        yield host_is(sim, victim, "returning")
        yield host_is(sim, victim, "fenced")
    for machine in sim.machines.values():
        machine.capacity += saboteur.dice.randint(0, 2)


def operator_forgets_a_host_that_does_not_boot(saboteur: Saboteur) -> Script:
    sim, victim = saboteur.sim, saboteur.victim
    configure(sim, return_timeout=100)
    yield WARM_UP
    with suffering(sim, victim, Trouble.WILL_NOT_BOOT):
        hosts.host_goes_off(saboteur, victim)
        yield host_is(sim, victim, "returning")
        yield host_is(sim, victim, "quarantined")
        operators.operator_orders_a_host(saboteur, host_verbs.forget, victim)


def capacity_appears_while_an_old_destination_boots(saboteur: Saboteur) -> Script:
    sim, victim, destination = saboteur.sim, saboteur.victim, another_host(saboteur)
    configure(sim, readmit_mode=Readmit.MANUAL)
    sim.can_recall = False
    leave_no_capacity(sim)
    destination.capacity += 1
    yield WARM_UP
    hosts.host_goes_off(saboteur, victim)
    yield from next_destination(sim)
    hosts.host_goes_off(saboteur, destination)
    yield is_marked_down(sim, destination)
    yield 30
    with suffering(sim, destination, Trouble.WILL_NOT_BOOT):
        hosts.host_is_powered_on_regardless(saboteur, destination)
        yield 15
        for machine in sim.machines.values():
            machine.capacity += 4
        yield 20


def host_comes_back_without_nova_compute(saboteur: Saboteur) -> Script:
    sim, victim = saboteur.sim, saboteur.victim
    configure(sim, return_timeout=100)
    yield WARM_UP
    hosts.host_goes_off(saboteur, victim)
    yield lambda: victim.powered
    with suffering(sim, victim, Trouble.NOVA_DEAD):
        yield host_is(sim, victim, "quarantined")
