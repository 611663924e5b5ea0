import subprocess
import time
from dataclasses import replace

import pytest

from hacontroller.adapters.etcd import login as etcd_login
from hacontroller.adapters.etcd.client import EtcdClient
from hacontroller.adapters.etcd.endpoint import Endpoint
from hacontroller.adapters.etcd.keys import encode, end_of
from hacontroller.adapters.etcd.store import EtcdStore
from hacontroller.errors import NotSent, Unavailable, UserError
from hacontroller.settings import EtcdSettings
from tests.etcd.certificates import Authority
from tests.etcd.cluster import AGENT, CONTROLLER, PASSWORDS, ROOT, free_port
from tests.etcd.waiting import eventually

KEY = b"/hacontroller/journal/probe"
PUT = {"key": encode(KEY), "value": encode(b"1")}


def dead_url():
    return f"http://127.0.0.1:{free_port()}"


def complaint(client):
    with pytest.raises(UserError) as caught:
        client.get(KEY)
    return str(caught.value)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"endpoints": ()}, "endpoints is empty"),
        ({"endpoints": ("127.0.0.1:2379",)}, "Write each like"),
        ({"endpoints": ("http://127.0.0.1:port",)}, "Write each like"),
        ({"endpoints": ("http://two..dots",)}, "Write each like"),
        ({"endpoints": ("http://127.0.0.1:1/v3",)}, "Write each like"),
        ({"endpoints": ("http://me:hunter2@127.0.0.1:1",)}, "holds a login"),
        ({"prefix": "a/journal"}, "prefix"),
        ({"password": "hunter2"}, "both or neither"),
        ({"key_file": "key.pem"}, "without cert_file"),
    ],
)
def test_a_wrong_setting_is_named_before_any_call(changes, words):
    with pytest.raises(UserError, match=words) as caught:
        EtcdClient(replace(EtcdSettings(("http://127.0.0.1:1",)), **changes))
    assert "hunter2" not in str(caught.value)


def test_tls_files_that_cannot_work_are_named_before_any_call(secure_etcd, tmp_path):
    good, locked = secure_etcd.settings(), tmp_path / "locked.key"
    lock = ["openssl", "pkey", "-in", good.key_file, "-aes128", "-passout", "pass:word", "-out", locked]
    subprocess.run(lock, check=True)
    for changes, words in [
        ({"ca_file": tmp_path / "absent"}, "ca_file: cannot read"),
        ({"ca_file": good.key_file}, "holds no certificate"),
        ({"cert_file": good.ca_file}, "not a certificate and its key"),
        ({"key_file": locked}, "passphrase"),
        ({"endpoints": (dead_url(),)}, "would not use them"),
    ]:
        with pytest.raises(UserError, match=words):
            secure_etcd.client(**changes)


def test_an_etcd_that_is_down_is_unavailable_and_was_sent_nothing():
    url = dead_url()
    with pytest.raises(NotSent, match=f"{url}: connection refused"):
        EtcdClient(EtcdSettings((url,))).write("kv/put", PUT)


def test_a_write_passes_over_a_node_that_refuses_connections(plain_etcd):
    live = plain_etcd.nodes[0].url
    client = plain_etcd.client(endpoints=(dead_url(), live))
    client.write("kv/put", PUT)
    assert (client.get(KEY)[0].value, client.endpoint) == (b"1", live)


def test_a_write_that_got_no_answer_is_not_repeated_on_the_next_node(start_etcd):
    hung, spare = start_etcd(), start_etcd()  # two clusters, to see which of them got it
    client = hung.client(endpoints=(hung.nodes[0].url, spare.nodes[0].url))
    hung.pause()
    with pytest.raises(Unavailable, match="may or may not") as caught:
        client.write("kv/put", PUT)
    hung.resume()
    assert not isinstance(caught.value, NotSent)
    assert client.get(KEY)[0] is None
    assert client.endpoint == spare.nodes[0].url


def test_the_environment_cannot_replace_our_authority_or_add_a_proxy(secure_etcd, tmp_path, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(Authority(tmp_path / "other").certificate))
    monkeypatch.setenv("https_proxy", dead_url())
    monkeypatch.setenv("no_proxy", "")
    assert secure_etcd.client().get(KEY)[1] > 0


def test_certificates_that_do_not_fit_are_wrong_settings(secure_etcd, tmp_path):
    stranger = Authority(tmp_path / "other")
    assert "does not verify" in complaint(secure_etcd.client(ca_file=stranger.certificate))
    for (cert_file, key_file), words in [
        ((None, None), "wants a client certificate"),
        (stranger.issue("client"), "wants a client certificate"),
        (secure_etcd.authority.issue("named", "/CN=compute1"), "without a CN"),
    ]:
        assert words in complaint(secure_etcd.client(cert_file=cert_file, key_file=key_file))


def test_the_peer_port_is_a_wrong_setting(plain_etcd):
    assert "client port" in complaint(plain_etcd.client(endpoints=(plain_etcd.nodes[0].peer_url,)))


