import signal
import time

import pytest
from tooz import coordination

from hacontroller.adapters.etcd.client import EtcdClient
from hacontroller.adapters.etcd.heartbeats import EtcdHeartbeats
from hacontroller.agent.heartbeat import run_agent
from hacontroller.agent.identity import BOOT_ID_FILE
from hacontroller.agent.membership import Membership, Outcome
from hacontroller.core.model.facts import Roster
from hacontroller.core.model.margins import LEASE_SECONDS
from hacontroller.errors import UserError
from tests.etcd.cluster import AGENT, PASSWORDS, ROOT
from tests.etcd.waiting import eventually, throughout


def roster(client):
    return EtcdHeartbeats(client).read()


def member(client):
    return client.get(client.layout.members + b"compute1")[0]


def test_an_agent_joins_records_a_clean_stop_and_withdraws_it_on_the_manuals_account(
    secure_etcd, start_agent
):
    client, here = secure_etcd.client(), {"compute1": BOOT_ID_FILE.read_text().strip()}
    for stop_signal in (signal.SIGTERM, signal.SIGINT):
        agent = start_agent(secure_etcd.settings(AGENT))
        agent.logs("compute1  starting -> beating  joined")
        assert roster(client) == Roster(here, {})
        assert agent.stop(stop_signal) == 0
        assert roster(client) == Roster({}, here)


def test_an_agent_with_nothing_to_watch_imports_neither_openstacksdk_nor_libvirt(settings, start_agent):
    agent = start_agent(settings)
    agent.logs("no accounts")
    agent.stop()
    modules = set(agent.log.partition("imported:")[2].split())
    assert "tooz" in modules
    assert not modules & {"openstack", "keystoneauth1", "libvirt"}


def test_plain_tooz_sees_the_agent_as_a_member(settings, client, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    Membership(client, "compute1", "boot-1").beat()
    observer = coordination.get_coordinator(f"etcd3+{settings.endpoints[0]}", b"observer", timeout=5)
    observer.start()
    assert observer.get_members(client.layout.group).get() == {b"compute1"}
    assert observer.get_member_capabilities(client.layout.group, b"compute1").get()["boot_id"] == "boot-1"
    observer.stop()


def test_a_steady_beat_writes_nothing(plain_etcd, client):
    membership = Membership(client, "compute1", "boot-1")
    membership.beat()
    revision = plain_etcd.revision()
    assert [membership.beat() for _ in range(3)] == [Outcome.RENEWED] * 3
    assert plain_etcd.revision() == revision


def test_an_agent_rejoins_after_losing_its_lease_its_key_or_all_of_etcd(start_etcd, start_agent):
    etcd = start_etcd()
    client, agent = etcd.client(), start_agent(etcd.settings())
    for lose in [
        lambda pair: client.write("kv/lease/revoke", {"ID": pair.lease}),
        lambda pair: etcd.etcdctl("del", pair.key.decode()),
        lambda pair: etcd.wipe(),
    ]:
        lose(eventually(lambda: member(client)))
    eventually(lambda: "compute1" in roster(client).beating)
    agent.logs("joined again")


def test_a_restart_within_the_lease_leaves_no_gap(settings, client, start_agent):
    crashed = start_agent(settings, boot_id="boot-1")
    before = eventually(lambda: member(client))
    crashed.kill()
    restarted = start_agent(settings, boot_id="boot-2")
    # We keep the old lease alive meanwhile, so that a slow machine still restarts within it.
    eventually(
        lambda: client.ask("lease/keepalive", {"ID": before.lease}) and "took its key" in restarted.log
    )
    client.write("kv/lease/revoke", {"ID": before.lease})
    assert member(client).created == before.created
    assert roster(client) == Roster({"compute1": "boot-2"}, {})


def test_two_agents_with_one_name_both_complain_and_the_elder_keeps_it(settings, client, start_agent):
    elder = start_agent(settings, boot_id="elder")
    elder.logs("joined")
    younger = start_agent(settings, boot_id="younger")
    elder.logs("ERROR compute1  beating  another agent uses this name (boot id younger)")
    younger.logs("ERROR compute1  beating -> duplicate  another agent uses this name (boot id elder)")
    assert younger.stop() == 0
    assert roster(client) == Roster({"compute1": "elder"}, {})


def test_an_agent_waits_for_an_etcd_that_is_down(start_etcd, start_agent):
    etcd = start_etcd()
    etcd.kill()
    agent = start_agent(etcd.settings())
    agent.logs("starting -> waiting  etcd is unavailable")
    etcd.start()
    agent.logs("waiting -> beating")
    assert "compute1" in roster(etcd.client()).beating


@pytest.mark.parametrize(
    ("changes", "words"), [({"password": "hunter2"}, "refused the login"), ({"prefix": "other"}, "denied")]
)
def test_a_wrong_setting_stops_start_up_with_one_line(secure_etcd, start_agent, changes, words):
    agent = start_agent(secure_etcd.settings(AGENT, **changes))
    assert agent.exit_status() == 1
    [line] = agent.log.splitlines()
    assert words in line


@pytest.mark.parametrize("host", ["", "a/b", "two words", "größe", "x" * 256])
def test_a_name_that_the_controller_would_ignore_is_refused(settings, host):
    with pytest.raises(UserError, match="--host"):
        run_agent(settings, host)


@pytest.mark.slow
def test_a_running_agent_outlasts_a_password_that_stops_working(start_etcd, start_agent):
    etcd = start_etcd(accounts=True)
    agent, root = start_agent(etcd.settings(AGENT)), etcd.client(ROOT)
    agent.logs("joined")
    root.write("auth/user/changepw", {"name": AGENT, "password": "changed"})
    agent.logs("beating -> waiting  etcd refused the login")
    root.write("auth/user/changepw", {"name": AGENT, "password": PASSWORDS[AGENT]})
    agent.logs("waiting -> beating")
    assert agent.log.count("refused the login") == 1


@pytest.mark.slow
def test_a_live_agent_outlasts_its_lease_and_a_killed_one_leaves_no_clean_stop(settings, client, start_agent):
    agent = start_agent(settings)
    joined = eventually(lambda: member(client))
    throughout(LEASE_SECONDS + 2, lambda: member(client) == joined)
    agent.kill()
    eventually(lambda: roster(client) == Roster({}, {}))


@pytest.mark.slow
def test_an_agent_stops_though_etcd_hangs(start_etcd, start_agent):
    etcd = start_etcd()
    agent = start_agent(etcd.settings())
    agent.logs("joined")
    etcd.pause()
    assert agent.stop() == 0
    assert "no clean stop was recorded" in agent.log


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["pause", "kill"])
def test_agents_on_every_node_keep_their_leases_when_etcds_leader_fails(start_etcd, start_agent, fault):
    etcd = start_etcd(size=3, tls=True, accounts=True)
    agents = {node: start_agent(etcd.settings(AGENT, first=node), node.name) for node in etcd.nodes}
    for agent in agents.values():
        agent.logs("joined")
    revision, failed = etcd.revision(), etcd.leader()
    getattr(failed, fault)()
    time.sleep(2 * LEASE_SECONDS + 2)  # a new etcd leader starts every lease afresh
    assert etcd.revision() == revision
    assert agents[failed].stop() == 0
    assert set(roster(etcd.client()).stopped_cleanly) == {failed.name}


