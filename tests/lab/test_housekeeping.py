"""The lab harms nothing that is not its own. These need no lab."""

import json
import os
import socket
import subprocess
import sys

import pytest

from tests.lab.rig import install, lifecycle
from tests.lab.rig.errors import CannotRun, LabError
from tests.lab.rig.lab import Lab
from tests.lab.rig.launcher import Launcher
from tests.lab.rig.lifecycle import Shape
from tests.lab.rig.place import REPOSITORY, Place
from tests.support import debian, loopback, packages
from tests.support.processes import birth
from tests.support.waiting import wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the lab reads /proc")

KILLED_OWNER = """
import os, sys
from pathlib import Path
from tests.lab.rig.place import Place
from tests.lab.rig.tenancy import undertaker
with undertaker(Place.of(Path(sys.argv[1]))):
    os.kill(os.getpid(), 9)
"""


@pytest.fixture
def place(tmp_path, monkeypatch):
    """With nothing to install, and ports that count as free."""
    monkeypatch.setattr(install, "obstacle", lambda: None)
    monkeypatch.setattr(loopback, "taken", lambda *port: False)
    return Place(tmp_path / "lab", 20000)


def test_folder_that_is_not_the_labs_is_neither_used_nor_deleted(place):
    (place.folder / "run").mkdir(parents=True)
    with pytest.raises(LabError, match="is not this lab's; set LAB_DIR"):
        Lab.up(place, Shape())
    lifecycle.take_down(place)
    assert list(place.folder.iterdir()) == [place.folder / "run"]


def test_port_in_use_is_named_before_anything_is_made(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        with pytest.raises(LabError, match=f"in use: {port}.*LAB_PORT"):
            Place(tmp_path / "lab", port).claim(hosts=0)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("mishap", [LabError, KeyboardInterrupt])
def test_start_that_fails_or_is_interrupted_leaves_nothing(place, monkeypatch, mishap):
    children = []

    def build(lab):
        children.append(lab.processes.start("half-started", "sleep", 60))
        raise mishap

    monkeypatch.setattr(lifecycle, "build", build)
    with pytest.raises(mishap):
        Lab.up(place, Shape())
    assert children[0].wait() == -9
    assert not place.folder.exists()


def test_lab_goes_when_its_owner_is_killed(place):
    place.claim(hosts=1)
    child = Launcher(place).start("service", "sleep", 60)
    subprocess.run([sys.executable, "-c", KILLED_OWNER, place.folder], cwd=REPOSITORY)
    wait_for("the folder to go", lambda: not place.folder.exists())
    assert child.wait() == -9


def test_process_that_took_over_a_recorded_id_is_left_alone(place):
    place.claim(hosts=1)
    stranger = Launcher(place).start("service", "sleep", 60)
    (place.folder / "run" / "service.json").write_text(json.dumps({"pid": stranger.pid, "born": "1"}))
    lifecycle.take_down(place)
    survived = birth(stranger.pid)
    stranger.terminate()
    assert survived
    assert stranger.wait() == -15


def test_policy_that_keeps_services_off_is_put_back_after_a_failed_install(tmp_path):
    policy = tmp_path / "policy-rc.d"
    policy.write_text("the site's own")
    with pytest.raises(debian.InstallFailed), debian.services_kept_from_starting(policy):
        assert subprocess.run(["sh", policy]).returncode == 101
        raise debian.InstallFailed
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {policy.name: "the site's own"}


def test_policy_left_by_a_killed_install_is_not_taken_for_the_sites_own(tmp_path):
    (tmp_path / "policy-rc.d").write_text(debian.REFUSE_TO_START)
    with debian.services_kept_from_starting(tmp_path / "policy-rc.d"):
        pass
    assert list(tmp_path.iterdir()) == []


def test_only_the_services_that_were_just_installed_are_disabled(tmp_path):
    wants, runlevel = tmp_path / "systemd/system/multi-user.target.wants", tmp_path / "rc2.d"
    for link in (wants / "etcd.service", wants / "ssh.service", runlevel / "S01etcd", runlevel / "S01ssh"):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(tmp_path)
    installed = [tmp_path / "lib/systemd/system/etcd.service", tmp_path / "init.d/etcd"]
    debian.disable_services(installed, etc=tmp_path)
    assert sorted(os.listdir(wants) + os.listdir(runlevel)) == ["K01etcd", "S01ssh", "ssh.service"]


def test_old_python_is_a_reason_in_one_line(tmp_path, monkeypatch):
    monkeypatch.setattr(install, "VENV", tmp_path)
    monkeypatch.setattr(install, "OLDEST_PYTHON", (4, 0))
    with pytest.raises(CannotRun, match=r"^Nova 34.0.0 needs Python 4.0 or later, and this is 3.\d+$"):
        Lab.up(Place(tmp_path / "lab", 20000), Shape())


def test_user_who_is_not_root_is_told_what_to_install(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda program: program)
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setattr(debian, "installed", lambda: {"ipmitool"})
    assert debian.obstacle(["ipmitool"]) is None
    assert debian.obstacle(["ipmitool", "openipmi"]).endswith("apt-get install openipmi")


@pytest.mark.filterwarnings("ignore:NOT TESTED")
@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip.Exception), ("true", pytest.fail.Exception)])
def test_system_without_apt_skips_for_a_person_and_fails_in_ci(monkeypatch, ci, outcome):
    monkeypatch.setattr("shutil.which", lambda program: None)
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match="not Debian-like") as raised:
        packages.require("etcd-server")
    assert raised.type is outcome
