"""`health`, and the versions that the processes report."""

import json
import socket
import threading

import pytest
from tooz import utils

from hacontroller import __version__
from hacontroller.adapters.etcd.client import EtcdClient
from hacontroller.adapters.etcd.controllers import Presence, controller_versions
from hacontroller.adapters.etcd.heartbeats import agent_versions
from hacontroller.adapters.etcd.keys import encode
from hacontroller.adapters.etcd.store import EtcdStore
from hacontroller.agent import identity
from hacontroller.cli.main import main
from hacontroller.config.file import load_etcd
from hacontroller.core.model.host import Host
from hacontroller.daemon import http
from hacontroller.daemon.metrics import Metrics
from hacontroller.journal import codec
from tests.etcd.waiting import eventually
from tests.operations.scraping import ask, value
from tests.support.loopback import free_port


@pytest.fixture
def client(terminal):
    return EtcdClient(load_etcd(terminal.config_file))


def health(terminal, *words):
    printed = terminal.run("health", *words)
    return printed.code, printed.out


def put(client, key, stored):
    lease = client.ask("lease/grant", {"TTL": 600})["ID"]
    client.ask("kv/put", {"key": encode(key), "value": encode(stored), "lease": lease})


def test_version_needs_no_command_and_no_settings(capsys):
    with pytest.raises(SystemExit) as ended:
        main(["--version"])
    assert (ended.value.code, capsys.readouterr().out) == (0, f"hacontroller {__version__}\n")


def test_a_controller_is_healthy_and_shows_its_version_only_while_it_runs(
    terminal, client, port, monkeypatch
):
    with terminal.started("run") as daemon:
        daemon.logs("leading")
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
        monkeypatch.setenv("no_proxy", "")
        eventually(lambda: health(terminal, "controller") == (0, "healthy: leading\n"))
        assert eventually(lambda: controller_versions(client)) == {"ha1": __version__}
        assert value(ask(port, "/metrics")[1], "build_info", version=__version__) == 1
        daemon.terminate()
    code, said = health(terminal, "controller")
    assert (code, f"No controller answers at http://127.0.0.1:{port}/readyz" in said) == (1, True)
    eventually(lambda: controller_versions(client) == {})


def test_a_controller_that_is_not_ready_is_unhealthy_and_says_why(terminal, port):
    with http.serving(("127.0.0.1", port), Metrics(lambda: 0)):
        assert health(terminal, "controller") == (1, "unhealthy: waiting for its first checks\n")


def test_another_program_on_the_port_is_no_healthy_controller(terminal, port):
    def greet():
        with server.accept()[0] as peer:
            peer.sendall(b"SSH-2.0\x1b[2J\r\n")

    with socket.create_server(("127.0.0.1", port)) as server:
        threading.Thread(target=greet).start()
        assert health(terminal, "controller")[0] == 1


def test_an_agent_is_healthy_only_while_its_own_heartbeat_arrives(terminal, client, tmp_path, monkeypatch):
    with terminal.started("agent", "--host", "compute1") as daemon:
        daemon.logs("beating")
        assert health(terminal, "agent", "--host", "compute1")[0] == 0
        assert agent_versions(client) == {"compute1": __version__}
        assert health(terminal, "agent", "--host", "compute2")[0] == 1
        with monkeypatch.context() as elsewhere:
            (tmp_path / "boot_id").write_text("another")
            elsewhere.setattr(identity, "BOOT_ID_FILE", tmp_path / "boot_id")
            assert "from another machine" in health(terminal, "agent", "--host", "compute1")[1]
        daemon.terminate()
    assert health(terminal, "agent", "--host", "compute1")[0] == 1


def test_an_agent_is_unhealthy_while_etcd_is_down(terminal):
    terminal.configure(etcd={"endpoints": f"http://127.0.0.1:{free_port()}"})
    code, said = health(terminal, "agent")
    assert (code, said.startswith("unhealthy: etcd")) == (1, True)


@pytest.mark.parametrize("given", [{}, {"version": 2}, {"version": "1\x1b[2J"}, {"version": "1" * 65}, []])
def test_a_version_that_is_absent_or_not_one_is_unknown(client, given):
    put(client, client.layout.members + b"compute1", utils.dumps(given))
    put(client, client.layout.controllers + b"ha1", json.dumps(given).encode())
    assert (agent_versions(client), controller_versions(client)) == ({"compute1": None}, {"ha1": None})


def test_a_controller_writes_its_version_once_and_again_only_if_etcd_loses_it(client):
    presence, key = Presence(client, "ha1"), client.layout.controllers + b"ha1"
    presence.renew()
    first, _ = client.get(key)
    presence.renew()
    assert client.get(key)[0] == first
    client.ask("kv/lease/revoke", {"ID": first.lease})
    presence.renew()
    assert controller_versions(client) == {"ha1": __version__}


def test_status_and_host_list_show_each_version_and_none_for_the_first_release(terminal, client):
    store = EtcdStore(client)
    for name, reported in {"compute1": {"version": "0.3.1"}, "compute2": {}}.items():
        host = Host(name=f"{name}.example.org")
        store.commit({host.key: codec.encode(host)}, {}, None)
        put(client, client.layout.members + name.encode(), utils.dumps({"boot_id": "b", **reported}))
    put(client, client.layout.leader, b"word ha1")
    Presence(client, "ha2").renew()

    status = terminal.json("status")
    assert status["controllers"] == [
        {"name": "ha1", "version": None},
        {"name": "ha2", "version": __version__},
    ]
    for hosts in (status["hosts"], terminal.json("host", "list")):
        assert [host["agent_version"] for host in hosts] == ["0.3.1", None]
    assert f"Controllers: ha1 (version unknown), ha2 ({__version__})" in terminal.says("status")
    for text in (terminal.says("status"), terminal.says("host", "list")):
        assert [line.split()[2] for line in text.splitlines() if line.startswith("compute")] == ["0.3.1", "-"]
