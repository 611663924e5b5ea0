import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from hacontroller.adapters.etcd import client as etcd_client
from hacontroller.adapters.etcd import election as etcd_election
from hacontroller.adapters.etcd.client import EtcdClient
from hacontroller.adapters.etcd.errors import QuotaFull
from hacontroller.adapters.etcd.heartbeats import EtcdHeartbeats
from hacontroller.adapters.etcd.keys import encode
from hacontroller.adapters.etcd.store import EtcdStore
from hacontroller.core.model.margins import LEASE_SECONDS
from hacontroller.errors import Conflict, Deposed, Unavailable
from hacontroller.journal.journal import MOST_BYTES, MOST_KEYS
from tests.etcd.store_contract import StoreContract
from tests.etcd.waiting import eventually


@pytest.fixture
def store(settings):
    return lambda: EtcdStore(EtcdClient(settings))


class TestEtcdStore(StoreContract):
    @pytest.fixture
    def let_pass(self):
        return time.sleep

    @pytest.mark.slow
    def test_campaigning_keeps_the_term_and_moves_no_revision(self, start_etcd, let_pass):
        """On the shared etcd, the leases of earlier tests would move it as they run out."""
        etcd = start_etcd()
        super().test_campaigning_keeps_the_term_and_moves_no_revision(
            lambda: EtcdStore(etcd.client()), let_pass
        )


def elected(store, name="ha1"):
    return eventually(lambda: store.campaign(name).term)


def after_each_call(client, monkeypatch, hook):
    real = client.ask

    def ask(path, *arguments):
        reply = real(path, *arguments)
        hook(path)
        return reply

    monkeypatch.setattr(client, "ask", ask)


def test_a_standby_only_reads(store, client, monkeypatch):
    store().campaign("ha1")
    calls = []
    after_each_call(client, monkeypatch, calls.append)
    standby = EtcdStore(client)
    standby.campaign("ha2")
    standby.campaign("ha2")
    assert calls == ["kv/range", "kv/range"]


def test_an_election_whose_reply_was_lost_is_still_won(store, client, monkeypatch):
    def lose_reply(path):
        if path == "kv/txn":
            raise Unavailable("lost")

    after_each_call(client, monkeypatch, lose_reply)
    leader = EtcdStore(client)
    with pytest.raises(Unavailable):
        leader.campaign("ha1")
    assert leader.campaign("ha1").term == client.get(client.layout.leader)[0].created


def test_controllers_that_campaign_at_once_elect_one(store):
    with ThreadPoolExecutor(8) as pool:
        standings = list(pool.map(lambda n: store().campaign(f"ha{n}"), range(8)))
    assert sum(standing.term is not None for standing in standings) == 1
    assert len({standing.leader for standing in standings}) == 1


def test_threads_that_share_a_store_lose_no_update(store):
    shared = store()
    shared.commit({"count": b"0"}, {}, None)

    def add_one(_):
        while True:
            entry = shared.read().entries["count"]
            with suppress(Conflict):
                return shared.commit(
                    {"count": b"%d" % (int(entry.value) + 1)}, {"count": entry.revision}, None
                )

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(20)))
    assert shared.read().entries["count"].value == b"20"


def test_pages_show_one_revision_though_the_journal_changes_between_them(store, client, monkeypatch):
    writer, keys = store(), [f"k{n}" for n in range(7)]
    before = writer.commit({"j": b"old", "l": b"old"}, {}, None)
    revision = writer.commit(dict.fromkeys(keys, b"1"), {}, None)
    monkeypatch.setattr(etcd_client, "PAGE_KEYS", 2)
    after_each_call(
        client, monkeypatch, lambda _: writer.commit({"k5": b"2", "k6": None, "z": b"2"}, {}, None)
    )
    listing = EtcdStore(client).read(before)
    assert {key: entry.value for key, entry in listing.entries.items()} == dict.fromkeys(keys, b"1")
    assert (listing.total, listing.revision) == (9, revision)


def test_a_compaction_between_pages_fails_the_read_and_not_the_next(plain_etcd, store, client, monkeypatch):
    writer = store()
    writer.commit({"a": b"1", "b": b"1"}, {}, None)
    monkeypatch.setattr(etcd_client, "PAGE_KEYS", 1)
    pages = client.pages(client.layout.journal)
    next(pages)
    writer.commit({"c": b"1"}, {}, None)
    plain_etcd.compact()
    with pytest.raises(Unavailable, match="compacted"):
        next(pages)
    assert set(writer.read(after=1).entries) == {"a", "b", "c"}


def test_a_stray_key_that_is_not_utf8_can_be_listed_and_deleted(store, client):
    client.write("kv/put", {"key": encode(client.layout.journal + b"\xff")})
    [key] = store().read().entries
    store().commit({key: None}, {}, None)
    assert store().read().total == 0


