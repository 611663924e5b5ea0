"""No client of the HTTP port can keep the controller from fencing, or keep a scrape out."""

import resource
import socket
import threading
from contextlib import suppress

import psutil
import pytest

from hacontroller.daemon import connections
from hacontroller.daemon.connections import MOST_CLIENTS
from hacontroller.daemon.http import _replies, serving
from hacontroller.errors import UserError
from tests.bench.scale.deployment import deployed
from tests.bench.scale.outage import Outage
from tests.operations.crowd import MANNERS, SCRAPE, connect, crowd, reply_to
from tests.operations.scraping import ask, leader_with, value
from tests.support.packages import cannot_run

FEW_FILES = 160
LOOPBACK = ("127.0.0.1", 0)
BIG = b"#" * 8_000_000  # more than the kernel takes for a client that does not read


@pytest.fixture
def leader():
    return leader_with()


@pytest.fixture
def port(leader):
    with serving(LOOPBACK, leader) as port:
        yield port


@pytest.mark.parametrize("manner", MANNERS)
def test_a_crowd_gets_no_threads_and_few_files_and_a_scrape_gets_through(port, manner):
    threads, files = set(threading.enumerate()), psutil.Process().num_fds()
    with crowd(port, 150, manner) as clients:
        assert ask(port, "/healthz") == (200, "leading\n")
        assert value(ask(port, "/metrics")[1], "leader") == 1
        assert set(threading.enumerate()) <= threads
        assert psutil.Process().num_fds() - files - len(clients) <= MOST_CLIENTS + 1


def test_a_long_reply_arrives_whole_while_another_client_reads_none_of_its_own(leader, port):
    leader.render = lambda: BIG
    with crowd(port, 2, "never reading"):
        assert ask(port, "/metrics") == (200, BIG.decode())


def test_a_crowd_from_one_address_pushes_out_its_own_and_not_a_slow_client_from_another(port):
    with connect(port, source="127.0.0.2") as slow:
        slow.sendall(b"GET /healthz HTTP/1.1\r\n")
        with crowd(port, 150, "idle") as clients:
            assert ask(port, "/healthz")[0] == 200
            with suppress(ConnectionResetError):
                assert clients[0].recv(1, socket.MSG_DONTWAIT) == b""
            assert reply_to(slow, b"\r\n").endswith(b"leading\n")


def test_a_client_that_keeps_sending_a_little_is_dropped_at_its_deadline(port, monkeypatch):
    monkeypatch.setattr(connections, "CLIENT_SECONDS", 0.2)
    with connect(port) as client, pytest.raises(ConnectionError):
        for _ in range(3000):
            client.send(b"G")
            threading.Event().wait(0.01)


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (MANNERS["huge"], b"431"),
        (b"GET / HTTP/1.1\r\n" + b"A: b\r\n" * 200 + b"\r\n", b"431"),
        (b"\r\n\r\n", b"400"),
        (b"POST /metrics HTTP/1.1\r\nContent-Length: 50000\r\n\r\n" + b"a" * 50_000, b"501"),
        (b"GET /healthz HTTP/1.0\n\n", b"200"),
    ],
    ids=["huge", "many headers", "empty", "with a body", "bare line ends"],
)
def test_an_odd_request_is_told_what_is_wrong(port, sent, status):
    with connect(port) as client:
        assert reply_to(client, sent).split()[1] == status


def test_scrapes_that_wait_together_share_one_rendering_and_a_later_one_is_fresh(leader):
    leader.render = iter([b"first", b"second"]).__next__
    assert [reply.split()[-1] for reply in _replies(leader, [SCRAPE] * 3)] == [b"first"] * 3
    assert _replies(leader, [SCRAPE])[0].endswith(b"second")


def test_the_server_rests_three_times_as_long_as_it_has_worked(monkeypatch):
    rests, stopping = [], threading.Event()
    stopping.wait = lambda seconds: (rests.append(seconds), stopping.set())
    monkeypatch.setattr(connections.time, "thread_time", iter([5, 7]).__next__)
    with socket.create_server(LOOPBACK) as listener:
        connections.Connections(listener, list).serve(stopping)
    assert rests == [6]


def test_a_bug_in_one_page_is_logged_and_leaves_the_others_served(leader, port, caplog):
    leader.render = lambda: 1 / 0
    assert [ask(port, path)[0] for path in ("/metrics", "/healthz")] == [500, 200]
    assert "ZeroDivisionError" in caplog.text


def test_a_port_that_is_in_use_is_named_with_the_way_out(leader, port):
    with (
        pytest.raises(UserError, match=r"\(Address already in use\)\. Free"),
        serving(("127.0.0.1", port), leader),
    ):
        pass


@pytest.mark.slow
def test_a_host_is_fenced_while_the_port_has_more_clients_than_the_controller_has_files():
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < 1024:
        cannot_run("the test needs 1,024 open files")
    with deployed(8) as deployment:
        process = psutil.Process(deployment.leader()._child.pid)
        process.rlimit(psutil.RLIMIT_NOFILE, (FEW_FILES, FEW_FILES))
        [port] = [each.laddr.port for each in process.net_connections() if each.status == psutil.CONN_LISTEN]
        outage = Outage(deployment, deployment.take_hosts(1))

        def recovered_in_a_crowd():
            with crowd(port, 100, *MANNERS), crowd(port, 300, "idle", "unfinished"):
                assert process.num_fds() < FEW_FILES
                assert ask(port, "/healthz") == (200, "leading\n")
                return len(deployment.cloud.restarted_at(outage.guests)) == len(outage.guests)

        deployment.wait("the guests to run", recovered_in_a_crowd, every=0.05)
        outage.finish()
        assert deployment.terms_since(outage.began_at) == 0
