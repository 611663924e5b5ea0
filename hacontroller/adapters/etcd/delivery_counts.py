"""How often the messages in each host's queue have been read, kept where the next controller finds it."""

from collections.abc import Iterator
from contextlib import contextmanager

from hacontroller.adapters.etcd.client import EtcdClient
from hacontroller.adapters.etcd.keys import Json, encode, revision_of
from hacontroller.errors import Unavailable, UserError
from hacontroller.ports import Entry


class EtcdDeliveryCounts:
    """Outside the journal and under no term, since a deposed leader's reading counts like any other."""

    def __init__(self, client: EtcdClient) -> None:
        self._client = client

    def read(self, key: str) -> Entry | None:
        with _as_unavailable():
            pair, _ = self._client.get(self._path(key))
        return Entry(pair.value, pair.modified) if pair else None

    def replace(self, key: str, value: bytes | None, revision: int) -> int | None:
        path = encode(self._path(key))
        unchanged = {"key": path, "target": "MOD", "result": "EQUAL", "mod_revision": revision}
        operation: Json = {"request_delete_range": {"key": path}}
        if value is not None:
            operation = {"request_put": {"key": path, "value": encode(value)}}
        with _as_unavailable():
            reply = self._client.write("kv/txn", {"compare": [unchanged], "success": [operation]})
        return revision_of(reply) if reply.get("succeeded") else None

    def _path(self, key: str) -> bytes:
        return self._client.layout.deliveries + key.encode()


@contextmanager
def _as_unavailable() -> Iterator[None]:
    """Never NotSent, since the recall that asks may already have changed another queue."""
    try:
        yield
    except (Unavailable, UserError) as error:
        raise Unavailable(
            f"the count of how often the queue was read cannot be stored in etcd: {error}"
        ) from None
