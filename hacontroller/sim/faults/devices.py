"""Fence devices that lie for a moment, or that nobody has ever heard tell the truth."""

from functools import partial

from hacontroller.sim.faults.saboteur import Saboteur
from hacontroller.sim.faults.signs import keep_off_unless_seen_alive
from hacontroller.sim.fencer import LONG_LIE_SECONDS, SHORT_LIE_SECONDS
from hacontroller.sim.machines import Bmc, Flicker, Machine

_SECONDS_BETWEEN_LIES = 120


def _may_lie(saboteur: Saboteur, machine: Machine) -> bool:
    """One episode at a time."""
    is_over = not machine.flicker.is_near(saboteur.sim.timeline.now - _SECONDS_BETWEEN_LIES)
    return is_over and machine.bmc in (Bmc.WORKS, Bmc.SLOW, Bmc.IGNORES_POWER)


def bmc_flickers(saboteur: Saboteur, says_on: bool = False) -> None:
    machine = saboteur.machine()
    if _may_lie(saboteur, machine):
        seconds = saboteur.dice.uniform(0.1, SHORT_LIE_SECONDS)
        machine.flicker = Flicker(is_armed=True, seconds=seconds, says_on=says_on)


def bmc_is_reset(saboteur: Saboteur) -> None:
    machine, sim = saboteur.machine(), saboteur.sim

    def come_back() -> None:
        machine.bmc = Bmc.WORKS
        machine.flicker = Flicker(
            began_at=sim.timeline.now, seconds=saboteur.dice.uniform(2, LONG_LIE_SECONDS)
        )

    if machine.bmc is Bmc.WORKS and _may_lie(saboteur, machine):
        sim.say(f"the BMC of {machine.name} is reset")
        machine.bmc = Bmc.UNREACHABLE
        saboteur.later(saboteur.dice.uniform(12, 30), come_back)


def outlet_is_mute(saboteur: Saboteur) -> None:
    machine = saboteur.machine()
    if machine.has_outlet:
        begin, end = (partial(setattr, machine, "outlet_is_mute", mute) for mute in (True, False))
        saboteur.for_a_while(f"the outlet of {machine.name} does not answer", begin, end, least=10)


def wrong_bmc_answers_at_last(saboteur: Saboteur, seconds: float) -> None:
    """It is mute from the start, so no check has shown that it is another machine's."""
    machine = saboteur.victim

    def answer() -> None:
        saboteur.sim.say(f"the BMC of {machine.name} answers at last, and is another machine's")
        machine.bmc = Bmc.ANOTHER_MACHINES
        keep_off_unless_seen_alive(saboteur.sim, machine, lambda: True)

    machine.bmc, machine.has_probe, machine.has_outlet = Bmc.UNREACHABLE, True, False
    saboteur.later(seconds, answer)
