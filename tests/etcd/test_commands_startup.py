"""The commands' first minute: wrong settings, services that are down, and a clean stop."""

import logging
import re
import signal

import pytest

from hacontroller.adapters.etcd.heartbeats import EtcdHeartbeats
from hacontroller.adapters.etcd.store import EtcdStore
from hacontroller.cli import config_path
from tests.etcd.cluster import AGENT, PASSWORDS, Cluster
from tests.etcd.terminal import BMC_PASSWORD, WRONG_PASSWORD, Terminal
from tests.fencing.fakes import Rack
from tests.unit.openstack_loopback import LOGIN, Answer, proxy_page, refusing_port, serving

ON_THE_JOURNAL = ["status", "incident list", "incident retry compute1", "pause", "resume", "storm release"]


@pytest.fixture(scope="module")
def etcd(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("etcd"), accounts=True) as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def logging_as_it_was(monkeypatch):
    """`run` and `agent` add handlers that would outlive this test's captured output."""
    for logger in (logging.getLogger("hacontroller"), logging.getLogger()):
        monkeypatch.setattr(logger, "handlers", [*logger.handlers])


@pytest.fixture
def openstack(tmp_path, monkeypatch):
    with serving(tmp_path, monkeypatch) as server:
        server.configure()
        yield server


@pytest.fixture
def rack(tmp_path):
    rack = Rack(tmp_path)
    rack.write("compute1: [{ip: bmc1}]", f"password: {BMC_PASSWORD}")
    return rack


@pytest.fixture
def terminal(etcd, openstack, rack, tmp_path, capsys):
    return Terminal(tmp_path, etcd.settings(), capsys)


@pytest.mark.parametrize("command", ["status", "run", "agent"])
def test_a_missing_configuration_file_is_named(terminal, command, monkeypatch):
    terminal.config_file.unlink()
    assert re.search(f"{terminal.config_file}: .*No such file.* Check the path", terminal.refuses(command))
    monkeypatch.setattr(config_path, "DEFAULT_PATH", terminal.config_file)
    printed = terminal.type(command)
    assert printed.code == 2
    assert re.fullmatch(f".*{terminal.config_file} is missing.* --config-file.\n", printed.err)


def test_the_configuration_file_may_be_given_after_the_command_too(terminal):
    assert terminal.type("incident", "list", "--config-file", terminal.config_file).out == "No incidents.\n"


@pytest.mark.parametrize("command", ["status", "run", "agent"])
def test_a_misspelt_option_gets_its_line_and_a_suggestion(terminal, command):
    terminal.configure(etcd={"pasword": WRONG_PASSWORD})
    assert re.search(r'conf, line \d+: .*Did you mean "password"\?', terminal.refuses(command))


@pytest.mark.parametrize("command", ["status", "run", "agent"])
def test_a_wrong_etcd_password_stops_the_command(terminal, command):
    terminal.configure(etcd={"password": WRONG_PASSWORD})
    assert "Check [etcd] username and password" in terminal.refuses(command)


def test_an_agents_account_cannot_give_orders(terminal):
    terminal.configure(etcd={"username": AGENT, "password": PASSWORDS[AGENT]})
    assert f'etcd denied "{AGENT}"' in terminal.refuses("pause")


@pytest.mark.parametrize("command", ON_THE_JOURNAL)
def test_a_command_names_the_etcd_that_is_down(terminal, command):
    with refusing_port() as port:
        terminal.configure(etcd={"endpoints": f"http://127.0.0.1:{port}"})
        message = terminal.refuses(*command.split(), code=3)
    assert f"127.0.0.1:{port}: connection refused" in message
    assert "try again" in message


def test_a_full_etcd_gets_its_own_advice_and_no_other(start_etcd, tmp_path, capsys):
    etcd = start_etcd(quota_bytes=200_000)
    etcd.fill_quota()
    message = Terminal(tmp_path, etcd.settings(), capsys).refuses("pause", code=3)
    assert "disarm its alarm" in message
    assert "Check that the service runs" not in message


def test_only_run_needs_a_choice_of_ephemeral_storage(terminal):
    terminal.configure(recovery={"ephemeral_storage": None})
    assert re.search(r'needs "ephemeral_storage".*shared.*local.*rebuild', terminal.refuses("run"))
    assert terminal.json("status")["hosts"] == []


