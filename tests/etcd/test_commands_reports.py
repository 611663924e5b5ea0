"""`guest`, `report` and the filters, on a journal that a simulated controller wrote."""

import csv
import io
import re
import time
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest

from hacontroller.adapters.etcd.store import EtcdStore
from hacontroller.cli import guests, reads, times
from hacontroller.errors import UserError
from hacontroller.sim.machines import Bmc
from hacontroller.sim.timeline import EPOCH
from tests.etcd.terminal import Terminal
from tests.etcd.test_commands import FORGERY, field_names
from tests.fixtures import stored
from tests.scenarios.scenes import go_off, hang, quick_cloud
from tests.scenarios.stage import recover

MANUAL = Path(__file__).parents[2] / "docs" / "reports.md"
FORMULA = "=cmd|' /C calc'!A0;@SUM(1)"
HOUR, DAY = 3600, 86400


@cache
def two_failures():
    """compute1 is recovered. Then the new host of guest-1 hangs, and cannot be fenced."""
    sim = quick_cloud(guests=4)
    names = [("web", "blue"), ("web", "red"), (FORMULA, "red"), (FORGERY, "red")]
    for guest, (name, project) in zip(sim.nova.guests.values(), names, strict=True):
        guest.name, guest.project_id = name, project
    go_off(sim)
    recover(sim)
    sim.run(700)
    second = sim.nova.guests["guest-1"].host
    assert [guest.id for guest in sim.nova.guests_on(second)] == ["guest-1"]
    sim.machines[second].bmc = Bmc.UNREACHABLE
    hang(sim, second)
    sim.run(100)
    journal = {key: entry.value for key, entry in sim.etcd.data.entries.items()}
    return SimpleNamespace(journal=journal, now=EPOCH + sim.timeline.now, second=second)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=two_failures().now, time=lambda: clock.now)
    for module in (reads, guests):
        monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.fixture
def terminal(settings, client, clock, tmp_path, capsys):
    EtcdStore(client).commit(two_failures().journal, {}, None)
    return Terminal(tmp_path, settings, capsys)


def seconds(report):
    return {guest["id"]: guest["downtime_seconds"] for guest in report["guests"]}


def test_a_projects_report_says_that_it_leaves_out_guests_whose_project_is_not_on_record(terminal, client):
    assert terminal.json("report", "--project", "red")["complete"]
    journal = two_failures().journal
    [key] = [key for key in journal if key.endswith("/guest-2")]
    EtcdStore(client).commit({key: journal[key].replace(b'"red"', b'""')}, {}, None)
    report = terminal.json("report", "--project", "red")
    assert (seconds(report).keys(), report["complete"]) == ({"guest-3", "guest-4"}, False)
    assert "whose project is not on record are left out: 1." in report["warnings"][0]
    assert terminal.json("report")["complete"]


def test_guest_show_has_the_outages_of_every_incident(terminal):
    guest = terminal.json("guest", "show", "GUEST-1")
    hosts = [(outage["host"], outage["outcome"]) for outage in guest["outages"]]
    assert hosts == [("compute1", "recovered"), (two_failures().second, "down")]
    assert (guest["state"], guest["project"], guest["timeline"][-1]["code"]) == ("down", "blue", "recovered")
    assert re.search(
        r"^web +guest-1 +blue +down \(!\) +1 min \d+ s, still down",
        terminal.says("guest", "show", "guest-1"),
        re.M,
    )
    assert terminal.json("guest", "show", FORGERY)["id"] == "guest-4"


def test_name_that_is_shared_or_unknown_is_refused_with_the_way_out(terminal):
    assert "guest-1 (project blue), guest-2 (project red)" in terminal.refuses("guest", "show", "web")
    assert "`hacontroller guest list`" in terminal.refuses("guest", "show", "db")


@pytest.mark.parametrize(
    ("flags", "numbers", "incidents"),
    [
        ("", "1234", 2),
        ("--project red", "234", 1),
        ("--project blue", "1", 2),
        ("--project blue,red --project green", "1234", 2),
        ("--host COMPUTE1.example", "1234", 1),
        ("--since 5m", "1", 1),
        ("--until 5m", "1234", 1),
        ("--since 8m --until 5m", "", 0),
        ("--state done", "234", 1),
    ],
)
def test_filters_select_guests_and_incidents(terminal, flags, numbers, incidents):
    listed = terminal.json("guest", "list", *flags.split())
    assert sorted(guest["id"] for guest in listed) == [f"guest-{number}" for number in numbers]
    assert len(terminal.json("incident", "list", *flags.split())) == incidents


def test_guest_that_is_down_with_a_host_shows_in_status_and_in_the_list(terminal):
    assert [guest["id"] for guest in terminal.json("guest", "list", "--state", "down")] == ["guest-1"]
    assert re.search(rf"^web +guest-1 +blue +{two_failures().second} +2027", terminal.says("status"), re.M)


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["report", "--since", "30"], "such as 90m"),
        (["report", "--since", "2030-01-01"], "before the present"),
        (["report", "--since", "1h", "--until", "2h"], "before --until"),
        (["report", "--project", ""], "empty value"),
        (["report", "--host", "compute9"], "host list"),
        (["guest", "list", "--state", "gone"], "down, pending"),
        (["incident", "list", "--state", "down"], "fencing, recovering"),
    ],
)
def test_bad_filter_is_refused_with_the_way_out(terminal, words, advice):
    assert advice in terminal.refuses(*words)


