"""The units, as systemd judges them."""

import re
import shutil
import subprocess
import sys

import pytest

from hacontroller.agent.heartbeat import STOP_SECONDS
from hacontroller.daemon.snapshot import STALE_SECONDS
from tests.operations.scraping import ROOT
from tests.support.packages import require

CONTROLLER, AGENT = "hacontroller.service", "hacontroller-agent.service"


def setting(unit, key):
    return " ".join(re.findall(f"^{key}=(.*)", (ROOT / "systemd" / unit).read_text(), re.M))


def analyze(*arguments):
    require("systemd")
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True, check=False)


@pytest.mark.slow
@pytest.mark.parametrize("unit", [CONTROLLER, AGENT])
def test_systemd_finds_no_fault_in_the_unit(unit, tmp_path):
    require("procps")  # for /bin/kill
    text = (ROOT / "systemd" / unit).read_text()
    (tmp_path / unit).write_text(text.replace("/opt/hacontroller/bin/hacontroller", sys.executable))
    done = analyze("verify", tmp_path / unit)
    assert (done.returncode, [line for line in done.stderr.splitlines() if "hacontroller" in line]) == (0, [])


@pytest.mark.slow
@pytest.mark.parametrize("unit", [CONTROLLER, AGENT])
def test_the_units_exposure_is_three_or_lower(unit):
    done = analyze("security", "--offline=true", ROOT / "systemd" / unit)
    assert float(re.search(r"Overall exposure level .*: (\d+\.\d)", done.stdout)[1]) <= 3.0


@pytest.mark.slow
def test_the_sysusers_file_makes_the_user_of_both_units(tmp_path):
    require("systemd")
    (tmp_path / "etc/sysusers.d").mkdir(parents=True)
    shutil.copy(ROOT / "systemd/hacontroller.sysusers", tmp_path / "etc/sysusers.d/hacontroller.conf")
    command = ["systemd-sysusers", "--dry-run", f"--root={tmp_path}"]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert all(f"Creating user '{setting(unit, 'User')}'" in said for unit in (CONTROLLER, AGENT))


def test_the_agent_stops_after_the_guests_and_before_the_network_with_time_for_its_clean_stop():
    assert {"network.target", "network-online.target"} <= set(setting(AGENT, "After").split())
    assert "libvirt-guests.service" in setting(AGENT, "Before").split()
    assert int(setting(AGENT, "TimeoutStopSec")) > STOP_SECONDS


def test_healthz_fails_before_the_watchdog_strikes():
    assert int(setting(CONTROLLER, "WatchdogSec")) > STALE_SECONDS
