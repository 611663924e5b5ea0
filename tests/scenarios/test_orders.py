"""The operator's verbs, given while a controller runs and while none does."""

import pytest

from hacontroller.core.model.policy import Readmit
from hacontroller.core.orders import host_verbs
from hacontroller.sim.machines import Bmc, Trouble
from tests.scenarios.scenes import (
    alert,
    codes,
    come_back,
    disabled_hosts,
    go_off,
    hang,
    host_becomes,
    incident,
    leftovers,
    order,
    quick_cloud,
    stays_off,
)
from tests.scenarios.stage import calls, evacuation, host, recover, runs_on, wait


def test_an_incident_is_cancelled_with_no_controller_and_later_retried_with_one_call_for_each_guest():
    sim = quick_cloud(guests=6, max_in_flight=2)
    go_off(sim)
    wait(sim, lambda: sum(calls(sim)) == 2)
    sim.leader.crash()
    sim.operator.cancel(incident(sim)["id"])
    sim.start_controller()
    stays_off(sim)
    assert sorted(evacuation(sim, guest)["state"] for guest in sim.nova.guests) == [
        *["cancelled"] * 4,
        *["done"] * 2,
    ]
    sim.leader.crash()
    sim.operator.retry(incident(sim)["id"])
    sim.start_controller()
    recover(sim)
    assert calls(sim) == [1] * 6


def test_a_cancel_stops_the_attempts_to_power_a_host_off():
    sim = quick_cloud()
    sim.machines["compute1"].bmc = Bmc.IGNORES_POWER
    hang(sim)
    host_becomes(sim, "fencing")
    sim.operator.cancel(incident(sim)["id"])
    sim.machines["compute1"].bmc = Bmc.WORKS
    sim.run(90)
    assert sim.machines["compute1"].powered
    sim.operator.retry(incident(sim)["id"])
    recover(sim)


def test_a_retry_gives_a_failed_guest_fresh_attempts_and_redoes_no_other():
    sim = quick_cloud(guests=2, max_attempts=2, readmit_mode=Readmit.MANUAL)
    sim.nova.guests["guest-1"].refusal = (403, "Policy doesn't allow that")
    go_off(sim)
    wait(sim, lambda: incident(sim)["state"] == "failed")
    sim.nova.guests["guest-1"].refusal = None
    sim.operator.retry(incident(sim)["id"])
    recover(sim)
    assert calls(sim) == [3, 1]


def test_a_pause_given_with_no_controller_holds_the_next_one_until_resume():
    sim = quick_cloud()
    sim.leader.crash()
    sim.operator.pause()
    hang(sim)
    go_off(sim, "compute2")
    sim.start_controller()
    sim.run(90)
    assert (sim.referee.powered_off, disabled_hosts(sim)) == ([], [])
    assert alert(host(sim)) == "paused"
    sim.operator.resume()
    recover(sim)


def test_a_host_in_maintenance_is_left_alone_and_is_watched_again_after_readmit():
    sim = quick_cloud()
    sim.leader.crash()
    order(sim, host_verbs.maintenance)
    hang(sim)
    sim.start_controller()
    sim.run(90)
    assert (sim.referee.powered_off, calls(sim)) == ([], [0])
    order(sim, host_verbs.readmit)
    recover(sim)


def test_maintenance_calls_off_a_fencing_that_has_not_worked_yet():
    sim = quick_cloud()
    sim.machines["compute1"].bmc = Bmc.IGNORES_POWER
    hang(sim)
    host_becomes(sim, "fencing")
    sim.run(1)
    order(sim, host_verbs.maintenance)
    sim.machines["compute1"].bmc = Bmc.WORKS
    sim.run(90)
    assert (sim.machines["compute1"].powered, incident(sim)["state"]) == (True, "called-off")


