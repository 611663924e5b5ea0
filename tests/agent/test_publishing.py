"""Real agents and real etcd."""

import pytest

from hacontroller.adapters.etcd.heartbeats import EtcdHeartbeats
from hacontroller.agent import publishing
from hacontroller.agent.membership import Membership
from hacontroller.agent.publishing import Publisher, Tenure
from hacontroller.core.model.claims import Checks, Claims
from hacontroller.core.model.margins import LEASE_SECONDS
from tests.etcd.cluster import AGENT
from tests.etcd.waiting import eventually, throughout
from tests.support.processes import birth

ON_CEPH = "ephemeral_disks_on_ceph = true"


def stored(client):
    return client.get(client.layout.claims + b"compute1")[0]


@pytest.fixture
def joined(client, monkeypatch):
    """Gives a publisher to step by hand, which looks at etcd in each step."""
    monkeypatch.setattr(publishing, "WARM_UP_SECONDS", 0)
    monkeypatch.setattr(publishing, "VERIFY_SECONDS", 0)

    def join(claims):
        membership, publisher = Membership(client, "compute1", "boot-1"), Publisher("compute1", claims)
        membership.beat()
        publisher.tenure = Tenure(client, membership.lease, holds_name=True)
        return publisher

    return join


def test_claims_are_written_only_when_they_change(joined, client, claims):
    said = [Claims("boot-1")]
    publisher = joined(lambda: said[-1])
    publisher.step()
    first = stored(client)
    publisher.step()
    assert stored(client) == first
    said.append(Claims("boot-1", watches_guests=True))
    publisher.step()
    assert claims() == said[-1]


def test_an_agent_that_has_lost_its_name_writes_nothing_even_before_it_knows(joined, client):
    loser = joined(lambda: Claims("boot-1"))
    Membership(client, "compute1", "boot-2").beat()
    loser.step()
    assert stored(client) is None


def test_an_agent_that_yields_withdraws_its_own_claims_and_not_its_twins(joined, client, claims):
    for twin_has_written in (False, True):
        loser = joined(lambda: Claims("loser"))
        loser.step()
        twin = joined(lambda: Claims("twin"))
        if twin_has_written:
            twin.step()
        loser.tenure = Tenure(client, loser.tenure.lease, holds_name=False)
        loser.step()
        assert bool(stored(client)) is twin_has_written
    assert claims() == Claims("twin")


def test_an_agent_reports_its_checks_on_the_manuals_account_and_shows_no_secret(secure_etcd, start_agent):
    client = secure_etcd.client()
    watches = "storage_check = ceph: echo hunter2\nstorage_check = ceph: /absent/hunter2"
    agent = start_agent(secure_etcd.settings(AGENT), watches, boot_id="boot-1")
    trouble = "Check 2 of ceph cannot be started. See that the agent's user can run its program."
    expected = {"compute1": Claims("boot-1", checks={"ceph": Checks(passing=1)}, trouble=trouble)}
    eventually(lambda: EtcdHeartbeats(client).read().claims == expected)
    agent.logs(trouble)
    assert agent.stop() == 0
    assert EtcdHeartbeats(client).read().claims == {}
    assert "hunter2" not in agent.log


def test_claims_come_and_go_with_reloads_and_a_wrong_value_costs_no_beat(
    settings, client, claims, start_agent
):
    agent = start_agent(settings, "storage_networks = all", boot_id="boot-1")
    assert '"storage_networks" must be networks' in eventually(claims).trouble
    member = client.get(client.layout.members + b"compute1")[0]
    agent.reload(ON_CEPH)
    eventually(lambda: claims() == Claims("boot-1", ephemeral_disks_on_ceph=True))
    agent.reload("ephemeral_disks_on_ceph = perhaps")
    eventually(lambda: "true or false" in claims().trouble)
    assert claims().ephemeral_disks_on_ceph
    agent.reload("")
    eventually(lambda: stored(client) is None)
    assert client.get(member.key)[0] == member


def test_an_agent_without_libvirts_bindings_beats_and_says_so(settings, claims, start_agent, tmp_path):
    (tmp_path / "libvirt.py").write_text("raise ImportError('not here')")
    start_agent(settings, "libvirt_uri = test:///default", environment={"PYTHONPATH": str(tmp_path)})
    eventually(lambda: claims() and "bindings cannot be loaded (not here)" in claims().trouble)
    assert not claims().watches_guests


def test_a_stop_ends_a_check_that_hangs(settings, start_agent, tmp_path):
    file = tmp_path / "pid"
    agent = start_agent(settings, f"storage_check = nfs: sh -c 'echo $$ > {file} && exec sleep 600'")
    pid = int(eventually(lambda: file.exists() and file.read_text()))
    assert agent.stop() == 0
    eventually(lambda: birth(pid) is None)


@pytest.mark.slow
def test_an_agent_with_nothing_to_watch_writes_no_claims(settings, client, start_agent):
    start_agent(settings, "").logs("joined")
    throughout(3, lambda: stored(client) is None)


@pytest.mark.slow
def test_a_check_that_passed_before_a_reload_is_failing_once_its_storage_goes(
    settings, claims, start_agent, tmp_path
):
    (tmp_path / "disk").touch()
    check = f"storage_check = nfs: stat {tmp_path}/disk"
    agent = start_agent(settings, check)
    eventually(lambda: claims() and claims().checks == {"nfs": Checks(passing=1)})
    (tmp_path / "disk").unlink()
    agent.reload(f"storage_check = nfs: false\n{check}")
    eventually(lambda: claims().checks == {"nfs": Checks(failing=1, never_passed=1)})


@pytest.mark.slow
def test_claims_are_put_back_after_each_kind_of_loss(start_etcd, start_agent):
    etcd = start_etcd()
    client, agent = etcd.client(), start_agent(etcd.settings(), "libvirt_uri = wrong")
    eventually(lambda: stored(client))
    snapshot = etcd.snapshot()  # with the same lease and heartbeat, and older claims
    agent.reload(ON_CEPH)
    for lose in [
        lambda: etcd.restore(snapshot),
        lambda: client.write("kv/lease/revoke", {"ID": stored(client).lease}),
        lambda: etcd.etcdctl("del", stored(client).key.decode()),
        etcd.wipe,
        lambda: None,
    ]:
        eventually(
            lambda: any(c.ephemeral_disks_on_ceph for c in EtcdHeartbeats(client).read().claims.values())
        )
        lose()


@pytest.mark.slow
def test_claims_that_etcd_refuses_cost_no_beat(start_etcd, start_agent):
    etcd = start_etcd(quota_bytes=500_000)
    client, agent = etcd.client(), start_agent(etcd.settings(), "")
    agent.logs("joined")
    etcd.fill_quota()
    agent.reload(ON_CEPH)
    agent.logs("is not written to etcd yet")
    throughout(LEASE_SECONDS + 2, lambda: "compute1" in EtcdHeartbeats(client).read().beating)
    assert "waiting" not in agent.log
    etcd.free_quota()
    eventually(lambda: stored(client))


@pytest.mark.slow
def test_the_elder_of_two_agents_with_one_name_keeps_its_claims(settings, claims, start_agent):
    start_agent(settings, ON_CEPH, boot_id="elder")
    eventually(claims)
    start_agent(settings, ON_CEPH, boot_id="younger").logs("-> duplicate")
    eventually(lambda: claims() and claims().boot_id == "elder")
    throughout(3, lambda: claims().boot_id == "elder")
