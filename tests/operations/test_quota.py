"""An etcd that fills up, as the daemon, the commands and Pacemaker report it."""

import io
import json
import logging
import sys
import threading
from dataclasses import replace

import pytest

from hacontroller.adapters.etcd.endpoint import Endpoint
from hacontroller.adapters.etcd.keys import encode
from hacontroller.adapters.etcd.space import Space, read_space
from hacontroller.config.file import load_controller
from hacontroller.daemon import service as service_module
from hacontroller.daemon.narration import Narrator
from hacontroller.daemon.space_watch import SpaceWatch
from hacontroller.errors import UserError
from hacontroller.pacemaker.main import main as fence_agent
from tests.etcd.cluster import ROOT, Cluster
from tests.etcd.small_cloud import SmallCloud
from tests.etcd.terminal import Terminal
from tests.etcd.waiting import eventually
from tests.operations.scraping import ask, value

AT_QUOTA, NEAR_QUOTA = "etcd is at its space quota", "% of its space quota"


@pytest.fixture
def small(tmp_path):
    """With the manual's TLS and roles, so that the check is known to need no more rights."""
    with Cluster(tmp_path / "etcd", tls=True, accounts=True, quota_bytes=2_000_000) as cluster:
        yield cluster


@pytest.fixture
def terminal(small, openstack, rack, port, tmp_path, capsys):
    terminal = Terminal(tmp_path, small.settings(), capsys)
    terminal.configure(http={"listen": f"127.0.0.1:{port}"})
    return terminal


def nearly_fill(etcd):
    client = etcd.client(ROOT)
    while not read_space(client).nearly_full:
        client.write("kv/put", {"key": encode(b"ballast"), "value": encode(bytes(50_000))})
        etcd.etcdctl("endpoint", "hashkv")  # makes etcd commit, which is when its size changes


def quota_finding(terminal):
    findings = json.loads(terminal.run("check", "--json").out)["findings"]
    return next(finding["level"] for finding in findings if finding["subject"] == "quota")


def monitor(terminal, monkeypatch, capsys):
    options = f"action=monitor\nconfig_file={terminal.config_file}\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(options.encode())))
    return fence_agent([]), capsys.readouterr().err


def test_the_commands_warn_of_a_nearly_full_etcd_and_still_work(small, terminal, monkeypatch, capsys):
    assert (quota_finding(terminal), terminal.json("status")["etcd"]["warning"]) == ("ok", None)
    nearly_fill(small)
    etcd = terminal.json("status")["etcd"]
    assert (etcd["full"], etcd["nearly_full"]) == (False, True) and 80 <= etcd["used_percent"] < 100
    assert NEAR_QUOTA in terminal.says("status").splitlines()[0]
    assert quota_finding(terminal) == "warning"
    for command in ("host list", "pause"):
        printed = terminal.run(*command.split())
        assert printed.code == 0 and NEAR_QUOTA in printed.err
    code, said = monitor(terminal, monkeypatch, capsys)
    assert code == 0 and NEAR_QUOTA in said


def test_every_command_says_that_etcd_is_full(small, terminal, monkeypatch, capsys):
    small.fill_quota()
    assert terminal.json("status")["etcd"]["full"]
    assert AT_QUOTA in terminal.says("status").splitlines()[0]
    assert quota_finding(terminal) == "fault"
    assert "read and written" not in terminal.run("check", "--json").out
    for command in ("host list --json", "incident list", "incident show compute1", "audit", "plan compute1"):
        assert AT_QUOTA in terminal.run(*command.split()).err, command
    for order in ("resume", "storm release", "incident retry compute1", "host confirm-fenced compute1"):
        assert AT_QUOTA in terminal.refuses(*order.split(), code=3), order
    code, said = monitor(terminal, monkeypatch, capsys)
    assert code == 1 and AT_QUOTA in said


