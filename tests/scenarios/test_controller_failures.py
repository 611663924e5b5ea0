"""Trouble with the controllers, with etcd and with the records in it."""

import json
import math
import re

import pytest

from hacontroller.core.model.policy import Readmit
from hacontroller.core.orders import host_verbs
from hacontroller.errors import Overtaken
from hacontroller.sim.api import SimCloud
from hacontroller.sim.faults.services import restore_etcd
from tests.scenarios.scenes import (
    alert,
    come_back,
    go_off,
    guest_becomes,
    hang,
    host_becomes,
    incident,
    notices,
    order,
    quick_cloud,
    told,
)
from tests.scenarios.stage import calls, cloud, evacuation, host, recover, runs_on, wait

DAMAGE = {"corrupt": b"\xff{", "upgrade": json.dumps({"format": 2}).encode()}


def mid_recovery(guests=12, controllers=1, **policy):
    sim = quick_cloud(guests, controllers=controllers, max_in_flight=4, **policy)
    go_off(sim)
    wait(sim, lambda: sim.referee.calls)
    return sim


def test_the_only_controller_is_killed_mid_recovery_and_started_again():
    sim = mid_recovery()
    sim.leader.crash()
    sim.start_controller()
    recover(sim)
    assert calls(sim) == [1] * 12


@pytest.mark.parametrize("frozen", [False, True], ids=["killed", "frozen and woken"])
def test_a_standby_takes_over_from_a_leader_that_is_lost_while_twelve_guests_move(frozen):
    sim = mid_recovery(controllers=2)
    first = sim.leader
    first.freeze(20) if frozen else first.crash()
    wait(sim, lambda: sim.leader not in (None, first), seconds=10)
    sim.run(20)
    recover(sim)
    assert calls(sim) == [1] * 12


def test_an_intent_that_a_dead_leader_never_sent_is_sent_after_the_lost_request_timeout():
    sim = quick_cloud(controllers=2)
    sim.referee.ambushes["sent"] = [sim.leader.crash]
    go_off(sim)
    guest_becomes(sim, "sent")
    sim.run(25)
    assert calls(sim) == [0]
    recover(sim)
    assert calls(sim) == [1]


@pytest.mark.parametrize("leases_restart", [False, True], ids=["paused", "without a quorum"])
def test_an_outage_of_etcd_fences_nobody_and_a_later_failure_is_recovered(leases_restart):
    sim = quick_cloud(controllers=2)
    sim.etcd.go_down()
    sim.run(25)
    sim.etcd.come_back(leases_restart=leases_restart)
    sim.run(30)
    assert (sim.referee.powered_off, sim.records.incidents) == ([], {})
    hang(sim)
    recover(sim)


def test_nothing_is_done_that_a_full_etcd_cannot_record():
    sim = quick_cloud()
    sim.etcd.is_full = True
    hang(sim)
    sim.run(60)
    assert sim.referee.powered_off == []
    sim.etcd.is_full = False
    recover(sim)


@pytest.mark.parametrize("age", [math.inf, 6, 20], ids=["lost", "set back a little", "set back"])
def test_nothing_is_sent_twice_after_etcd_loses_data_mid_recovery(age):
    sim = mid_recovery(guests=6)
    sim.etcd.go_down()
    sim.run(4)
    restore_etcd(sim, age)
    wait(sim, lambda: all(runs_on(sim, guest) for guest in sim.nova.guests))
    sim.run(60)
    assert calls(sim) == [1] * 6


def test_a_snapshot_from_when_a_host_was_fenced_does_not_power_it_off_in_service():
    sim = quick_cloud(settle_seconds=10)
    go_off(sim)
    guest_becomes(sim, "sent")
    taken_at = sim.timeline.now
    come_back(sim)
    (guest,) = sim.boot("compute1")
    sim.etcd.go_down()
    sim.run(4)
    restore_etcd(sim, sim.timeline.now - taken_at)
    assert host(sim)["state"] == "fenced"
    come_back(sim)
    assert (sim.referee.powered_off, calls(sim), runs_on(sim, guest.id)) == ([], [1, 0], ["compute1"])


