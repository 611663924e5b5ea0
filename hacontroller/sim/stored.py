"""The journal as its JSON shows it, read with none of the controller's code."""

import json
from collections.abc import Mapping
from typing import Any

Stored = dict[str, Any]

UNFINISHED = {
    "hosts": {"suspect", "fencing", "returning"},
    "incidents": {"fencing", "recovering"},
    "evacuations": {"pending", "held", "waiting", "staying", "mending", "sent", "rebuilding", "stalled"},
    "restarts": {"crashed"},
    "brake": {"engaged"},
    "crash-brake": {"engaged"},
}


def parsed(value: bytes | None) -> Stored | None:
    try:
        record: Stored = json.loads((value or b"").decode())
    except ValueError:
        return None
    return record if record.get("format") == 1 else None


def of_kind(stored: Mapping[str, Stored], kind: str) -> list[Stored]:
    return [stored[key] for key in sorted(stored) if key.startswith(kind)]


def of_guest(stored: Mapping[str, Stored], guest_id: str) -> list[Stored]:
    """The one that was written last comes last."""
    return [record for record in stored.values() if record.get("guest") == guest_id]


def is_unfinished(kind: str, record: Stored | None) -> bool:
    return record is not None and record["state"] in UNFINISHED.get(kind, ())


def is_paused(stored: Mapping[str, Stored]) -> bool:
    return "pause" in stored and stored["pause"]["state"] == "paused"


def is_cut_off(host: Stored) -> bool:
    return bool((host.get("blocklisting") or {}).get("instead_of_power"))
