"""A controller or its journal fails in the middle of a recovery, and nothing is sent twice."""

import pytest
import requests

from tests.lab import scenes
from tests.support.waiting import holds_for, wait_for

pytestmark = pytest.mark.slow

# Longer than the lost-request timeout that a new controller waits out before its first call.
LONG_ENOUGH_SECONDS = 35


def leader_and_standby(deployment):
    leader = deployment.wait_for_leader()
    [standby] = (each for each in deployment.controllers.values() if each is not leader)
    return leader, standby


def wait_for_takeover(standby, since):
    return standby.wait_for_line("a takeover", lambda line: line.at > since and "leading" in line.cause).at


def test_lone_controller_killed_at_its_first_call_and_restarted_makes_one_call_for_each_guest(
    lab, deployment, stopwatch
):
    guests = scenes.watched_guests(deployment, 12)
    controller = deployment.controllers["ha1"]

    lab.host("compute1").power_off()
    scenes.wait_for_calls(lab, 1)
    stopwatch.start()
    controller.kill()
    assert [incident["state"] for incident in deployment.incidents()] == ["recovering"]
    controller.start()
    scenes.wait_for_recovery(deployment, guests)

    stopwatch.note("takeover", wait_for_takeover(controller, stopwatch.started_at))
    stopwatch.note_all_running()
    assert lab.calls_per_guest() == dict.fromkeys(guests, 1)
    assert lab.running().keys() == set(guests)
    assert lab.faults() == []


def test_leader_killed_while_12_guests_move_is_replaced_and_12_calls_are_made(lab, deployment, stopwatch):
    guests = scenes.watched_guests(deployment, 12, controllers=["ha1", "ha2"])
    leader, standby = leader_and_standby(deployment)

    lab.host("compute1").power_off()
    leader.wait_for_line("the first intent", lambda line: line.new_state == "sent")
    stopwatch.start()
    leader.kill()
    stopwatch.note("takeover", wait_for_takeover(standby, stopwatch.started_at))
    scenes.wait_for_recovery(deployment, guests)

    stopwatch.note_all_running()
    assert deployment.status()["leader"] == standby.name
    assert lab.calls_per_guest() == dict.fromkeys(guests, 1)
    assert lab.running().keys() == set(guests)
    assert lab.faults() == []


def test_leader_frozen_while_12_guests_move_wakes_deposed_and_sends_nothing(lab, deployment, stopwatch):
    deployment.configure(recovery={"max_in_flight": 6})  # so that it wakes with six guests still to send
    guests = scenes.watched_guests(deployment, 12, controllers=["ha1", "ha2"])
    leader, standby = leader_and_standby(deployment)
    scenes.hold_rebuilds_on(lab, "compute2")

    lab.host("compute1").power_off()
    scenes.wait_for_rebuilds_on(lab, "compute2", 6)
    stopwatch.start()
    leader.freeze()
    stopwatch.note("takeover", wait_for_takeover(standby, stopwatch.started_at))
    scenes.hold_rebuilds_on(lab, "compute3")
    scenes.finish_rebuilds_on(lab, "compute2")
    scenes.wait_for_calls(lab, 7)
    leader.wake()
    successor = f"the leader is {standby.name}"
    leader.wait_for_line("the old leader to stand by", lambda line: successor in line.cause)
    scenes.finish_rebuilds_on(lab, "compute3")
    scenes.wait_for_recovery(deployment, guests)

    stopwatch.note_all_running()
    assert [line for line in leader.lines() if line.new_state and line.at > stopwatch.started_at + 1] == []
    assert deployment.status()["leader"] == standby.name
    assert lab.calls_per_guest() == dict.fromkeys(guests, 1)
    assert lab.faults() == []


