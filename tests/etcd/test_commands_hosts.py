"""The `host` commands on a real etcd, and what a simulated controller then makes of their orders."""

import os
import pty
import re
import sys
from types import SimpleNamespace

import pytest

from hacontroller.adapters.etcd.store import EtcdStore
from hacontroller.cli import asking, orders, reads
from hacontroller.core.model.facts import Aggregate
from hacontroller.core.model.policy import Readmit
from hacontroller.sim.machines import Bmc
from hacontroller.sim.timeline import EPOCH
from tests.etcd.terminal import Terminal
from tests.scenarios.stage import calls, cloud, host, recover, wait

RACK = ("compute1", "compute2")
BAD_DURATIONS = ("", "2", "0m", "-1h", "2M", "366d", "9" * 5000 + "s", "2027-01-15", "2h\n")
ASKING = [("confirm-fenced", "compute1"), ("evacuate", "compute4"), ("readmit", "compute3")]


@pytest.fixture
def sim():
    """A rack has lost its feed, BMCs included, and compute3 is fenced."""
    sim = cloud(guests=2, readmit_mode=Readmit.MANUAL, warm_up=0)
    sim.tick_seconds = 1
    sim.nova.aggregates = (Aggregate("rack\x1b1", frozenset(RACK), {}),)
    sim.run(30)
    for name in RACK:
        sim.machines[name].bmc = Bmc.UNREACHABLE
    for name in (*RACK, "compute3"):
        sim.machines[name].power_off()
    sim.run(40)
    return sim


@pytest.fixture
def store(client, sim):
    store = EtcdStore(client)
    store.commit({key: entry.value for key, entry in sim.etcd.data.entries.items()}, {}, None)
    return store


@pytest.fixture
def terminal(settings, store, sim, tmp_path, capsys, monkeypatch):
    for module in (reads, orders):
        monkeypatch.setattr(module, "time", SimpleNamespace(time=lambda: EPOCH + sim.timeline.now))
    monkeypatch.setattr(orders, "_who", lambda: "an operator")
    return Terminal(tmp_path, settings, capsys)


@pytest.fixture
def press(monkeypatch):
    """Types ahead on a real terminal."""
    keyboard, line = pty.openpty()
    with open(line, encoding="utf-8") as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        yield lambda keys: os.write(keyboard, keys)
    os.close(keyboard)


def carry_over(store, sim):
    sim.etcd.write({key: entry.value for key, entry in store.read().entries.items()})


def states(terminal):
    return [row["state"] for row in terminal.json("host", "list")]


def test_the_list_has_each_hosts_state_and_aggregates(terminal):
    assert states(terminal) == ["suspect", "suspect", "fenced", "up", "up"]
    assert terminal.json("host", "list") == terminal.json("status")["hosts"]
    assert re.search(r"^compute2 +suspect.* rack\\x1b1 ", terminal.says("host", "list"), re.M)


def test_one_confirmation_for_a_rack_recovers_its_guests(terminal, store, sim):
    printed = terminal.run("host", "confirm-fenced", "--aggregate", "rack\x1b1", "--yes")
    assert "run twice" in printed.err
    assert re.findall(r"^(\w+): an operator confirms", printed.out, re.M) == list(RACK)
    assert calls(sim) == [0, 0]
    carry_over(store, sim)
    recover(sim)
    assert calls(sim) == [1, 1]


def test_a_healthy_host_is_evacuated_and_a_fenced_one_readmitted(terminal, store, sim):
    terminal.says("host", "evacuate", "COMPUTE4.cloud.example", "--yes")
    terminal.says("host", "readmit", "compute3", "--yes")
    carry_over(store, sim)
    wait(sim, lambda: host(sim, "compute3")["state"] == "up")
    assert (sim.machines["compute3"].powered, sim.machines["compute4"].powered) == (True, False)


