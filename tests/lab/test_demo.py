"""The demo's narration, and what it does without a lab. These need none."""

import logging
import math

from hacontroller.daemon.narration import Narrator
from tests.lab import controller_log, demo
from tests.lab.controller_log import Line
from tests.lab.retelling import GATHER_SECONDS, Retelling
from tests.lab.rig import install

GUESTS = ["web-1", "web-2", "web-3", "web-4"]


def told(retelling, now):
    return [(line.subject, line.change, line.cause) for line in retelling.ready(now)]


def test_log_is_read_back_as_it_was_told_and_a_line_still_being_written_is_left():
    written = []
    narrator = Narrator(
        lambda level, text: written.append(f"2027-01-15 08:00:05.250 {logging.getLevelName(level):<7} {text}")
    )
    narrator.tell("ha1", "", "leading, in term 8")
    narrator.tell("incident 20270115-080005-compute1", "recovering -> done", "12 done", logging.WARNING)
    narrator.tell("web-1", "pending -> sent", "asking Nova")
    lines = controller_log.parse("\n".join(written))
    assert [(line.subject, line.new_state, line.cause) for line in lines] == [
        ("ha1", "", "leading, in term 8"),
        ("incident 20270115-080005-compute1", "done", "12 done"),
    ]


def test_like_lines_become_one_and_later_lines_wait_their_turn():
    retelling = Retelling(GUESTS, "lab.test")
    for name in GUESTS[:3]:
        retelling.take(Line(1, name, "sent -> done", "running on compute3.lab.test"))
    retelling.take(Line(2, "compute2.lab.test", "up -> suspect", "its heartbeat is missing"))
    assert told(retelling, now=2) == []
    assert told(retelling, now=2 + GATHER_SECONDS) == [
        ("3 guests", "-> done", "running on compute3"),
        ("compute2", "up -> suspect", "its heartbeat is missing"),
    ]


def test_guest_that_fares_differently_keeps_its_own_line():
    retelling = Retelling(GUESTS, "lab.test")
    retelling.take(Line(1, "web-1", "sent -> done", "running on compute3"))
    retelling.take(Line(1, "web-2", "sent -> failed", "no room"))
    assert [subject for subject, *_ in told(retelling, math.inf)] == ["web-1", "web-2"]


def test_machine_that_cannot_hold_the_lab_is_told_why_and_shown_the_simulation(monkeypatch, tmp_path, capfd):
    monkeypatch.setenv("LAB_DIR", str(tmp_path / "lab"))
    monkeypatch.setattr(install, "obstacle", lambda: "it is not Debian-like")
    assert demo.main() == 0
    output = capfd.readouterr().out
    assert "The lab cannot run here, so this is the simulation instead: it is not Debian-like\n" in output
    assert "12 of 12 guests run" in output
