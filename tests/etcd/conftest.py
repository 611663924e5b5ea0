import uuid
from contextlib import ExitStack
from functools import partial

import pytest

from hacontroller.adapters.etcd.client import EtcdClient
from tests.etcd.agents import AgentProcess
from tests.etcd.cluster import Cluster


@pytest.fixture(scope="module")
def plain_etcd(tmp_path_factory):
    """Shared, so only for tests that do it no harm."""
    with Cluster(tmp_path_factory.mktemp("etcd")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def secure_etcd(tmp_path_factory):
    """Shared too, with client certificates and the manual's accounts."""
    with Cluster(tmp_path_factory.mktemp("etcd"), tls=True, accounts=True) as cluster:
        yield cluster


@pytest.fixture
def settings(plain_etcd):
    """A prefix of this test's own on the shared etcd."""
    return plain_etcd.settings(prefix=uuid.uuid4().hex)


@pytest.fixture
def client(settings):
    return EtcdClient(settings)


@pytest.fixture
def new_path(tmp_path):
    return lambda: tmp_path / uuid.uuid4().hex


@pytest.fixture
def start_etcd(new_path):
    """Starts a cluster that this test may break."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(Cluster(new_path(), **options))


@pytest.fixture
def start_agent(new_path):
    def start(stack, settings, host="compute1", boot_id=None):
        agent = AgentProcess(new_path(), settings, host, boot_id)
        stack.callback(agent.kill)
        return agent

    with ExitStack() as stack:
        yield partial(start, stack)