@pytest.mark.parametrize("words", ASKING)
def test_with_no_terminal_and_no_yes_nothing_is_ordered(terminal, store, words):
    before = store.read()
    assert re.search(f"no terminal .* --yes .*{words[1]}", terminal.refuses("host", *words))
    assert store.read() == before


@pytest.mark.parametrize("words", ASKING)
def test_only_a_yes_at_the_terminal_gives_the_order(terminal, store, press, words):
    before = store.read()
    for keys in (b"\n", b"no\n", b"yes please\n", b"\x04", b"\xff\n"):
        press(keys)
        printed = terminal.run("host", *words)
        assert (printed.code, printed.out, store.read()) == (2, "", before)
        assert re.match(rf"{words[1]}  \w+\n.*\nContinue\? \[y/N\] .*Nothing was changed", printed.err)
    press(b" Y\n")
    assert terminal.says("host", *words).startswith(f"{words[1]}: ")
    assert list(store.read(before.revision).entries) == [f"hosts/{words[1]}"]


def test_an_order_does_not_age_while_the_operator_thinks(terminal, store, sim, press, monkeypatch):
    monkeypatch.setattr(asking, "_answer", lambda: sim.run(700) or "y")
    terminal.says("host", "confirm-fenced", *RACK)
    carry_over(store, sim)
    recover(sim)
    assert calls(sim) == [1, 1]


def test_a_host_that_comes_up_during_the_question_is_not_confirmed(terminal, store, sim, press, monkeypatch):
    def answer_late():
        sim.machines["compute1"].power_on()
        wait(sim, lambda: host(sim)["state"] == "up")
        store.commit({"hosts/compute1": sim.etcd.data.entries["hosts/compute1"].value}, {}, None)
        return "y"

    monkeypatch.setattr(asking, "_answer", answer_late)
    printed = terminal.run("host", "confirm-fenced", *RACK)
    assert (printed.code, "compute1 is up" in printed.err) == (2, True)
    assert "confirms" not in terminal.says("host", "list")


def test_a_purged_queue_is_vouched_for_only_when_the_operator_says_so(terminal, store, sim):
    for flags in ([], ["--queue-purged"]):
        printed = terminal.run("host", "readmit", *flags, "--yes", "compute3")
        carry_over(store, sim)
        assert ("RabbitMQ" in printed.err) == host(sim, "compute3")["order"]["queue_purged"] == bool(flags)


def test_maintenance_shows_whatever_the_hosts_state_until_readmit(terminal):
    terminal.says("host", "maintenance", "compute3", "compute4", "COMPUTE4")
    assert "compute4: it was already in maintenance" in terminal.says("host", "maintenance", "compute4")
    assert states(terminal)[2:4] == ["fenced", "maintenance"]
    assert re.search(r"^compute3 +fenced \(maintenance\)", terminal.says("status"), re.M)
    terminal.says("host", "readmit", "compute3", "compute4", "--yes")
    assert [row["name"] for row in terminal.json("host", "list") if row["maintenance"]] == []


def test_maintenance_with_terms_disables_the_service_until_it_expires(terminal, store, sim):
    said = terminal.says(
        "host", "maintenance", "compute4", "--reason", "new DIMM", "--for", "2m5s", "--disable"
    )
    assert re.search(r"by an operator \(new DIMM\).* expires in 2 min 5 s", said)
    for view in (["status"], ["host", "list"]):
        assert "set by an operator (new DIMM). The maintenance expires in about 2 min 5 s." in terminal.says(
            *view
        )
    assert terminal.json("host", "list")[3]["maintenance_terms"] == {
        "by": "an operator",
        "reason": "new DIMM",
        "disables_service": True,
        "expires_in_seconds": 125,
        "overrun": False,
    }
    carry_over(store, sim)
    sim.run(120)
    assert sim.nova.services["compute4"].disabled_reason == "hacontroller: maintenance: new DIMM"
    wait(sim, lambda: not sim.nova.services["compute4"].disabled, seconds=30)


