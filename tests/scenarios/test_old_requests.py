"""Faults that the search found in what outlasts one incident, or one stall."""

from hacontroller.sim.machines import Trouble
from tests.scenarios.scenes import (
    double_failure,
    go_off,
    guest_becomes,
    quick_cloud,
    suffer,
    unwatched_cloud,
    watch,
)
from tests.scenarios.stage import calls, recover, runs_on, wait


def test_a_guest_is_not_sent_in_a_later_incident_while_a_host_boots_into_its_old_request():
    sim = unwatched_cloud(hosts=16)
    sim.can_recall = False
    double_failure(watch(sim))
    sim.machines["compute2"].power_on()
    sim.run(10)
    go_off(sim, *runs_on(sim))
    assert "compute2 holds an old request" in guest_becomes(sim, "held")["reason"]
    recover(sim)
    assert calls(sim) == [3]


def test_a_moment_between_two_stalls_of_rabbitmq_does_not_show_that_a_host_could_have_reported():
    sim = quick_cloud()
    row = sim.nova.services["compute1"]
    sim.nova.broker.set_open(False)
    suffer(sim, Trouble.AGENT_DEAD)
    sim.run(70)
    wait(sim, lambda: 1 < (sim.timeline.now - row.reported_at) % sim.nova.report_interval < 2)
    sim.nova.broker.set_open(True)
    sim.run(7.5)
    sim.nova.broker.set_open(False)
    sim.run(90)
    assert sim.machines["compute1"].powered
