"""The runbook's entries, from the command and from the HTTP port."""

import re

import pytest

from hacontroller.cli.main import main
from hacontroller.daemon.http import serving
from tests.operations.monitors import RULES
from tests.operations.scraping import ROOT, ask, leader_with
from tests.test_reason_codes import rows

NAMES = [*(code for code, _, _ in rows()), *(rule["alert"] for rule in RULES)]


@pytest.fixture
def explain(capsys):
    def run(*names):
        code, printed = main(["explain", *names]), capsys.readouterr()
        return code, printed.out + printed.err

    return run


@pytest.fixture(scope="module")
def port():
    with serving(("127.0.0.1", 0), leader_with()) as port:
        yield port


def test_every_code_and_every_alert_is_listed_and_has_an_entry_in_plain_text(explain):
    assert explain()[1].split() == sorted(NAMES)
    code, text = explain(*NAMES)
    assert code == 0
    assert [name for name in NAMES if not re.search(rf"^{name}\n-+\n\S", text, re.M)] == []
    assert re.findall(r"\]\(|\*\*|\|", text) == []


def test_every_link_in_the_runbook_leads_to_a_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.+)", (ROOT / "docs" / (page or "runbook.md")).read_text(), re.M)
        return {"", *(re.sub(r"[^\w-]", "", each.lower().replace(" ", "-")) for each in headings)}

    links = re.findall(r"\]\(([^)#]*)#?([^)]*)\)", (ROOT / "docs/runbook.md").read_text())
    assert links
    assert [(page, anchor) for page, anchor in set(links) if anchor not in anchors(page)] == []


def test_an_entry_brings_the_steps_that_it_refers_to_once_and_the_warnings_with_them(explain):
    text = explain("power-off-fails", "still-reports")[1]
    titles = re.findall(r"^(.+)\n-+$", text, re.M)
    assert titles == [
        "power-off-fails",
        "still-reports",
        "Fence a host by hand",
        "shows-life",
        "Before you act by hand",
    ]
    assert "`hacontroller host confirm-fenced HOST`" in text


def test_a_code_that_needs_nothing_says_what_its_alert_would_mean(explain):
    assert "Overdue work\n---" in explain("no-slot")[1]


@pytest.mark.parametrize(
    ("typed", "title"),
    [
        ("[no-device]", "no-device"),
        ("NO_DEVICE", "no-device"),
        ("hacontrollerhostatrisk", "HacontrollerHostAtRisk"),
        ("Absent", "HacontrollerAbsent"),
        ("paused", "paused"),
    ],
)
def test_a_name_is_taken_as_it_is_pasted(explain, typed, title):
    assert explain(typed)[1].startswith(f"{title}\n")


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("power-of-fail", "Did you mean power-off-fails"),
        ("capacity", "no-capacity"),
        ("HostNotFence", "Did you mean HacontrollerHostNotFenced"),
        ("", "lists them all"),
        ("\x1b[2J" + "z" * 100_000, '"\\x1b[2Jzz'),
    ],
    ids=lambda text: repr(text[:20]),
)
def test_an_unknown_name_is_refused_with_the_near_ones(explain, typed, hint):
    code, text = explain(typed)
    assert code == 2 and hint in text and len(text) < 400


def test_the_port_gives_what_the_command_prints(explain, port):
    expected = explain("HacontrollerGuestsStuck", "migrating", "overtaken")[1]
    assert ask(port, "/runbook/HacontrollerGuestsStuck?code=migrating&code=overtaken&") == (200, expected)
    assert explain()[1] in ask(port, "/runbook")[1]


def test_a_link_with_a_code_of_a_newer_release_still_gives_the_rest(port):
    status, text = ask(port, "/runbook/HacontrollerHostAtRisk?code=not-invented-yet&code=no-device")
    assert status == 200 and "\nno-device\n" in text and "Some codes are not shown" in text


@pytest.mark.parametrize("name", ["../../README.md", "%2e%2e%2fetcd.md", "%ff%00", "a%0d%0aSet-Cookie:b"])
def test_the_port_serves_entries_and_never_files(port, name):
    status, text = ask(port, f"/runbook/{name}")
    assert status == 404 and text.count("\n") == 1 and "is not a reason code" in text