def test_an_expiry_that_would_shorten_maintenance_is_not_set_and_the_command_says_so(terminal):
    terminal.says("host", "maintenance", "compute4")
    assert "no expiry" in terminal.says("host", "maintenance", "compute4", "--for", "1h")


@pytest.mark.parametrize(
    "words",
    [
        ("pause",),
        ("storm", "release", "--yes"),
        ("host", "maintenance", "compute4", "--reason", "new DIMM", "--for", "1h", "--disable"),
        ("host", "forget", "compute3"),
        ("host", "confirm-fenced", "compute3", "--yes"),
    ],
    ids=" ".join,
)
def test_an_order_says_in_json_whether_it_changed_anything(terminal, store, words):
    assert terminal.json(*words)["changed"] is True
    before = store.read()
    again = terminal.json(*words)
    assert (again["changed"], again["leader"], store.read()) == (False, None, before)


@pytest.mark.parametrize(
    "words",
    [
        ("resume",),
        ("incident", "retry", "compute3"),
        ("incident", "cancel", "compute3"),
        ("host", "readmit", "compute4", "compute1"),
    ],
    ids=" ".join,
)
def test_an_order_with_nothing_to_do_succeeds_and_asks_nothing(terminal, store, words):
    before = store.read()
    assert (terminal.json(*words)["changed"], store.read()) == (False, before)


def test_readmit_changes_the_hosts_that_need_it_and_names_each(terminal):
    assert terminal.json("host", "readmit", "compute3", "COMPUTE4", "--yes")["hosts"] == [
        {"name": "compute3", "state": "fenced", "changed": True},
        {"name": "compute4", "state": "up", "changed": False},
    ]


def test_a_forgotten_host_is_unwatched(terminal):
    terminal.says("host", "forget", "compute3")
    assert states(terminal)[2] == "unwatched"
    assert "already forgotten" in terminal.says("host", "forget", "compute3")


def test_an_order_given_under_pause_says_that_it_waits(terminal):
    terminal.says("pause")
    assert "`hacontroller resume`" in terminal.says("host", "evacuate", "compute4", "--yes")


@pytest.mark.parametrize(
    ("words", "way_out"),
    [
        (["maintenance", "compute4", "compute9\x1b[2J"], "`hacontroller host list`"),
        (["maintenance", ""], "`hacontroller host list`"),
        (["confirm-fenced", "--yes", "compute1", "compute4"], "compute4 is up"),
        (["confirm-fenced", "--yes", "--aggregate", "rack2"], r"known aggregates are: rack\x1b1"),
        (["confirm-fenced", "--yes"], "--aggregate NAME"),
        (["confirm-fenced", "--yes", "compute1", "--aggregate", "rack\x1b1"], "not both"),
        (["evacuate", "compute3"], "`hacontroller incident retry`"),
        *((["maintenance", "compute4", f"--for={bad}"], "such as 45m") for bad in BAD_DURATIONS),
        (["maintenance", "compute4", "--reason", "a\x1b[2J"], "printable"),
        (["maintenance", "compute4", "--reason", "x" * 201], "at most 200"),
        (["forget", "compute4"], "put it in maintenance first"),
    ],
)
def test_a_mistake_changes_no_host_and_names_the_way_out(terminal, store, words, way_out):
    before = store.read()
    assert way_out in terminal.refuses("host", *words)
    assert store.read() == before


def test_a_host_whose_record_is_corrupt_is_neither_called_unknown_nor_left_out_in_silence(terminal, store):
    store.commit({"hosts/compute2": b"{"}, {}, None)
    assert re.search("hosts/compute2 .* corrupt", terminal.refuses("host", "maintenance", "Compute2"))
    for words in (["list"], ["confirm-fenced", "--yes", "--aggregate", "rack\x1b1"]):
        printed = terminal.run("host", *words)
        assert (printed.code, "compute1" in printed.out, "hosts/compute2" in printed.err) == (0, True, True)
