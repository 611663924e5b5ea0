"""`health`: whether the controller or the agent of this machine does its job."""

import urllib.error
import urllib.request
from argparse import Namespace
from http.client import HTTPException

from hacontroller.adapters.etcd.client import EtcdClient
from hacontroller.adapters.etcd.heartbeats import boot_id_in
from hacontroller.agent.identity import boot_id, host_name
from hacontroller.cli.config_path import config_path
from hacontroller.config.file import load_controller, load_etcd
from hacontroller.errors import Unavailable
from hacontroller.text import plain

UNHEALTHY = 1
_TIMEOUT_SECONDS = 5
_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def controller(arguments: Namespace) -> int:
    address, port = load_controller(config_path(arguments)).listen
    address = _ANY_ADDRESS.get(address, address)
    url = f"http://[{address}]:{port}/readyz" if ":" in address else f"http://{address}:{port}/readyz"
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with without_proxy.open(url, timeout=_TIMEOUT_SECONDS) as reply:
            return _say(True, reply.read(500).decode(errors="replace"))
    except urllib.error.HTTPError as refusal:
        return _say(False, refusal.read(500).decode(errors="replace"))
    except (OSError, HTTPException) as error:
        cause = getattr(error, "reason", error)
        return _say(False, f"No controller answers at {url} ({cause}). Start it, or read its log.")


def agent(arguments: Namespace) -> int:
    """It asks etcd, since a heartbeat that does not arrive there protects nothing."""
    client, host = EtcdClient(load_etcd(config_path(arguments))), host_name(arguments.host)
    try:
        member, _ = client.get(client.layout.members + host.encode())
    except Unavailable as error:
        return _say(False, str(error))
    if member is None or not member.lease:
        return _say(
            False,
            f"etcd has no heartbeat of {host}. Start the agent, or give the same --host as the agent has.",
        )
    if boot_id_in(member.value) != boot_id():
        return _say(False, f"The heartbeat of {host} comes from another machine. Check --host on both.")
    return _say(True, f"etcd has the heartbeat of {host}.")


def _say(is_healthy: bool, why: str) -> int:
    print(plain(f"{'healthy' if is_healthy else 'unhealthy'}: {why.strip()}"))
    return 0 if is_healthy else UNHEALTHY
