"""The operator's commands, with no controller running, on a journal that a simulated one wrote."""

import io
import json
import re
import sys
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest

from hacontroller.adapters.etcd.store import EtcdStore
from hacontroller.cli import orders, reads
from hacontroller.core.model.policy import Readmit
from hacontroller.journal import codec
from hacontroller.sim.machines import Trouble
from hacontroller.sim.timeline import EPOCH
from tests.etcd.terminal import Terminal
from tests.operations.scraping import other_troubles
from tests.scenarios.stage import cloud

MANUAL = Path(__file__).parents[2] / "docs" / "commands.md"
FORGERY = "web\x1b[2J\r\ncompute9  up  \x9b0m\u202e主机"
AS_TEXT = r"web\x1b[2J\r\ncompute9  up  \x9b0m\u202e主机"
NOBODY_LEADS = "no controller is running"


@cache
def bad_day():
    """compute1 is recovered. So is compute2, but for a guest that waits. Two more hang under the brake."""
    sim = cloud(guests=2, readmit_mode=Readmit.MANUAL)
    sim.machines["compute1"].power_off()
    sim.run(30)
    (refused,) = sim.boot("compute2")
    refused.name, refused.refusal = FORGERY, (403, "Policy doesn't allow that")
    sim.machines["compute2"].power_off()
    sim.run_until(lambda: sim.referee.calls["guest-3"] == 4)
    sim.run(2)
    for name in ("compute3", "compute4"):
        sim.machines[name].suffer(Trouble.HUNG)
    sim.run(7)
    return {key: entry.value for key, entry in sim.etcd.data.entries.items()}, EPOCH + sim.timeline.now


@pytest.fixture
def store(client):
    return EtcdStore(client)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=bad_day()[1], time=lambda: clock.now)
    for module in (reads, orders):
        monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.fixture
def terminal(settings, store, clock, tmp_path, capsys):
    store.commit(bad_day()[0], {}, None)
    return Terminal(tmp_path, settings, capsys)


def states(rows, by="name"):
    return {row[by]: row["state"] for row in rows}


def key_of(pattern):
    return next(key for key in bad_day()[0] if re.fullmatch(pattern, key))


def field_names(value):
    if isinstance(value, dict):
        return {*value, *field_names([inner for key, inner in value.items() if key != "guest_counts"])}
    return {name for inner in value for name in field_names(inner)} if isinstance(value, list) else set()


def test_an_empty_journal_says_what_is_missing(settings, store, tmp_path, capsys):
    terminal = Terminal(tmp_path, settings, capsys)
    text = terminal.says("status")
    assert NOBODY_LEADS in text
    assert "No host is known yet" in text
    assert terminal.says("incident", "list") == "No incidents.\n"
    assert terminal.json("incident", "list") == terminal.json("status")["hosts"] == []
    assert "Neither the storm brake" in terminal.says("storm", "release")
    assert "was not paused" in terminal.says("resume")
    assert store.read().total == 0


def test_status_says_why_things_wait_and_how_to_go_on(terminal):
    text = terminal.says("status")
    assert NOBODY_LEADS in text
    assert re.search(
        r"^Storm brake engaged: 2 of 5 hosts are silent, and 2 more .*`hacontroller storm release`\.$",
        text,
        re.M,
    )
    assert re.search(r"^compute1 +fenced \(!\) +\w.*`hacontroller host readmit", text, re.M)
    assert re.search(r" guest-3 +pending +4 +Nova refused the evacuation: .*Policy", text)


def test_status_as_json_has_the_leader_the_hosts_and_the_unsettled_guests(terminal, store):
    assert terminal.json("status")["leader"] is None
    store.campaign("ha2")
    status = terminal.json("status")
    assert (status["leader"], status["paused"], status["brake"]["state"]) == ("ha2", False, "engaged")
    assert list(states(status["hosts"]).items()) == [
        (f"compute{number}", state)
        for number, state in enumerate(["fenced", "fenced", "suspect", "suspect", "up"], start=1)
    ]
    assert states(status["incidents"], "host") == {"compute1": "done", "compute2": "recovering"}
    assert states(status["guests"], "id") == {"guest-3": "pending"}
    assert NOBODY_LEADS not in terminal.says("status") + terminal.says("pause")


def test_work_that_nobody_attends_shows_as_overdue(terminal, clock):
    assert "overdue)" not in terminal.says("status")
    clock.now += 3600
    assert re.search(r" guest-3 +pending \(overdue\)", terminal.says("status"))
    assert [incident["overdue"] for incident in terminal.json("incident", "list")] == [False, True]


def test_an_alert_shows_the_code_to_look_up_and_nothing_else_does(terminal):
    text, hosts = terminal.says("status"), terminal.json("status")["hosts"]
    assert {host["alert"] for host in hosts} == {True, False}
    for host in hosts:
        line = re.search(rf"^{host['name']} .*", text, re.M)[0]
        assert line.endswith(f" [{host['code']}]") == host["alert"]


def test_the_manual_names_every_json_field_and_no_other(terminal, store):
    store.commit({record.key: codec.encode(record) for record in other_troubles()}, {}, None)
    printed = field_names([terminal.json("status"), terminal.json("incident", "show", "compute1")])
    section = re.search(r"^## JSON$(.*?)^## ", MANUAL.read_text(), re.M | re.S)[1]
    first_cells = re.findall(r"^\| (`.*?) \|", section, re.M)
    assert set(re.findall(r"`(\w+)`", " ".join(first_cells))) == printed


