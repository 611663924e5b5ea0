"""An exception in a decision stops only that record or phase, has an alert, and is tried again."""

from itertools import pairwise

import pytest

from hacontroller.core import decide
from hacontroller.core.hosts import devices
from hacontroller.core.orders import host_verbs
from tests.scenarios.scenes import alert, go_off, guest_becomes, hang, notices, order, quick_cloud
from tests.scenarios.stage import evacuation, host, recover, runs_on, wait


def cloud_with_bugs(guests=1):
    sim = quick_cloud(guests)
    sim.referee.expects_bugs = True
    return sim


def assert_it_backed_off(tried_at):
    pauses = [later - earlier for earlier, later in pairwise(tried_at)]
    assert 3 < len(tried_at) < 15
    assert pauses[0] < 10 < pauses[-1] <= 62


def errors_logged_about(sim, subject):
    return [at for at, _, line in sim.log if subject in line and "A bug stopped a decision" in line]


@pytest.mark.parametrize("field", ["metadata", "vm_state", "task_state", "launched"])
def test_a_bug_about_one_guest_stops_neither_its_neighbours_nor_the_recovery_of_another_host(field):
    sim = cloud_with_bugs(guests=2)
    sim.boot("compute2")
    leader, odd = sim.leader, sim.nova.guests["guest-1"]
    odd.odd_field = field
    go_off(sim)
    guest_becomes(sim, "done", "guest-2", seconds=30)
    hang(sim, "compute2")
    guest_becomes(sim, "done", "guest-3", seconds=60)
    assert (alert(evacuation(sim)), runs_on(sim), sim.leader) == ("bug", [], leader)
    odd.odd_field = ""
    recover(sim, seconds=120)
    assert alert(evacuation(sim)) == ""


def test_a_guest_whose_every_decision_raises_is_tried_again_ever_more_slowly():
    sim = cloud_with_bugs()
    sim.nova.guests["guest-1"].odd_field = "metadata"
    go_off(sim)
    sim.run(200)
    assert_it_backed_off(errors_logged_about(sim, "guest-1"))


def test_a_bug_about_one_host_does_not_stop_the_fencing_of_another(monkeypatch):
    def raise_about_compute1(world, record):
        if record.name == "compute1":
            raise KeyError(record.name)
        return observed(world, record)

    sim, observed = cloud_with_bugs(guests=0), devices.observed
    sim.boot("compute2")
    leader = sim.leader
    monkeypatch.setattr(devices, "observed", raise_about_compute1)
    hang(sim, "compute2")
    recover(sim, seconds=40)
    sim.run(150)
    assert (alert(host(sim)), sim.referee.powered_off, sim.leader) == ("bug", ["compute2"], leader)
    assert_it_backed_off(errors_logged_about(sim, "hosts/compute1"))
    monkeypatch.undo()
    wait(sim, lambda: not host(sim)["alert"], seconds=70)


def test_a_bug_about_a_host_ends_once_the_odd_guest_is_well_though_the_listing_is_kept_for_minutes():
    sim = cloud_with_bugs()
    order(sim, host_verbs.maintenance)
    sim.nova.guests["guest-1"].odd_field = "vm_state"
    sim.run(5)
    go_off(sim)
    wait(sim, lambda: alert(host(sim)) == "bug", seconds=60)
    sim.nova.guests["guest-1"].odd_field = ""
    wait(sim, lambda: alert(host(sim)) == "down-in-maintenance", seconds=70)
    order(sim, host_verbs.readmit)
    recover(sim)


def break_the_phase(monkeypatch, sim, phase):
    tried_at = []

    def broken(_):
        tried_at.append(sim.timeline.now)
        raise ZeroDivisionError

    monkeypatch.setitem(decide.PHASES, phase, broken)
    return tried_at


@pytest.mark.parametrize("phase", ["deadlines", "spares", "pruning"])
def test_a_bug_in_one_phase_is_posted_as_a_notice_while_the_others_recover_a_host(phase, monkeypatch):
    sim = cloud_with_bugs()
    tried_at = break_the_phase(monkeypatch, sim, phase)
    hang(sim)
    recover(sim, seconds=40)
    sim.run(150)
    assert phase in notices(sim) and "ZeroDivisionError" in notices(sim)
    assert_it_backed_off(tried_at)
    monkeypatch.undo()
    wait(sim, lambda: not notices(sim), seconds=200)


def test_no_power_is_cut_while_a_bug_keeps_the_storm_brake_from_counting(monkeypatch):
    sim = cloud_with_bugs()
    break_the_phase(monkeypatch, sim, "brake")
    hang(sim)
    sim.run(150)
    assert (sim.referee.powered_off, alert(host(sim))) == ([], "braked")
    monkeypatch.undo()
    recover(sim, seconds=90)
