import pytest

from tests.ceph.cluster import Cluster
from tests.support.packages import require


@pytest.fixture(scope="package")
def started(tmp_path_factory):
    require("ceph-mon", "ceph-osd", "python3-rbd", "gcc", "libc6-dev")
    cluster = Cluster(tmp_path_factory.mktemp("ceph"))
    try:
        cluster.start()
        yield cluster
    finally:
        cluster.stop()


@pytest.fixture
def cluster(started):
    yield started
    started.processes.resume("*")
    started.ceph("osd", "blocklist", "clear")


@pytest.fixture(scope="package")
def account(started):
    return started.documented_account()
