"""The controller and the agent as a service manager meets them."""

import signal
import socket
import threading
from dataclasses import replace

import pytest

from hacontroller.adapters.etcd.client import EtcdClient
from hacontroller.adapters.etcd.heartbeats import EtcdHeartbeats
from hacontroller.adapters.fencing.fencer import AgentFencer
from hacontroller.adapters.systemd import Notifier
from hacontroller.config.file import load_controller
from hacontroller.daemon.controller import Controller
from hacontroller.daemon.reloading import read_again
from hacontroller.daemon.service import Service
from tests.etcd.small_cloud import SmallCloud
from tests.etcd.terminal import BMC_PASSWORD, WRONG_PASSWORD
from tests.etcd.waiting import eventually, throughout
from tests.operations.scraping import ask, value
from tests.unit.openstack_loopback import LOGIN, Answer, proxy_page, refusing_port


def hang_up(daemon):
    daemon._process.send_signal(signal.SIGHUP)


def metric(port, name, **labels):
    return value(ask(port, "/metrics")[1], name, **labels)


def test_a_port_in_use_stops_start_up_with_the_way_out(terminal, port, systemd):
    with socket.create_server(("127.0.0.1", port)):
        message = terminal.refuses("run")
    assert f"port {port} of 127.0.0.1 (Address already in use)" in message
    assert "change [http] listen" in message
    assert systemd.drain() == []


def test_a_refused_login_fails_the_start_and_is_never_ready(terminal, openstack, systemd):
    openstack.routes[LOGIN] = Answer(401, {"error": {"code": 401, "message": "No."}})
    assert terminal.run("run").code == 2
    assert "READY" not in "".join(systemd.drain())


def test_a_systemd_that_does_not_read_holds_nothing_up_and_a_status_forges_nothing(systemd):
    notifier = Notifier()
    for number in range(2000):
        notifier.running(f"{number}\nSTOPPING=1")
    assert systemd.drain()[0].splitlines() == ["READY=1", "WATCHDOG=1", "STATUS=0\\nSTOPPING=1"]


def test_a_loop_that_hangs_starves_the_watchdog(terminal, etcd, systemd, monkeypatch):
    hung, released = threading.Event(), threading.Event()
    cloud = SmallCloud(etcd, ())
    service = Service(load_controller(terminal.config_file), cloud, cloud)
    thread = threading.Thread(target=service.run, args=[lambda: None])
    thread.start()
    try:
        assert "WATCHDOG=1" in systemd.hears("STATUS=leading")
        monkeypatch.setattr(Controller, "tick", lambda _: hung.set() or released.wait())
        eventually(hung.is_set)
        systemd.drain()
        throughout(0.8, lambda: systemd.drain() == [])
        released.set()
        systemd.hears("WATCHDOG=1")
    finally:
        released.set()
        service.stop()
        thread.join()


def test_a_reload_takes_what_it_can_and_names_what_needs_a_restart(terminal, rack):
    first = load_controller(terminal.config_file)
    fencer = AgentFencer.from_file(first.devices_file, 60)
    terminal.configure(recovery={"max_in_flight": 7, "max_attempts": 9}, etcd={"prefix": "other"})
    rack.write("compute2: [{ip: bmc2}]")
    reload = read_again(lambda: load_controller(terminal.config_file), first, fencer)
    assert reload.policy == replace(first.policy, max_attempts=9)
    assert reload.need_restart == ("[etcd]", "[recovery] max_in_flight")
    assert list(reload.fencer.levels()) == ["compute2"]


@pytest.mark.slow
def test_a_controller_that_waits_for_keystone_lets_the_boot_go_on(terminal, openstack, port, systemd):
    openstack.routes[LOGIN] = proxy_page(503)
    with terminal.started("run") as controller:
        assert systemd.hears("READY=1") == "READY=1\nWATCHDOG=1\nSTATUS=waiting for openstack"
        systemd.hears("WATCHDOG=1")
        assert ask(port, "/healthz")[0] == 200
        assert ask(port, "/readyz") == (503, "waiting for openstack\n")
        openstack.routes[LOGIN] = openstack.token
        systemd.hears("STATUS=leading")
        assert ask(port, "/readyz") == (200, "leading\n")
        controller.terminate()
    systemd.hears("STOPPING=1")


@pytest.mark.slow
def test_a_bad_file_leaves_the_controller_as_it_was_and_a_good_one_takes_effect(terminal, rack, port):
    with terminal.started("run") as controller:
        controller.logs("-> unwatched")
        rack.write(f"compute1: [{{ip: bmc1, pasword: {BMC_PASSWORD}}}]")
        hang_up(controller)
        controller.logs("not reloaded, so the old settings stay")
        assert 'Did you mean "password"?' in controller.log
        assert (metric(port, "reload_failed"), metric(port, "leader")) == (1, 1)
        assert controller.log.count("leading, in election term") == 1

        rack.write("stranger: [{ip: bmc9}]")
        terminal.configure(DEFAULT={"name": "ha9"})
        hang_up(controller)
        controller.logs("reloaded, but a restart is needed for [DEFAULT] name")
        controller.logs('Fence device "stranger" matches no compute service')
        assert (metric(port, "reload_failed"), metric(port, "restart_needed")) == (0, 1)
        terms = {
            line.split()[-1] for line in controller.log.splitlines() if "leading, in election term" in line
        }
        assert len(terms) == 2
        assert terminal.json("status")["leader"] == "ha1"
        controller.terminate()


@pytest.mark.slow
def test_an_agent_moves_to_settings_that_work_and_never_leaves_the_group(terminal, etcd, systemd):
    client = EtcdClient(load_controller(terminal.config_file).etcd)
    with terminal.started("agent", "--host", "compute7") as agent, refusing_port() as closed:
        assert systemd.hears("STATUS=beating") == "READY=1\nWATCHDOG=1\nSTATUS=beating"
        key = client.get(client.layout.members + b"compute7")[0]
        for change, cause in (
            ({"endpoints": f"http://127.0.0.1:{closed}"}, "connection refused"),
            ({"pasword": WRONG_PASSWORD}, "Did you mean"),
        ):
            terminal.configure(etcd=change)
            hang_up(agent)
            agent.logs(cause)
        assert agent.log.count("not reloaded, so the old settings stay") == 2

        terminal.configure(etcd={"pasword": None, "endpoints": etcd.nodes[0].url, "prefix": "other"})
        hang_up(agent)
        agent.logs("reloaded, but a restart is needed for [etcd] prefix")
        for _ in range(2):
            systemd.drain()
            systemd.hears("STATUS=beating")
        assert client.get(client.layout.members + b"compute7")[0] == key
        agent.terminate()
    assert "compute7" in EtcdHeartbeats(client).read().stopped_cleanly
    systemd.hears("STOPPING=1")


@pytest.mark.slow
def test_an_agent_without_etcd_lets_the_boot_go_on_and_follows_a_reload_to_it(terminal, etcd, systemd):
    with refusing_port() as closed:
        terminal.configure(etcd={"endpoints": f"http://127.0.0.1:{closed}"})
        with terminal.started("agent", "--host", "compute7") as agent:
            assert "WATCHDOG=1\nSTATUS=waiting: etcd" in systemd.hears("READY=1")
            terminal.configure(etcd={"endpoints": etcd.nodes[0].url})
            hang_up(agent)
            agent.logs(f"through {etcd.nodes[0].url}")
            agent.terminate()
