"""The version of each etcd node. They differ during an upgrade."""

import re

from hacontroller.adapters.etcd.client import EtcdClient
from hacontroller.adapters.etcd.endpoint import Endpoint
from hafence.background import begin


def read_versions(client: EtcdClient) -> set[str]:
    """A node that does not tell is left out, unless none does."""
    asked = [begin(_version_of, endpoint) for endpoint in client.endpoints]
    return {version for answer in asked if (version := answer.result())} or {""}


def _version_of(endpoint: Endpoint) -> str:
    said = re.search(r'"etcdserver":\s*"([^"]+)"', endpoint.page("version"))
    return said[1] if said else ""
