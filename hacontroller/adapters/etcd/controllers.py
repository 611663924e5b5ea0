"""Which controllers run, and their versions. It is only for people: no decision rests on it."""

import json
from contextlib import suppress

from hacontroller import __version__
from hacontroller.adapters.etcd.client import EtcdClient
from hacontroller.adapters.etcd.heartbeats import as_version
from hacontroller.adapters.etcd.keys import encode, pairs_in
from hacontroller.errors import Unavailable, UserError

RENEW_SECONDS = 5
_LEASE_SECONDS = 3 * RENEW_SECONDS


class Presence:
    """One controller's key. Trouble with etcd is passed over, since the loop reports it."""

    def __init__(self, client: EtcdClient, name: str) -> None:
        self._client = client
        self._key = client.layout.controllers + name.encode()
        self._lease = 0

    def renew(self) -> None:
        """It writes only if the key is not on our lease, so etcd's revision stands still."""
        with suppress(Unavailable, UserError):
            if not self._keep_alive():
                self._lease = int(self._client.ask("lease/grant", {"TTL": _LEASE_SECONDS})["ID"])
            value = encode(json.dumps({"version": __version__}).encode())
            pair, _ = self._client.get(self._key)
            if pair is None or pair.lease != self._lease:
                self._client.ask("kv/put", {"key": encode(self._key), "value": value, "lease": self._lease})

    def withdraw(self) -> None:
        if self._lease:
            with suppress(Unavailable, UserError):  # the lease runs out anyway
                self._client.ask("kv/lease/revoke", {"ID": self._lease})

    def _keep_alive(self) -> bool:
        reply = self._client.ask("lease/keepalive", {"ID": self._lease}) if self._lease else {"result": {}}
        return int(reply["result"].get("TTL", 0)) > 0


def controller_versions(client: EtcdClient) -> dict[str, str | None]:
    """By name. A controller of 0.1.0 has no key."""
    prefix = client.layout.controllers
    pairs = (pair for page in client.pages(prefix) for pair in pairs_in(page))
    return {pair.key[len(prefix) :].decode(errors="replace"): _version_in(pair.value) for pair in pairs}


def _version_in(value: bytes) -> str | None:
    try:
        return as_version(json.loads(value)["version"])
    except (ValueError, TypeError, KeyError, RecursionError):
        return None
