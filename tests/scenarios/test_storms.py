"""Many hosts at once: the brake, and a power cut of the whole site."""

import pytest

from hacontroller.sim.machines import Trouble
from tests.scenarios.scenes import (
    add_aggregate,
    alert,
    come_back,
    go_off,
    hang,
    host_becomes,
    leftovers,
    quick_cloud,
    suffer,
    unwatched_cloud,
    watch,
)
from tests.scenarios.stage import host, recover, runs_on, wait

RACK = ("compute1", "compute2", "compute3", "compute4")


def release(sim):
    assert sim.operator.release_brake()
    sim.referee.power_rules.released_at = sim.timeline.now


def test_four_of_five_hosts_go_silent_and_nobody_is_powered_off_until_the_release():
    sim = quick_cloud()
    hang(sim, *RACK)
    sim.run(120)
    assert sim.referee.powered_off == []
    assert alert(sim.referee.stored["brake"]) == "storm"
    assert "4 of 5 hosts" in sim.referee.stored["brake"]["reason"]
    assert alert(host(sim)) == "braked"
    release(sim)
    recover(sim)
    assert (sorted(sim.referee.powered_off), runs_on(sim)) == (list(RACK), ["compute5"])


def test_the_last_host_behind_a_repaired_switch_has_the_cool_down_to_return_in():
    sim = quick_cloud()
    suffer(sim, Trouble.CUT_OFF, *RACK)
    sim.run(60)
    for name in RACK[2:]:
        sim.machines[name].recover_from(Trouble.CUT_OFF)
    sim.run(50)
    sim.machines["compute2"].recover_from(Trouble.CUT_OFF)
    assert sim.referee.powered_off == []
    recover(sim)
    assert sim.referee.powered_off == ["compute1"]


def test_a_release_does_not_cover_a_host_that_fails_after_it():
    sim = quick_cloud(hosts=6)
    hang(sim, *RACK[:3])
    sim.run(30)
    release(sim)
    recover(sim)
    hang(sim, "compute6")
    sim.run(60)
    assert "compute6" not in sim.referee.powered_off
    assert alert(host(sim, "compute6")) == "braked"


@pytest.mark.parametrize(
    ("hosts", "silent", "brakes"),
    [(5, 2, False), (14, 3, True), (15, 3, False), (30, 5, False), (30, 6, True)],
)
def test_the_brake_engages_above_five_hosts_or_above_two_and_a_fifth(hosts, silent, brakes):
    sim = quick_cloud(hosts=hosts)
    hang(sim, *list(sim.machines)[:silent])
    sim.run(30)
    assert len(sim.referee.powered_off) == (0 if brakes else silent)


def test_hosts_that_fail_one_by_one_count_until_the_window_has_passed():
    sim = quick_cloud(guests=0, storm_window_seconds=200)
    for name in RACK[:3]:
        hang(sim, name)
        sim.run(40)
    assert sim.referee.powered_off == ["compute1", "compute2"]
    host_becomes(sim, "fenced", "compute3")


@pytest.mark.parametrize("key", ["hacontroller:max_failures", "instanceha:max_failures"])
def test_an_aggregates_limit_engages_the_brake_sooner(key):
    sim = unwatched_cloud()
    add_aggregate(sim, RACK[:2], {key: "1"})
    hang(watch(sim), *RACK[:2])
    sim.run(60)
    assert sim.referee.powered_off == []
    assert alert(sim.referee.stored["brake"]) == "storm"
    assert "Aggregate rack1" in sim.referee.stored["brake"]["reason"]


def test_hosts_that_are_already_off_are_recovered_under_the_brake():
    sim = quick_cloud()
    hang(sim, *RACK[1:])
    wait(sim, lambda: not any(map(sim.nova.is_up, RACK[1:])))
    go_off(sim)
    recover(sim)
    assert (runs_on(sim), sim.referee.powered_off) == (["compute5"], [])
    assert sim.referee.stored["brake"]["state"] == "engaged"


@pytest.mark.parametrize("boot_after", [None, 0, 12, 30], ids=lambda s: f"hosts boot after {s}")
def test_the_cloud_comes_back_from_a_power_cut_of_the_whole_site(boot_after):
    """The controllers are back first. Hosts boot by themselves that many seconds later, or never."""
    sim = quick_cloud(settle_seconds=10)
    for name in RACK:
        sim.boot(name)
    sim.boot("compute2", vm_state="stopped")
    sim.leader.crash()
    sim.etcd.go_down()
    go_off(sim, *sim.machines)
    sim.run(120)
    sim.etcd.come_back(leases_restart=True)
    sim.start_controller()
    for machine in sim.machines.values() if boot_after is not None else ():
        sim.timeline.after(boot_after, machine.power_on)
    sim.run(60)
    come_back(sim, *sim.machines)
    wait(sim, lambda: not leftovers(sim))
    assert sim.referee.powered_off == []