@pytest.mark.parametrize("why", DAMAGE)
def test_a_hosts_unreadable_record_is_reported_and_kept_while_another_host_is_recovered(why):
    sim = quick_cloud()
    sim.etcd.write({"hosts/compute5": DAMAGE[why]})
    go_off(sim)
    recover(sim)
    assert re.search(f"hosts/compute5 .*{why}", notices(sim))
    assert sim.etcd.data.entries["hosts/compute5"].value == DAMAGE[why]


@pytest.mark.parametrize("why", DAMAGE)
def test_a_guests_unreadable_record_holds_only_that_guest_until_the_key_is_deleted(why):
    sim = mid_recovery(guests=6, readmit_mode=Readmit.MANUAL)
    key = f"evacuations/{incident(sim)['id']}/guest-6"
    sim.etcd.write({key: DAMAGE[why]})
    sim.run(60)
    assert calls(sim) == [1] * 5 + [0]
    assert alert(incident(sim)) == "record-unreadable"
    sim.etcd.write({key: None})
    recover(sim)
    assert calls(sim) == [1] * 6


def test_closed_records_are_pruned_but_not_those_of_a_host_that_is_still_out():
    sim = quick_cloud(keep_days=200 / 86400, settle_seconds=10, readmit_mode=Readmit.MANUAL)
    sim.boot("compute2")
    go_off(sim, "compute1", "compute2")
    recover(sim)
    order(sim, host_verbs.readmit)
    come_back(sim)
    assert len(sim.records.incidents) == 2
    wait(sim, lambda: incident(sim)["state"] is None, seconds=400)
    sim.run(70)
    assert [evacuation(sim, guest)["state"] for guest in sim.nova.guests] == [None, "done"]
    assert [each.host for each in sim.records.incidents.values()] == ["compute2"]
    assert len(sim.records.hosts) == 5


def test_a_call_whose_record_changes_under_it_is_made_again_at_once_and_blames_nobody(monkeypatch):
    def overtaken_once(*_):
        monkeypatch.undo()
        raise Overtaken("a record that it relied on has changed")

    sim = cloud()
    monkeypatch.setattr(SimCloud, "mark_down", overtaken_once)
    go_off(sim)
    host_becomes(sim, "fenced")
    recover(sim)
    assert "relied on" not in told(incident(sim))


def test_a_disabled_host_that_dies_while_etcd_loses_all_its_data_raises_an_alert():
    sim = quick_cloud()
    sim.nova.set_service("compute1", down=False, disabled=True, reason="draining")
    sim.etcd.go_down()
    go_off(sim)
    sim.run(30)
    restore_etcd(sim, math.inf)
    wait(sim, lambda: host(sim).get("alert"), seconds=120)
    assert alert(host(sim)) == "down-unwatched"


def test_a_snapshot_that_holds_an_order_to_evacuate_does_not_power_the_readmitted_host_off_again():
    sim = quick_cloud(settle_seconds=10)
    order(sim, host_verbs.evacuate)
    sim.run(1)
    taken_at = sim.timeline.now
    recover(sim)
    order(sim, host_verbs.readmit)
    come_back(sim)
    [guest] = sim.boot("compute1")
    sim.etcd.go_down()
    sim.run(4)
    restore_etcd(sim, sim.timeline.now - taken_at)
    assert host(sim)["order"]["verb"] == "evacuate"
    assert not sim.run_until(lambda: not runs_on(sim, guest.id), seconds=90), "\n".join(sim.story())
    assert (host(sim)["state"], host(sim)["order"]) == ("up", None)


@pytest.mark.parametrize("seconds", [9, 13, 18])
def test_a_standby_waits_for_the_reset_that_a_dead_leader_left_on_its_way_to_nova(seconds, monkeypatch):
    def lands_late(*arguments):
        monkeypatch.undo()
        sim.timeline.after(seconds, lambda: sim.nova.reset_state(*arguments))
        sim.timeline.after(0, sim.leader.crash)

    sim = quick_cloud(guests=0, controllers=2)
    [guest] = sim.boot("compute1", vm_state="suspended")
    first = sim.leader
    monkeypatch.setattr(sim.nova, "reset_state", lands_late)
    go_off(sim)
    recover(sim)
    sim.run(20)
    assert (first.alive, guest.vm_state, len(guest.requests)) == (False, "stopped", 1)
