"""Maintenance that expires, or that disables the host's service, never surprises a technician."""

from functools import partial

import pytest

from hacontroller.core.orders import host_verbs
from hacontroller.sim.machines import Bmc, Trouble
from hacontroller.sim.rules.maintenance import MaintenanceRules
from tests.scenarios.scenes import (
    alert,
    alerts,
    come_back,
    disabled_hosts,
    go_off,
    hang,
    host_becomes,
    let_time_pass,
    order,
    quick_cloud,
    reset,
    suffer,
)
from tests.scenarios.stage import calls, host, recover, wait


def book(sim, **terms):
    order(sim, partial(host_verbs.maintenance, **terms))


def booked(guests=1, controllers=1, **terms):
    sim = quick_cloud(guests, controllers=controllers)
    MaintenanceRules(sim)
    book(sim, **terms)
    sim.run(10)
    return sim


def service(sim):
    return sim.nova.services["compute1"]


@pytest.mark.parametrize("clock_error", [-86400, 0, 86400])
def test_maintenance_of_a_healthy_host_expires_on_time_whatever_the_operators_clock_says(clock_error):
    sim = quick_cloud()
    sim.operator_clock_error = clock_error
    book(sim, seconds=200, disable=True, reason="new DIMM")
    let_time_pass(sim, 195)
    assert host(sim)["state"] == "maintenance"
    assert service(sim).disabled_reason == "hacontroller: maintenance: new DIMM"
    come_back(sim, seconds=25)
    wait(sim, lambda: not host(sim)["disabled_for_maintenance"], seconds=40)
    assert (alerts(sim), host(sim)["maintenance"]) == ({}, None)


@pytest.mark.parametrize("clock_error", [-3600, 3600])
def test_a_new_leader_with_a_wrong_clock_goes_on_counting(clock_error):
    sim = booked(seconds=300)
    let_time_pass(sim, 140)
    sim.leader.crash()
    sim.start_controller("ha2", clock_error=clock_error)
    let_time_pass(sim, 150)
    assert host(sim)["state"] == "maintenance"
    host_becomes(sim, "up", seconds=70)


@pytest.mark.parametrize("fail", [go_off, hang])
def test_a_host_that_is_down_at_the_expiry_keeps_its_maintenance_even_once_it_is_back(fail):
    sim = booked(guests=0, seconds=60, disable=True)
    machine = sim.machines["compute1"]
    fail(sim)
    wait(sim, lambda: alerts(sim), seconds=60)
    let_time_pass(sim, 200)
    assert (machine.is_dead, sim.referee.powered_off) == (True, [])
    machine.reboot()
    machine.power_on()
    let_time_pass(sim, 400)
    assert (machine.is_dead, alert(host(sim)), service(sim).disabled) == (False, "maintenance-overrun", True)
    order(sim, host_verbs.readmit)
    come_back(sim, seconds=90)
    assert alerts(sim) == {}


def test_a_fenced_host_is_not_powered_on_when_its_maintenance_expires():
    sim = quick_cloud()
    go_off(sim)
    host_becomes(sim, "fenced")
    book(sim, seconds=30)
    recover(sim)
    let_time_pass(sim, 300)
    assert (sim.machines["compute1"].powered, alert(host(sim))) == (False, "maintenance")


@pytest.mark.parametrize(
    ("guests", "mishap", "code"),
    [
        (1, reset, "down-in-maintenance"),
        (0, lambda sim: suffer(sim, Trouble.NOVA_DEAD), "maintenance-overrun"),
    ],
)
def test_a_host_that_beats_and_is_unwell_at_the_expiry_keeps_its_maintenance(guests, mishap, code):
    sim = booked(guests, seconds=90)
    mishap(sim)
    let_time_pass(sim, 340)
    assert (host(sim)["state"], alert(host(sim)), calls(sim)) == ("maintenance", code, [0] * guests)


def test_a_host_that_reboots_again_just_after_the_expiry_is_not_fenced():
    sim = booked(guests=0, seconds=200)
    let_time_pass(sim, 130)
    reset(sim)
    let_time_pass(sim, 80)
    assert sim.machines["compute1"].beats
    hang(sim)
    let_time_pass(sim, 120)
    assert (sim.referee.powered_off, alert(host(sim))) == ([], "maintenance-overrun")


