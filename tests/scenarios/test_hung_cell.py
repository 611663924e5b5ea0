"""One cell hangs, so each list of services takes a minute. Hosts of the other cell are still recovered."""

import pytest

from hacontroller.sim.api import Weather
from hacontroller.sim.machines import Trouble
from tests.scenarios.scenes import (
    alert,
    come_back,
    destinations,
    dies_as_the_calls_go_out,
    go_off,
    guest_becomes,
    hang,
    leftovers,
    notices,
    suffer,
    unwatched_cloud,
    watch,
)
from tests.scenarios.stage import calls, host, recover, runs_on, wait


def cloud_with_a_hung_cell(guests=1):
    sim = unwatched_cloud(guests, hosts=6)
    sim.machines["compute6"].cell = "far"
    watch(sim)
    sim.nova.hung_cells.add("far")
    sim.run(120)
    return sim


@pytest.mark.parametrize("fail", [go_off, hang])
def test_a_host_of_the_other_cell_is_recovered_and_is_readmitted_once_the_cell_is_back(fail):
    sim = cloud_with_a_hung_cell(guests=3)
    fail(sim, "compute1")
    recover(sim, seconds=600)
    assert calls(sim) == [1, 1, 1]
    assert "cell hangs" in str(notices(sim))
    sim.nova.hung_cells.clear()
    come_back(sim)
    assert leftovers(sim) == []


def test_a_controller_that_starts_during_the_hang_recovers_a_host_that_died_before():
    sim = cloud_with_a_hung_cell()
    sim.leader.crash()
    go_off(sim)
    sim.run(10)
    sim.start_controller("ha2")
    recover(sim, seconds=600)
    assert calls(sim) == [1]


def test_a_guest_sent_to_a_dead_host_is_sent_again_during_the_hang():
    sim = cloud_with_a_hung_cell()
    dies_as_the_calls_go_out(sim, "compute2")
    go_off(sim)
    recover(sim, seconds=900)
    assert (destinations(sim)[0], calls(sim)) == ("compute2", [2])


def test_a_host_of_the_hung_cell_is_left_with_an_alert():
    sim = cloud_with_a_hung_cell()
    hang(sim, "compute6")
    sim.run(900)
    assert alert(host(sim, "compute6"))
    assert sim.machines["compute6"].powered


@pytest.mark.parametrize("delay", range(0, 60, 10))
def test_a_host_that_missed_reports_for_a_minute_is_not_powered_off_on_an_old_list(delay):
    sim = cloud_with_a_hung_cell()
    sim.run(delay)
    suffer(sim, Trouble.AGENT_DEAD)
    suffer(sim, Trouble.NOVA_DEAD)
    sim.run(80)
    sim.machines["compute1"].recover_from(Trouble.NOVA_DEAD)
    assert not sim.run_until(lambda: not sim.machines["compute1"].powered, seconds=600)


def test_a_call_with_no_reply_is_not_taken_for_lost_until_the_cell_is_back():
    """Nova asks every cell before it records the evacuation of a guest with some kinds of port."""
    sim = cloud_with_a_hung_cell()
    go_off(sim)
    wait(sim, lambda: sim.nova.services["compute1"].forced_down)
    sim.weather.add(Weather.LOSES_CALLS)
    guest_becomes(sim, "sent")
    sim.run(2)
    sim.weather.clear()
    sim.run(600)
    assert (calls(sim), bool(runs_on(sim))) == ([1], False)
    sim.nova.hung_cells.clear()
    wait(sim, lambda: runs_on(sim))
