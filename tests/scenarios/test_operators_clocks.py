"""An order counts from when a leader takes it, whatever the clock of the machine that gave it reads."""

import pytest

from hacontroller.core.model.margins import LATE_SAVE_SECONDS
from hacontroller.core.model.policy import Readmit
from hacontroller.core.orders import host_verbs
from hacontroller.sim.machines import Bmc, Trouble
from tests.scenarios.scenes import (
    alert,
    codes,
    come_back,
    go_off,
    hang,
    host_becomes,
    order,
    quick_cloud,
    suffer,
)
from tests.scenarios.stage import calls, host, recover, runs_on

pytestmark = pytest.mark.parametrize("error", [-3600, -0.5, 0.5, 3600], ids=lambda s: f"clock {s:+} s")


def test_an_order_to_evacuate_a_hung_host_is_not_met_by_an_off_from_its_last_failure(error):
    sim = quick_cloud(guests=0, settle_seconds=0)
    source = sim.machines["compute1"]
    go_off(sim)
    host_becomes(sim, "fenced")
    source.bmc = Bmc.UNREACHABLE
    source.power_on()
    come_back(sim)
    sim.boot("compute1")
    sim.tick_seconds, sim.operator_clock_error = 0.25, error
    hang(sim)
    host_becomes(sim, "suspect")
    order(sim, host_verbs.evacuate)
    sim.run(60)
    assert (calls(sim), runs_on(sim), alert(host(sim))) == ([0], ["compute1"], "power-off-fails")


def test_an_order_to_evacuate_a_healthy_host_is_carried_out_at_once(error):
    sim = quick_cloud()
    sim.operator_clock_error = error
    order(sim, host_verbs.evacuate)
    recover(sim, seconds=30)
    assert (calls(sim), sim.machines["compute1"].powered) == ([1], False)


def test_a_true_confirmation_is_not_outweighed_by_an_on_from_before_it(error):
    sim = quick_cloud()
    source = sim.machines["compute1"]
    source.bmc = Bmc.IGNORES_POWER
    hang(sim)
    host_becomes(sim, "fencing")
    sim.run(30)
    source.bmc, sim.operator_clock_error = Bmc.UNREACHABLE, error
    go_off(sim)
    order(sim, host_verbs.confirm_fenced)
    recover(sim, seconds=90)
    assert "order-dropped" not in codes(host(sim))


def test_a_false_confirmation_is_outweighed_by_an_on_from_after_it(error):
    sim = quick_cloud(silence_seconds=40)
    suffer(sim, Trouble.CUT_OFF)
    sim.run(20)
    sim.operator_clock_error = error
    order(sim, host_verbs.confirm_fenced)
    sim.run(10)
    assert "order-dropped" in codes(host(sim))
    assert (host(sim)["state"], calls(sim)) == ("suspect", [0])


def test_a_readmission_is_carried_out_at_once(error):
    sim = quick_cloud(readmit_mode=Readmit.MANUAL, settle_seconds=10)
    go_off(sim)
    recover(sim)
    sim.operator_clock_error = error
    sim.run(LATE_SAVE_SECONDS)
    order(sim, host_verbs.readmit)
    come_back(sim, seconds=120)
