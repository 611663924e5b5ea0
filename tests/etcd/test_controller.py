"""Two whole controllers and real agents live through one trouble after another in a three-node etcd."""

import logging
from contextlib import ExitStack

import pytest

from hacontroller.adapters.etcd.errors import QuotaFull
from hacontroller.adapters.etcd.heartbeats import EtcdHeartbeats
from hacontroller.adapters.etcd.store import EtcdStore
from hacontroller.core.model.margins import LEASE_SECONDS
from hacontroller.core.model.policy import Policy, Storage
from hacontroller.core.model.states import BrakeState, HostState, IncidentState
from tests.etcd.cluster import Cluster
from tests.etcd.small_cloud import SmallCloud
from tests.etcd.waiting import eventually, throughout

pytestmark = pytest.mark.slow

HOSTS = ("compute1", "compute2", "compute3")
# As hasty as the settings allow, and with a storm brake too lax to hide a wrong verdict.
POLICY = Policy(
    Storage.SHARED, silence_seconds=2 * LEASE_SECONDS, report_interval=1, storm_min_hosts=len(HOSTS)
)
LONG_ENOUGH_TO_FENCE = POLICY.silence_seconds + 3
BLIND = "nothing is fenced or evacuated until etcd works"


@pytest.fixture(scope="module")
def running_cloud(tmp_path_factory):
    with ExitStack() as stack:
        folder = tmp_path_factory.mktemp("etcd")
        etcd = stack.enter_context(Cluster(folder, size=3, tls=True, accounts=True, quota_bytes=2_000_000))
        cloud = SmallCloud(etcd, HOSTS)
        for host in HOSTS:
            stack.enter_context(cloud.agent(host))
        yield cloud, [stack.enter_context(cloud.controller(name, POLICY)) for name in ("ha1", "ha2")]


@pytest.fixture
def cloud(running_cloud, caplog):
    cloud, controllers = running_cloud
    caplog.set_level(logging.INFO, "hacontroller")
    wait_until_all_is_well(cloud)
    yield cloud
    assert all(controller.is_alive() for controller in controllers)


def spares_the_living(cloud):
    return {*cloud.powered_off, *cloud.marked_down} <= cloud.hung_at.keys()


def outlast(cloud):
    throughout(LONG_ENOUGH_TO_FENCE, lambda: spares_the_living(cloud))


def wait_until_all_is_well(cloud):
    """Every live host beats and is up with nothing held against it, under a leader that stays."""
    living, client = set(HOSTS) - cloud.hung_at.keys(), cloud.etcd.client()

    def all_is_well():
        hosts = cloud.records().hosts.values()
        sound = {h.name for h in hosts if h.state is HostState.UP and not h.alert and not h.signals.lost}
        return sound == living == set(EtcdHeartbeats(client).read().beating) and EtcdStore(client).leader()

    eventually(all_is_well)


def assert_nobody_was_fenced(cloud):
    # Keys that etcd kept or renewed during the trouble prove nothing until a lease has passed.
    throughout(LEASE_SECONDS + 1, lambda: spares_the_living(cloud))
    wait_until_all_is_well(cloud)
    records = eventually(cloud.records)
    assert spares_the_living(cloud)
    assert {incident.host for incident in records.incidents.values()} <= cloud.hung_at.keys()
    assert records.brake.state is BrakeState.OFF


def test_the_loss_of_the_etcd_leader_that_everyone_talks_to_fences_nobody(cloud):
    leader = cloud.etcd.leader()
    leader.kill()
    outlast(cloud)
    assert cloud.etcd.leader() is not leader
    wait_until_all_is_well(cloud)
    cloud.etcd.start()
    assert_nobody_was_fenced(cloud)


def test_the_loss_of_quorum_fences_nobody(cloud, caplog):
    for node in set(cloud.etcd.nodes) - {cloud.etcd.leader()}:
        node.kill()
    outlast(cloud)
    assert BLIND in caplog.text
    cloud.etcd.start()
    assert_nobody_was_fenced(cloud)


def test_a_pause_of_every_node_past_the_lease_fences_nobody(cloud, caplog):
    cloud.etcd.pause()
    outlast(cloud)
    assert BLIND in caplog.text
    cloud.etcd.resume()
    assert_nobody_was_fenced(cloud)


def test_a_restart_of_every_node_fences_nobody(cloud, caplog):
    cloud.etcd.kill()
    eventually(lambda: BLIND in caplog.text)
    cloud.etcd.start()
    outlast(cloud)
    assert_nobody_was_fenced(cloud)


def test_compaction_past_all_that_the_controllers_have_read_fences_nobody(cloud):
    cloud.etcd.etcdctl("put", "another-application", "moves the revision on")
    cloud.etcd.compact()
    outlast(cloud)
    assert_nobody_was_fenced(cloud)


def test_a_full_quota_fences_nobody(cloud):
    cloud.etcd.fill_quota()
    outlast(cloud)
    with pytest.raises(QuotaFull):
        EtcdStore(cloud.etcd.client()).commit({"anything": b""}, {}, None)
    cloud.etcd.free_quota()
    assert_nobody_was_fenced(cloud)


def test_after_all_that_a_host_that_really_hangs_is_fenced(cloud):
    cloud.hang("compute2")
    eventually(lambda: [i for i in cloud.records().incidents.values() if i.state is IncidentState.DONE], 90)
    assert cloud.powered_off == cloud.marked_down.keys() == {"compute2"}
    assert cloud.records().hosts["compute2"].state is HostState.FENCED
