"""`hacontroller import`, on files as InstanceHA has them."""

from fnmatch import fnmatchcase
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
        exclude_names=("amphora-*", "db[1]? old"),
    )
    assert _matches(policy.exclude_names, "db1, old")
    assert 'became "db[1]? old"' in printed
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
        ("SSL_CA_BUNDLE: ca.pem", "for Redfish BMCs, add that authority"),
        ("SSL_CERT_PATH: me.pem", "fence_redfish cannot show a client certificate"),
        ("WATCHDOG_TIMEOUT: 60", "never reads it"),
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


def policy_in(out):
    return load_controller(out / "hacontroller.conf").policy


def options_in(out):
    return {name: levels[0][0].options for name, levels in load_devices(out / "fencing.yaml").hosts.items()}


@pytest.mark.parametrize(
    ("written", "patterns"),
    [
        ('"amphora-*, scratch-?,db[12]"', ["amphora-*", "scratch-?", "db[12]"]),
        ('["db[!1]", web]', ["db[!1]", "web"]),
        ('["a[,#]b", " x", "it\'s *"]', ["a[,#]b", " x", "it's *"]),
    ],
)
def test_the_guests_that_instanceha_skipped_are_still_skipped(run, out, written, patterns):
    run(config=f"config:\n  SKIP_SERVERS_WITH_NAME: {written}")
    names = [
        "amphora-17",
        "scratch-1",
        "scratch-10",
        "db1",
        "db3",
        "web",
        "web2",
        "a,b",
        "a#b",
        " x",
        "it's on",
    ]
    skipped = [name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)]
    assert skipped == [name for name in names if _matches(policy_in(out).exclude_names, name)] != []


@pytest.mark.parametrize(
    ("line", "field", "value", "words"),
    [
        ("LEAVE_DISABLED: enabled", "readmit_mode", Readmit.MANUAL, 'took only the word "true"'),
        ("LEAVE_DISABLED: on", "readmit_mode", Readmit.MANUAL, "leaves the host off"),
        ("LEAVE_DISABLED: 1", "readmit_mode", Readmit.AUTO, "counts as false"),
        ("TAGGED_AGGREGATES: 0", "select_hosts", Scope.TAGGED, "counts as true"),
        ("TAGGED_AGGREGATES: ture", "select_hosts", Scope.ALL, "counts as false"),
        ("TAGGED_AGGREGATES: ~", "select_hosts", Scope.TAGGED, "set [selection] hosts = all"),
        ("DELAY: 010", "post_fence_seconds", 8, "carried over as 8"),
        ('DELAY: "010"', "post_fence_seconds", 10, "carried over as 10"),
        ("DELAY: 2.5", "post_fence_seconds", 2, "carried over as 2"),
        ("DELAY: .inf", "post_fence_seconds", 0, "not a whole number"),
        ("delay: 5", "post_fence_seconds", 5, "InstanceHA ignored it in this spelling"),
        ("DELAY: 5\n  delay: 9", "post_fence_seconds", 5, "InstanceHA read only DELAY"),
        ("DELAY: 5\n  DELAY:", "post_fence_seconds", 0, "line 3 sets it again"),
        ("THRESHOLD: 100", "storm_percent", 100, "stop above 5"),
        ("POLL: 45", "storm_percent", 20, "THRESHOLD was 50, and [storm] percent is 20"),
        ("CHECK_KDUMP: true", "kdump_wait_seconds", 30, "makes the guests wait for the dump"),
    ],
)
def test_a_value_is_read_as_instanceha_read_it_and_each_difference_is_told(
    run, out, line, field, value, words
):
    assert words in run(config=f"config:\n  {line}")
    assert getattr(policy_in(out), field) == value


def bmc(name, number, more="", agent="ipmi", password="hunter2"):
    return f"\n  {name}: {{agent: {agent}, ipaddr: 192.0.2.{number}, login: ops, passwd: {password}, {more}}}"


def test_of_a_host_that_is_written_twice_the_last_entry_counts_as_it_did(run, out):
    printed = run(fencing=NO_HOSTS + bmc("c1", 1) + bmc("c1.other", 2) + bmc("c1", 3))
    assert {name: options["ip"] for name, options in options_in(out).items()} == {"c1": "192.0.2.3"}
    assert "line 2: c1 is not carried over: InstanceHA used the entry on line 4" in printed


def test_a_slow_bmc_keeps_the_time_that_it_had(run, out):
    printed = run("config: {FENCING_TIMEOUT: 45}", NO_HOSTS + bmc("c1", 1) + bmc("c2", 2, "timeout: 900"))
    assert [options["power_timeout"] for options in options_in(out).values()] == ["45", "300"]
    assert load_controller(out / "hacontroller.conf").fence_timeout == 300
    assert "[fencing] timeout is raised to 300" in printed


def test_what_only_older_releases_took_is_carried_over_with_its_differences(run, out):
    hosts = bmc("c1", 1, agent="fence_ipmilan", password="0123") + bmc("c2", 2, 'tls: "yes"', "redfish")
    printed = run("config:", NO_HOSTS + hosts)
    assert options_in(out)["c1"]["password"] == "0123"
    assert 'c1 has its "passwd" carried over as it is written' in printed
    assert "c2 has tls off" in printed and "Redfish BMCs will be verified" in printed


def test_the_defaults_that_the_notes_name_are_the_real_ones(run, out):
    printed = run("config:")
    assert f"[fencing] timeout is {load_controller(out / 'hacontroller.conf').fence_timeout:g};" in printed
