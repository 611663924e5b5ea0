"""An owner's reboot lies in the queue of a host that is off, and the guest has moved to another host."""

from functools import partial

import pytest

from hacontroller.core.model.facts import Landing
from hacontroller.core.orders import host_verbs
from hacontroller.sim.machines import Bmc, Flicker
from hacontroller.sim.reads import Read
from tests.scenarios.scenes import (
    alert,
    alerts,
    come_back,
    dies_as_the_calls_go_out,
    go_off,
    guest_becomes,
    host_becomes,
    incident,
    leftovers,
    order,
    others,
    stays_off,
    unwatched_cloud,
    watch,
)
from tests.scenarios.stage import calls, host, runs_on, wait
from tests.scenarios.test_other_peoples_requests import just_before_our_call


def cloud_with_no_transport_url(**shape):
    sim = unwatched_cloud(**shape)
    sim.can_recall = False
    return watch(sim)


def owner_reboots_and_an_admin_evacuates(sim, guest="guest-1"):
    sim.nova.hard_reboot(guest)
    wait(sim, lambda: not sim.nova.is_up("compute1"))
    sim.nova.evacuate(guest, Landing.AS_IT_WAS)
    wait(sim, lambda: runs_on(sim, guest))


def assert_it_is_back_only_after_a_purge(sim):
    assert stays_off(sim) == "stale-request"
    assert [cast.method for cast in sim.nova.computes["compute1"].purge_queue()] == ["reboot_instance"]
    order(sim, partial(host_verbs.readmit, queue_purged=True))
    come_back(sim)
    assert (leftovers(sim), alerts(sim), sim.referee.ran_twice) == ([], {}, set())


def test_a_host_stays_off_for_the_reboot_of_a_guest_that_an_admin_moved_while_its_bmc_was_silent():
    sim = cloud_with_no_transport_url()
    sim.machines["compute1"].bmc = Bmc.UNREACHABLE
    go_off(sim)
    owner_reboots_and_an_admin_evacuates(sim)
    assert host(sim)["state"] != "fenced"
    sim.machines["compute1"].bmc = Bmc.WORKS
    assert_it_is_back_only_after_a_purge(sim)


def test_a_host_stays_off_for_the_reboot_of_a_guest_that_an_admin_moved_while_there_was_no_leader():
    sim = cloud_with_no_transport_url()
    sim.leader.crash()
    go_off(sim)
    owner_reboots_and_an_admin_evacuates(sim)
    sim.start_controller("ha2")
    assert_it_is_back_only_after_a_purge(sim)


def test_a_host_stays_off_for_a_reboot_that_came_just_as_the_rebuild_ended():
    sim = cloud_with_no_transport_url()
    guest = sim.nova.guests["guest-1"]
    go_off(sim)
    assert sim.run_until(lambda: guest.requests and not guest.task_state, every=0.05)
    assert guest.host == "compute1"  # Nova clears the task first
    sim.nova.hard_reboot(guest.id)
    sim.run(30)
    sim.nova.reset_state(guest.id, to_active=True)  # no host will end the reboot's task
    assert_it_is_back_only_after_a_purge(sim)


@pytest.mark.parametrize("delay", ["bmc", "maintenance"])
def test_a_host_whose_restart_is_held_up_has_its_queue_read_again_before_it_is_powered_on(delay):
    sim = unwatched_cloud(guests=2)
    machine = sim.machines["compute1"]
    sim.nova.guests["guest-2"].metadata = {"HA_Enabled": "False"}
    dies_as_the_calls_go_out(watch(sim), "compute2")  # guest-1 is sent twice, which takes a restart
    go_off(sim)
    wait(sim, lambda: sim.referee.powered_off == ["compute1"], seconds=600)
    if delay == "bmc":
        wait(sim, lambda: host(sim)["comeback"]["leg"] == "power-on")
        machine.bmc = Bmc.UNREACHABLE
    else:
        order(sim, host_verbs.maintenance)
    sim.run(60)
    assert not machine.powered
    owner_reboots_and_an_admin_evacuates(sim, "guest-2")
    if delay == "bmc":
        assert alert(host(sim)) == "power-on-fails"
        machine.bmc = Bmc.WORKS
    else:
        order(sim, host_verbs.readmit)
    come_back(sim, "compute1", "compute2")
    assert (leftovers(sim), sim.referee.ran_twice) == ([], set())


