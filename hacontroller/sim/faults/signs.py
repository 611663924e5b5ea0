"""Keeps a false "it is off" within what a controller can see through."""

from collections.abc import Callable

from hacontroller.sim.machines import Bmc, Machine
from hacontroller.sim.reads import Read
from hacontroller.sim.simulation import Simulation

_POLL_SECONDS = 0.5


def shows_life(sim: Simulation, machine: Machine) -> bool:
    """A report to Nova comes too seldom to count by itself."""
    is_truthful = not machine.flicker.is_near(sim.timeline.now)
    reads_on = machine.bmc in (Bmc.WORKS, Bmc.SLOW, Bmc.IGNORES_POWER) and is_truthful
    answers = machine.answers_probe and Read.PROBES not in sim.reads.failing
    return machine.powered and (machine.beats or reads_on or answers)


def keep_off_unless_seen_alive(sim: Simulation, machine: Machine, is_said: Callable[[], object]) -> None:
    """While the host is said to be off, that comes true as soon as nothing shows otherwise."""
    if is_said():
        if machine.powered and not shows_life(sim, machine):
            sim.say(f"{machine.name} really goes off")
            machine.power_off()
        sim.timeline.after(_POLL_SECONDS, lambda: keep_off_unless_seen_alive(sim, machine, is_said))
