"""A probe that has stopped answering for a live host is no signal of that host's death."""

from dataclasses import replace

import pytest

from hacontroller.errors import Unavailable
from hacontroller.sim.fencer import SimFencer
from hacontroller.sim.machines import Trouble
from tests.scenarios.scenes import alert, suffer, unwatched_cloud, watch
from tests.scenarios.stage import host, wait


@pytest.fixture
def sim():
    sim = unwatched_cloud()
    sim.machines["compute1"].has_probe = True
    assert host(watch(sim))["probes_proven"]
    return sim


def block_probes(monkeypatch):
    probe = SimFencer.probe
    monkeypatch.setattr(SimFencer, "probe", lambda *arguments: replace(probe(*arguments), answer=None))


def test_a_live_host_whose_probes_fall_silent_raises_an_alert_until_one_answers(sim, monkeypatch):
    block_probes(monkeypatch)
    wait(sim, lambda: host(sim)["alert"], seconds=sim.policy.device_check_seconds + 60)
    assert (alert(host(sim)), host(sim)["probes_proven"]) == ("probes-silent", False)
    monkeypatch.undo()
    wait(sim, lambda: host(sim)["probes_proven"] and not host(sim)["alert"], seconds=70)


def test_probes_that_were_silent_while_it_reported_do_not_confirm_a_failure(sim, monkeypatch):
    block_probes(monkeypatch)
    suffer(sim, Trouble.AGENT_DEAD)
    sim.run(90)
    suffer(sim, Trouble.NOVA_DEAD)
    sim.run(120)
    assert sim.referee.powered_off == []
    assert alert(host(sim)) == "agent-lost"


def test_one_dropped_round_of_probes_changes_nothing(sim, monkeypatch):
    block_probes(monkeypatch)
    seen = sim.leader.controller.leadership.seen
    wait(sim, lambda: seen.unanswering_since, seconds=sim.policy.device_check_seconds + 10)
    monkeypatch.undo()
    assert not sim.run_until(lambda: host(sim)["alert"] or not host(sim)["probes_proven"], 90)


def test_probes_that_die_after_the_agent_was_stopped_do_not_stand_in_for_it(sim):
    suffer(sim, Trouble.AGENT_STOPPED)
    sim.run(200)
    suffer(sim, Trouble.PROBES_FAIL)
    sim.run(100)
    suffer(sim, Trouble.NOVA_DEAD)
    sim.run(150)
    assert (sim.referee.powered_off, alert(host(sim))) == ([], "agent-lost")


def break_a_probe(monkeypatch, another_answers):
    probe, cause = SimFencer.probe, "ping: cap_set_proc: Operation not permitted"

    def broken(fencer, name):
        if name.lower() != "compute1":
            return probe(fencer, name)
        if not another_answers:
            raise Unavailable(cause)
        return replace(probe(fencer, name), broken=cause)

    monkeypatch.setattr(SimFencer, "probe", broken)


def notices(sim):
    return " ".join(sim.leader.controller.leadership.journal.records.notices.messages)


@pytest.mark.parametrize("another_answers", [False, True])
def test_a_probe_that_cannot_be_run_raises_a_notice_while_its_host_lives(sim, monkeypatch, another_answers):
    break_a_probe(monkeypatch, another_answers)
    wait(sim, lambda: notices(sim), seconds=sim.policy.device_check_seconds + 10)
    assert "cannot run the probes" in notices(sim) and "compute1" in notices(sim)
    assert (alert(host(sim)), "cap_set_proc" in host(sim)["reason"]) == ("probe-broken", True)
    monkeypatch.undo()
    wait(sim, lambda: not host(sim)["alert"] and not notices(sim), seconds=70)


def test_the_alert_of_a_broken_probe_outlasts_a_change_of_leader(sim, monkeypatch):
    break_a_probe(monkeypatch, another_answers=True)
    wait(sim, lambda: host(sim)["alert"], seconds=sim.policy.device_check_seconds + 10)
    sim.leader.controller.leadership = None
    assert not sim.run_until(lambda: not host(sim)["alert"], 120)