def test_a_start_is_looked_for_although_a_false_reading_has_opened_a_second_incident():
    sim = unwatched_cloud(quarantine_seconds=0)
    sim.can_recall = False
    just_before_our_call(watch(sim))
    guest_becomes(sim, "done")
    sim.reads.failing.add(Read.ACTIONS)
    sim.machines["compute1"].flicker = Flicker(is_armed=True, seconds=0.5, says_on=True)
    sim.run(120)
    sim.reads.failing.clear()
    assert sum(key.startswith("incidents/") for key in sim.referee.stored) == 2
    assert stays_off(sim) == "stale-request"


def test_a_purge_from_before_the_guest_left_does_not_hide_a_second_reboot():
    sim = cloud_with_no_transport_url(guests=2)
    for name in ("compute2", "compute3"):
        sim.machines[name].spawn_seconds = 100  # the other guest keeps the host off meanwhile
    guest = sim.nova.guests["guest-1"]
    guest.refusal = (500, "a passing error")
    go_off(sim)
    sim.nova.hard_reboot(guest.id)
    wait(sim, lambda: calls(sim)[0] >= 2)
    sim.run(1)
    sim.nova.computes["compute1"].purge_queue()
    order(sim, partial(host_verbs.readmit, queue_purged=True))
    guest.refusal = None
    sim.referee.ambushes["sent"] = [lambda: sim.nova.hard_reboot(guest.id)]
    guest_becomes(sim, "done")
    assert_it_is_back_only_after_a_purge(sim)


def quarantined_host_dies_with_a_guest_that_was_started_in_place():
    sim = cloud_with_no_transport_url()
    for machine in others(sim):
        machine.capacity = 0
    go_off(sim)
    wait(sim, lambda: sim.machines["compute1"].powered)
    sim.reads.failing.add(Read.PLACEMENT)  # so tidying cannot end
    guest_becomes(sim, "done")
    host_becomes(sim, "quarantined", seconds=2000)
    sim.reads.failing.clear()
    for machine in others(sim):
        machine.capacity = 50
    go_off(sim)
    assert alert(guest_becomes(sim, "failed")) == "host-quarantined"
    return sim


def test_the_guest_of_a_quarantined_host_that_dies_has_an_alert_and_a_retry_moves_it():
    sim = quarantined_host_dies_with_a_guest_that_was_started_in_place()
    sim.operator.retry(incident(sim)["id"])
    guest_becomes(sim, "done")
    assert runs_on(sim) == ["compute2"]


def test_such_a_host_stays_off_for_the_reboot_of_a_guest_that_an_admin_moved():
    sim = quarantined_host_dies_with_a_guest_that_was_started_in_place()
    owner_reboots_and_an_admin_evacuates(sim)
    order(sim, host_verbs.readmit)
    assert_it_is_back_only_after_a_purge(sim)


@pytest.mark.parametrize("can_recall", [True, False])
@pytest.mark.parametrize("delay", ["no leader", "mute bmc"])
def test_a_restart_that_is_held_up_in_its_power_off_is_readmitted_anew(delay, can_recall):
    sim = unwatched_cloud(guests=2)
    sim.can_recall, machine = can_recall, sim.machines["compute1"]
    sim.nova.guests["guest-2"].metadata = {"HA_Enabled": "False"}
    dies_as_the_calls_go_out(watch(sim), "compute2")  # guest-1 is sent twice, which takes a restart
    go_off(sim)
    wait(sim, lambda: machine.powered, seconds=600)
    if delay == "mute bmc":  # once it has obeyed
        machine.on_change.append(lambda _: machine.powered or setattr(machine, "bmc", Bmc.UNREACHABLE))
    wait(sim, lambda: sim.referee.powered_off == ["compute1"], seconds=600)
    sim.leader.crash() if delay == "no leader" else machine.on_change.pop()
    sim.run(60)
    assert (machine.powered, host(sim)["comeback"]["leg"]) == (False, "power-off")
    sim.nova.hard_reboot("guest-2")
    sim.nova.evacuate("guest-2", Landing.AS_IT_WAS)
    wait(sim, lambda: runs_on(sim, "guest-2"))
    machine.bmc = Bmc.WORKS
    sim.start_controller("ha2")
    wait(sim, lambda: host(sim)["state"] == "fenced")
    sim.run(200)
    assert len(runs_on(sim, "guest-2")) == 1
