"""Hosts that reboot: on purpose, too quickly to be fenced, or while no controller leads."""

import pytest

from hacontroller.core.model.policy import Readmit, Storage
from hacontroller.core.orders import host_verbs
from hacontroller.sim.api import Weather
from hacontroller.sim.faults.services import restore_etcd
from hacontroller.sim.machines import Bmc, Trouble
from hacontroller.sim.nova_state import MigrationRow
from tests.scenarios.scenes import (
    alert,
    alerts,
    codes,
    come_back,
    destinations,
    go_off,
    guest_becomes,
    hang,
    host_becomes,
    leftovers,
    let_time_pass,
    order,
    quick_cloud,
    reset,
    suffer,
    unwatched_cloud,
    watch,
)
from tests.scenarios.stage import calls, evacuation, host, recover, runs_on, wait


def reboot_on_purpose(has_probe, boot_seconds, **policy):
    """systemd stops nova-compute first, and then the agent."""
    sim = unwatched_cloud(**policy)
    sim.machines["compute1"].has_probe = has_probe
    watch(sim)
    for trouble in (Trouble.NOVA_DEAD, Trouble.AGENT_STOPPED):
        suffer(sim, trouble)
        sim.run(3)
    sim.machines["compute1"].reboot(boot_seconds)
    return sim


@pytest.mark.parametrize("has_probe", [False, True])
def test_a_host_that_takes_two_minutes_over_a_planned_reboot_keeps_its_power_and_its_guest(has_probe):
    sim = reboot_on_purpose(has_probe, 120, ephemeral_storage=Storage.LOCAL)
    recover(sim)
    come_back(sim)
    assert (sim.referee.powered_off, runs_on(sim), alerts(sim)) == ([], ["compute1"], {})


@pytest.mark.parametrize("has_probe", [False, True])
def test_a_host_that_hangs_in_a_planned_reboot_has_an_alert_that_tells_of_the_shutdown(has_probe):
    sim = reboot_on_purpose(has_probe, 100_000)
    let_time_pass(sim, 300)
    assert (alert(host(sim)), sim.referee.powered_off, calls(sim)) == ("shut-down", [], [0])
    order(sim, host_verbs.evacuate)
    recover(sim)


def test_a_host_that_hangs_after_a_reboot_just_as_the_leader_dies_is_soon_fenced_by_the_standby():
    sim = quick_cloud(controllers=2)
    reset(sim)
    host_becomes(sim, "returning")
    sim.leader.crash()
    hang(sim)
    host_becomes(sim, "fenced", seconds=60)
    recover(sim)


def test_a_guest_whose_destination_reboots_in_mid_rebuild_is_sent_again():
    sim = quick_cloud(readmit_mode=Readmit.MANUAL)
    sim.machines["compute2"].spawn_seconds = 20
    go_off(sim)
    guest_becomes(sim, "rebuilding")
    reset(sim, *destinations(sim))
    recover(sim, seconds=90)
    assert "destination-rebooted" in codes(evacuation(sim))
    assert (calls(sim), sim.referee.powered_off) == ([2], [])


def test_a_guest_whose_destination_reboots_a_moment_after_it_began_the_rebuild_is_sent_again():
    sim = quick_cloud(readmit_mode=Readmit.MANUAL)
    go_off(sim)
    wait(sim, lambda: sim.nova.guests["guest-1"].task_state == "rebuild_spawning")
    reset(sim, *destinations(sim))
    recover(sim, seconds=120)
    assert calls(sim) == [2]


def after_a_reboot_that_no_leader_saw():
    sim = quick_cloud()
    sim.machines["compute1"].power_sync_seconds = 10
    sim.leader.crash()
    sim.machines["compute1"].reboot()
    sim.run(90)
    assert sim.nova.guests["guest-1"].vm_state == "stopped"
    sim.start_controller()
    guest_becomes(sim, "failed")
    come_back(sim)
    return sim


def test_a_guest_that_nova_recorded_as_stopped_after_an_unseen_reboot_has_an_alert_until_it_is_started():
    sim = after_a_reboot_that_no_leader_saw()
    let_time_pass(sim, 200)
    assert (alert(evacuation(sim)), runs_on(sim)) == ("may-have-run", [])
    sim.nova.set_running("guest-1", True)
    wait(sim, lambda: evacuation(sim)["code"] == "resolved", seconds=90)
    assert alert(evacuation(sim)) == ""


def test_a_cancel_dismisses_the_alert_of_a_guest_that_was_left_behind():
    sim = after_a_reboot_that_no_leader_saw()
    sim.operator.cancel("compute1")
    sim.run(70)
    assert (evacuation(sim)["code"], alert(evacuation(sim)), runs_on(sim)) == ("dismissed", "", [])
    assert alerts(sim) == {}


