"""The fault proxy, in front of a small server that counts what reaches it. These need no lab."""

import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection, RemoteDisconnected
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.lab.proxy import FaultProxy
from tests.support.waiting import wait_for


class Recorder(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"see http://127.0.0.1:{self.server.server_port}/v2.1".encode())


@pytest.fixture
def upstream():
    with ThreadingHTTPServer(("127.0.0.1", 0), Recorder) as server:
        server.received = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def proxy(upstream):
    with FaultProxy({"nova": upstream.server_port}) as proxy:
        yield proxy


def post(proxy, body="evacuate", path="/servers/1/action"):
    connection = HTTPConnection(proxy.url("nova").removeprefix("http://"), timeout=60)
    try:
        connection.request("POST", path, body)
        reply = connection.getresponse()
        return reply.status, reply.read().decode()
    finally:
        connection.close()


def test_addresses_in_a_reply_lead_back_to_the_proxy(proxy):
    assert post(proxy) == (200, f"see {proxy.url('nova')}/v2.1")


@pytest.mark.parametrize("status", [401, 429, 503])
def test_refused_requests_are_counted_off_and_never_arrive(proxy, upstream, status):
    proxy.refuse(status, skip=1, times=2)
    assert [post(proxy, body)[0] for body in "abcd"] == [200, status, status, 200]
    assert upstream.received == ["a", "d"]


def test_rule_takes_only_what_matches_in_every_way(proxy):
    proxy.refuse(500, method="GET", times=None)
    rule = proxy.refuse(503, service="nova", method="POST", path="/action$", body="evacuate", times=None)
    assert [post(proxy, "os-stop")[0], post(proxy, path="/servers")[0], post(proxy)[0]] == [200, 200, 503]
    rule.release()
    assert post(proxy)[0] == 200


def test_call_whose_reply_is_lost_took_effect(proxy, upstream):
    proxy.lose_reply()
    proxy.lose_reply(504)
    with pytest.raises(RemoteDisconnected):
        post(proxy, "a")
    assert post(proxy, "b")[0] == 504
    assert upstream.received == ["a", "b"]


def test_stalled_request_is_overtaken_and_arrives_on_release(proxy, upstream):
    stall = proxy.stall()
    with ThreadPoolExecutor() as pool:
        first = pool.submit(post, proxy, "first")
        wait_for("the stall", lambda: stall.hits, every=0.01)
        post(proxy, "second")
        stall.release()
    assert first.result()[0] == 200
    assert upstream.received == ["second", "first"]


def test_stalled_request_can_be_lost(proxy, upstream):
    proxy.stall(seconds=0, deliver=False)
    with pytest.raises(RemoteDisconnected):
        post(proxy)
    assert upstream.received == []


def test_call_whose_reply_is_stalled_has_already_taken_effect(proxy, upstream):
    stall = proxy.stall_reply()
    with ThreadPoolExecutor() as pool:
        call = pool.submit(post, proxy)
        wait_for("the call to arrive", lambda: upstream.received, every=0.01)
        answered_early = call.done()
        stall.release()
    assert not answered_early
    assert call.result()[0] == 200
