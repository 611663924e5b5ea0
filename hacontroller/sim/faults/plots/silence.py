"""Plots in which a host falls silent, and cutting its power is wrong or does not work."""

from hacontroller.core.orders import host_verbs
from hacontroller.sim.api import Weather
from hacontroller.sim.faults import hosts, operators
from hacontroller.sim.faults.plots.script import (
    WARM_UP,
    Script,
    bad_weather,
    configure,
    faulty_bmc,
    host_is,
    suffering,
)
from hacontroller.sim.faults.saboteur import Saboteur
from hacontroller.sim.machines import Bmc, Trouble


def operator_cancels_a_power_off_that_keeps_failing(saboteur: Saboteur) -> Script:
    sim, victim = saboteur.sim, saboteur.victim
    yield WARM_UP
    with faulty_bmc(sim, victim, Bmc.IGNORES_POWER):
        hosts.host_hangs(saboteur, victim)
        yield host_is(sim, victim, "fencing")
        yield saboteur.dice.uniform(1, 15)
        operators.operator_orders(saboteur, "cancel", undo_after=60)
        yield saboteur.dice.uniform(5, 40)


def host_writes_a_long_crash_dump(saboteur: Saboteur) -> Script:
    configure(saboteur.sim, kdump_wait_seconds=20)
    yield WARM_UP
    hosts.host_panics(saboteur, saboteur.victim, least=40)
    yield 60


def nova_compute_dies_long_after_the_agent(saboteur: Saboteur) -> Script:
    sim, victim = saboteur.sim, saboteur.victim
    yield WARM_UP
    with suffering(sim, victim, Trouble.AGENT_DEAD):
        yield saboteur.dice.uniform(50, 90)
        with suffering(sim, victim, Trouble.NOVA_DEAD):
            yield saboteur.dice.uniform(30, 70)


def only_the_management_network_fails(saboteur: Saboteur) -> Script:
    saboteur.victim.has_probe = True
    yield WARM_UP
    with suffering(saboteur.sim, saboteur.victim, Trouble.CUT_OFF):
        yield saboteur.dice.uniform(30, 70)


def host_is_cut_off_while_nova_is_down(saboteur: Saboteur) -> Script:
    sim = saboteur.sim
    yield WARM_UP
    with suffering(sim, saboteur.victim, Trouble.CUT_OFF):
        with bad_weather(sim, Weather.DOWN):
            yield saboteur.dice.uniform(20, 40)
        yield saboteur.dice.uniform(6, 20)


def agent_dies_on_a_host_with_another_machines_bmc(saboteur: Saboteur) -> Script:
    saboteur.victim.bmc = Bmc.ANOTHER_MACHINES
    yield WARM_UP
    with suffering(saboteur.sim, saboteur.victim, Trouble.AGENT_DEAD):
        yield saboteur.dice.uniform(15, 40)


def network_returns_without_the_agent_during_a_power_off(saboteur: Saboteur) -> Script:
    sim, victim = saboteur.sim, saboteur.victim
    yield WARM_UP
    with faulty_bmc(sim, victim, Bmc.IGNORES_POWER), suffering(sim, victim, Trouble.AGENT_DEAD):
        with suffering(sim, victim, Trouble.CUT_OFF):
            yield host_is(sim, victim, "fencing")
            yield 1
        yield 40


def watchdog_reboots_a_host_that_will_not_power_off(saboteur: Saboteur) -> Script:
    sim, victim = saboteur.sim, saboteur.victim
    yield WARM_UP
    with faulty_bmc(sim, victim, Bmc.IGNORES_POWER):
        hosts.host_hangs(saboteur, victim)
        yield host_is(sim, victim, "fencing")
        hosts.host_reboots(saboteur, victim)
        yield host_is(sim, victim, "returning")
    if saboteur.dice.random() < 0.7:
        operators.operator_orders_a_host(saboteur, host_verbs.maintenance, victim)
    yield 40


def host_with_another_machines_bmc_hangs(saboteur: Saboteur) -> Script:
    saboteur.victim.bmc = Bmc.ANOTHER_MACHINES
    yield WARM_UP
    yield 60  # in which the device is found out
    with suffering(saboteur.sim, saboteur.victim, Trouble.HUNG):
        yield saboteur.dice.uniform(30, 70)


def host_goes_off_while_nova_is_down(saboteur: Saboteur) -> Script:
    yield WARM_UP
    with bad_weather(saboteur.sim, Weather.DOWN):
        hosts.host_goes_off(saboteur, saboteur.victim)
        yield saboteur.dice.uniform(10, 40)


def agent_dies_during_a_long_stall_of_rabbitmq(saboteur: Saboteur) -> Script:
    yield WARM_UP
    saboteur.gate_shuts("RabbitMQ stalls", saboteur.sim.nova.broker, least=60)
    yield saboteur.dice.uniform(20, 40)
    with suffering(saboteur.sim, saboteur.victim, Trouble.AGENT_DEAD):
        yield saboteur.dice.uniform(30, 90)


def agent_dies_where_hosts_report_less_often_than_we_were_told(saboteur: Saboteur) -> Script:
    sim, victim = saboteur.sim, saboteur.victim
    sim.nova.report_interval = 25
    yield WARM_UP
    yield 125  # in which that is noticed
    yield lambda: sim.timeline.now - sim.nova.services[victim.name].reported_at < 1
    with suffering(sim, victim, Trouble.AGENT_DEAD):
        yield saboteur.dice.uniform(30, 90)


def network_returns_during_a_power_off_that_fails(saboteur: Saboteur) -> Script:
    sim, victim = saboteur.sim, saboteur.victim
    yield WARM_UP
    with faulty_bmc(sim, victim, Bmc.IGNORES_POWER):
        with suffering(sim, victim, Trouble.CUT_OFF):
            yield host_is(sim, victim, "fencing")
            yield saboteur.dice.uniform(1, 30)
            if saboteur.dice.random() < 0.5:
                operators.operator_orders_a_host(saboteur, host_verbs.maintenance, victim)
        yield 10