def test_a_guest_that_its_owner_had_stopped_raises_no_alert_after_an_unseen_reboot():
    sim = quick_cloud(guests=0)
    sim.boot("compute1", vm_state="stopped")
    sim.leader.crash()
    sim.machines["compute1"].reboot()
    sim.run(90)
    sim.start_controller()
    recover(sim)
    assert (alerts(sim), leftovers(sim)) == ({}, [])


def test_a_guest_that_was_started_in_place_is_started_again_when_its_host_reboots_while_it_settles():
    sim = quick_cloud(ephemeral_storage=Storage.LOCAL)
    go_off(sim)
    wait(sim, lambda: host(sim)["code"] == "settling")
    assert runs_on(sim) == ["compute1"]
    reset(sim)
    wait(sim, lambda: runs_on(sim), seconds=90)
    come_back(sim)
    assert leftovers(sim) == []


def test_a_guest_is_not_started_in_place_while_a_restart_of_nova_compute_would_destroy_it():
    sim = quick_cloud()
    reset(sim)
    host_becomes(sim, "returning")
    sim.nova.migrations.append(MigrationRow(sim.nova.guests["guest-1"], "compute1"))
    sim.run(90)
    assert (alert(evacuation(sim)), runs_on(sim)) == ("evacuations-open", [])
    sim.nova.computes["compute1"].start_up()
    recover(sim)
    assert runs_on(sim) == ["compute1"]


def test_a_returning_host_that_boots_and_hangs_while_nova_is_unreadable_is_soon_suspect():
    sim = quick_cloud()
    machine = sim.machines["compute1"]
    go_off(sim)
    recover(sim)
    wait(sim, lambda: host(sim)["state"] == "returning")
    sim.weather.add(Weather.DOWN)
    machine.bmc = Bmc.UNREACHABLE  # so only the heartbeat can show that the host came on
    sim.run(60)
    machine.power_on()
    wait(sim, lambda: not machine.is_dead)
    sim.run(30)
    hang(sim)
    host_becomes(sim, "suspect", seconds=15)

    machine.bmc = Bmc.WORKS
    sim.weather.clear()
    wait(sim, lambda: not machine.powered)
    wait(sim, lambda: alert(host(sim)) == "quarantined")
    order(sim, host_verbs.readmit)
    come_back(sim)
    assert (alerts(sim), leftovers(sim)) == ({}, [])


@pytest.mark.parametrize("phase", [0.1, 0.3, 0.6, 0.8])
@pytest.mark.parametrize("is_restored", [False, True])
def test_the_key_that_etcd_kept_through_its_outage_does_not_date_a_reboot(is_restored, phase):
    sim = quick_cloud()
    sim.tick_seconds = 0.25
    sim.machines["compute1"].power_sync_seconds = 5
    sim.etcd.go_down()
    sim.machines["compute1"].reboot(60)
    sim.run(150 + phase)
    assert sim.nova.guests["guest-1"].vm_state == "stopped"
    restore_etcd(sim, 1) if is_restored else sim.etcd.come_back(leases_restart=True)
    assert alert(guest_becomes(sim, "failed")) == "may-have-run"


def test_novas_own_stop_that_is_under_way_after_a_reboot_is_not_taken_for_the_owners():
    sim = quick_cloud()
    guest = sim.nova.guests["guest-1"]
    sim.weather.add(Weather.DOWN)
    sim.machines["compute1"].reboot(45)
    sim.run(60)
    # The power sync calls the stop API: an action with no user, the task, and a cast to itself.
    guest.task_state, guest.stopped_by_nova_at, guest.was_powered = "powering-off", sim.nova.now, False
    sim.weather.clear()
    guest_becomes(sim, "staying")
    sim.nova.cast("compute1", "stop_instance", guest)
    guest_becomes(sim, "done")
    assert runs_on(sim) == ["compute1"]


def test_a_resized_guest_that_nova_found_off_after_a_reboot_has_an_alert():
    sim = quick_cloud()
    guest = sim.nova.guests["guest-1"]
    guest.vm_state = "resized"
    sim.leader.crash()
    sim.machines["compute1"].reboot(45)
    sim.run(120)
    guest.was_powered = False
    sim.start_controller("ha2")
    assert alert(guest_becomes(sim, "failed")) == "may-have-run"


@pytest.mark.parametrize("gap", ["no leader", "etcd is down"])
def test_a_host_that_reboots_and_then_dies_unseen_leaves_no_guest_stopped_in_silence(gap):
    sim = quick_cloud()
    sim.machines["compute1"].power_sync_seconds = 5
    sim.leader.crash() if gap == "no leader" else sim.etcd.go_down()
    sim.machines["compute1"].reboot(45)
    sim.run(70)
    go_off(sim)
    sim.run(20)
    sim.start_controller("ha2") if gap == "no leader" else sim.etcd.come_back(leases_restart=True)
    assert alert(guest_becomes(sim, "done")) == "may-have-run"
