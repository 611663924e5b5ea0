"""The questions of `storm release`, `incident retry` and `resume`."""

import re

import pytest

from hacontroller.cli import asking
from hacontroller.core.model.states import HostState
from tests.etcd.test_commands import clock, store, terminal
from tests.etcd.test_commands_hosts import press
from tests.etcd.test_commands_screen import host, put

__all__ = ["clock", "press", "store", "terminal"]  # fixtures

ASKERS = [("storm", "release"), ("incident", "retry", "compute2"), ("resume",)]


@pytest.mark.parametrize("words", ASKERS, ids=" ".join)
def test_an_order_that_lets_guests_move_asks_first(terminal, store, press, words):
    terminal.says("pause")
    before = store.read().entries
    press(b"n\ny\n")
    refused = terminal.run(*words)
    assert re.match(r"compute\d.*guests.*\nContinue\? .*Nothing was changed", refused.err, re.S)
    assert (refused.code, store.read().entries) == (2, before)
    terminal.says(*words)
    assert store.read().entries != before


@pytest.mark.parametrize("words", ASKERS, ids=" ".join)
def test_yes_answers_the_question(terminal, store, press, words):
    terminal.says("pause")
    before = store.read().entries
    press(b"n\n")
    assert "Continue?" not in terminal.run(*words, "--yes").err
    assert store.read().entries != before


@pytest.mark.parametrize("words", ASKERS, ids=" ".join)
def test_with_no_terminal_it_takes_yes(terminal, store, words):
    terminal.says("pause")
    before = store.read().entries
    assert "add --yes" in terminal.refuses(*words)
    assert store.read().entries == before


def test_nothing_is_asked_where_nothing_would_change(terminal, press):
    press(b"n\nn\n")
    assert terminal.run("resume").err == ""
    assert "nothing is left to retry" in terminal.says("incident", "retry", "compute1")


def test_a_host_that_falls_silent_during_the_question_is_not_released_unseen(
    terminal, store, press, monkeypatch
):
    answers = iter(["y", "n"])
    monkeypatch.setattr(
        asking, "_answer", lambda: put(store, host("late", HostState.SUSPECT)) or next(answers)
    )
    assert terminal.run("storm", "release").err.count("late  suspect") == 1
    assert terminal.json("status")["brake"]["state"] == "engaged"
