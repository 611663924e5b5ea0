"""What the role writes is what hacontroller reads."""

import json
import runpy

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from hacontroller.config.file import load_agent, load_etcd
from hacontroller.config.options import OPTIONS
from hacontroller.config.syntax import read_assignments
from hafence.devices_file import load_devices
from tests.fencing.fakes import Rack
from tests.operations.scraping import ROOT

ROLE = runpy.run_path(str(ROOT / "deploy/ansible/roles/hacontroller/filter_plugins/hacontroller.py"))
conf, devices, faults, sandbox = (ROLE[name] for name in ("conf", "devices", "faults", "sandbox"))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("role") / "hacontroller.conf"


@given(st.text("\"' #;=:$%\\[]{}é\ta", min_size=1))
def test_any_password_arrives_as_written_or_is_refused_without_being_shown(path, password):
    try:
        path.write_text(conf({"etcd": {"password": password}}), "utf-8")
    except ValueError as error:
        assert {'"', "'"} <= set(password) and password not in str(error)
    else:
        assert read_assignments(path)["password"][0].text == password


def test_a_line_break_adds_no_setting():
    with pytest.raises(ValueError, match='"password" has a line break'):
        conf({"etcd": {"password": "a\nprefix = other"}})


def test_lists_flags_and_repeated_options_are_spelt_as_the_file_wants(path):
    urls, checks = ["http://127.0.0.1:1", "http://127.0.0.1:2"], ["a: sh -c 'true, # x'", "a: true"]
    agent = {"storage_check": checks, "ephemeral_disks_on_ceph": True, "libvirt_uri": None}
    path.write_text(conf({"etcd": {"endpoints": urls}, "agent": agent}))
    assert load_etcd(path).endpoints == tuple(urls)
    read = load_agent(path)
    assert (len(read.storage_checks), read.ephemeral_disks_on_ceph, read.libvirt_uri) == (2, True, None)
    assert set(ROLE["REPEATABLE"]) == {option.key for option in OPTIONS if option.repeatable}


@pytest.mark.parametrize("password", ["0123", "no", "*a: #b", "é\"'", "long words " * 20 + "."])
def test_the_devices_file_is_made_from_each_hosts_variables(tmp_path, password):
    rack = Rack(tmp_path)
    hostvars = {
        "a": {"hacontroller_fence_devices": {"ip": "bmc1", "password": password}},
        "b": {"hacontroller_fence_devices": {"ip": "bmc2"}, "hacontroller_host": "b.example.org"},
    }
    hostvars["b"]["hacontroller_probes"] = ["127.0.0.1:22"]
    written = rack.write("c: {ip: bmc}")
    defaults = yaml.safe_load(written.read_text())["defaults"]
    written.write_text(devices(defaults, ["b", "a"], hostvars))
    read = load_devices(written)
    assert (list(read.hosts), list(read.probes)) == (["a", "b.example.org"], ["b.example.org"])
    assert dict(read.hosts["a"][0][0].options)["password"] == password


@pytest.mark.parametrize(
    ("second", "message"),
    [({}, "b has no hacontroller_fence_devices"), ({"hacontroller_host": "a"}, "Two hosts are called a")],
)
def test_a_host_that_would_be_left_without_a_device_is_refused(second, message):
    with pytest.raises(ValueError, match=message):
        devices({}, ["a", "b"], {"a": {"hacontroller_fence_devices": {}}, "b": second})


def test_only_the_faults_of_hosts_that_are_known_to_be_down_are_excused():
    rows = [("fault", "a.example.org"), ("fault", "b"), ("warning", "c")]
    found = [
        {"level": level, "part": "agent", "subject": s, "what": "x", "remedy": "Y."} for level, s in rows
    ]
    hostvars = {"a": {"hacontroller_host": "a.example.org"}}
    assert faults(json.dumps({"findings": found}), ["a"], hostvars) == ["agent b: x. Y."]


def test_check_gets_the_units_sandbox_and_not_its_command():
    arguments = sandbox((ROOT / "systemd/hacontroller.service").read_text(), ["StateDirectory=x"])
    names = {argument.split("=")[1] for argument in arguments}
    assert {"User", "SystemCallFilter", "AmbientCapabilities", "StateDirectory"} <= names
    assert not names & {"Type", "ExecStart", "Restart", "WatchdogSec", "WantedBy", "LoadCredential"}
