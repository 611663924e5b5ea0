"""Keeps the agent's claims in etcd. It has a thread of its own, so that it never costs a beat."""

import copy
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from hacontroller.adapters.etcd.claims import encode_claims
from hacontroller.adapters.etcd.client import EtcdClient
from hacontroller.adapters.etcd.keys import Json, encode
from hacontroller.agent.watch import Watch
from hacontroller.core.model.claims import Claims
from hacontroller.errors import Unavailable, UserError
from hacontroller.text import plain

PAUSE_SECONDS = 0.25
WARM_UP_SECONDS = 1.0  # for the watches' first findings, so that a start costs one write
RETRY_SECONDS = 2.0
VERIFY_SECONDS = 15.0  # for a loss that no beat noticed

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Tenure:
    """A run of beats in which nothing happened to the agent's key. Each is unlike any other."""

    client: EtcdClient
    lease: int
    holds_name: bool


class Publisher(Watch):
    def __init__(self, host: str, claims: Callable[[], Claims | None]) -> None:
        super().__init__(PAUSE_SECONDS)
        self.tenure: Tenure | None = None  # set by the beats, and None while they fail
        self._host, self._claims = host, claims
        self._stored: tuple[Tenure, Claims | None] | None = None
        self._verify_at = 0.0
        self._not_before = time.monotonic() + WARM_UP_SECONDS
        self._may_have_key = False
        self._failure = self._trouble = ""

    def step(self) -> None:
        now, tenure, claims = time.monotonic(), self.tenure, self._claims()
        self._log_trouble(claims.trouble if claims else "")
        if tenure is None or now < self._not_before:
            return
        claims = claims if tenure.holds_name else None
        if claims is None and not self._may_have_key:
            return
        if (tenure, claims) == self._stored and now < self._verify_at:
            return
        self._stored = None  # a call that fails may still take effect
        try:
            self._store(tenure, claims)
        except (Unavailable, UserError) as error:
            self._not_before = time.monotonic() + RETRY_SECONDS
            self._log_failure(str(error))
        else:
            self._stored, self._verify_at, self._failure = (tenure, claims), now + VERIFY_SECONDS, ""

    def _store(self, tenure: Tenure, claims: Claims | None) -> None:
        client = copy.copy(tenure.client)  # so that our failures do not move the beats to another node
        key, member = (part + self._host.encode() for part in (client.layout.claims, client.layout.members))
        if claims is None:
            _if_on_lease(client, key, tenure.lease, {"request_delete_range": {"key": encode(key)}})
            self._may_have_key = False
            return
        self._may_have_key = True
        value, (stored, _) = encode_claims(claims), client.get(key)
        # Each write makes the leader read all agents again.
        if stored is None or (stored.value, stored.lease) != (value, tenure.lease):
            put = {"key": encode(key), "value": encode(value), "lease": tenure.lease}
            # If the name has gone to another agent, the next beat says so.
            _if_on_lease(client, member, tenure.lease, {"request_put": put})

    def _log_trouble(self, trouble: str) -> None:
        if trouble and trouble != self._trouble:
            log.warning("%s  trouble  %s", self._host, plain(trouble))
        elif self._trouble and not trouble:
            log.info("%s  trouble is over", self._host)
        self._trouble = trouble

    def _log_failure(self, failure: str) -> None:
        if failure != self._failure:
            log.warning(
                "%s  the state of guests and storage is not written to etcd yet: %s", self._host, failure
            )
        self._failure = failure


def _if_on_lease(client: EtcdClient, key: bytes, lease: int, request: Json) -> None:
    guard = {"key": encode(key), "target": "LEASE", "result": "EQUAL", "lease": lease}
    client.write("kv/txn", {"compare": [guard], "success": [request]})
