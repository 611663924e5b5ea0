"""A host with no heartbeat that Nova does not list may be down with its guests, so it has an alert."""

from dataclasses import replace
from functools import partial

import pytest

from hacontroller.core.orders import host_verbs
from hacontroller.sim.fencer import SimFencer
from hacontroller.sim.machines import Trouble
from tests.scenarios.scenes import (
    alert,
    alerts,
    come_back,
    go_off,
    host_becomes,
    leftovers,
    order,
    quick_cloud,
    suffer,
    unwatched_cloud,
    watch,
)
from tests.scenarios.stage import calls, host, recover, runs_on, wait


def cloud_of_two_cells():
    sim = unwatched_cloud()
    sim.machines["compute1"].cell = sim.machines["compute2"].cell = "far"
    return sim


def stop_the_agent(sim):
    sim.machines["compute1"].stopped_cleanly = True
    suffer(sim, Trouble.AGENT_STOPPED)
    host_becomes(sim, "departed")


def begin_maintenance(sim):
    order(sim, host_verbs.maintenance)
    sim.run(10)


def goes_off_with_its_cell(sim):
    sim.nova.down_cells.add("far")
    go_off(sim)
    wait(sim, lambda: alert(host(sim)) == "not-in-nova", seconds=90)
    assert not sim.run_until(lambda: alert(host(sim)) != "not-in-nova", seconds=120)
    assert calls(sim) == [0]
    sim.nova.down_cells.clear()


def test_a_departed_host_that_goes_off_with_its_cell_has_an_alert_and_is_recovered_when_the_cell_is_back():
    sim = watch(cloud_of_two_cells())
    stop_the_agent(sim)
    goes_off_with_its_cell(sim)
    recover(sim)
    order(sim, host_verbs.readmit)
    come_back(sim)
    assert (alerts(sim), leftovers(sim)) == ({}, [])


def test_a_host_in_maintenance_that_goes_off_with_its_cell_has_an_alert_until_it_is_recovered():
    sim = watch(cloud_of_two_cells())
    begin_maintenance(sim)
    goes_off_with_its_cell(sim)
    wait(sim, lambda: alert(host(sim)) == "down-in-maintenance")
    order(sim, host_verbs.readmit)
    recover(sim)
    order(sim, host_verbs.readmit)
    come_back(sim)
    assert (alerts(sim), leftovers(sim)) == ({}, [])


def test_a_dead_host_with_no_agent_keeps_an_alert_when_its_cell_goes_down_too():
    sim = cloud_of_two_cells()
    suffer(sim, Trouble.AGENT_DEAD)
    sim.run(20)
    go_off(watch(sim))
    wait(sim, lambda: alert(host(sim)) == "down-unwatched")
    goes_off_with_its_cell(sim)
    wait(sim, lambda: alert(host(sim)) == "down-unwatched")
    order(sim, host_verbs.confirm_fenced)
    recover(sim)
    order(sim, host_verbs.readmit)
    come_back(sim)
    assert (alerts(sim), leftovers(sim)) == ({}, [])


@pytest.mark.parametrize("in_maintenance", [False, True])
def test_the_alert_of_a_live_host_with_a_stopped_agent_ends_when_its_cell_is_back(in_maintenance):
    sim = watch(cloud_of_two_cells())
    stop_the_agent(sim)
    if in_maintenance:
        begin_maintenance(sim)
    sim.nova.down_cells.add("far")
    wait(sim, lambda: alert(host(sim)) == "not-in-nova", seconds=90)
    sim.nova.down_cells.clear()
    wait(sim, lambda: not alerts(sim), seconds=90)
    assert (runs_on(sim), sim.referee.powered_off) == (["compute1"], [])


def delete_the_service(sim, monkeypatch):
    service_list = sim.nova.service_list

    def without_compute1():
        listed = service_list()
        return replace(listed, services=tuple(each for each in listed.services if each.host != "compute1"))

    monkeypatch.setattr(sim.nova, "service_list", without_compute1)


@pytest.mark.parametrize("retire", [stop_the_agent, begin_maintenance])
def test_a_retired_host_whose_service_is_deleted_has_an_alert_until_it_is_forgotten(retire, monkeypatch):
    sim = quick_cloud(guests=0)
    retire(sim)
    go_off(sim)
    delete_the_service(sim, monkeypatch)
    wait(sim, lambda: alert(host(sim)) == "not-in-nova", seconds=90)
    assert "`hacontroller host forget compute1`" in host(sim)["reason"]
    order(sim, host_verbs.forget)
    assert not sim.run_until(lambda: alerts(sim), seconds=90), alerts(sim)
    assert "Remove it from the devices file" in host(sim)["reason"]


def remove_the_device(sim, monkeypatch):
    levels = SimFencer.levels
    monkeypatch.setattr(
        SimFencer, "levels", lambda fencer: {k: v for k, v in levels(fencer).items() if k != "COMPUTE1"}
    )
    sim.leader.crash()
    sim.start_controller("ha2")


def is_emptied_and_shut_down(sim):
    order(sim, partial(host_verbs.maintenance, reason="retiring", disable=True, seconds=200))
    wait(sim, lambda: sim.nova.services["compute1"].disabled, seconds=10)
    sim.machines["compute1"].stopped_cleanly = True
    go_off(sim)
    assert not sim.run_until(lambda: alerts(sim), seconds=100), alerts(sim)


def dies(sim):
    go_off(sim)
    host_becomes(sim, "fenced")
    sim.run(10)


@pytest.mark.parametrize("beginning", [is_emptied_and_shut_down, dies])
@pytest.mark.parametrize(
    "steps", [(delete_the_service, remove_the_device), (remove_the_device, delete_the_service)]
)
def test_a_host_that_is_retired_as_the_manual_says_leaves_with_no_alert(beginning, steps, monkeypatch):
    sim = quick_cloud(guests=0)
    beginning(sim)
    order(sim, host_verbs.forget)
    for step in steps:
        assert not sim.run_until(lambda: alerts(sim), seconds=100), alerts(sim)
        assert host(sim)["state"] == "unwatched"
        step(sim, monkeypatch)
    assert not sim.run_until(lambda: alerts(sim), seconds=100), alerts(sim)
    assert (host(sim)["state"], sim.machines["compute1"].powered) == (None, False)
    assert sim.nova.services["compute1"].disabled


def test_a_new_machine_under_the_name_of_a_retired_one_is_protected(monkeypatch):
    sim = quick_cloud(guests=0)
    begin_maintenance(sim)
    go_off(sim)
    sim.run(70)
    order(sim, host_verbs.forget)
    delete_the_service(sim, monkeypatch)
    wait(sim, lambda: host(sim)["code"] == "retired", seconds=90)
    monkeypatch.undo()
    sim.machines["compute1"].power_on()
    wait(sim, lambda: host(sim)["state"] == "up")
