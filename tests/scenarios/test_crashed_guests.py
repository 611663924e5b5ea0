"""A guest crashes on a healthy host."""

import pytest

from hacontroller.core.model.claims import Crash, CrashKind
from hacontroller.core.model.policy import Scope
from hacontroller.core.orders import host_verbs
from hacontroller.errors import Refused
from hacontroller.sim.api import Weather
from hacontroller.sim.faults.crashes import crash, power_off_from_inside
from hacontroller.sim.faults.services import restore_etcd
from hacontroller.sim.machines import Trouble
from tests.scenarios.scenes import alert, alerts, go_off, let_time_pass, order, suffer
from tests.scenarios.stage import runs_on, wait
from tests.scenarios.watched import watched_cloud


def cloud_and_guest(**more):
    sim = watched_cloud(**{"restart_crashed": True} | more)
    return sim, sim.nova.guests["guest-1"]


def record(sim, guest="guest-1", host="compute1"):
    return sim.referee.stored.get(f"restarts/{host}/{guest}", {"state": None})


def ends(sim, state, seconds=120, **where):
    wait(sim, lambda: record(sim, **where)["state"] == state, seconds)
    return record(sim, **where)


def crash_and_return(sim, guest):
    crash(sim, guest)
    wait(sim, lambda: runs_on(sim, guest.id) and not guest.task_state, seconds=10)


def test_killed_guest_is_restarted_once_and_in_place():
    sim, guest = cloud_and_guest()
    crash(sim, guest)
    wait(sim, lambda: guest.starts, seconds=5)
    assert ends(sim, "done")["name"] == guest.name
    sim.run(300)
    assert (len(guest.starts), runs_on(sim), guest.vm_state, alerts(sim)) == (1, ["compute1"], "active", {})


def test_nothing_is_restarted_or_recorded_by_default():
    sim = watched_cloud()
    crash(sim, sim.nova.guests["guest-1"])
    sim.run(120)
    assert (runs_on(sim), record(sim)["state"]) == ([], None)


def test_guest_that_powered_itself_off_stays_off():
    sim, guest = cloud_and_guest()
    power_off_from_inside(sim, guest)
    sim.run(120)
    assert (guest.starts, guest.vm_state, alerts(sim)) == ([], "stopped", {})


def test_guest_that_its_owner_stops_after_the_crash_stays_off():
    sim, guest = cloud_and_guest()
    crash(sim, guest)
    sim.nova.set_running(guest.id, False)
    assert ends(sim, "skipped")["code"] == "as-asked"
    assert guest.starts == []


def test_guest_with_a_task_waits_for_it():
    sim, guest = cloud_and_guest()
    guest.task_state = "image_snapshot"
    crash(sim, guest)
    sim.run(60)
    assert (guest.starts, record(sim)["code"]) == ([], "guest-busy")
    guest.task_state = None
    ends(sim, "done")


def test_crash_while_no_controller_runs_is_taken_up_though_nova_has_recorded_a_stop():
    sim, guest = cloud_and_guest()
    sim.leader.crash()
    crash(sim, guest)
    sim.run(60)
    assert guest.vm_state == "stopped"
    sim.start_controller("ha2")
    ends(sim, "done")
    assert (len(guest.starts), runs_on(sim)) == (1, ["compute1"])


def test_guest_that_has_been_down_for_over_an_hour_is_left_so_with_an_alert():
    sim, guest = cloud_and_guest()
    sim.leader.crash()
    crash(sim, guest)
    sim.run(4000)
    sim.start_controller("ha2")
    assert alert(ends(sim, "failed")) == "old-crash"
    assert guest.starts == []


def test_crash_loop_stops_at_its_limit_with_an_alert_that_ends_when_the_guest_runs():
    sim, guest = cloud_and_guest()
    for _ in range(3):
        crash_and_return(sim, guest)
    crash(sim, guest)
    assert alert(ends(sim, "failed")) == "crash-loop"
    let_time_pass(sim, 4000)
    assert (len(guest.starts), alert(record(sim))) == (3, "crash-loop")

    sim.nova.set_running(guest.id, True)
    wait(sim, lambda: not alerts(sim), seconds=15)
    crash_and_return(sim, guest)


def test_the_limit_outlasts_the_leader():
    sim, guest = cloud_and_guest(controllers=2, restarts_per_hour=1)
    crash_and_return(sim, guest)
    sim.leader.crash()
    crash(sim, guest)
    assert alert(ends(sim, "failed")) == "crash-loop"


@pytest.mark.parametrize(
    "weather", [Weather.LOSES_CALLS, Weather.LOSES_REPLIES, Weather.DELAYS_CALLS, Weather.THROTTLES]
)
def test_guest_is_started_once_whatever_becomes_of_the_call(weather):
    sim, guest = cloud_and_guest()
    sim.weather.add(weather)
    crash(sim, guest)
    sim.run(20)
    sim.weather.clear()
    ends(sim, "done")
    sim.run(120)
    assert len(guest.starts) == 1


@pytest.mark.parametrize(
    ("metadata", "scope", "state"),
    [
        ({"HA_Enabled": "False"}, Scope.ALL, "skipped"),
        ({}, Scope.TAGGED, "skipped"),
        ({"HA_Enabled": "True"}, Scope.TAGGED, "done"),
    ],
)
def test_selection_and_tags_are_honoured(metadata, scope, state):
    sim, guest = cloud_and_guest(select_guests=scope)
    guest.metadata = metadata
    crash(sim, guest)
    ends(sim, state)
    assert len(guest.starts) == (state == "done")