def test_name_of_a_project_does_not_pass_for_a_project_with_no_downtime(terminal):
    assert "takes an id" in terminal.run("report", "--project", "Blue Team").err
    assert terminal.run("report", "--project", "blue").err == ""


def test_totals_add_up_and_so_do_two_ranges_that_split_an_outage(terminal):
    whole = terminal.json("report")
    total = sum(seconds(whole).values())
    for kind in ("projects", "incidents"):
        assert sum(row["downtime_seconds"] for row in whole[kind]) == pytest.approx(total)
    assert [(p["id"], p["guests"], p["still_down"]) for p in whole["projects"]] == [
        ("blue", 1, 1),
        ("red", 3, 0),
    ]
    before, after = (seconds(terminal.json("report", flag, "40s")) for flag in ("--until", "--since"))
    assert after == {"guest-1": 40}
    assert before["guest-1"] + 40 == pytest.approx(seconds(whole)["guest-1"], abs=0.11)


def test_report_says_when_its_range_reaches_past_the_records_or_what_is_kept(terminal, clock):
    assert terminal.json("report", "--since", "10m")["complete"]
    assert "oldest record, which is from 2027-01-15 08:00" in terminal.says("report", "--since", "1h")
    clock.now += 10 * DAY
    assert terminal.json("report", "--since", "8d")["complete"]
    terminal.configure(recovery={"keep_days": 7})
    assert not terminal.json("report", "--since", "8d")["complete"]
    for command in (["report", "--csv"], ["guest", "list"], ["incident", "list"]):
        assert "records that are kept (keep_days = 7)" in terminal.run(*command, "--since", "8d").err


def test_record_that_is_set_aside_makes_a_report_incomplete(terminal, client):
    key = next(key for key in two_failures().journal if key.endswith("/guest-2"))
    EtcdStore(client).commit({key: b"{"}, {}, None)
    report = terminal.json("report")
    assert (report["complete"], key in report["warnings"][0], len(report["guests"])) == (False, True, 3)


def test_csv_has_the_figures_of_the_json_and_no_cell_is_a_formula(terminal):
    text = terminal.says("report", "--csv")
    rows = list(csv.DictReader(io.StringIO(text)))
    expected = [
        (g["id"], o["downtime_seconds"]) for g in terminal.json("report")["guests"] for o in g["outages"]
    ]
    assert [(row["id"], float(row["downtime_seconds"])) for row in rows] == expected
    assert "'=cmd|' /C calc'!A0;'@SUM(1)" in [row["name"] for row in rows]
    assert len(text.splitlines()) == len(rows) + 1


def test_journal_of_the_first_release_gives_a_report(settings, client, clock, tmp_path, capsys):
    EtcdStore(client).commit(dict(stored.read(stored.MID_RECOVERY)), {}, None)
    listed = Terminal(tmp_path, settings, capsys).json("report")["guests"]
    found = [(guest["outages"][0]["outcome"], guest["approximate"]) for guest in listed]
    assert found == [("recovered", True), ("down", True), ("not-running", False)]


def test_manual_names_every_field(terminal):
    manual = MANUAL.read_text() + MANUAL.with_name("commands.md").read_text()
    printed = [terminal.json("report"), terminal.json("guest", "show", "guest-1"), terminal.json("status")]
    assert [name for name in field_names(printed) if f"`{name}`" not in manual] == []


@pytest.mark.parametrize(
    ("text", "age"),
    [
        *[("now", 0), ("90m", 5400), ("1h30m", 5400), ("1h 30min", 5400), ("1.5H", 5400), ("-2w", 14 * DAY)],
        *[("3 days ago", 3 * DAY), ("Today", 8 * HOUR), ("yesterday", 32 * HOUR), ("@1799999990", 10)],
        *[("2027-01-15", 8 * HOUR), ("20270115", 8 * HOUR), ("2027-01", 14 * DAY + 8 * HOUR)],
        *[("2027-01-15 07:00", HOUR), ("2027-01-15 07:00:00 UTC", HOUR), ("2027-01-15t07:59:59.750z", 0.25)],
        *[("2027-01-15T08:00+01:00", HOUR), ("2027-01-15 02:00:00 -0500", HOUR), ("999999999w", EPOCH)],
    ],
)
def test_times_are_read_as_people_type_them_whatever_the_zone_of_the_machine(text, age, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        parsed = times.parse("--since", text, EPOCH)
    time.tzset()
    assert parsed == EPOCH - age


@pytest.mark.parametrize(
    "text",
    [
        "",
        "30",
        "2027",
        "1M",
        "1 month",
        "01/02/2027",
        "2027-02-30",
        "2027-01-15 08:00 CET",
        "9999-12-31T23:59-12",
    ],
)
def test_time_that_could_mean_several_things_or_nothing_is_refused(text):
    with pytest.raises(UserError, match="is not a time"):
        times.parse("--since", text, EPOCH)