def test_run_refuses_a_cloud_that_clouds_yaml_lacks(terminal, openstack):
    terminal.configure(openstack={"cloud": "tset"})
    assert f'{openstack.clouds_file} has no cloud "tset". Did you mean "test"' in terminal.refuses("run")


def test_run_refuses_a_login_that_keystone_refuses(terminal, openstack):
    openstack.routes[LOGIN] = Answer(401, {"error": {"code": 401, "message": "No."}})
    printed = terminal.run("run")
    warning, message = printed.err.splitlines()
    assert printed.code == 2
    assert "The etcd password travels unencrypted" in warning
    assert re.match("hacontroller: .*Keystone .* clouds.yaml", message)


def test_run_refuses_a_devices_file_that_is_missing_or_wrong(terminal, rack):
    rack.write(f"compute1: [{{ip: bmc1, pasword: {BMC_PASSWORD}}}]")
    assert re.search(r'fencing.yaml, line 3: .*Did you mean "password"\?', terminal.refuses("run"))
    rack.file.unlink()
    assert re.search("fencing.yaml: .*No such file.* Check the path", terminal.refuses("run"))


def test_run_waits_for_etcd_and_keystone_then_leads_and_resigns_on_sigterm(terminal, openstack, etcd):
    openstack.routes[LOGIN] = proxy_page(503)
    etcd.kill()
    with terminal.started("run") as controller:
        try:
            controller.logs("waiting until this service answers: etcd is unavailable")
        finally:
            etcd.start()
        controller.logs("waiting until this service answers: Keystone")
        assert terminal.json("status")["leader"] is None
        openstack.routes[LOGIN] = openstack.token
        controller.logs("-> unwatched")
        assert terminal.json("status")["leader"] == "ha1"
        controller.terminate()
    store = EtcdStore(etcd.client())
    assert store.leader() is None
    store.commit(dict.fromkeys(store.read().entries), {}, None)


def test_run_stops_cleanly_on_sigterm_while_it_still_waits(terminal):
    class Impatient(logging.Handler):
        def emit(self, record):
            if "waiting until this service answers" in record.getMessage():
                signal.raise_signal(signal.SIGTERM)

    logging.getLogger("hacontroller").addHandler(Impatient())
    with refusing_port() as port:
        terminal.configure(etcd={"endpoints": f"http://127.0.0.1:{port}"})
        printed = terminal.run("run")
    assert printed.code == 0
    assert re.search(r"ha1 +stopped", printed.err.splitlines()[-1])


def test_the_agent_beats_and_records_a_clean_stop_without_importing_openstacksdk(terminal, etcd):
    terminal.configure(etcd={"username": AGENT, "password": PASSWORDS[AGENT]})
    with terminal.started("agent", "--host", "compute7", python_options=["-X", "importtime"]) as agent:
        agent.logs("-> beating")
        agent.terminate()
    imported = set(re.findall(r"^import time:.*\| +(\w+)", agent.log, re.M))
    assert "tooz" in imported
    assert imported.isdisjoint({"openstack", "keystoneauth1"})
    assert "compute7" in EtcdHeartbeats(etcd.client()).read().stopped_cleanly


def test_the_agent_refuses_an_empty_host(terminal):
    assert "`openstack compute service list`" in terminal.refuses("agent", "--host", " ")


def test_simulate_needs_no_configuration(terminal):
    printed = terminal.type("simulate")
    assert printed.code == 0
    assert re.search(r"12 of 12 guests run, .* every promise held", printed.out)
    assert "host-hangs" in terminal.type("simulate", "--list").out
    assert "Choose from: double-failure" in terminal.refuses("simulate", "earthquake")


@pytest.mark.parametrize(
    ("scenario", "running", "calls", "power_offs"),
    [
        ("host-hangs", 12, 12, 1),
        ("agent-dies", 12, 0, 0),
        ("switch-dies", 12, 0, 0),
        ("bmc-dies-too", 12, 12, 0),
        ("guest-crashes", 11, 0, 0),
        ("host-loses-storage", 12, 12, 1),
        ("ceph-stops", 12, 0, 0),
    ],
)
def test_simulate_plays_each_kind_of_failure_to_its_end(terminal, scenario, running, calls, power_offs):
    assert terminal.type("simulate", scenario).out.endswith(
        f"{running} of 12 guests run, after {calls} evacuate calls and {power_offs} power-offs. "
        "Result: every promise held.\n"
    )