@pytest.mark.slow
def test_an_agent_is_back_after_all_of_etcd_was_paused_past_its_lease(start_etcd, start_agent):
    etcd = start_etcd(size=3)
    agent = start_agent(etcd.settings())
    agent.logs("joined")
    etcd.pause()
    time.sleep(LEASE_SECONDS + 2)
    etcd.resume()
    agent.logs("waiting -> beating")
    time.sleep(LEASE_SECONDS + 1)
    eventually(lambda: "compute1" in roster(etcd.client()).beating)


@pytest.mark.slow
def test_a_clean_stop_that_a_snapshot_brings_back_is_withdrawn(start_etcd, start_agent):
    etcd = start_etcd(accounts=True)
    earlier = start_agent(etcd.settings(AGENT))
    earlier.logs("joined")
    earlier.stop()
    snapshot = etcd.snapshot()
    start_agent(etcd.settings(AGENT), boot_id="boot-2").logs("joined")
    etcd.restore(snapshot)
    client = etcd.client()
    eventually(lambda: roster(client) == Roster({"compute1": "boot-2"}, {}))


@pytest.mark.slow
def test_a_full_quota_keeps_members_in_and_tells_a_newcomer_why_it_waits(start_etcd, start_agent):
    etcd = start_etcd(quota_bytes=500_000)
    client = EtcdClient(etcd.settings())
    start_agent(etcd.settings()).logs("joined")
    etcd.fill_quota()
    newcomer = start_agent(etcd.settings(), "compute2")
    newcomer.logs("space quota")
    throughout(LEASE_SECONDS + 2, lambda: set(roster(client).beating) == {"compute1"})
    etcd.free_quota()
    eventually(lambda: set(roster(client).beating) == {"compute1", "compute2"})
