"""`check` tries each of etcd's endpoints, since a working one hides a mistake in the others."""

from hacontroller.adapters.etcd.client import EtcdClient
from hacontroller.cli.checkup import _etcd_nodes
from hacontroller.foresight.findings import Level
from hacontroller.settings import EtcdSettings
from tests.etcd.cluster import free_port


def findings(*urls):
    return list(_etcd_nodes(EtcdClient(EtcdSettings(urls))))


def test_each_endpoint_that_fails_is_named_with_its_own_cause(plain_etcd):
    good = plain_etcd.nodes[0].url
    assert findings(good, good.replace("127.0.0.1", "localhost")) == []
    closed, secured = findings(good, f"http://127.0.0.1:{free_port()}", good.replace("http", "https"))
    assert closed.level is secured.level is Level.WARNING
    assert "connection refused" in repr(closed) and "[etcd] endpoints" in closed.remedy
    assert "Write http://" in secured.remedy


def test_endpoints_of_two_clusters_are_a_fault(plain_etcd, start_etcd):
    [found] = findings(plain_etcd.nodes[0].url, start_etcd().nodes[0].url)
    assert found.level is Level.FAULT and "different clusters" in repr(found)
