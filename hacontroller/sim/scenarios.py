"""The stories that `hacontroller simulate` plays."""

from collections.abc import Callable

from hacontroller.sim.machines import Bmc, Trouble
from hacontroller.sim.simulation import Simulation

WARM_UP_SECONDS = 30
Scenario = Callable[[Simulation], None]


def double_failure(sim: Simulation) -> None:
    """A host goes off, and the scheduler sends its guests to a second host that has just died."""
    _goes_off(sim, "compute1")
    sim.run(4)
    _goes_off(sim, "compute2")


def host_goes_off(sim: Simulation) -> None:
    """A host loses power while its BMC still answers."""
    _goes_off(sim, "compute1")


def host_hangs(sim: Simulation) -> None:
    """A host goes silent with its power on."""
    _suffers(sim, "compute1", Trouble.HUNG)


def bmc_ignores_power_off(sim: Simulation) -> None:
    """A host hangs, and its BMC obeys only a minute later."""
    sim.machines["compute1"].bmc = Bmc.IGNORES_POWER
    host_hangs(sim)
    sim.run(60)
    sim.say("the BMC of compute1 obeys again")
    sim.machines["compute1"].bmc = Bmc.WORKS


def agent_dies(sim: Simulation) -> None:
    """Only the agent of a healthy host dies."""
    _suffers(sim, "compute1", Trouble.AGENT_DEAD)
    sim.run(60)


def leader_dies(sim: Simulation) -> None:
    """The leader is killed while guests move, and a standby carries on."""
    sim.start_controller("ha2")
    host_goes_off(sim)
    sim.run_until(lambda: sim.referee.calls)
    sim.controllers["ha1"].crash()


def switch_dies(sim: Simulation) -> None:
    """Four of five healthy hosts are cut off for a minute."""
    cut_off = list(sim.machines)[:4]
    for name in cut_off:
        _suffers(sim, name, Trouble.CUT_OFF)
    sim.run(60)
    sim.say("the switch is back")
    for name in cut_off:
        sim.machines[name].recover_from(Trouble.CUT_OFF)
    sim.run(70)


def _goes_off(sim: Simulation, name: str) -> None:
    sim.say(f"{name} goes off")
    sim.machines[name].power_off()


def _suffers(sim: Simulation, name: str, trouble: Trouble) -> None:
    sim.say(f"{name}: {trouble.value}")
    sim.machines[name].suffer(trouble)


SCENARIOS: dict[str, Scenario] = {
    scenario.__name__.replace("_", "-"): scenario
    for scenario in (
        double_failure,
        host_goes_off,
        host_hangs,
        bmc_ignores_power_off,
        agent_dies,
        leader_dies,
        switch_dies,
    )
}


def set_the_stage(guests: int = 12) -> Simulation:
    """Five hosts under one controller, with every guest on the first."""
    sim = Simulation()
    sim.boot("compute1", guests)
    sim.start_controller()
    sim.run(WARM_UP_SECONDS)
    return sim
