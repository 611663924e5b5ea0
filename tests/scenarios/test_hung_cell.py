"""One cell hangs, so each list of services takes a minute. Hosts of the other cell are still recovered."""

import pytest

from hacontroller.core.orders import host_verbs
from hacontroller.sim.api import Weather
from hacontroller.sim.machines import Bmc, Trouble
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
    order,
    suffer,
    unwatched_cloud,
    watch,
)
from tests.scenarios.stage import calls, host, recover, runs_on, wait


def cloud_with_a_hung_cell(guests=1, has_probe=False):
    sim = unwatched_cloud(guests, hosts=6)
    sim.machines["compute6"].cell = "far"
    sim.machines["compute1"].has_probe = has_probe
    watch(sim)
    sim.nova.hung_cells.add("far")
    sim.run(120)
    return sim


@pytest.mark.parametrize("fail", [go_off, hang])
def test_a_host_of_the_other_cell_is_recovered_and_is_readmitted_once_the_cell_is_back(fail):
    sim = cloud_with_a_hung_cell(guests=3, has_probe=True)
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


def test_a_silent_host_with_no_probe_waits_for_an_operator_during_the_hang():
    sim = cloud_with_a_hung_cell()
    hang(sim, "compute1")
    sim.run(600)
    assert (alert(host(sim)), sim.machines["compute1"].powered) == ("cell-hangs", True)
    order(sim, host_verbs.evacuate)
    recover(sim, seconds=600)


@pytest.mark.parametrize("delay", [0, 15, 30, 45])
def test_a_wrong_word_about_a_host_that_reports_is_not_taken_on_an_older_list(delay):
    sim = cloud_with_a_hung_cell()
    sim.run(delay)
    sim.machines["compute1"].bmc = Bmc.UNREACHABLE
    suffer(sim, Trouble.AGENT_DEAD)
    suffer(sim, Trouble.NOVA_DEAD)
    sim.run(100)
    sim.machines["compute1"].recover_from(Trouble.NOVA_DEAD)
    sim.run(25)
    order(sim, host_verbs.confirm_fenced)
    sim.run(300)
    assert (runs_on(sim), calls(sim)) == (["compute1"], [0])


def test_a_right_word_is_taken_during_the_hang():
    sim = cloud_with_a_hung_cell()
    sim.machines["compute1"].bmc = Bmc.UNREACHABLE
    go_off(sim)
    sim.run(100)
    order(sim, host_verbs.confirm_fenced)
    recover(sim, seconds=600)


def cloud_whose_first_hosts_are_far():
    sim = unwatched_cloud(hosts=6)
    sim.machines["compute1"].cell = sim.machines["compute2"].cell = "far"
    return watch(sim)


@pytest.mark.parametrize("delay", [0, 3, 6, 9])
@pytest.mark.parametrize("away", ["down_cells", "hung_cells"])
def test_a_host_whose_agent_died_while_its_cell_was_away_is_not_powered_off_as_that_returns(away, delay):
    sim = cloud_whose_first_hosts_are_far()
    getattr(sim.nova, away).add("far")
    sim.run(150)
    suffer(sim, Trouble.AGENT_DEAD)
    sim.run(150 + delay)
    getattr(sim.nova, away).clear()
    assert not sim.run_until(lambda: not sim.machines["compute1"].powered, seconds=240)


def test_a_fenced_host_that_comes_on_is_cut_again_while_its_cell_is_down():
    sim = cloud_whose_first_hosts_are_far()
    sim.nova.connections_linger = 180
    go_off(sim)
    sim.nova.hard_reboot("guest-1")
    recover(sim)
    sim.nova.down_cells.add("far")
    sim.run(10)
    sim.machines["compute1"].power_on(45)
    wait(sim, lambda: not sim.machines["compute1"].powered, seconds=60)