def test_more_time_ends_the_alert_of_an_overrun():
    sim = booked(guests=0, seconds=40)
    go_off(sim)
    wait(sim, lambda: alert(host(sim)) == "maintenance-overrun", seconds=60)
    book(sim, seconds=3600)
    wait(sim, lambda: not alerts(sim), seconds=10)


@pytest.mark.parametrize(("first", "second"), [(None, 20), (20, None), (3600, 20)])
def test_a_second_order_never_shortens_maintenance(first, second):
    sim = booked(seconds=first)
    book(sim, seconds=second)
    let_time_pass(sim, 200)
    assert (host(sim)["state"], alerts(sim)) == ("maintenance", {})


@pytest.mark.parametrize("before", [True, False])
def test_a_service_that_an_admin_disabled_stays_disabled_with_their_reason(before):
    sim = quick_cloud()
    order(sim, partial(host_verbs.maintenance, disable=True), "compute2")  # so that Nova has just been read
    sim.run(3)
    if before:
        sim.nova.disable("compute1", "bad fan")
    book(sim, disable=True)
    sim.run(20)
    if not before:
        sim.nova.disable("compute1", "bad fan")
    order(sim, host_verbs.readmit, "compute1", "compute2")
    let_time_pass(sim, 150)
    assert (service(sim).disabled, service(sim).disabled_reason, alerts(sim)) == (True, "bad fan", {})


def test_a_service_that_an_admin_enables_to_try_the_host_is_not_disabled_again():
    sim = booked(disable=True)
    wait(sim, lambda: host(sim)["maintenance"]["seen_disabled"], seconds=40)
    sim.nova.set_service("compute1", down=False)
    assert not sim.run_until(lambda: disabled_hosts(sim), seconds=70)


def test_a_pause_holds_the_disabling_and_the_enabling_and_each_has_an_alert():
    sim = quick_cloud()
    sim.operator.pause()
    book(sim, disable=True)
    wait(sim, lambda: alert(host(sim)) == "not-disabled", seconds=10)
    sim.operator.resume()
    wait(sim, lambda: service(sim).disabled and not alerts(sim), seconds=15)
    sim.operator.pause()
    order(sim, host_verbs.readmit)
    wait(sim, lambda: alert(host(sim)) == "still-disabled", seconds=160)
    sim.operator.resume()
    wait(sim, lambda: not disabled_hosts(sim) and not alerts(sim), seconds=60)


def test_a_service_whose_maintenance_is_lost_with_its_record_stays_disabled_with_an_alert():
    sim = booked(disable=True)
    sim.etcd.write({"hosts/compute1": None})
    let_time_pass(sim, 150)
    assert (service(sim).disabled, alert(host(sim))) == (True, "still-disabled")


def test_a_host_that_is_evacuated_in_maintenance_is_enabled_when_it_is_back():
    sim = booked(disable=True)
    order(sim, host_verbs.evacuate)
    recover(sim)
    assert sim.operator.order_hosts(host_verbs.evacuate, ["compute1"]) == []
    order(sim, host_verbs.readmit)
    come_back(sim)


def test_a_new_order_to_disable_disables_a_service_that_was_enabled_by_hand():
    sim = booked(disable=True)
    wait(sim, lambda: host(sim)["maintenance"]["seen_disabled"], seconds=60)
    sim.nova.set_service("compute1", down=False)
    sim.run(40)
    book(sim, disable=True, reason="the trial failed")
    wait(sim, lambda: service(sim).disabled, seconds=60)


def test_a_second_order_withdraws_an_evacuation_that_has_not_cut_the_power():
    sim = booked()
    sim.machines["compute1"].bmc = Bmc.UNREACHABLE
    order(sim, host_verbs.evacuate)
    sim.run(60)
    book(sim)
    sim.machines["compute1"].bmc = Bmc.WORKS
    sim.run(90)
    assert sim.machines["compute1"].powered
