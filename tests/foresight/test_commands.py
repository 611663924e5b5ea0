"""The commands on a real etcd, a loopback OpenStack and a rack of scripted fence devices."""

import json
import signal
import uuid
from dataclasses import replace

import pytest

from hacontroller.adapters.etcd.client import EtcdClient
from hacontroller.adapters.etcd.heartbeats import EtcdHeartbeats
from hacontroller.adapters.etcd.store import EtcdStore
from hacontroller.adapters.rabbit.broker import RabbitBroker
from hacontroller.adapters.rabbit.link import Survey
from hacontroller.core.model.facts import Roster
from hacontroller.foresight import versions
from tests.etcd.cluster import AGENT, Cluster
from tests.etcd.terminal import BMC_PASSWORD, Terminal
from tests.etcd.waiting import eventually
from tests.fencing.fakes import Rack
from tests.unit.openstack_loopback import (
    ACT,
    AGGREGATES,
    LOGIN,
    MIGRATIONS,
    SERVER,
    SERVERS,
    SERVICES,
    Answer,
    fault,
    proxy_page,
    refusing_port,
    server_row,
    service_row,
    serving,
)

HOSTS = [f"compute{number}" for number in range(1, 6)]
NOBODY = uuid.UUID(int=7)
UPDATE_SERVICE = f"PUT /v2.1/os-services/{NOBODY}"
UPDATE_ALLOCATIONS = "PUT /placement/allocations/not-a-uuid"
UPDATE_TRAITS = f"PUT /placement/resource_providers/{NOBODY}/traits"
REJECTS_PASSWORD = 'echo "ERROR: Unable to log in with $password" >&2; exit 1'


@pytest.fixture(scope="module")
def etcd(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("etcd"), accounts=True) as cluster:
        yield cluster


@pytest.fixture
def openstack(tmp_path, monkeypatch):
    monkeypatch.setattr("hacontroller.adapters.openstack.rights.uuid4", lambda: NOBODY)
    with serving(tmp_path, monkeypatch) as server:
        server.configure()
        server.set_hosts(*HOSTS)
        server.routes |= {
            "GET /v2.1/os-server-groups": {"server_groups": []},
            "GET /placement/allocation_candidates": {"provider_summaries": {}},
            MIGRATIONS: {"migrations": []},
            ACT: lambda seen: fault(404, f"Compute host {seen.body['evacuate']['host']} not found."),
            UPDATE_SERVICE: fault(404, f"Service {NOBODY} could not be found."),
            UPDATE_ALLOCATIONS: fault(400, "Malformed consumer_uuid: not-a-uuid"),
            UPDATE_TRAITS: fault(404, f"No resource provider with uuid {NOBODY} found"),
        }
        yield server


@pytest.fixture
def rack(tmp_path):
    rack = Rack(tmp_path)
    for host in HOSTS:
        rack.add(host)
    write_devices(rack, {host: host for host in HOSTS})
    return rack


@pytest.fixture
def beating(monkeypatch):
    """Five real agents would take seconds to start. The lab's story has them."""
    agents, read = dict.fromkeys(HOSTS, "boot"), EtcdHeartbeats.read
    monkeypatch.setattr(EtcdHeartbeats, "read", lambda self: Roster(read(self).beating | agents, {}))
    return agents


@pytest.fixture
def terminal(etcd, openstack, rack, beating, tmp_path, capsys):
    return Terminal(tmp_path, etcd.settings(), capsys)


def write_devices(rack, addresses):
    rack.write(
        "\n".join(f"{host}: {{ip: {ip}}}" for host, ip in addresses.items()), f"password: {BMC_PASSWORD}"
    )


def found(terminal, level, code):
    printed = terminal.run("check", "--json")
    assert printed.code == code, printed
    rows = [row for row in json.loads(printed.out)["findings"] if row["level"] == level]
    assert level == "ok" or all(row["remedy"] for row in rows)
    return {(row["part"], row["subject"]): f"{row['what']} | {row['remedy']}" for row in rows}


def test_check_passes_a_sound_set_up_and_asks_for_nothing_that_could_take_effect(
    terminal, etcd, openstack, rack
):
    store = EtcdStore(EtcdClient(etcd.settings()))
    before = store.read().revision
    assert {("account", "evacuate"), ("etcd", "journal")} <= found(terminal, "ok", code=0).keys()
    assert store.read().revision == before
    assert sorted(rack.calls()) == [f"status {host}" for host in HOSTS]
    writes = {c.route: c.body for c in openstack.calls if not c.route.startswith("GET") and c.route != LOGIN}
    nowhere = {"evacuate": {"host": f"check-{NOBODY.hex}.invalid"}}
    no_traits = {"traits": [], "resource_provider_generation": 0}
    assert writes == {UPDATE_SERVICE: {}, UPDATE_ALLOCATIONS: {}, UPDATE_TRAITS: no_traits, ACT: nowhere}


