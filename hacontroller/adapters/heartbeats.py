"""Reads what the agents wrote. Compute hosts are trusted less than we are, so none of it may raise."""

import re

from tooz import utils

from hacontroller.adapters.etcd_client import EtcdClient
from hacontroller.adapters.etcd_keys import Pair, pairs_in
from hacontroller.core.facts import Roster
from hacontroller.errors import Unavailable

_HOST_NAME = re.compile(rb"[!-.0-~]{1,255}")  # printable ASCII, less the space and the slash
_BOOT_ID = re.compile(r"[\w-]{1,64}", re.ASCII)
_MAX_VALUE_BYTES = 1024


class EtcdHeartbeats:
    """Implements `ports.Heartbeats`."""

    def __init__(self, client: EtcdClient) -> None:
        self._client = client
        self._has_seen_agents = False

    def read(self) -> Roster:
        layout = self._client.layout
        pairs = [pair for page in self._client.pages(layout.agents) for pair in pairs_in(page)]
        # The group's own key outlives its members, so hosts that die never leave the range empty.
        if self._has_seen_agents and not pairs:
            raise Unavailable("the agents' group has vanished from etcd, and no agent has joined again yet")
        self._has_seen_agents = bool(pairs)
        # A member with no lease would vouch for its host for ever.
        leased = [pair for pair in pairs if pair.lease]
        return Roster(_boot_ids(leased, layout.members), _boot_ids(pairs, layout.goodbyes))


def is_host_name(name: bytes) -> bool:
    return _HOST_NAME.fullmatch(name) is not None


def boot_id_in(value: bytes) -> str:
    """Empty if it cannot be read. Its key is a sign of life all the same."""
    if len(value) > _MAX_VALUE_BYTES:
        return ""
    try:
        boot_id = utils.loads(value)["boot_id"]
    except Exception:  # the decoders of msgpack's extension types raise what they like
        return ""
    return boot_id if isinstance(boot_id, str) and _BOOT_ID.fullmatch(boot_id) else ""


def _boot_ids(pairs: list[Pair], prefix: bytes) -> dict[str, str]:
    named = ((pair.key[len(prefix) :], pair.value) for pair in pairs if pair.key.startswith(prefix))
    return {name.decode(): boot_id_in(value) for name, value in named if is_host_name(name)}
