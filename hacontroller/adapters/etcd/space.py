"""How near etcd is to its space quota. Reads go on working at the quota, so only asking shows it."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from hacontroller.adapters.etcd.client import EtcdClient
from hacontroller.adapters.etcd.endpoint import TIMEOUT_SECONDS, Endpoint
from hacontroller.adapters.etcd.errors import QUOTA_ADVICE, QuotaFull
from hacontroller.adapters.etcd.keys import encode
from hacontroller.errors import Unavailable, UserError
from hafence.background import begin

NEARLY_FULL_PERCENT = 80  # as in config/alerts.yaml
FULL = f"etcd is at its space quota, so nothing is recorded, fenced or evacuated. {QUOTA_ADVICE}"
QUOTA_UNKNOWN = (
    "etcd's /metrics cannot be read, so there is no warning before its quota is full. "
    "Let [etcd] endpoints serve that path, or alert on etcd's own metrics."
)
_SIZE, _QUOTA = "etcd_mvcc_db_total_size_in_bytes", "etcd_server_quota_backend_bytes"


@dataclass(frozen=True)
class Space:
    full: bool  # etcd has raised its NOSPACE alarm, and refuses writes until a person disarms it
    used_percent: int | None  # of the fullest node's quota; None if no node tells

    @property
    def nearly_full(self) -> bool:
        return not self.full and (self.used_percent or 0) >= NEARLY_FULL_PERCENT

    @property
    def warning(self) -> str | None:
        if self.nearly_full:
            return (
                f"etcd has used {self.used_percent}% of its space quota, and recovery stops when it is "
                "full. Compact and defragment etcd, and turn on auto-compaction, as "
                "`hacontroller explain HacontrollerEtcdFull` shows."
            )
        return FULL if self.full else None


def read_space(client: EtcdClient) -> Space | None:
    """None if no node answers. Every node is asked, since any one that fills up stops them all."""
    asked = [begin(partial(_space_of, client.layout.journal), endpoint) for endpoint in client.endpoints]
    nodes = [space for answer in asked if (space := answer.result())]
    if not nodes:
        return None
    used = [node.used_percent for node in nodes if node.used_percent is not None]
    return Space(any(node.full for node in nodes), max(used, default=None))


def _space_of(journal: bytes, endpoint: Endpoint) -> Space | None:
    try:
        return Space(_has_alarm(endpoint, journal), _used_percent(endpoint.metrics()))
    except (Unavailable, UserError):
        return None  # the caller's own use of etcd reports such trouble


def _has_alarm(endpoint: Endpoint, journal: bytes) -> bool:
    with suppress(UserError):  # an etcd may keep its status for root
        status = endpoint.call("maintenance/status", {}, TIMEOUT_SECONDS)
        return any("NOSPACE" in str(error) for error in status.get("errors") or ())
    # Under the alarm etcd refuses a write before it looks at the condition. No key ever has revision 1.
    key = encode(journal + b"check")
    never = {"key": key, "target": "MOD", "result": "EQUAL", "mod_revision": 1}
    try:
        endpoint.call(
            "kv/txn", {"compare": [never], "success": [{"request_put": {"key": key}}]}, TIMEOUT_SECONDS
        )
    except QuotaFull:
        return True
    return False


def _used_percent(metrics: str) -> int | None:
    size, quota = _sample(metrics, _SIZE), _sample(metrics, _QUOTA)
    if size is None or not quota:
        return None
    return int(100 * size / quota) if quota > 0 else 0  # a negative quota is no limit


def _sample(metrics: str, name: str) -> float | None:
    found = re.search(rf"^{name} (-?\d{{1,20}}(\.\d+)?(e\+\d\d)?)$", metrics, re.MULTILINE)
    return float(found[1]) if found else None