def test_check_names_five_faults_at_once_each_with_its_remedy(terminal, openstack, rack, beating):
    rack.add("compute1", on_status=REJECTS_PASSWORD)
    write_devices(rack, {host: host for host in HOSTS[:4]} | {"compute3": "compute2"})
    del beating["compute4"]
    openstack.routes[ACT] = fault(403, "Policy doesn't allow os_compute_api:os-evacuate to be performed.")
    expected = {
        ("device", "compute1"): ("Unable to log in with ***", "password in the devices file"),
        ("device", "compute3"): ("same device as compute2", "its own address"),
        ("agent", "compute4"): ("no agent", "systemctl enable"),
        ("device", "compute5"): ("no fence device", "Add the host"),
        ("account", "evacuate"): ("may not evacuate", "admin role"),
    }
    faults, text = found(terminal, "fault", code=1), terminal.run("check").out
    assert faults.keys() == expected.keys()
    for key, phrases in expected.items():
        assert all(phrase in faults[key] and phrase in text for phrase in phrases), faults[key]
    assert "Failed: 5 faults" in text


def test_check_asks_the_devices_at_the_same_time(terminal, rack):
    until_all_are_asked = 'until [ "$(grep -c ^status calls)" = 5 ]; do sleep 0.02; done'
    for host in HOSTS:
        rack.add(host, on_status=until_all_are_asked)
    assert {("device", host) for host in HOSTS} <= found(terminal, "ok", code=0).keys()


def test_a_device_that_reads_off_under_a_live_host_is_another_machines(terminal, rack):
    rack.add("compute2", power="off")
    assert "another machine" in found(terminal, "fault", code=1)["device", "compute2"]


def test_a_host_that_is_left_to_pacemaker_does_not_pass_for_checked(terminal, rack):
    rack.write("\n".join(f"{host}: {{agent: pacemaker}}" for host in HOSTS))
    assert "only Pacemaker" in found(terminal, "warning", code=0)["device", "compute1"]


def test_check_warns_of_masakari_and_of_hosts_with_no_probe_and_still_passes(terminal, openstack):
    assert ("nova", "catalog") not in found(terminal, "warning", code=0)
    openstack.catalog["instance-ha"] = f"{openstack.url}/masakari"
    warnings = found(terminal, "warning", code=0)
    assert "instance-ha" in warnings["nova", "catalog"]
    assert "no probe" in warnings["probe", "compute1"]


@pytest.mark.parametrize(
    ("newest", "level", "code", "words"),
    [(90, "warning", 0, "pending task"), (79, "fault", 1, "lacks microversion 2.87")],
)
def test_check_says_what_an_older_nova_lacks(terminal, openstack, newest, level, code, words):
    refusal = f"Version 2.93 is not supported by the API. Minimum is 2.1 and maximum is 2.{newest}."
    openstack.routes[AGGREGATES] = [fault(406, refusal), {"aggregates": []}]
    assert words in found(terminal, level, code)["nova", "version"]


def nova_up_to(newest):
    def answer(seen):
        asked = seen.headers["OpenStack-API-Version"].split()[1]
        refusal = f"Version {asked} is not supported by the API. Minimum is 2.1 and maximum is 2.{newest}."
        return fault(406, refusal) if int(asked.split(".")[1]) > newest else {"aggregates": []}

    return answer


@pytest.mark.parametrize(("newest", "is_tested"), [(90, False), (93, True), (104, True), (105, False)])
def test_check_warns_of_a_nova_outside_the_tested_range(terminal, openstack, newest, is_tested):
    openstack.routes[AGGREGATES] = nova_up_to(newest)
    warning = found(terminal, "warning", code=0).get(("nova", "tested versions"))
    if is_tested:
        assert warning is None
    else:
        assert f"2.{newest} is outside the tested range, 2.93 to 2.104 (Nova 26 to 34)" in warning


def test_a_nova_that_does_not_tell_its_version_does_not_pass_for_tested(terminal):
    assert "cannot be read" in found(terminal, "warning", code=0)["nova", "tested versions"]