def test_the_wrong_scheme_is_pointed_out(plain_etcd, secure_etcd):
    for url, words in [
        (plain_etcd.nodes[0].url.replace("http:", "https:"), "http://"),
        (secure_etcd.nodes[0].url.replace("https:", "http:"), "https://"),
    ]:
        with pytest.raises(UserError, match=words):
            EtcdClient(EtcdSettings((url,))).get(KEY)


def test_a_wrong_login_is_named_without_its_password(secure_etcd):
    message = complaint(secure_etcd.client(password="hunter2"))
    assert 'refused the login of "hacontroller"' in message
    assert "hunter2" not in message
    assert "Set [etcd] username" in complaint(secure_etcd.client(username=None, password=None))


def test_an_etcd_without_accounts_works_with_a_warning(plain_etcd, secure_etcd):
    for client in plain_etcd.client(), plain_etcd.client(username="someone", password="unneeded"):
        assert client.get(KEY)[1] > 0
        [warning] = client.warnings()
        assert "no accounts" in warning
    assert secure_etcd.client().warnings() == secure_etcd.client(AGENT).warnings() == []


def test_an_agents_account_cannot_touch_the_journal_or_the_leader_key(secure_etcd):
    controller, client = EtcdStore(secure_etcd.client()), secure_etcd.client(AGENT)
    term = controller.campaign("ha1").term
    leader, everything = (
        encode(client.layout.leader),
        {"key": encode(b"/"), "range_end": encode(end_of(b"/"))},
    )
    lease = secure_etcd.client().get(client.layout.leader)[0].lease
    for attempt in [
        lambda: EtcdStore(client).commit({"hosts/compute1": b"fenced"}, {}, None),
        lambda: EtcdStore(client).read(),
        lambda: EtcdStore(client).campaign("compute1"),
        lambda: client.write("kv/put", {"key": leader}),
        lambda: client.write("kv/deleterange", everything),
        lambda: client.write("kv/lease/revoke", {"ID": lease}),
        lambda: client.write("kv/put", {"key": encode(b"tooz/groups/other/beating/compute1")}),
    ]:
        with pytest.raises(UserError, match='denied "hacontroller-agent"'):
            attempt()
    controller.confirm({"hosts/compute1": 0}, term)
    controller.resign()


def test_a_controllers_account_cannot_write_heartbeats(secure_etcd):
    client = secure_etcd.client()
    with pytest.raises(UserError, match="denied"):
        client.write("kv/put", {"key": encode(client.layout.members + b"compute1")})


def test_a_write_is_made_once_when_its_token_has_gone_stale(start_etcd):
    etcd = start_etcd(accounts=True)
    client = etcd.client()
    _, before = client.get(KEY)
    same_again = {"name": CONTROLLER, "password": PASSWORDS[CONTROLLER]}
    etcd.client(ROOT).write("auth/user/changepw", same_again)  # which voids that user's tokens
    client.write("kv/put", PUT)
    assert client.get(KEY)[1] == before + 1
    assert "unencrypted" in client.warnings()[0]


@pytest.mark.slow
def test_a_token_from_before_a_restore_does_not_lock_us_out(start_etcd):
    etcd = start_etcd(accounts=True)
    snapshot, client = etcd.snapshot(), etcd.client()
    for _ in range(100):  # so that the token's raft index is beyond what the restored etcd reaches
        etcd.client(ROOT).write("kv/put", PUT)
    client.write("kv/put", PUT)
    etcd.restore(snapshot)
    assert eventually(lambda: client.get(KEY))[0] is None


@pytest.fixture
def logins(monkeypatch):
    made, post = [], Endpoint.post

    def counting(endpoint, path, *arguments):
        if path == "auth/authenticate":
            made.append(endpoint.url)
        return post(endpoint, path, *arguments)

    monkeypatch.setattr(Endpoint, "post", counting)
    return made


def test_a_refused_login_is_not_tried_again_for_every_call(secure_etcd, logins, monkeypatch):
    monkeypatch.setattr(etcd_login.random, "uniform", lambda *_: 3600)
    client = secure_etcd.client(password="hunter2")
    assert complaint(client) == complaint(client)
    assert len(logins) == 1


@pytest.mark.slow
def test_a_token_is_kept_through_an_outage(start_etcd, logins):
    etcd = start_etcd(accounts=True)
    client = etcd.client()
    client.get(KEY)
    logins.clear()
    etcd.pause()
    for _ in range(2):
        with pytest.raises(Unavailable, match="no answer"):
            client.get(KEY)
    etcd.resume()
    eventually(lambda: client.get(KEY))
    assert logins == []


@pytest.mark.slow
def test_a_token_that_expired_is_renewed(start_etcd):
    client = start_etcd(accounts=True, flags=["--auth-token-ttl=1"]).client()
    client.write("kv/put", PUT)
    time.sleep(3)
    assert client.get(KEY)[0].value == b"1"


@pytest.mark.slow
def test_a_node_without_its_quorum_never_serves_a_stale_read(start_etcd):
    etcd = start_etcd(size=3)
    client = etcd.client()
    client.write("kv/put", PUT)
    for node in etcd.nodes[1:]:
        node.kill()

    def cause():
        with pytest.raises(Unavailable) as caught:
            client.get(KEY)
        return str(caught.value)

    eventually(lambda: "no leader" in cause())
    etcd.start()
    assert client.get(KEY)[0].value == b"1"