def test_a_term_is_void_against_another_leaders_key_of_the_same_revision(start_etcd):
    etcd = start_etcd()
    old, new = EtcdStore(etcd.client()), EtcdStore(etcd.client())
    term = elected(old)
    etcd.wipe()
    assert elected(new) == term
    with pytest.raises(Deposed):
        old.commit({"a": b"1"}, {}, term)
    with pytest.raises(Deposed):
        old.confirm({}, term)


def test_a_controller_never_leads_twice_under_one_number(start_etcd):
    etcd = start_etcd()
    leader = EtcdStore(etcd.client())
    term = elected(leader)
    leader.resign()
    etcd.wipe()
    assert elected(leader) != term


def test_a_snapshot_that_brings_back_the_leaders_lease_still_ends_its_term(start_etcd):
    etcd = start_etcd()
    leader = EtcdStore(etcd.client())
    term = elected(leader)
    snapshot = etcd.snapshot()
    leader.commit({"intent": b"1"}, {}, term)
    leader.campaign("ha1")
    etcd.restore(snapshot)
    assert elected(leader) != term
    assert leader.read().total == 0


def test_a_term_does_not_outlast_a_long_blind_spell(store, monkeypatch):
    leader = store()
    term = elected(leader)
    monkeypatch.setattr(etcd_election, "RENEW_SECONDS", 0)
    monkeypatch.setattr(etcd_election, "BLIND_SECONDS", 0)
    assert leader.campaign("ha1").term > term


def test_at_a_full_quota_only_writes_fail_and_the_manual_gets_us_out(start_etcd):
    etcd = start_etcd(quota_bytes=500_000)
    client = etcd.client()
    leader = EtcdStore(client)
    term = elected(leader)
    revision = leader.commit({"a": b"1"}, {}, term)
    etcd.fill_quota()
    with pytest.raises(Unavailable, match=r"quota.*disarm its alarm"):
        leader.commit({"b": b"1"}, {}, term)
    assert leader.campaign("ha1").term == term
    assert set(leader.read().entries) == {"a"}
    assert EtcdHeartbeats(client).read().beating == {}
    leader.confirm({"a": revision, "b": 0}, term)
    with pytest.raises(Conflict):
        leader.confirm({"a": 0}, term)
    etcd.etcdctl("del", client.layout.leader.decode())
    with pytest.raises(Deposed):
        leader.confirm({"a": revision}, term)
    etcd.free_quota()
    assert leader.commit({"b": b"1"}, {}, elected(leader)) > revision


def test_confirm_works_on_an_etcd_that_refuses_every_transaction_at_its_quota(store, client, monkeypatch):
    def refuse(path):
        if path == "kv/txn":
            raise QuotaFull

    leader = EtcdStore(client)
    term = elected(leader)
    revision = leader.commit({"a": b"1"}, {}, term)
    after_each_call(client, monkeypatch, refuse)
    leader.confirm({"a": revision, "b": 0}, term)
    with pytest.raises(Conflict):
        leader.confirm({"a": 0}, term)
    client.write("kv/deleterange", {"key": encode(client.layout.leader)})
    with pytest.raises(Deposed):
        leader.confirm({"a": revision}, term)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["pause", "kill"])
def test_the_leader_keeps_its_term_when_the_etcd_leader_it_talks_to_fails(start_etcd, fault):
    etcd = start_etcd(size=3)
    node = etcd.leader()
    leader = EtcdStore(etcd.client(first=node))
    term = elected(leader)
    getattr(node, fault)()
    for _ in range(6 * LEASE_SECONDS):
        with suppress(Unavailable):
            leader.campaign("ha1")
        time.sleep(0.25)
    assert leader.commit({"a": b"1"}, {}, term) > term


@pytest.mark.slow
def test_a_leader_loads_a_hundred_thousand_keys_and_still_leads(start_etcd):
    leader = EtcdStore(start_etcd().client())
    for batch in range(1000):
        revision = leader.commit({f"guests/{batch}-{n}": bytes(400) for n in range(100)}, {}, None)
    term = elected(leader)
    everything, changes = leader.read(), leader.read(revision - 60)
    assert len(everything.entries) == everything.total == changes.total == 100_000
    assert len(changes.entries) == 6000
    assert leader.campaign("ha1").term == term


def test_etcd_takes_the_largest_transaction_that_the_journal_allows(store):
    leader = store()
    keys = [f"evacuations/{'h' * 271}/{number:036}" for number in range(MOST_KEYS)]
    writes = dict.fromkeys(keys, b"x" * (MOST_BYTES // MOST_KEYS + 1))
    leader.commit(writes, dict.fromkeys(keys, 0), elected(leader))
    assert {key: entry.value for key, entry in leader.read().entries.items()} == writes