def test_check_names_the_version_of_an_untested_etcd_even_with_a_node_down(terminal, etcd, monkeypatch):
    assert ("etcd", "tested versions") not in found(terminal, "warning", code=0)
    version = etcd.etcdctl("version").split()[2]
    monkeypatch.setattr(versions, "ETCD", replace(versions.ETCD, oldest=(3, 2), newest=(3, 3)))
    with refusing_port() as port:
        terminal.configure(etcd={"endpoints": f"{etcd.nodes[0].url}, http://127.0.0.1:{port}"})
        warning = found(terminal, "warning", code=0)["etcd", "tested versions"]
    assert f"etcd {version} is outside the tested range, 3.2 to 3.3" in warning


def test_check_names_the_version_of_an_untested_broker(terminal, monkeypatch):
    monkeypatch.setattr(RabbitBroker, "survey", lambda broker: Survey({"4.2.5", "4.3.0"}, ["mq2 is down"]))
    terminal.configure(recovery={"transport_url": "rabbit://127.0.0.1:1/"})
    warning = found(terminal, "warning", code=0)["broker", "tested versions"]
    assert "RabbitMQ 4.3.0 is outside the tested range, 3.10 to 4.2" in warning
    assert "mq2 is down" in found(terminal, "warning", code=0)["broker", "nodes"]


@pytest.mark.parametrize(
    ("section", "key"), [("recovery", "priority_projects"), ("selection", "exclude_projects")]
)
def test_check_warns_of_a_project_that_is_given_by_name(terminal, section, key):
    terminal.configure(**{section: {key: f"{NOBODY.hex}, {NOBODY}"}})
    assert ("nova", "projects") not in found(terminal, "warning", code=0)
    terminal.configure(**{section: {key: f"production, {NOBODY.hex}"}})
    assert f'[{section}] {key} has "production"' in found(terminal, "warning", code=0)["nova", "projects"]


def test_all_projects_is_no_name(terminal):
    terminal.configure(recovery={"priority_projects": "*"})
    assert ("nova", "projects") not in found(terminal, "warning", code=0)


@pytest.mark.parametrize("answer", [proxy_page(404), fault(404, "Instance could not be found."), Answer(200)])
def test_no_other_answer_to_the_evacuate_request_passes_for_proof(terminal, openstack, answer):
    openstack.routes[ACT] = answer
    rows = json.loads(terminal.run("check", "--json").out)["findings"]
    assert [row["level"] != "ok" for row in rows if row["subject"] == "evacuate"] == [True]


def test_check_sends_no_evacuate_request_about_a_guest_whose_host_is_down(terminal, openstack):
    openstack.routes[SERVICES]["services"][0] = service_row("compute1", state="down")
    assert "could not be checked" in found(terminal, "warning", code=0)["account", "evacuate"]
    assert openstack.seen(ACT) == []


def test_an_etcd_account_that_may_not_write_the_journal_is_a_fault(terminal, etcd):
    agent = etcd.settings(AGENT)
    terminal.configure(etcd={"username": agent.username, "password": agent.password})
    assert {part for part, _ in found(terminal, "fault", code=1)} == {"etcd"}


def test_with_etcd_keystone_and_the_broker_all_down_each_is_named_and_the_devices_are_still_asked(
    terminal, openstack, rack
):
    openstack.routes[LOGIN] = proxy_page(503)
    with refusing_port() as port:
        broker = {"transport_url": f"rabbit://user:{BMC_PASSWORD}@127.0.0.1:{port}/"}
        terminal.configure(etcd={"endpoints": f"http://127.0.0.1:{port}"}, recovery=broker)
        assert {part for part, _ in found(terminal, "fault", code=1)} == {"etcd", "nova", "broker"}
    assert len(rack.calls()) == len(HOSTS)


@pytest.mark.parametrize("command", ["plan compute1", "audit"])
def test_a_guests_name_stays_text_and_looking_ahead_writes_nothing(terminal, openstack, rack, command):
    row = server_row(name="[red]web\x1b[2J\nFAULT")
    openstack.routes |= {SERVERS: {"servers": [row]}, SERVER: {"server": row}}
    assert r"[red]web\x1b[2J\nFAULT" in terminal.says(*command.split())
    assert {call.route for call in openstack.calls if not call.route.startswith("GET")} == {LOGIN}
    assert rack.calls() == []


@pytest.mark.slow
def test_a_dry_run_writes_nothing_to_etcd_even_after_a_reload(terminal, etcd):
    store = EtcdStore(EtcdClient(etcd.settings()))
    before = store.read().revision
    with terminal.started("run", "--dry-run") as daemon:
        daemon.logs("[dry run] compute5    -> unwatched")
        daemon._process.send_signal(signal.SIGHUP)
        eventually(lambda: daemon.log.count("leading") == 2)
        assert daemon.log.count("leading") == 2
        assert store.leader() is None
        daemon.terminate()
    assert store.read().revision == before