def test_a_healthy_host_is_evacuated_on_an_order_given_with_no_controller_and_stays_off():
    sim = quick_cloud(settle_seconds=10)
    sim.leader.crash()
    order(sim, host_verbs.evacuate)
    sim.start_controller()
    recover(sim)
    assert stays_off(sim) == "readmit-needed"
    order(sim, host_verbs.readmit)
    come_back(sim)
    assert (runs_on(sim), leftovers(sim)) == (["compute2"], [])


def test_a_planned_evacuation_does_not_count_as_a_first_failure():
    sim = quick_cloud(settle_seconds=10)
    order(sim, host_verbs.evacuate)
    recover(sim)
    order(sim, host_verbs.readmit)
    come_back(sim)
    go_off(sim)
    host_becomes(sim, "fenced")
    come_back(sim, seconds=200)
    assert alert(host(sim)) == ""


def test_an_order_to_evacuate_that_no_controller_took_up_in_time_lapses():
    sim = quick_cloud()
    sim.leader.crash()
    order(sim, host_verbs.evacuate)
    sim.run(700)
    sim.start_controller()
    host_becomes(sim, "up")
    assert runs_on(sim) == ["compute1"]
    assert "order-lapsed" in codes(host(sim))


def test_a_confirmation_given_with_no_controller_is_acted_on_by_the_next():
    sim = quick_cloud()
    sim.machines["compute1"].bmc = Bmc.UNREACHABLE
    go_off(sim)
    host_becomes(sim, "suspect")
    sim.leader.crash()
    order(sim, host_verbs.confirm_fenced)
    sim.start_controller()
    recover(sim)
    assert calls(sim) == [1]


def test_a_forgotten_host_is_not_powered_on_and_raises_no_alert():
    sim = quick_cloud()
    go_off(sim)
    wait(sim, lambda: incident(sim)["state"] == "done")
    sim.leader.crash()
    order(sim, host_verbs.forget)
    sim.start_controller()
    assert stays_off(sim) == ""
    assert host(sim)["state"] == "unwatched"


@pytest.mark.parametrize(("guests", "expected"), [(0, ""), (1, "down-unwatched")])
def test_a_forgotten_host_that_goes_down_has_an_alert_if_it_has_guests(guests, expected):
    sim = quick_cloud(guests)
    sim.machines["compute1"].suffer(Trouble.AGENT_STOPPED)
    host_becomes(sim, "departed")
    order(sim, host_verbs.forget)
    sim.run(10)
    go_off(sim)
    sim.run(120)
    assert (host(sim)["state"], alert(host(sim)), sim.referee.calls) == ("unwatched", expected, {})


def test_a_quarantined_host_that_is_readmitted_and_cannot_be_read_keeps_an_alert():
    sim = quick_cloud(settle_seconds=10)
    go_off(sim)
    recover(sim)
    come_back(sim)
    go_off(sim)
    host_becomes(sim, "quarantined")
    sim.machines["compute1"].bmc = Bmc.UNREACHABLE
    order(sim, host_verbs.readmit)
    sim.run(60)
    assert alert(host(sim)) == "quarantined"
    assert "does not answer" in host(sim)["reason"]


def test_maintenance_that_comes_after_our_power_off_has_gone_out_raises_an_alert():
    sim = quick_cloud()
    hang(sim)
    wait(sim, lambda: not sim.machines["compute1"].powered)
    order(sim, host_verbs.maintenance)
    assert not sim.run_until(lambda: not host(sim)["alert"], seconds=60), "\n".join(sim.story())
    assert alert(host(sim)) == "down-in-maintenance"


def test_a_host_that_is_forgotten_while_its_agent_beats_stays_in_maintenance():
    sim = quick_cloud(guests=0)
    order(sim, host_verbs.maintenance)
    order(sim, host_verbs.forget)
    sim.run(10)
    go_off(sim)
    sim.run(120)
    assert (host(sim)["state"], sim.machines["compute1"].powered) == ("maintenance", False)