@pytest.mark.parametrize("liar", ["compute1", "compute2"])
def test_claim_about_a_guest_that_runs_restarts_nothing(liar):
    sim, guest = cloud_and_guest()
    sim.agents.false_crashes[liar] = (Crash(guest.id, "1", CrashKind.KILLED),)
    sim.run(120)
    assert (guest.starts, alerts(sim)) == ([], {})


def test_claim_about_another_hosts_stopped_guest_is_ignored():
    sim, guest = cloud_and_guest()
    power_off_from_inside(sim, guest)
    sim.agents.false_crashes["compute2"] = (Crash(guest.id, "1", CrashKind.KILLED),)
    assert ends(sim, "skipped", host="compute2")["code"] == "not-its-guest"
    assert guest.starts == []


def test_many_crashes_on_one_host_hold_that_host_alone_until_an_operator_releases_the_brake():
    sim, _ = cloud_and_guest(guests=6, more=["compute2"])
    for guest in sim.nova.guests.values():
        crash(sim, guest)
    let_time_pass(sim, 1000)
    assert (sim.machines["compute1"].running, runs_on(sim, "guest-7")) == (set(), ["compute2"])
    assert alerts(sim)["crash-brake"] == "crash-storm"

    assert sim.operator.release_brake()
    wait(sim, lambda: len(sim.machines["compute1"].running) == 6 and not alerts(sim), seconds=15)


def test_many_crashes_across_the_cloud_hold_every_host():
    sim, _ = cloud_and_guest(more=["compute2", "compute3"], crashes_max_in_cloud=2)
    for guest in sim.nova.guests.values():
        crash(sim, guest)
    sim.run(120)
    assert [guest.starts for guest in sim.nova.guests.values()] == [[], [], []]


@pytest.mark.parametrize("hold", ["pause", "maintenance"])
def test_an_operators_hold_is_obeyed_and_the_guest_has_an_alert(hold):
    sim, guest = cloud_and_guest()
    sim.operator.pause() if hold == "pause" else order(sim, host_verbs.maintenance)
    crash(sim, guest)
    sim.run(90)
    assert (guest.starts, record(sim)["alert"]) == ([], True)
    sim.operator.resume() if hold == "pause" else order(sim, host_verbs.readmit)
    ends(sim, "done")


def test_crashed_guest_whose_host_then_dies_ends_running_elsewhere():
    sim, guest = cloud_and_guest()
    sim.operator.pause()
    crash(sim, guest)
    sim.run(30)
    go_off(sim)
    sim.run(10)
    sim.operator.resume()
    ends(sim, "done", seconds=200)
    assert runs_on(sim) == [guest.host] != ["compute1"]


def test_restart_that_fails_on_the_host_has_an_alert():
    sim, guest = cloud_and_guest()
    compute = sim.nova.computes["compute1"]

    def start_fails(method, guest):  # start_instance has @reverts_task_state, and sets no ERROR
        guest.task_state = None

    sim.operator.pause()
    crash(sim, guest)
    sim.run(30)
    compute._obey = start_fails
    sim.operator.resume()
    sim.run(600)
    assert runs_on(sim) or alerts(sim)


def test_braked_guests_outlast_a_short_gap_in_the_claim():
    sim, _ = cloud_and_guest(guests=6)
    for guest in sim.nova.guests.values():
        crash(sim, guest)
    sim.run(120)
    machine = sim.machines["compute1"]
    sim.agents.with_hung_libvirt.add("compute1")
    sim.run(12)
    sim.agents.with_hung_libvirt.clear()
    sim.run(30)
    sim.operator.release_brake()
    sim.run(120)
    assert len(machine.running) == 6


def test_crash_loop_alert_can_be_ended_without_running_or_deleting_the_guest():
    sim, guest = cloud_and_guest(restarts_per_hour=1)
    crash_and_return(sim, guest)
    crash(sim, guest)
    ends(sim, "failed")
    sim.run(60)
    with pytest.raises(Refused):  # Nova has recorded the stop already
        sim.nova.set_running(guest.id, False)
    guest.vm_state = "shelved_offloaded"
    let_time_pass(sim, 600)
    assert not alerts(sim)


@pytest.mark.parametrize("late", [1, 4])
def test_restored_claim_does_not_start_a_guest_that_has_since_shut_itself_down(late):
    sim, guest = cloud_and_guest()
    crash(sim, guest)
    assert sim.run_until(lambda: record(sim)["state"] == "crashed", every=0.005)
    at = sim.timeline.now
    ends(sim, "done")
    sim.run(100)
    power_off_from_inside(sim, guest)
    sim.run(100)
    sim.etcd.go_down()
    sim.run(10)
    suffer(sim, Trouble.AGENT_DEAD)  # it rejoins a moment after etcd is back
    restore_etcd(sim, age=sim.timeline.now - at - 0.001)
    sim.run(late)
    sim.machines["compute1"].recover_from(Trouble.AGENT_DEAD)
    sim.run(120)
    assert not runs_on(sim)


def test_alert_of_a_guest_that_is_to_stay_down_is_dismissed_by_its_tag():
    sim, guest = cloud_and_guest(restarts_per_hour=1)
    crash_and_return(sim, guest)
    crash(sim, guest)
    ends(sim, "failed")
    guest.metadata = {"HA_Enabled": "False"}
    wait(sim, lambda: not alerts(sim), seconds=90)
