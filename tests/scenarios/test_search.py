import os
import subprocess
import sys

import pytest

from hacontroller.core.safety import ended, evacuation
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


def test_the_search_fails_a_controller_that_sends_a_guest_which_lacks_a_disk(monkeypatch):
    gate = evacuation.EVACUATE
    rules = [rule for rule in gate.rules if rule.condition is not evacuation.no_disk_may_be_missing]
    assert run_seed(3953).broken is None
    monkeypatch.setattr(gate, "rules", rules)
    assert "lost its disk" in run_seed(3953).broken


# Each once broke a promise. The words show that the seed still plays the same story.
ONCE_BROKEN = {
    "a late mark-down made a later boot look like a long one": (24143, "Powering it off again"),
    "a spare whose probes fail caught another guest's call": (61681, "None of the host's probes answers"),
    "two slow polls fell out of step, and a crashed guest stayed down": (64908, "Restart 2 of 3"),
    "a host whose reports are always late stayed blocklisted": (2445, "and read its queue"),
    "hosts stayed off for a dead host that had lost its storage": (76500, "an operator retires"),
    "a host in maintenance reported again, and got a guest": (95832, "because it is in maintenance"),
    "a dead host's earlier reports spared it the power-off": (15012, "The host is off now"),
    "a boot with no agent made a running guest pass for a stopped one": (20663, "may have been running"),
    "a guest arrived just before its host's power-on, and got no record": (40022, "vm-4        -> pending"),
    "an old error of Ceph's hid that the host needed a reboot": (97332, "an operator reboots"),
}


@pytest.mark.parametrize(("seed", "words"), ONCE_BROKEN.values(), ids=ONCE_BROKEN)
def test_a_seed_that_once_broke_a_promise_keeps_them_all(seed, words):
    run = run_seed(seed)
    assert run.broken is None
    assert words in "".join(run.sim.story())
