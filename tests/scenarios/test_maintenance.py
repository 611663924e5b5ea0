"""A host in maintenance keeps its power and draws no guests, and its own guests do not go down in silence."""

import pytest

from hacontroller.core.orders import host_verbs
from hacontroller.sim.machines import Trouble
from tests.scenarios.scenes import (
    alert,
    alerts,
    destinations,
    disabled_hosts,
    excluded,
    go_off,
    guest_becomes,
    hang,
    notices,
    order,
    quick_cloud,
    reset,
)
from tests.scenarios.stage import calls, host, recover, runs_on, wait


def in_maintenance(name="compute1", **cloud):
    sim = quick_cloud(**cloud)
    order(sim, host_verbs.maintenance, name)
    sim.run(5)
    return sim


def test_a_fenced_host_that_a_technician_boots_in_maintenance_keeps_its_power_and_has_an_alert():
    sim = quick_cloud()
    sim.machines["compute2"].spawn_seconds = 120
    go_off(sim)
    guest_becomes(sim, "rebuilding")
    order(sim, host_verbs.maintenance)
    sim.machines["compute1"].power_on()
    sim.run(60)
    assert (sim.referee.powered_off, alert(host(sim))) == ([], "shows-life")


@pytest.mark.parametrize("fail", [go_off, hang, reset])
def test_a_host_that_goes_down_in_maintenance_with_a_guest_has_an_alert_until_a_readmit_recovers_it(fail):
    sim = in_maintenance()
    fail(sim)
    wait(sim, lambda: alert(host(sim)) == "down-in-maintenance", seconds=60)
    sim.run(120)
    assert (alert(host(sim)), calls(sim), sim.referee.powered_off) == ("down-in-maintenance", [0], [])
    order(sim, host_verbs.readmit)
    recover(sim)


@pytest.mark.parametrize("fail", [go_off, reset])
def test_an_empty_host_that_goes_down_in_maintenance_raises_no_alert(fail):
    sim = in_maintenance(guests=0)
    fail(sim)
    assert not sim.run_until(lambda: alerts(sim), seconds=120), alerts(sim)


def test_guests_go_round_a_host_in_maintenance_which_is_excluded_only_while_they_move():
    sim = in_maintenance("compute2", guests=4)
    assert excluded(sim) == []
    go_off(sim)
    wait(sim, lambda: sim.referee.calls)
    assert excluded(sim) == ["compute2"]
    recover(sim)
    assert not any("compute2" in destinations(sim, guest) for guest in sim.nova.guests)
    wait(sim, lambda: not excluded(sim), seconds=30)
    assert disabled_hosts(sim) == ["compute1"]


def test_a_guest_goes_to_a_host_in_maintenance_if_no_other_has_capacity():
    sim = in_maintenance("compute2", hosts=3)
    sim.machines["compute3"].capacity = 0
    go_off(sim)
    recover(sim, seconds=60)
    assert runs_on(sim) == ["compute2"]


def test_hosts_that_reboot_in_maintenance_are_not_taken_for_hosts_that_report_late():
    sim = in_maintenance("compute2", guests=0)
    order(sim, host_verbs.maintenance, "compute3")
    machines = [sim.machines["compute2"], sim.machines["compute3"]]
    for machine in machines:
        machine.reboot(60)
        machine.suffer(Trouble.NOVA_DEAD)  # the agent is up first
    sim.run(100)
    for machine in machines:
        machine.recover_from(Trouble.NOVA_DEAD)
    sim.run(70)
    assert not notices(sim)


def test_an_owners_start_on_a_host_that_is_down_in_maintenance_raises_an_alert():
    sim = in_maintenance(guests=0)
    (guest,) = sim.boot("compute1", vm_state="stopped")
    go_off(sim)
    sim.run(50)
    assert alerts(sim) == {}
    sim.nova.set_running(guest.id, True)
    sim.run(70)
    assert alert(host(sim)) == "down-in-maintenance"
