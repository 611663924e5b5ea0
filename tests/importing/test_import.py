"""`hacontroller import`, on files as InstanceHA has them."""

from pathlib import Path

import pytest

from hacontroller.cli.main import main
from hacontroller.config.file import load_controller
from hacontroller.core.model.policy import Policy, Readmit, Scope, Storage
from hacontroller.core.model.selection import _matches
from hafence.devices_file import load_devices
from tests.support.packages import require

CONFIG, FENCING = (
    (Path(__file__).parent / name).read_text("utf-8") for name in ("config.yaml", "fencing.yaml")
)
ANSWERS = ("--etcd", "http://127.0.0.1:2379", "--ephemeral-storage", "local")
NO_HOSTS = "FencingConfig:"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run(tmp_path, out, capsys):
    require("fence-agents")

    def run(config=CONFIG, fencing=NO_HOSTS, answers=ANSWERS, code=0):
        files = {tmp_path / "config.yaml": config, tmp_path / "fencing.yaml": fencing}
        for path, text in files.items():
            path.write_text(text, "utf-8")
        assert main(["import", *map(str, files), "--to", str(out), *answers]) == code
        printed = "".join(capsys.readouterr())
        assert "hunter2" not in printed
        return printed

    return run


def test_the_settings_load_with_instancehas_meaning(run, out):
    printed = run()
    policy = load_controller(out / "hacontroller.conf").policy
    assert policy == Policy(
        Storage.LOCAL,
        post_fence_seconds=10,
        storm_percent=30,
        max_attempts=20,
        kdump_wait_seconds=30,
        select_guests=Scope.TAGGED,
        readmit_mode=Readmit.MANUAL,
        exclude_names=("amphora", "db[[]1]? old"),
    )
    assert _matches(policy.exclude_names, "db[1], old")
    assert "line 2: POLL is not carried over: failures are found by a heartbeat" in printed
    assert "EVACUATION_RETRIES is carried over as 20" in printed
    assert "set [selection] guests = all" in printed


def test_the_devices_load_with_their_passwords_from_a_file_that_only_its_owner_reads(run, out):
    printed = run(fencing=FENCING)
    hosts = {name: levels[0][0].options for name, levels in load_devices(out / "fencing.yaml").hosts.items()}
    assert hosts["compute-0.example.test"]["password"] == 'hunter2 #é"\\'
    assert hosts["compute-1"] == {
        "ip": "192.0.2.11",
        "username": "root",
        "password": "0123hunter2",
        "power_timeout": "40",
        "systems_uri": "/redfish/v1/Systems/System.Embedded.1",
        "ssl_insecure": "1",
    }
    assert (out / "fencing.yaml").stat().st_mode & 0o777 == 0o600
    assert "hunter2" not in (out / "hacontroller.conf").read_text()
    assert "line 15: compute-2 is not carried over" in printed and "2 of 3 hosts" in printed


def test_each_host_that_is_left_out_is_named_with_the_reason_and_the_rest_load(run, out):
    def ipmi(address, more="passwd: hunter2"):
        return f"{{agent: ipmi, ipaddr: {address}, login: admin, {more}}}"

    left_out = {
        "good.other": (ipmi("192.0.2.2"), "InstanceHA used the entry on line 2"),
        "twin1": (ipmi("192.0.2.3"), "twin2 names the same BMC"),
        "twin2": (ipmi("192.0.2.3", "passwd: x, ipport: 623"), "twin1 names the same BMC"),
        "idle": ("{agent: noop}", "noop cuts no power"),
        "open": (ipmi("192.0.2.4", "ipport: 623"), 'it has no "passwd"'),
        "comma": (ipmi("192.0.2.5", "passwd: ab,hunter2"), 'line 8 is not "name: value"'),
        "port": (ipmi("192.0.2.6", "passwd: x, ipport: 0"), '"ipport" of its entry must be from 1'),
    }
    lines = [f"good: {ipmi('192.0.2.1')}", *(f"{name}: {entry}" for name, (entry, _) in left_out.items())]
    printed = run(fencing="\n  ".join([NO_HOSTS, *lines]))
    for name, (_, why) in left_out.items():
        assert f"{name} is not carried over: {why}" in printed
    assert list(load_devices(out / "fencing.yaml").hosts) == ["good"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("TRESHOLD: 5", 'no such key (did you mean "THRESHOLD"?)'),
        ("DELAY: soon", "DELAY is not carried over: it is not a whole number"),
        ("LEAVE_DISABLED: perhaps", "neither true nor false"),
        ("ORCHESTRATED_RESTART: true", "set [recovery] priority_projects"),
        ("DISABLED: true", "run `hacontroller pause`"),
        ("EVACUABLE_TAG: ha", 'tag your flavors, images and aggregates "evacuable"'),
        ("TAGGED_IMAGES: false", "TAGGED_IMAGES is not carried over"),
    ],
)
def test_a_key_that_cannot_be_carried_over_is_named(run, line, words):
    assert words in run(config=f"config:\n  {line}")


def test_ephemeral_storage_is_never_guessed(run, out):
    assert "--ephemeral-storage is. Set it to shared" in run(answers=ANSWERS[:2], code=2)
    assert "must be shared, local or rebuild" in run(answers=(*ANSWERS[:3], "ceph"), code=2)
    assert not out.exists()


@pytest.mark.parametrize("name", ["hacontroller.conf", "fencing.yaml"])
def test_if_either_file_exists_nothing_is_written(run, out, name):
    out.mkdir()
    (out / name).write_text("mine")
    assert "exists, so nothing was written" in run(code=2)
    assert {path.name: path.read_text() for path in out.iterdir()} == {name: "mine"}


def test_files_given_in_the_wrong_order_are_refused(run, out):
    assert "config.yaml first" in run(config=FENCING, fencing=CONFIG, code=2)
    assert not out.exists()
