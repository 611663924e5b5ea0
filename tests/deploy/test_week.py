"""An operator's week on booted hosts, with the README's commands and nothing but the installed wheel."""

import csv
import time
from datetime import datetime
from urllib.parse import urlsplit

import pytest

from hacontroller import __version__
from tests.deploy.cloud import PROJECTS, project_of
from tests.deploy.prometheus import watching
from tests.deploy.upgrading import deploy_the_last_release, releases, upgrade_during_a_recovery
from tests.operations.scraping import ask

pytestmark = pytest.mark.slow

ACCURACY_SECONDS = 2  # what docs/reports.md promises
# These are pending for a moment while Prometheus starts, or while the playbook restarts a controller.
ABOUT_RESTARTS = "Hacontroller(Absent|Down|NoLeader|NotReady)"


def test_deploy_upgrade_patch_retire_answer_an_alert_and_report(site):
    deploy_the_last_release(site)
    upgrade_during_a_recovery(site)
    upgraded_at = time.time()
    with watching(site) as prometheus:
        patch(site, "compute1", guests_to="compute3")
        retire(site, "compute2", guests_to="compute1")
        assert_nobody_was_called(prometheus)
        answer_an_alert(site, prometheus, "compute1")
    report_downtime(site, upgraded_at)
    assert site.cloud.wrongs() == []


def patch(site, name, guests_to):
    site.command(f'host maintenance {name} --reason "kernel update" --for 2h --disable')
    wait_for_service(site, name, "disabled", "hacontroller: maintenance: kernel update")
    site.cloud.live_migrate(name, guests_to)
    site.shut_down(name)
    wait_until_seen_down(site, name)
    assert "kernel update" in site.command("status")
    site.power_on(name)
    site.confirm(f"host readmit {name}")
    site.command("status")
    wait_for_service(site, name, "enabled", None)
    site.wait(f"{name} to be in service", lambda: site.host(name)["state"] == "up")
    assert [call for call in site.bmcs.calls() if call.host == name and call.action != "status"] == []


def retire(site, name, guests_to):
    site.command(f"host maintenance {name} --reason retiring --disable")
    wait_for_service(site, name, "disabled", "hacontroller: maintenance: retiring")
    site.cloud.live_migrate(name, guests_to)
    site.hosts[name].run("systemctl disable --now hacontroller-agent")
    site.shut_down(name)
    site.command(f"host forget {name}")
    site.wait(f"{name} to be forgotten", lambda: site.host(name)["state"] == "unwatched")
    site.command("host list")
    site.cloud.delete_service(name)
    del site.inventory["hacontroller_agents"]["hosts"][name]
    site.deploy(site.new_wheel)
    site.wait(f"{name} to leave the list", lambda: name not in {h["name"] for h in site.json("host list")})
    assert "(!)" not in site.command("status")
    assert releases(site) == {__version__}  # also on the host that was down during the upgrade


def wait_for_service(site, name, status, reason):
    site.wait(f"{name} to be {status} in Nova", lambda: site.cloud.service(name)["status"] == status)
    assert site.cloud.service(name)["disabled_reason"] == reason


def wait_until_seen_down(site, name):
    """By then a host that is not in maintenance would have been fenced."""
    site.wait(f"Nova to show {name} as down", lambda: site.cloud.service(name)["state"] == "down")


def assert_nobody_was_called(prometheus):
    """Pending alerts count too, since a slower operator would see them fire."""
    assert prometheus.query('max_over_time(hacontroller_hosts{state="maintenance"}[1h]) > 0')
    for trouble in (
        'ALERTS{alertstate="firing"}',
        f'ALERTS{{alertname!~"{ABOUT_RESTARTS}"}}',
        "hacontroller_notices",
        "hacontroller_host_alerts",
    ):
        assert prometheus.query(f"max_over_time({trouble}[1h]) > 0") == []


def answer_an_alert(site, prometheus, name):
    """The host dies, and its BMC with it."""
    guests = site.cloud.fill(name, 0)
    with site.bmcs.hanging(name):
        site.lose_power(name)
        [alert] = site.wait("the alert", lambda: prometheus.firing("HacontrollerHostNotFenced"), 600)
        notes = alert["annotations"]
        print(notes)
        code = "powering-off"
        assert notes["summary"] == f"{name} may be dead, and is not fenced yet. [{code}]"
        assert f"[{code}]" in site.command("status")
        link = urlsplit(notes["runbook_url"])
        assert (link.hostname, link.port in site.ports.values()) == ("127.0.0.1", True)
        status, page = ask(link.port, f"{link.path}?{link.query}")
        print(page)
        entry = site.command(f"explain {code}")
        assert (status, "host confirm-fenced" in entry) == (200, True)
        assert " ".join(entry.split()) in " ".join(page.split())
        assert site.on_own_machine("explain", code).strip() == entry
        site.command(f"incident show {name}")
    site.wait("the recovery to end", lambda: site.json(f"incident show {name}")["state"] == "done")
    assert site.json(f"incident show {name}")["guest_counts"] == {"done": len(guests)}


def report_downtime(site, upgraded_at):
    truth, everyone = site.cloud.outages(), site.json("report --since 30d")["guests"]
    assert {guest["id"] for guest in everyone} == truth.keys()
    errors = {}
    for guest in everyone:
        for outage, (stopped, ran) in zip(guest["outages"], truth[guest["id"]], strict=True):
            errors[guest["id"], outage["incident"]] = (
                round(unix_time(outage["down_since"]) - stopped, 2),
                round(unix_time(outage["down_until"]) - ran, 2),
                round(outage["downtime_seconds"] - (ran - stopped), 2),
            )
            assert outage["approximate"] == (stopped < upgraded_at)
    print("The errors of each start, end and length:", errors)
    assert {key: each for key, each in errors.items() if max(map(abs, each)) > ACCURACY_SECONDS} == {}

    # 0.1.0 recorded no project for the guests that it sent itself.
    unknown = {guest["id"] for guest in everyone if not guest["project"]}
    assert all(stopped < upgraded_at for guest in unknown for stopped, _ in truth[guest])
    own = [g for g in everyone if project_of(g["id"]) == PROJECTS[0] and g["id"] not in unknown]
    words = f"report --since 30d --project {PROJECTS[0]}"
    assert ("project is not on record" in site.command(words)) == bool(unknown)
    assert site.json(words)["guests"] == own
    rows = csv.DictReader(site.command(f"{words} --csv").splitlines())
    lengths = [outage["downtime_seconds"] for guest in own for outage in guest["outages"]]
    assert [float(row["downtime_seconds"]) for row in rows] == lengths
    assert "Running on" in site.command(f"guest show {own[0]['name']}")


def unix_time(text):
    return datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()