def test_incident_cancelled_with_no_controller_running_and_later_retried_makes_one_call_for_each_guest(
    lab, deployment, stopwatch
):
    guests = scenes.recover_two_at_a_time(deployment)
    deployment.controllers["ha1"].kill()
    wait_for("its leadership to lapse", lambda: deployment.status()["leader"] is None, every=1)

    assert "no controller is running" in deployment.run("incident", "cancel", "compute1").stdout
    scenes.finish_rebuilds_on(lab, "compute2")
    deployment.start_controller()
    deployment.wait_for_leader()
    holds_for("no new call is made", lambda: len(lab.evacuate_calls()) == 2, LONG_ENOUGH_SECONDS)
    wait_for("what was sent to be tracked to its end", lambda: counts(deployment).get("done") == 2, every=1)
    assert counts(deployment) == {"cancelled": 3, "done": 2}

    stopwatch.start()
    deployment.run("incident", "retry", "compute1", "--yes")
    scenes.wait_for_recovery(deployment, guests)

    stopwatch.note_all_running()
    assert lab.calls_per_guest() == dict.fromkeys(guests, 1)
    assert lab.faults() == []


def test_etcd_loses_its_data_mid_recovery_and_nothing_is_sent_twice(lab, deployment, stopwatch):
    guests = scenes.recover_two_at_a_time(deployment)
    rebuilding = scenes.go_on_to_the_next_two(lab)

    stopwatch.start()
    lab.etcd.start_empty()
    finish_once_rediscovered(deployment, guests, rebuilding)

    stopwatch.note_all_running()
    assert scenes.powered_off(lab) == scenes.forced_down(lab) == ["compute1"]
    assert lab.calls_per_guest() == dict.fromkeys(guests, 1)
    assert lab.faults() == []


def test_etcd_is_restored_from_an_older_snapshot_mid_recovery_and_nothing_is_sent_twice(
    lab, deployment, stopwatch, tmp_path
):
    guests = scenes.recover_two_at_a_time(deployment)
    snapshot = lab.etcd.snapshot(tmp_path / "snapshot")
    rebuilding = scenes.go_on_to_the_next_two(lab)

    stopwatch.start()
    lab.etcd.restore(snapshot)
    finish_once_rediscovered(deployment, guests, rebuilding)

    stopwatch.note_all_running()
    assert scenes.powered_off(lab) == scenes.forced_down(lab) == ["compute1"]
    assert lab.calls_per_guest() == dict.fromkeys(guests, 1)
    assert lab.faults() == []


def finish_once_rediscovered(deployment, guests, rebuilding):
    """Their rebuilds stay open until a journal that has no intent for them has had to decide."""

    def one_is_followed():
        rows = deployment.status()["guests"]
        return any(row["id"] in rebuilding and row["state"] == "rebuilding" for row in rows)

    deployment.lab.etcd.wait()
    wait_for("a rebuild that the journal forgot to be followed", one_is_followed, seconds=180, every=1)
    scenes.finish_rebuilds_on(deployment.lab, "compute3")
    scenes.wait_for_recovery(deployment, guests)


def counts(deployment):
    [incident] = deployment.incidents()
    return incident["guest_counts"]


def set_quota_alarm(lab, action):
    with requests.Session() as session:
        session.trust_env = False
        status = session.post(f"{lab.etcd_url}/v3/maintenance/status", json={}, timeout=10).json()
        alarm = {"action": action, "memberID": status["header"]["member_id"], "alarm": "NOSPACE"}
        session.post(f"{lab.etcd_url}/v3/maintenance/alarm", json=alarm, timeout=10).raise_for_status()


def test_host_dies_while_etcd_is_full_and_is_recovered_once_the_alarm_is_disarmed(lab, deployment):
    guests = scenes.watched_guests(deployment, 2)
    set_quota_alarm(lab, "ACTIVATE")
    lab.host("compute1").crash()
    holds_for("nobody is powered off", lambda: not scenes.powered_off(lab), 30)
    assert deployment.status()["etcd"]["full"]
    assert "space quota" in deployment.run("host", "confirm-fenced", "compute1", "--yes", check=False).stderr

    set_quota_alarm(lab, "DEACTIVATE")
    scenes.wait_for_recovery(deployment, guests)
    assert lab.calls_per_guest() == dict.fromkeys(guests, 1)
    assert lab.faults() == []
