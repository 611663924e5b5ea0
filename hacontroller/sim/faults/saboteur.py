"""The tools with which faults are timed and aimed."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from hacontroller.sim.machines import Machine
from hacontroller.sim.process import Process
from hacontroller.sim.simulation import Simulation
from hacontroller.sim.timeline import Gate

T = TypeVar("T")
Fault = Callable[["Saboteur"], None]


class Saboteur:
    def __init__(self, sim: Simulation) -> None:
        self.sim, self.dice = sim, sim.dice
        self.victim = self.dice.choice(list(sim.machines.values()))
        self.last_fault_ends = 0.0
        self.stretch = 1.0  # how many times longer than usual a fault may last
        self.repairs_begin_at = 0.0  # until then, no fault that may stretch comes to an end
        self.opens_late = False  # the victim fails only after other faults have had their time
        self._lasting: set[object] = set()

    def machine(self) -> Machine:
        """Faults crowd on one host, since the interesting ones come in pairs."""
        return self.victim if self.dice.random() < 0.5 else self.dice.choice(list(self.sim.machines.values()))

    def controller(self) -> Process:
        return self.sim.leader or self.dice.choice(list(self.sim.controllers.values()))

    def for_a_while(
        self,
        what: str,
        begin: Callable[[], object],
        end: Callable[[], object],
        least: float = 1,
        stretches: bool = True,
    ) -> None:
        if what in self._lasting:
            return
        seconds = least + self.dice.choice((3, 15, 40, 90)) * self.dice.random()
        if stretches and self.stretch > 1 and self.dice.random() < 0.7:
            seconds = least + 90 * self.stretch * self.dice.uniform(0.3, 1)
        self.sim.say(f"{what} for {seconds:.0f} s")
        self._lasting.add(what)
        begin()

        def repair() -> None:
            if stretches and self.sim.timeline.now < self.repairs_begin_at:
                self.later(self.repairs_begin_at - self.sim.timeline.now + 1, repair)
            else:
                self._lasting.discard(what)
                end()

        self.later(seconds, repair)

    def later(self, seconds: float, action: Callable[[], object]) -> None:
        self.last_fault_ends = max(self.last_fault_ends, self.sim.timeline.now + seconds)
        self.sim.timeline.after(seconds, action)

    def ambush(self, state: str, fault: Fault, within: float = 3) -> None:
        """Strike just after some record enters this state. Left to chance, such moments are seldom hit."""
        spring = partial(self.later, within * self.dice.random() ** 2, partial(fault, self))
        self.sim.referee.ambushes.setdefault(state, []).append(spring)

    def start_controller(self, name: str) -> None:
        process = self.sim.start_controller(name, clock_error=self.dice.uniform(-1, 1))
        process.on_crash = lambda: self.restart_controller(name, self.dice.choice((1, 5, 30)))

    def restart_controller(self, name: str, seconds: float) -> None:
        self.later(seconds, partial(self.start_controller, name))

    def gate_shuts(self, what: str, gate: Gate, least: float = 1) -> None:
        self.for_a_while(what, partial(gate.set_open, False), partial(gate.set_open, True), least)

    def joins(self, what: str, members: set[T], member: T, least: float = 1, stretches: bool = True) -> None:
        self.for_a_while(
            what, partial(members.add, member), partial(members.discard, member), least, stretches
        )
