"""Reads through trouble, and the token that they share."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hacontroller.adapters.openstack.config import load_cloud
from hacontroller.adapters.openstack.login import Login
from hacontroller.adapters.openstack.session import READ_TRIES
from hacontroller.errors import NotSent, Unavailable
from tests.unit import openstack_loopback as lo


@pytest.fixture
def nova(tmp_path, monkeypatch):
    with lo.serving(tmp_path, monkeypatch) as server:
        yield server


@pytest.mark.parametrize("hiccup", [lo.DROP, lo.RESET, lo.proxy_page(503), lo.fault(429), lo.fault(401)])
def test_a_read_outlasts_a_hiccup(nova, hiccup):
    nova.routes[lo.SERVICES] = [hiccup, nova.routes[lo.SERVICES]]
    assert len(nova.cloud().service_list().services) == 2


def test_an_expired_token_is_renewed_within_the_read(nova):
    expired = lambda seen: seen.headers["X-Auth-Token"] == "secret-token-1"  # noqa: E731
    nova.routes[lo.AGGREGATES] = lambda seen: lo.fault(401) if expired(seen) else {"aggregates": []}
    assert nova.cloud().aggregates() == ()
    assert len(nova.seen(lo.LOGIN)) == 2


@pytest.mark.parametrize(
    ("answer", "tries"),
    [
        (lo.fault(500), READ_TRIES),
        (lo.fault(429, **{"Retry-After": "120"}), 1),
        (lo.fault(503, **{"Retry-After": "Fri, 25 Dec 2026 10:00:00 GMT"}), 1),
        (lo.proxy_page(302, Location="/v2.1/os-services"), 1),
    ],
)
def test_a_read_gives_up_soon(nova, answer, tries):
    nova.routes[lo.SERVICES] = answer
    with pytest.raises(Unavailable):
        nova.cloud().service_list()
    assert len(nova.seen(lo.SERVICES)) == tries


def test_a_read_that_stalls_is_not_tried_again(nova):
    nova.routes[lo.SERVICES] = [lo.HANG, nova.routes[lo.SERVICES]]
    with pytest.raises(Unavailable, match="did not answer in time"):
        nova.cloud(patience=0.2).service_list()


def test_a_short_retry_after_is_honoured(nova, monkeypatch):
    pauses = []
    monkeypatch.setattr("time.sleep", pauses.append)
    nova.routes[lo.AGGREGATES] = [lo.fault(429, **{"Retry-After": "2"}), {"aggregates": []}]
    assert nova.cloud().aggregates() == ()
    assert pauses == [2]


@pytest.mark.parametrize(
    "answer",
    [
        lo.proxy_page(200),
        lo.Answer(200, "<html>"),
        lo.Answer(200, "[]"),
        lo.Answer(200, {"services": []}, {"Date": None}),
        lo.Answer(200, {"services": []}, {"Date": "soon"}),
        {"services": {}},
        {"services": [lo.service_row("compute1", state="sideways")]},
        {"services": [lo.service_row("compute1", updated_at=7)]},
        {"services": [lo.service_row(None)]},
    ],
)
def test_a_malformed_reply_is_an_outage_told_in_one_line(nova, answer):
    nova.routes[lo.SERVICES] = answer
    with pytest.raises(Unavailable, match=r"\ANova[^\n<]*\Z"):
        nova.cloud().service_list()


def test_32_threads_read_at_once_on_one_login_and_keep_their_connections(nova):
    together = threading.Barrier(32, timeout=30)

    def answer(_seen):
        together.wait()
        return {"aggregates": []}

    nova.routes[lo.AGGREGATES] = answer
    cloud = nova.cloud()
    with ThreadPoolExecutor(32) as pool:
        assert list(pool.map(lambda _: cloud.aggregates(), range(64))) == [()] * 64
    assert len(nova.seen(lo.LOGIN)) == 1
    assert len({call.client_port for call in nova.seen(lo.AGGREGATES)}) == 32


def login_on_a_clock(nova, patience=10.0):
    nova.configure()
    now = [0.0]
    return Login(load_cloud("test"), patience, lambda: now[0]), now


def test_a_token_is_renewed_at_half_its_life(nova):
    login, now = login_on_a_clock(nova)
    tokens = []
    for now[0] in (0, 1500, 1900):
        tokens.append(login.ticket().token)
    assert tokens == ["secret-token-1", "secret-token-1", "secret-token-2"]


def test_the_old_token_serves_while_keystone_is_down_until_nova_rejects_it(nova):
    login, now = login_on_a_clock(nova)
    first = login.ticket()
    nova.routes[lo.LOGIN], now[0] = lo.proxy_page(503), 1900
    assert login.ticket().token == login.ticket().token == first.token
    assert len(nova.seen(lo.LOGIN)) == 2
    login.drop(first)
    with pytest.raises(NotSent):
        login.ticket()


def test_a_stalled_renewal_holds_up_no_other_thread(nova):
    login, now = login_on_a_clock(nova)
    first, stalled = login.ticket(), threading.Event()
    nova.routes[lo.LOGIN], now[0] = lambda _seen: stalled.set() or lo.HANG, 1900
    with ThreadPoolExecutor(1) as pool:
        renewal = pool.submit(login.ticket)
        assert stalled.wait(30)
        assert login.ticket() == first
        assert not renewal.done()
        nova.released.set()
