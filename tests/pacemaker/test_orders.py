"""What the leader makes of Pacemaker's order, in the simulated cloud."""

import pytest

from hacontroller.core.model.facts import Power, PowerReading
from hacontroller.core.model.margins import LEASE_SECONDS, OFF_STEADY_SECONDS
from hacontroller.core.orders.host_verbs import fenced_by_pacemaker
from hacontroller.sim.fencer import SimFencer
from hacontroller.sim.machines import Bmc, Trouble
from tests.scenarios.scenes import come_back, go_off, hang, host_becomes, order, quick_cloud, suffer, told
from tests.scenarios.stage import calls, host, recover, wait


@pytest.fixture
def without_a_device(monkeypatch):
    """Every entry says `agent: pacemaker`."""
    levels, unknown = SimFencer.levels, PowerReading(Power.UNKNOWN, detail="no device")
    monkeypatch.setattr(SimFencer, "levels", lambda self: dict.fromkeys(levels(self), ()))
    monkeypatch.setattr(SimFencer, "survey", lambda *_: ())
    for method in ("status", "power_off", "power_on"):
        monkeypatch.setattr(SimFencer, method, lambda *_: unknown)


def fence(sim):
    go_off(sim)
    order(sim, fenced_by_pacemaker)


def test_a_host_whose_proven_device_reads_off_is_fenced_once_its_key_is_gone_and_comes_back_by_itself():
    sim = quick_cloud(guests=2)
    sim.tick_seconds = 0.25
    fence(sim)
    cut_at = sim.timeline.now
    host_becomes(sim, "fenced")
    assert "compute1" not in sim.leader.controller.leadership.seen.beating
    assert sim.timeline.now - cut_at <= LEASE_SECONDS + OFF_STEADY_SECONDS + 1
    recover(sim)
    come_back(sim)
    assert calls(sim) == [1, 1]


def test_a_host_that_pacemaker_fences_twice_in_a_day_is_quarantined():
    sim = quick_cloud()
    fence(sim)
    recover(sim)
    come_back(sim)
    fence(sim)
    assert "failed again" in host_becomes(sim, "quarantined")["reason"]


def test_the_order_cuts_no_power_and_is_dropped_if_the_host_is_on_again():
    sim = quick_cloud()
    order(sim, fenced_by_pacemaker)
    sim.run(60)
    assert "its fence device reports on. That confirmation is ignored" in told(host(sim))
    assert (host(sim)["state"], sim.machines["compute1"].powered, calls(sim)) == ("up", True, [0])


def test_nothing_moves_until_the_leader_itself_has_read_the_device():
    sim = quick_cloud()
    sim.machines["compute1"].bmc = Bmc.UNREACHABLE
    fence(sim)
    sim.run(120)
    assert (host(sim)["state"], calls(sim)) == ("suspect", [0])
    sim.machines["compute1"].bmc = Bmc.WORKS
    recover(sim)


def test_a_host_with_no_device_waits_for_pacemakers_word_and_is_taken_back_when_it_boots(without_a_device):
    sim = quick_cloud()
    hang(sim)
    sim.run(90)
    assert (host(sim)["alert"], calls(sim)) == (True, [0])
    fence(sim)
    recover(sim)
    sim.run(30)
    sim.machines["compute1"].power_on()
    come_back(sim)


def test_a_heartbeat_outweighs_the_word(without_a_device):
    sim = quick_cloud()
    order(sim, fenced_by_pacemaker)
    wait(sim, lambda: "it still sends heartbeats. That confirmation is ignored" in told(host(sim)))
    assert (host_becomes(sim, "up")["order"], calls(sim)) == (None, [0])


def test_reports_to_nova_outweigh_the_word(without_a_device):
    sim = quick_cloud()
    suffer(sim, Trouble.AGENT_DEAD)
    order(sim, fenced_by_pacemaker)
    sim.run(120)
    assert host(sim)["code"] == "still-reports"
    assert calls(sim) == [0]


def test_the_word_still_counts_when_reports_to_nova_end_more_than_a_minute_later(without_a_device):
    sim = quick_cloud()
    suffer(sim, Trouble.AGENT_DEAD)
    order(sim, fenced_by_pacemaker)
    sim.run(90)
    go_off(sim)
    recover(sim)
    assert calls(sim) == [1]
