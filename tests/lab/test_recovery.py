"""Hosts fail and their guests come back, at default settings."""

import time

import pytest

from tests.lab import scenes
from tests.support.waiting import holds_for, wait_for


@pytest.mark.real
def test_guests_sent_to_a_host_that_has_just_died_are_sent_again_once_it_is_fenced(
    lab, deployment, stopwatch
):
    guests = scenes.watched_guests(deployment, 12)
    lab.prefer("compute2")

    stopwatch.start()
    lab.host("compute1").power_off()
    deployment.controllers["ha1"].wait_for_line("the guests to be found", scenes.is_about_to_send)
    lab.host("compute2").power_off()
    with scenes.ever_allocated_to(lab, "compute2") as misdirected:
        scenes.wait_for_recovery(deployment, guests, away_from=["compute1", "compute2"])

    stopwatch.note_recovery()
    assert misdirected
    assert lab.events("spawn-begin", "compute2") == []
    assert lab.calls_per_guest() == {guest: 2 if guest in misdirected else 1 for guest in guests}
    assert lab.running().keys() == set(guests)
    assert lab.faults() == []


@pytest.mark.real
def test_silent_host_is_powered_off_before_its_guests_move_and_a_stopped_one_ends_stopped(
    lab, deployment, stopwatch
):
    *running, stopped = guests = scenes.watched_guests(deployment, 4)
    lab.stop(stopped)

    stopwatch.start()
    lab.host("compute1").crash()
    landed = scenes.wait_for_recovery(deployment, guests)

    [power_off] = lab.events("power-off")
    stopwatch.note("power-off", power_off.at)
    stopwatch.note_recovery()
    assert power_off.host == lab.host("compute1").name
    assert power_off.at < lab.evacuate_calls()[0].at
    assert (lab.running().keys(), landed[stopped].status) == (set(running), "SHUTOFF")
    assert lab.calls_per_guest() == dict.fromkeys(guests, 1)
    assert lab.faults() == []


@pytest.mark.slow
def test_host_with_20_guests_goes_off_and_each_gets_one_call(lab, deployment, stopwatch):
    guests = scenes.watched_guests(deployment, 20)

    stopwatch.start()
    lab.host("compute1").power_off()
    scenes.wait_for_recovery(deployment, guests)

    stopwatch.note_recovery()
    assert lab.calls_per_guest() == dict.fromkeys(guests, 1)
    assert lab.running().keys() == set(guests)
    assert scenes.powered_off(lab) == scenes.forced_down(lab) == ["compute1"]
    assert lab.faults() == []


@pytest.mark.slow
@pytest.mark.real
def test_destination_crashes_mid_rebuild_then_the_next_goes_off_and_every_guest_runs_once(
    lab, deployment, stopwatch
):
    guests = scenes.watched_guests(deployment, 6)
    scenes.hold_rebuilds_on(lab, "compute2")

    stopwatch.start()
    lab.host("compute1").power_off()
    scenes.wait_for_rebuilds_on(lab, "compute2", len(guests))
    scenes.hold_rebuilds_on(lab, "compute3")
    lab.host("compute2").crash()
    scenes.wait_for_rebuilds_on(lab, "compute3", len(guests))
    lab.host("compute3").power_off()
    dead = ["compute1", "compute2", "compute3"]
    scenes.wait_for_recovery(deployment, guests, away_from=dead)

    stopwatch.note_recovery()
    assert scenes.powered_off(lab) == dead
    assert lab.events("power-off", "compute2")[0].at < lab.evacuate_calls()[len(guests)].at
    assert lab.calls_per_guest() == dict.fromkeys(guests, 3)
    assert lab.running().keys() == set(guests)
    assert lab.faults() == []


@pytest.mark.slow
def test_nothing_moves_while_the_bmc_ignores_power_off_and_recovery_goes_on_when_it_obeys(
    lab, deployment, stopwatch
):
    guests = scenes.watched_guests(deployment, 2)
    lab.set("compute1", bmc_ignores_power=1)

    lab.host("compute1").crash()
    host = deployment.wait_for_code("compute1", "power-off-fails")
    holds_for("nothing moves", lambda: not lab.evacuate_calls(), seconds=10)
    assert (host["state"], host["alert"]) == ("fencing", True)
    assert "No guest is evacuated until the host is off" in " ".join(deployment.run("status").stdout.split())
    assert scenes.powered_off(lab) == scenes.forced_down(lab) == []

    stopwatch.start()
    lab.set("compute1", bmc_ignores_power=0)
    scenes.wait_for_recovery(deployment, guests)

    stopwatch.note_recovery()
    assert lab.calls_per_guest() == dict.fromkeys(guests, 1)
    assert lab.faults() == []


@pytest.mark.slow
def test_stopped_guest_whose_spawn_fails_is_sent_again_and_still_ends_stopped(lab, deployment):
    running, stopped = guests = scenes.watched_guests(deployment, 2)
    lab.stop(stopped)
    scenes.hold_rebuilds_on(lab, "compute2")
    lab.set("compute2", fail_spawn=1)

    lab.host("compute1").power_off()
    scenes.wait_for_rebuilds_on(lab, "compute2", len(guests))
    lab.prefer("compute3")
    scenes.finish_rebuilds_on(lab, "compute2")
    wait_for("ERROR to erase that it was stopped", lambda: lab.api.guest(stopped).status == "ERROR")
    landed = scenes.wait_for_recovery(deployment, guests)

    assert (landed[running].status, landed[stopped].status) == ("ACTIVE", "SHUTOFF")
    assert lab.calls_per_guest() == dict.fromkeys(guests, 2)
    assert lab.faults() == []


@pytest.mark.slow
def test_guests_go_round_a_dead_host_whose_bmc_is_dead_too_while_nova_still_thinks_it_up(
    lab, deployment, stopwatch
):
    guests = scenes.watched_guests(deployment, 4)
    lab.prefer("compute2")

    stopwatch.start()
    lab.cut_feed("compute2")
    time.sleep(1)  # so that its lease ends first
    lab.host("compute1").power_off()
    lab.wait_until_recovered(guests, away_from=["compute1", "compute2"])

    stopwatch.note_recovery()
    assert "compute2" not in scenes.forced_down(lab)
    assert scenes.excluded(deployment) == ["compute2"]
    assert lab.calls_per_guest() == dict.fromkeys(guests, 1)
    assert lab.faults() == []
