"""Faults of our own processes."""

from functools import partial

from hacontroller.sim.api import Weather
from hacontroller.sim.faults import hosts
from hacontroller.sim.faults.saboteur import Saboteur
from hacontroller.sim.machines import Bmc


def controller_crashes_at_a_step(saboteur: Saboteur) -> None:
    process = saboteur.controller()
    process.crash_at_step = process.steps + saboteur.dice.randint(1, 12)


def every_controller_stops(saboteur: Saboteur) -> None:
    seconds = saboteur.dice.uniform(15, 90)
    for name, process in saboteur.sim.controllers.items():
        if process.alive:
            process.on_crash = partial(saboteur.restart_controller, name, seconds)
            process.crash()


def controller_freezes_in(saboteur: Saboteur, place: str) -> None:
    saboteur.controller().freeze_in_next[place] = saboteur.dice.choice((6, 12, 50))


def successor_meets_a_slow_bmc(saboteur: Saboteur) -> None:
    hosts.bmc_misbehaves(saboteur, Bmc.SLOW)
    saboteur.ambush("sent", lambda saboteur: saboteur.controller().crash())


def successor_cannot_read_aggregates(saboteur: Saboteur) -> None:
    saboteur.joins(
        f"Nova {Weather.HIDES_AGGREGATES.value}", saboteur.sim.weather, Weather.HIDES_AGGREGATES, least=60
    )
    saboteur.controller().crash()


def controller_is_cut_off(saboteur: Saboteur) -> None:
    process = saboteur.controller()
    begin, end = (partial(setattr, process.store, "is_cut_off", cut) for cut in (True, False))
    saboteur.for_a_while(f"{process.name} is cut off from etcd", begin, end)


def controller_is_starved(saboteur: Saboteur, seconds: float = 2.5) -> None:
    process = saboteur.controller()
    begin, end = (partial(setattr, process, "start_delay", delay) for delay in (seconds, 0))
    saboteur.for_a_while(f"the threads of {process.name} are starved", begin, end, least=10)
