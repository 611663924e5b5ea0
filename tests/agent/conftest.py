from contextlib import ExitStack

import pytest

from hacontroller.adapters.etcd.heartbeats import EtcdHeartbeats
from tests.etcd.agents import AgentProcess
from tests.etcd.conftest import client, new_path, plain_etcd, secure_etcd, settings, start_etcd

__all__ = ["client", "new_path", "plain_etcd", "secure_etcd", "settings", "start_etcd"]


@pytest.fixture
def start_agent(new_path):
    def start(settings, watches, **options):
        agent = AgentProcess(new_path(), settings, "compute1", watches=watches, **options)
        stack.callback(agent.stop)  # which ends its checks too
        return agent

    with ExitStack() as stack:
        yield start


@pytest.fixture
def claims(client):
    """Reads compute1's claims as a controller does."""
    heartbeats = EtcdHeartbeats(client)
    return lambda: heartbeats.read().claims.get("compute1")
