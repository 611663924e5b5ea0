"""Rare failures that the fault search found, and others that came to light as those were explained."""

import pytest

from hacontroller.core.model.policy import Readmit
from hacontroller.sim.machines import QUICKEST_RESET_SECONDS, Bmc
from tests.scenarios.scenes import (
    come_back,
    dies_as_the_calls_go_out,
    go_off,
    guest_becomes,
    hang,
    host_becomes,
    leftovers,
    others,
    unwatched_cloud,
    watch,
)
from tests.scenarios.stage import evacuation, host, runs_on, wait


def test_guest_started_in_place_is_started_again_after_its_returning_host_reboots():
    sim = unwatched_cloud()
    for machine in others(sim):
        machine.capacity = 0
    go_off(watch(sim))
    guest_becomes(sim, "done")
    assert (runs_on(sim), host(sim)["state"]) == (["compute1"], "returning")
    sim.machines["compute1"].reboot(QUICKEST_RESET_SECONDS)
    come_back(sim)
    assert sim.referee.powered_off == []  # a second fencing would find the guest by another way
    assert leftovers(sim) == []
    assert evacuation(sim)["state"] == "done"


def test_task_left_by_a_dead_destination_is_cleared_though_the_source_failed_twice():
    sim = unwatched_cloud(guests=0, hosts=2, quarantine_seconds=0)
    (guest,) = sim.boot("compute1", vm_state="stopped")
    go_off(watch(sim))
    assert sim.run_until(lambda: guest.task_state == "powering-off", every=0.05)
    sim.machines["compute2"].capacity = 0
    go_off(sim, "compute2")
    wait(sim, lambda: sim.machines["compute1"].powered)
    first = guest_becomes(sim, "staying")["incident"]
    sim.run(2)
    go_off(sim)
    wait(sim, lambda: evacuation(sim)["incident"] != first)
    assert (guest.host, guest.task_state) == ("compute1", "powering-off")
    come_back(sim, "compute1", "compute2")
    assert leftovers(sim) == []
    assert evacuation(sim)["state"] == "done"


def stray_copy_runs_on_compute2(guests_of_compute2, **policy):
    """Two dead destinations hold a request for guest-1, and are booted by hand during a pause."""
    sim = unwatched_cloud(hosts=3, storm_min_hosts=4, **policy)
    sim.can_recall = False
    sim.boot("compute2", guests_of_compute2)
    sim.boot("compute3", 2)
    dies_as_the_calls_go_out(watch(sim), "compute2")
    go_off(sim)
    guest_becomes(sim, "rebuilding")
    dies_as_the_calls_go_out(sim, "compute3")
    host_becomes(sim, "fenced", "compute3")
    sim.run(25)
    sim.operator.pause()
    for machine in sim.machines.values():
        machine.power_on()
    sim.run(60)
    assert (runs_on(sim), sim.nova.guests["guest-1"].host) == (["compute2"], "compute1")
    return sim


@pytest.mark.parametrize("max_attempts", [5, 2], ids=["guest waits", "guest has failed"])
def test_returning_host_that_runs_only_a_stray_copy_is_restarted(max_attempts):
    sim = stray_copy_runs_on_compute2(guests_of_compute2=1, max_attempts=max_attempts)
    sim.operator.resume()
    come_back(sim, *sim.machines)
    assert sim.referee.powered_off == ["compute2"]
    assert sim.referee.ran_twice == set()
    assert [runs_on(sim, guest) for guest in sim.nova.guests] == [[g.host] for g in sim.nova.guests.values()]


def test_guest_is_not_started_in_place_while_its_stray_copy_runs():
    sim = stray_copy_runs_on_compute2(guests_of_compute2=0)
    sim.operator.resume()
    sim.run(400)
    assert sim.referee.ran_twice == set()
    assert runs_on(sim) == ["compute1"] or evacuation(sim)["alert"]


@pytest.mark.parametrize("device_check_seconds", [30, 60, 600])
def test_another_machines_bmc_is_found_out_however_often_devices_are_checked(device_check_seconds):
    sim = unwatched_cloud(device_check_seconds=device_check_seconds)
    sim.machines["compute1"].bmc = Bmc.ANOTHER_MACHINES
    watch(sim).run(120)
    assert (host(sim)["code"], host(sim)["alert"]) == ("wrong-device", True)


def test_returning_host_that_hangs_as_the_leader_dies_is_suspected_by_the_next_leader():
    sim = watch(unwatched_cloud())
    go_off(sim)
    host_becomes(sim, "returning")
    assert sim.run_until(lambda: sim.etcd.shows_this_boot(sim.machines["compute1"]), every=0.01)
    hang(sim, "compute1")
    sim.leader.crash_at_step = sim.leader.steps + 2  # just after its next write
    sim.run(10)
    assert (sim.leader, host(sim)["has_rebooted"]) == (None, True)
    sim.start_controller("ha2")
    host_becomes(sim, "suspect", seconds=30)


@pytest.mark.parametrize("seconds_apart", [0, 8])
def test_a_source_that_resumes_a_waiting_guest_and_the_holder_of_its_request_do_not_both_boot(seconds_apart):
    sim = unwatched_cloud(hosts=3, readmit_mode=Readmit.MANUAL)
    sim.can_recall, sim.machines["compute3"].capacity = False, 0
    source, holder = sim.machines["compute1"], sim.machines["compute2"]
    source.resumes_guests = True
    dies_as_the_calls_go_out(watch(sim), "compute2")
    go_off(sim)
    guest_becomes(sim, "waiting")
    holder.power_on(60)
    sim.run(seconds_apart)
    source.power_on(60)
    sim.run(30)
    assert not (source.powered and holder.powered)


def test_the_holder_of_a_request_still_asks_for_a_purge_once_the_guests_source_is_back():
    sim = unwatched_cloud(hosts=3)
    sim.can_recall, sim.machines["compute3"].capacity = False, 0
    dies_as_the_calls_go_out(watch(sim), "compute2")
    go_off(sim)
    host_becomes(sim, "returning")
    sim.run(10)
    assert (host(sim, "compute2")["code"], host(sim, "compute2")["alert"]) == ("stale-request", True)