@pytest.mark.slow
def test_a_running_watch_notices_that_etcd_is_full(small, terminal):
    with terminal.started("status", "--watch") as watch:
        watch.logs("Leader: none")
        small.fill_quota()
        watch.logs(AT_QUOTA)
        assert "may be out of date" in watch.log


@pytest.mark.slow
def test_an_idle_controller_warns_then_is_not_ready_and_recovers_by_itself(small, terminal, port, systemd):
    with terminal.started("run") as controller:
        controller.logs("-> unwatched")
        nearly_fill(small)
        controller.logs(NEAR_QUOTA)
        assert "STATUS=leading; etcd has used" in systemd.hears(NEAR_QUOTA)
        assert ask(port, "/readyz")[0] == 200
        assert value(ask(port, "/metrics")[1], "etcd_quota_used_ratio") >= 0.8

        small.fill_quota()
        controller.logs(AT_QUOTA)
        systemd.hears(f"STATUS={AT_QUOTA}")
        assert ask(port, "/readyz") == (503, f"{AT_QUOTA}, so nothing is fenced or evacuated\n")
        assert ask(port, "/healthz")[0] == 200
        metrics = ask(port, "/metrics")[1]
        assert (value(metrics, "etcd_full"), value(metrics, "ready")) == (1, 0)

        small.free_quota()
        controller.logs("below its space quota again")
        eventually(lambda: ask(port, "/readyz") == (200, "leading\n"))
        controller.terminate()


def test_the_loop_ticks_while_the_check_hangs(small, terminal, systemd, monkeypatch):
    hung, released = threading.Event(), threading.Event()
    monkeypatch.setattr(service_module, "read_space", lambda _: hung.set() or (released.wait() and None))
    cloud = SmallCloud(small, ())
    service = service_module.Service(load_controller(terminal.config_file), cloud, cloud)
    thread = threading.Thread(target=service.run, args=[lambda: None])
    thread.start()
    try:
        eventually(hung.is_set)
        systemd.drain()
        assert "WATCHDOG=1" in systemd.hears("STATUS=leading")
    finally:
        service.stop()
        thread.join()
        released.set()


def test_a_full_etcd_is_found_without_its_status_and_its_metrics(small, terminal, monkeypatch):
    real_call = Endpoint.call

    def deny_status(endpoint, path, *arguments):
        if path == "maintenance/status" and endpoint._settings.username != ROOT:
            raise UserError("denied")
        return real_call(endpoint, path, *arguments)

    monkeypatch.setattr(Endpoint, "call", deny_status)
    monkeypatch.setattr(Endpoint, "metrics", lambda _: "<html>a proxy's page</html>")
    revision = small.revision()
    assert (read_space(small.client()), small.revision()) == (Space(False, None), revision)
    assert quota_finding(terminal) == "warning"
    small.fill_quota()
    assert read_space(small.client()) == Space(True, None)


@pytest.mark.slow
def test_the_fullest_node_counts_and_one_that_is_down_hides_nothing(tmp_path):
    cluster = Cluster(tmp_path, size=3)
    cluster.nodes[2]._flags = [*cluster.nodes[2]._flags, "--quota-backend-bytes=100000"]
    with cluster:
        cluster.nodes[0].pause()
        cluster.leader()
        assert eventually(lambda: read_space(cluster.client())).used_percent >= 10
        cluster.kill()
        assert read_space(cluster.client()) is None


def test_an_etcd_with_no_quota_is_never_nearly_full(tmp_path):
    with Cluster(tmp_path, quota_bytes=-1) as cluster:
        assert read_space(cluster.client()) == Space(False, 0)


def test_the_log_tells_each_change_once_and_takes_no_silence_for_good_news():
    near, unknown = Space(False, 85), Space(False, None)
    readings = [near, None, unknown, unknown, replace(near, used_percent=90), Space(True, 101), None, unknown]
    levels = []
    watch = SpaceWatch(iter(readings).__next__, Narrator(lambda level, _: levels.append(level)))
    for _ in readings:
        watch.look()
    assert levels == [logging.WARNING, logging.WARNING, logging.ERROR, logging.INFO]