def test_an_incident_is_shown_by_its_id_or_by_any_spelling_of_its_host(terminal):
    first, second = terminal.json("incident", "list")
    assert re.findall(r"^\d\S+", terminal.says("incident", "list"), re.M) == [first["id"], second["id"]]
    shown = terminal.json("incident", "show", first["id"])
    assert shown == terminal.json("incident", "show", "COMPUTE1.cloud.example")
    assert (shown["guest_counts"], states(shown["guests"])) == ({"done": 2}, {"vm-1": "done", "vm-2": "done"})
    story = [(event["subject"], event["state"]) for event in shown["timeline"]]
    assert story.index(("compute1", "fenced")) < story.index(("vm-1", "sent")) < story.index(("vm-1", "done"))
    assert re.search(
        r"^[\d :-]{19} +[\d.]+ s +vm-1 +done", terminal.says("incident", "show", "compute1"), re.M
    )


def test_a_guests_name_stays_text(terminal):
    for words in (["status"], ["incident", "show", "compute2"]):
        text = terminal.says(*words)
        assert AS_TEXT in text
        assert "\ncompute9" not in text
        assert FORGERY in states(terminal.json(*words)["guests"])


def test_a_terminal_that_knows_only_ascii_still_gets_the_status(terminal, monkeypatch):
    screen = io.TextIOWrapper(io.BytesIO(), "ascii")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", screen)
        terminal.says("status")
    assert rb"\u4e3b\u673a" in screen.buffer.getvalue()


def test_cancel_and_retry_touch_only_what_is_unfinished(terminal):
    def shown():
        incident = terminal.json("incident", "show", "compute2")
        return incident["state"], {g["id"]: (g["state"], g["attempts"]) for g in incident["guests"]}

    assert NOBODY_LEADS in terminal.says("incident", "cancel", "compute2")
    assert shown() == ("cancelled", {"guest-1": ("done", 1), "guest-3": ("cancelled", 4)})
    assert "already cancelled" in terminal.says("incident", "cancel", "compute2")
    assert "1 pending" in terminal.says("incident", "retry", "compute2", "--yes")
    assert shown() == ("recovering", {"guest-1": ("done", 1), "guest-3": ("pending", 0)})


@pytest.mark.parametrize("verb", ["cancel", "retry"])
def test_an_incident_that_is_done_is_left_alone(terminal, store, verb):
    before = store.read()
    assert f"nothing is left to {verb}" in terminal.says("incident", verb, "compute1")
    assert store.read() == before


@pytest.mark.parametrize("verb", ["show", "cancel", "retry"])
def test_an_unknown_incident_points_to_the_list(terminal, verb):
    assert "`hacontroller incident list`" in terminal.refuses("incident", verb, "compute5\n\x1b[2J")


def test_pause_shows_in_the_status_until_resume(terminal):
    assert terminal.says("pause").startswith("Paused")
    assert terminal.says("pause").startswith("Already paused")
    assert "until you run `hacontroller resume`" in terminal.says("status")
    assert terminal.json("status")["paused"] is True
    assert terminal.says("resume", "--yes").startswith("Resumed")
    assert terminal.json("status")["paused"] is False


def test_a_release_of_the_brake_names_who_did_it_and_for_which_hosts(terminal, monkeypatch):
    monkeypatch.setenv("SUDO_USER", "alice")
    assert re.search(
        r"Released by alice@\S+ for .*compute3, compute4", terminal.says("storm", "release", "--yes")
    )
    assert terminal.json("status")["brake"]["state"] == "released"
    assert "Neither the storm brake" in terminal.says("storm", "release")


def test_corrupt_and_newer_records_are_reported_while_the_others_show(terminal, store):
    corrupt, newer = key_of("evacuations/.*compute1/guest-2"), "hosts/compute5"
    damage = {corrupt: b"\xff{\x1b", newer: json.dumps({"format": 2}).encode()}
    store.commit(damage, {}, None)
    status = terminal.json("status")
    assert list(states(status["hosts"])) == ["compute1", "compute2", "compute3", "compute4"]
    assert len(status["notices"]) == 2
    for words in (["status"], ["incident", "list"], ["incident", "show", "compute1"]):
        printed = terminal.run(*words)
        assert (printed.code, "1 done" in printed.out) == (0, True)
        assert re.search(f"{corrupt} .* corrupt .* delete the key", printed.out + printed.err)
        assert re.search(f"{newer} .* format 2, .* upgrade", printed.out + printed.err)
    assert states(terminal.json("incident", "show", "compute1")["guests"]) == {"vm-1": "done"}
    terminal.says("incident", "cancel", "compute2")
    assert {key: store.read().entries[key].value for key in damage} == damage


@pytest.mark.parametrize("verb", ["show", "cancel", "retry"])
def test_an_incident_that_cannot_be_read_is_not_called_unknown(terminal, store, verb):
    key = key_of("incidents/.*compute2")
    store.commit({key: b"{"}, {}, None)
    for name in (key.removeprefix("incidents/"), "compute2"):
        assert re.search(f"{key} .* corrupt", terminal.refuses("incident", verb, name))


def test_an_unreadable_pause_or_brake_holds_until_its_command_replaces_it(terminal, store):
    terminal.says("storm", "release", "--yes")
    store.commit({"pause": b"", "brake": b"[]"}, {}, None)
    status = terminal.json("status")
    assert (status["paused"], status["brake"]["state"]) == (True, "engaged")
    terminal.says("resume", "--yes")
    terminal.says("storm", "release", "--yes")
    status = terminal.json("status")
    assert (status["paused"], status["brake"]["state"], status["notices"]) == (False, "released", [])
