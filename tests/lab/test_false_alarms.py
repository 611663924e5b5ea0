"""Trouble that looks like dead hosts, and must power nobody off."""

import pytest

from tests.lab import scenes
from tests.support.waiting import holds_for, wait_for

pytestmark = pytest.mark.slow

# Twice what it takes to power off a host that has really fallen silent.
LONG_ENOUGH_SECONDS = 35


def nobody_is_powered_off_for(lab, seconds):
    holds_for("nobody is powered off", lambda: not scenes.powered_off(lab), seconds)


def assert_nobody_was_fenced(lab, deployment):
    assert scenes.powered_off(lab) == scenes.forced_down(lab) == []
    assert lab.evacuate_calls() == deployment.incidents() == []
    assert lab.faults() == []


def states_in_nova(lab):
    return {service["state"] for service in lab.api.services().values()}


def test_host_whose_agent_alone_dies_raises_an_alert_and_is_not_fenced(lab, deployment):
    scenes.watched_guests(deployment, 1)

    lab.processes.kill("compute1@agent")
    nobody_is_powered_off_for(lab, LONG_ENOUGH_SECONDS)
    host = deployment.wait_for_code("compute1", "agent-lost")
    assert (host["state"], host["alert"]) == ("suspect", True)

    lab.processes.restart("compute1@agent")
    deployment.wait_until_watching()
    assert_nobody_was_fenced(lab, deployment)


def test_rabbitmq_stalls_until_nova_calls_every_host_down_and_nobody_is_fenced(lab, deployment):
    scenes.watched_guests(deployment, 1)

    lab.processes.pause("rabbitmq")
    wait_for("Nova to call every host down", lambda: states_in_nova(lab) == {"down"}, every=2)
    nobody_is_powered_off_for(lab, 10)
    assert set(deployment.states().values()) == {"up"}

    lab.processes.resume("rabbitmq")
    wait_for("Nova to hear every host again", lambda: states_in_nova(lab) == {"up"}, seconds=240, every=2)
    assert_nobody_was_fenced(lab, deployment)


def test_etcd_paused_for_25_s_fences_nobody_and_a_later_failure_is_recovered(lab, deployment, stopwatch):
    guests = scenes.watched_guests(deployment, 4, controllers=["ha1", "ha2"])

    lab.processes.pause("etcd")
    nobody_is_powered_off_for(lab, 25)
    lab.processes.resume("etcd")
    nobody_is_powered_off_for(lab, LONG_ENOUGH_SECONDS)
    deployment.wait_until_watching()
    assert_nobody_was_fenced(lab, deployment)

    stopwatch.start()
    lab.host("compute1").crash()
    scenes.wait_for_recovery(deployment, guests)

    stopwatch.note_recovery()
    assert scenes.powered_off(lab) == ["compute1"]
    assert lab.calls_per_guest() == dict.fromkeys(guests, 1)
    assert lab.faults() == []


def test_four_of_five_hosts_go_silent_and_none_is_powered_off_until_the_brake_is_released(
    lab, deployment, stopwatch
):
    guests = scenes.watched_guests(deployment, 2)
    silent = ["compute1", "compute2", "compute3", "compute4"]

    for host in silent:
        lab.host(host).crash()
    for host in silent:
        deployment.wait_for_code(host, "braked")
    nobody_is_powered_off_for(lab, 10)
    status = deployment.run("status").stdout
    assert "4 of 5 hosts are silent" in status
    assert "`hacontroller storm release`" in status
    assert_nobody_was_fenced(lab, deployment)

    stopwatch.start()
    deployment.run("storm", "release", "--yes")
    scenes.wait_for_recovery(deployment, guests, away_from=silent)

    stopwatch.note("last power-off", lab.events("power-off")[-1].at)
    stopwatch.note_recovery()
    assert scenes.powered_off(lab) == silent
    assert lab.calls_per_guest() == dict.fromkeys(guests, 1)
    assert lab.faults() == []
