import os
import subprocess
import sys

import pytest

from hacontroller.core.safety import ended
from hacontroller.sim.search import run_seed


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_fifty_seeds_of_the_fault_search_break_no_promise(first):
    runs = map(run_seed, range(first, first + 50))
    assert {run.seed: run.broken for run in runs if run.broken} == {}


def test_a_seed_replays_exactly_in_another_process():
    script = (
        "from hacontroller.sim.search import run_seed\nfor n in range(15): print(run_seed(n).sim.story())"
    )

    def stories(hash_seed):
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True).stdout

    first = stories("1")
    assert b"-> fenced" in first
    assert first == stories("2")


def test_the_search_fails_a_controller_that_resends_a_guest_which_a_destination_may_yet_start(monkeypatch):
    rules = [rule for rule in ended.PROVE_ENDED.rules if rule.condition is not ended.no_holder_can_start_it]
    monkeypatch.setattr(ended.PROVE_ENDED, "rules", rules)
    verdicts = (run_seed(seed).broken or "" for seed in range(200))
    assert any("was sent again" in verdict or "was sent while" in verdict for verdict in verdicts)


def test_a_mark_down_that_lands_late_does_not_make_a_later_boot_look_like_a_long_one():
    run = run_seed(24143)
    assert run.broken is None
    assert "Powering it off again" in "".join(run.sim.story())


def test_a_spare_whose_probes_fail_does_not_catch_another_guests_call():
    run = run_seed(61681)
    assert run.broken is None
    assert "None of the host's probes answers" in "".join(run.sim.story())


def test_a_crashed_guest_is_restarted_though_its_two_slow_polls_had_fallen_out_of_step():
    run = run_seed(64908)
    assert run.broken is None
    assert "Restart 2 of 3" in "".join(run.sim.story())


def test_a_blocklisted_host_whose_reports_are_always_late_is_let_back_in():
    run = run_seed(2445)
    assert run.broken is None
    assert "and read its queue" in "".join(run.sim.story())


def test_hosts_come_back_once_a_dead_host_that_had_lost_its_storage_is_retired():
    run = run_seed(76500)
    assert run.broken is None
    assert "an operator retires" in "".join(run.sim.story())
