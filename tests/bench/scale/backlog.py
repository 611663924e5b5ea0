"""What a tick costs while many hosts are down, and whether one that fails later gets its turn.

It runs in the simulator, on the virtual clock. Only the processor time of the decisions is counted.
"""

import statistics
import time
from unittest import mock

from hacontroller.core.decide import PHASES, decide
from hacontroller.core.model.policy import Policy, Readmit, Storage
from hacontroller.daemon import leadership
from hacontroller.sim.scenarios import WARM_UP_SECONDS
from hacontroller.sim.simulation import Simulation
from tests.bench.figures import Figure

GUESTS_A_HOST = 50
_NO_BRAKE = {"storm_max_hosts": 10_000, "storm_percent": 100}
_FIRST_PHASE = next(iter(PHASES))


def backlog(runs, few=20, many=200):
    for _ in range(runs):
        usual = {}
        for hosts in (few, many):
            ticks, waited = _with_hosts_down(hosts)
            title, usual[hosts] = (
                f"{hosts} hosts down, {hosts * GUESTS_A_HOST:,} guests",
                statistics.median(ticks),
            )
            yield Figure(f"{title}: a tick", 1000 * usual[hosts], "ms")
            yield Figure(f"{title}: the longest tick", 1000 * max(ticks), "ms")
            yield Figure(f"{title}: a later host's first call", waited, "s", 30)
        yield Figure(
            f"A tick with {many} down over one with {few}", usual[many] / usual[few], "x", many / few
        )


def _with_hosts_down(count):
    """Returns the seconds of each tick once calls have begun, and how long a later host waited for one."""
    policy = Policy(Storage.SHARED, readmit_mode=Readmit.MANUAL, **_NO_BRAKE)
    sim, ticks = Simulation(2 * count + 2, policy), []
    *failing, later = list(sim.machines.values())[: count + 1]
    for machine in sim.machines.values():
        machine.capacity = 4 * GUESTS_A_HOST
    for machine in (*failing, later):
        sim.boot(machine.name, GUESTS_A_HOST)
    sim.start_controller()
    sim.run(WARM_UP_SECONDS)
    for machine in failing:
        machine.power_off()
    assert sim.run_until(lambda: sim.nova.migrations), "no guest was sent"

    def timed(world, phase):
        ticks.extend([0] if phase == _FIRST_PHASE else [])
        began = time.process_time()
        steps = decide(world, phase)
        ticks[-1] += time.process_time() - began
        return steps

    with mock.patch.object(leadership, "decide", timed):
        failed_at = sim.timeline.now
        later.power_off()
        sim.run_until(lambda: any(row.source == later.name for row in sim.nova.migrations), seconds=60)
    return ticks, sim.timeline.now - failed_at
