"""A crash just before and just after each journal write and each outside call."""

import itertools

import pytest

from hacontroller.sim.machines import Trouble
from hacontroller.sim.settling import settle
from tests.scenarios.scenes import dies_as_the_calls_go_out
from tests.scenarios.stage import calls, cloud, runs_on


def double_failure(crash_at_step, controllers):
    sim = cloud(guests=2, controllers=controllers, warm_up=12)
    sim.tick_seconds = 1
    sim.boot("compute1", vm_state="error")  # it lands running, and so needs a stop
    leader = sim.leader
    leader.crash_at_step = leader.steps + crash_at_step
    if controllers == 1:
        leader.on_crash = lambda: sim.timeline.after(1, sim.start_controller)
    sim.machines["compute1"].suffer(Trouble.HUNG)
    dies_as_the_calls_go_out(sim, "compute2")
    sim.run(45)
    settle(sim)
    return sim, leader


@pytest.mark.parametrize("controllers", [1, 2], ids=["restarted", "with a standby"])
def test_a_crash_at_any_step_of_a_double_failure_breaks_no_promise(controllers):
    for step in itertools.count(1):
        sim, leader = double_failure(step, controllers)
        assert [len(runs_on(sim, guest)) for guest in sim.nova.guests] == [1, 1, 0], step
        for guest in sim.nova.guests.values():
            destinations = [request.machine.name for request in guest.requests]
            assert destinations[:-1] in ([], ["compute2"]), (step, destinations)
        if leader.alive:
            break
    assert step > 40
    assert max(calls(sim)) == 2
