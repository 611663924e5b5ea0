"""Plots in which an operator's order comes at a rare moment."""

from hacontroller.core.model.policy import Readmit, Storage
from hacontroller.core.orders import host_verbs
from hacontroller.sim.faults import controllers, hosts, operators, services
from hacontroller.sim.faults.plots.script import (
    WARM_UP,
    Script,
    another_host,
    any_is,
    configure,
    guests_of,
    host_is,
    is_marked_down,
    leave_no_capacity,
    suffering,
)
from hacontroller.sim.faults.saboteur import Saboteur
from hacontroller.sim.machines import Trouble


def operator_pauses_while_a_call_waits_for_a_thread(saboteur: Saboteur) -> Script:
    sim = saboteur.sim
    yield WARM_UP
    hosts.host_goes_off(saboteur, saboteur.victim)
    yield is_marked_down(sim, saboteur.victim)
    controllers.controller_is_starved(saboteur, seconds=1)
    yield any_is(sim, "evacuations", "sent")
    operators.operator_orders(saboteur, "pause")


def operator_orders_maintenance_while_a_write_is_held_up(saboteur: Saboteur) -> Script:
    sim, victim = saboteur.sim, saboteur.victim
    yield WARM_UP
    with suffering(sim, victim, Trouble.CUT_OFF):
        process = saboteur.controller()
        process.freeze_in_next["commit"] = 2  # too short to cost it the lead
        yield lambda: not process.is_awake
        operators.operator_orders_a_host(saboteur, host_verbs.maintenance, victim)
        yield saboteur.dice.uniform(20, 40)


def operator_cancels_and_retries_guests_that_cannot_go(saboteur: Saboteur) -> Script:
    sim, victim = saboteur.sim, saboteur.victim
    state = saboteur.dice.choice(("held", "waiting", "staying", "skipped"))
    if state == "held":
        services.live_migration_is_under_way(sim, guests_of(sim, victim)[0], another_host(saboteur).name)
    elif state == "skipped":
        configure(sim, ephemeral_storage=Storage.LOCAL)
    else:
        leave_no_capacity(sim)
    yield WARM_UP
    hosts.host_goes_off(saboteur, victim)
    yield any_is(sim, "evacuations", state)
    operators.operator_orders(saboteur, "cancel")


def operator_gives_orders_for_a_host_whose_agent_was_stopped(saboteur: Saboteur) -> Script:
    sim, victim = saboteur.sim, saboteur.victim
    verbs = (host_verbs.forget, host_verbs.maintenance, host_verbs.readmit)
    yield WARM_UP
    with suffering(sim, victim, Trouble.AGENT_STOPPED):
        yield host_is(sim, victim, "departed")
        for verb in verbs[saboteur.dice.randint(0, 1) :]:
            operators.operator_orders_a_host(saboteur, verb, victim)
            yield saboteur.dice.uniform(1, 10)


def operator_forgets_a_fenced_host(saboteur: Saboteur) -> Script:
    configure(saboteur.sim, readmit_mode=Readmit.MANUAL)
    yield WARM_UP
    hosts.host_goes_off(saboteur, saboteur.victim)
    yield any_is(saboteur.sim, "incidents", "done")
    operators.operator_orders_a_host(saboteur, host_verbs.forget, saboteur.victim)
