"""How a plot is written and played.

A plot is a generator. Up to `yield WARM_UP` it arranges the cloud, before any controller starts. After
that it yields seconds to wait, or a condition to wait for. If a condition never comes true the plot is
dropped, and its `with` blocks end their faults.
"""

from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from hacontroller.sim.api import Weather
from hacontroller.sim.faults.saboteur import Saboteur
from hacontroller.sim.machines import Bmc, Machine, Trouble
from hacontroller.sim.nova_state import GuestRow
from hacontroller.sim.simulation import Simulation

Condition = Callable[[], object]
Script = Generator[float | Condition, None, None]
Plot = Callable[[Saboteur], Script]

WARM_UP = 25.0  # long enough for every host to have been seen beating and reporting
_POLL_SECONDS = 0.1  # shorter than any step of a rebuild
_PATIENCE_SECONDS = 240


def play(saboteur: Saboteur, script: Script) -> None:
    cue = next(script, None)
    if callable(cue):
        _await(saboteur, script, cue, saboteur.sim.timeline.now + _PATIENCE_SECONDS)
    elif cue is not None:
        saboteur.later(cue, partial(play, saboteur, script))


def _await(saboteur: Saboteur, script: Script, condition: Condition, until: float) -> None:
    if condition():
        play(saboteur, script)
    elif saboteur.sim.timeline.now < until:
        saboteur.later(_POLL_SECONDS, partial(_await, saboteur, script, condition, until))
    else:
        saboteur.sim.say("the plot is dropped")
        script.close()


def configure(sim: Simulation, **settings: Any) -> None:
    sim.policy = replace(sim.policy, **settings)


def guests_of(sim: Simulation, machine: Machine) -> list[GuestRow]:
    return [
        guest for guest in sim.nova.guests.values() if guest.host == machine.name and not guest.is_deleted
    ]


def leave_no_capacity(sim: Simulation) -> None:
    for machine in sim.machines.values():
        machine.capacity = len(guests_of(sim, machine))


def another_host(saboteur: Saboteur) -> Machine:
    return saboteur.dice.choice(
        [each for each in saboteur.sim.machines.values() if each is not saboteur.victim]
    )


def host_is(sim: Simulation, machine: Machine, state: str) -> Condition:
    return lambda: sim.referee.stored.get(f"hosts/{machine.name}", {}).get("state") == state


def any_is(sim: Simulation, kind: str, state: str) -> Condition:
    stored = sim.referee.stored
    return lambda: any(record["state"] == state and key.startswith(kind) for key, record in stored.items())


def is_marked_down(sim: Simulation, machine: Machine) -> Condition:
    return lambda: sim.nova.services[machine.name].forced_down


def next_destination(sim: Simulation) -> Generator[Condition, None, Machine]:
    """Waits until a rebuild is in the queue of a working host, which has not read it yet."""

    def addressees() -> list[Machine]:
        working = (compute for compute in sim.nova.computes.values() if compute.machine.runs_nova)
        return [compute.machine for compute in working if any(cast.request for cast in compute.queue)]

    yield addressees
    return addressees()[0]


@contextmanager
def _lasting(
    sim: Simulation, what: str, begin: Callable[[], object], end: Callable[[], object]
) -> Iterator[None]:
    sim.say(f"{what}, from now")
    begin()
    try:
        yield
    finally:
        sim.say(f"{what}, no longer")
        end()


def suffering(sim: Simulation, machine: Machine, trouble: Trouble) -> AbstractContextManager[None]:
    begin, end = partial(machine.suffer, trouble), partial(machine.recover_from, trouble)
    return _lasting(sim, f"{machine.name}: {trouble.value}", begin, end)


def faulty_bmc(sim: Simulation, machine: Machine, how: Bmc) -> AbstractContextManager[None]:
    begin, end = (partial(setattr, machine, "bmc", state) for state in (how, Bmc.WORKS))
    return _lasting(sim, f"the BMC of {machine.name}: {how.value}", begin, end)


def bad_weather(sim: Simulation, kind: Weather) -> AbstractContextManager[None]:
    begin, end = partial(sim.weather.add, kind), partial(sim.weather.discard, kind)
    return _lasting(sim, f"Nova {kind.value}", begin, end)
