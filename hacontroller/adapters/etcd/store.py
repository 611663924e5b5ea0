"""The journal in etcd, where every write by a controller is guarded by its term."""

from collections.abc import Mapping

from hacontroller.adapters.etcd.client import EtcdClient
from hacontroller.adapters.etcd.election import Election
from hacontroller.adapters.etcd.errors import QuotaFull
from hacontroller.adapters.etcd.keys import Json, Pair, encode, only_pair_in, pairs_in, revision_of
from hacontroller.errors import Conflict, Deposed
from hacontroller.ports import Entry, Listing, Standing


class EtcdStore:
    """Implements `ports.Store`."""

    def __init__(self, client: EtcdClient) -> None:
        self._client = client
        self._layout = client.layout
        self._election = Election(client)

    def campaign(self, name: str) -> Standing:
        return self._election.campaign(name)

    def resign(self) -> None:
        self._election.resign()

    def leader(self) -> str | None:
        return self._election.leader()

    def read(self, after: int = 0) -> Listing:
        pages = self._client.pages(self._layout.journal, after)
        first = next(pages)
        entries = self._entries_in(first)
        for page in pages:
            self._election.renew()  # or a long journal could depose each new leader as it loads it
            entries |= self._entries_in(page)
        return Listing(entries, total=int(first.get("count", 0)), revision=revision_of(first))

    def commit(self, writes: Mapping[str, bytes | None], expect: Mapping[str, int], term: int | None) -> int:
        operations = [self._operation(key, value) for key, value in writes.items()]
        reply = self._client.write("kv/txn", self._guarded(operations, expect, term))
        self._raise_if_refused(reply, term)
        return revision_of(reply)

    def confirm(self, expect: Mapping[str, int], term: int) -> None:
        try:
            reply = self._client.ask("kv/txn", self._guarded([], expect, term))
        except QuotaFull:
            self._confirm_by_reading(expect, term)
        else:
            self._raise_if_refused(reply, term)

    def _confirm_by_reading(self, expect: Mapping[str, int], term: int) -> None:
        """Over its quota, an older etcd such as 3.4.16 refuses even a transaction that only reads."""
        holder, revision = self._client.get(self._layout.leader)
        self._raise_if_deposed(holder, term)
        for key, expected in expect.items():
            pair = only_pair_in(self._client.ask("kv/range", {"key": self._path(key), "revision": revision}))
            if (pair.modified if pair else 0) != expected:
                raise Conflict(f"{key} changed since it was read")

    def _guarded(self, operations: list[Json], expect: Mapping[str, int], term: int | None) -> Json:
        guards = [_equal(self._path(key), "MOD", mod_revision=revision) for key, revision in expect.items()]
        if term is None:
            return {"compare": guards, "success": operations}
        leader = encode(self._layout.leader)
        guards.append(_equal(leader, "CREATE", create_revision=term))
        guards.append(_equal(leader, "VALUE", value=encode(self._election.value_during(term))))
        return {"compare": guards, "success": operations, "failure": [{"request_range": {"key": leader}}]}

    def _raise_if_refused(self, reply: Json, term: int | None) -> None:
        if reply.get("succeeded"):
            return
        if term is not None:
            self._raise_if_deposed(only_pair_in(reply["responses"][0]["response_range"]), term)
        raise Conflict("a record changed since it was read")

    def _raise_if_deposed(self, holder: Pair | None, term: int) -> None:
        if holder is None or (holder.created, holder.value) != (term, self._election.value_during(term)):
            raise Deposed(f"this controller no longer leads (election term {term} is over)")

    def _operation(self, key: str, value: bytes | None) -> Json:
        if value is None:
            return {"request_delete_range": {"key": self._path(key)}}
        return {"request_put": {"key": self._path(key), "value": encode(value)}}

    def _path(self, key: str) -> str:
        # surrogateescape, so that a stray key that is not UTF-8 can be listed and deleted like any other
        return encode(self._layout.journal + key.encode(errors="surrogateescape"))

    def _entries_in(self, page: Json) -> dict[str, Entry]:
        start = len(self._layout.journal)
        return {
            pair.key[start:].decode(errors="surrogateescape"): Entry(pair.value, pair.modified)
            for pair in pairs_in(page)
        }


def _equal(key: str, target: str, **operand: int | str) -> Json:
    return {"key": key, "target": target, "result": "EQUAL", **operand}
