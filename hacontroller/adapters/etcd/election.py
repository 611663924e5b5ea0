"""Who leads: whoever's lease holds the leader key."""

import secrets
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

from hacontroller.adapters.etcd.client import EtcdClient
from hacontroller.adapters.etcd.errors import LeaseGone
from hacontroller.adapters.etcd.keys import Pair, encode, only_pair_in, revision_of
from hacontroller.core.model.margins import LEASE_SECONDS
from hacontroller.errors import Deposed
from hacontroller.ports import Standing

RENEW_SECONDS = 1.0
# A restored snapshot brings back our key and lease, over an older journal. So a term does not
# outlast an outage that was long enough for a restore, even if its lease does.
BLIND_SECONDS = 2.0 * LEASE_SECONDS


@dataclass
class _Claim:
    """One try for the leader key. It is kept when the reply is lost, since it may have won."""

    lease: int
    value: bytes  # unique, because revisions come round again when etcd loses its data
    renewed_at: float
    term: int | None = None
    spoiled: bool = False


class Election:
    def __init__(self, client: EtcdClient) -> None:
        self._client = client
        self._key = client.layout.leader
        self._lock = threading.Lock()
        self._claim: _Claim | None = None
        self._past_terms: set[int] = set()
        self._revision = 0

    def campaign(self, name: str) -> Standing:
        with self._lock:
            self._renew_if_due()
            holder, revision = self._read()
            if self._claim and self._claim.spoiled:
                self._give_up()
                holder, revision = self._read()
            if holder is None:
                holder, revision = self._try_to_take(name)
            return Standing(_name_in(holder), self._term_under(holder), revision)

    def renew(self) -> None:
        with self._lock:
            self._renew_if_due()

    def resign(self) -> None:
        with self._lock:
            self._give_up()

    def leader(self) -> str | None:
        return _name_in(self._client.get(self._key)[0])

    def value_during(self, term: int) -> bytes:
        """What the leader key holds while that term lasts. It never waits for a campaign."""
        claim = self._claim
        if claim is None or claim.spoiled or claim.term != term:
            raise Deposed(f"this controller no longer leads (election term {term} is over)")
        return claim.value

    def _renew_if_due(self) -> None:
        claim, started = self._claim, time.monotonic()
        if claim is None or started - claim.renewed_at < RENEW_SECONDS:
            return
        reply = self._client.ask("lease/keepalive", {"ID": claim.lease})
        expired = int(reply["result"].get("TTL", 0)) <= 0
        claim.spoiled |= expired or time.monotonic() - claim.renewed_at > BLIND_SECONDS
        claim.renewed_at = started

    def _read(self) -> tuple[Pair | None, int]:
        holder, revision = self._client.get(self._key)
        if self._claim and revision < self._revision:
            self._claim.spoiled = True  # etcd went back in time
        self._revision = revision
        return holder, revision

    def _try_to_take(self, name: str) -> tuple[Pair | None, int]:
        self._claim, started = None, time.monotonic()
        lease = int(self._client.ask("lease/grant", {"TTL": LEASE_SECONDS})["ID"])
        value = f"{secrets.token_hex(16)} {name}".encode()
        self._claim = _Claim(lease, value, started)
        key = encode(self._key)
        put = {"request_put": {"key": key, "value": encode(value), "lease": lease}}
        read = {"request_range": {"key": key}}
        is_free = {"key": key, "target": "CREATE", "result": "EQUAL", "create_revision": 0}
        # Safe to repeat: the verdict comes from whose lease holds the key, not from `succeeded`.
        reply = self._client.ask("kv/txn", {"compare": [is_free], "success": [put, read], "failure": [read]})
        self._revision = revision_of(reply)
        return only_pair_in(reply["responses"][-1]["response_range"]), self._revision

    def _term_under(self, holder: Pair | None) -> int | None:
        claim = self._claim
        if claim is None or holder is None or (holder.lease, holder.value) != (claim.lease, claim.value):
            self._claim = None  # its lease holds no key, and runs out by itself
            return None
        if claim.term is None and holder.created in self._past_terms:
            # etcd lost its data. Work decided under the earlier term of this number must stay void.
            claim.spoiled = True
            return None
        claim.term = holder.created
        self._past_terms.add(claim.term)
        return claim.term

    def _give_up(self) -> None:
        if self._claim is None:
            return
        self._claim.spoiled = True
        with suppress(LeaseGone):
            self._client.ask("kv/lease/revoke", {"ID": self._claim.lease})
        self._claim = None


def _name_in(holder: Pair | None) -> str | None:
    return None if holder is None else holder.value.split(b" ", 1)[-1].decode(errors="replace")
