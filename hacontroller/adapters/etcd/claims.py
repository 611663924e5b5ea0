"""An agent's claims as JSON. Compute hosts are trusted less than we are, so reading never raises."""

import json
import re
from collections.abc import Callable
from dataclasses import asdict
from ipaddress import IPv6Address, ip_address
from typing import Any

from hacontroller.core.model.claims import (
    MOST_ADDRESSES,
    MOST_CRASHES,
    MOST_STORAGES,
    Checks,
    Claims,
    Crash,
    CrashKind,
)
from hacontroller.text import plain

MOST_BYTES = 48 * 1024  # the largest claims take under 40 KiB
MOST_CHECKS = 16
MOST_TROUBLE_CHARACTERS = 500

ID = re.compile(r"[\w-]{1,64}", re.ASCII)
_STORAGE = re.compile(r"\w[\w.-]{0,63}", re.ASCII)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_KINDS = {kind.value: kind for kind in CrashKind}


def encode_claims(claims: Claims) -> bytes:
    """Equal claims give equal bytes."""
    fields = asdict(claims) | {"trouble": _text(claims.trouble)}
    return json.dumps(fields, default=lambda kind: kind.value, sort_keys=True, separators=(",", ":")).encode()


def decode_claims(value: bytes) -> Claims:
    """A field with a flaw is dropped whole and named in `trouble`. Unknown fields are ignored."""
    try:
        given = _a(dict, json.loads(value) if len(value) <= MOST_BYTES else None)
    except (ValueError, RecursionError):
        return Claims("", trouble="What the agent reports about guests and storage cannot be read.")
    fields: dict[str, Any] = {"boot_id": ""}
    flawed = []
    for name, read in _READERS.items():
        try:
            if name in given:
                fields[name] = read(given[name])
        except ValueError:
            flawed.append(name)
    if flawed:
        flaws = f"These parts of the agent's report cannot be read: {', '.join(flawed)}."
        fields["trouble"] = _text(f"{flaws} {fields.get('trouble', '')}".strip())
    return Claims(**fields)


def claimable_address(text: str) -> str | None:
    """The address as `ipaddress` spells it, or None if it cannot stand for one host."""
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or IPv6Address(address.packed)  # which drops the zone
    if address.is_loopback or address.is_unspecified or address.is_multicast:
        return None
    return str(address)


def _addresses(given: object) -> tuple[str, ...]:
    addresses = {claimable_address(_a(str, each)) for each in _some(list, given, MOST_ADDRESSES)}
    if None in addresses:
        raise ValueError  # to fence the others alone would prove nothing
    return tuple(sorted(filter(None, addresses)))


def _checks(given: object) -> dict[str, Checks]:
    storages = _some(dict, given, MOST_STORAGES)
    return {_like(_STORAGE, name): _counts(_a(dict, counts)) for name, counts in storages.items()}


def _counts(given: dict[str, object]) -> Checks:
    counts = [_a(int, given.get(state, 0)) for state in ("passing", "failing", "never_passed")]
    if min(counts) < 0 or sum(counts) > MOST_CHECKS:
        raise ValueError
    return Checks(*counts)


def _crashes(given: object) -> tuple[Crash, ...]:
    crashes = {}
    for each in _some(list, given, MOST_CRASHES):
        guest = _like(_UUID, _a(dict, each).get("guest"))
        if kind := _KINDS.get(_a(str, each.get("kind"))):  # a newer agent may know more kinds
            crashes[guest] = Crash(guest, _like(ID, each.get("id")), kind)
    return tuple(crashes.values())


def _text(given: object) -> str:
    return plain(_a(str, given)[:MOST_TROUBLE_CHARACTERS])[:MOST_TROUBLE_CHARACTERS]


def _like(pattern: re.Pattern[str], given: object) -> str:
    if not (isinstance(given, str) and pattern.fullmatch(given)):
        raise ValueError
    return given


def _some(kind: type, given: object, most: int) -> Any:
    if len(_a(kind, given)) > most:
        raise ValueError
    return given


def _a(kind: type, given: object) -> Any:
    if type(given) is not kind:  # to `isinstance`, true is a number
        raise ValueError
    return given


_READERS: dict[str, Callable[[object], object]] = {
    "boot_id": lambda given: _like(ID, given),
    "storage_addresses": _addresses,
    "ephemeral_disks_on_ceph": lambda given: _a(bool, given),
    "checks": _checks,
    "crashes": _crashes,
    "watches_guests": lambda given: _a(bool, given),
    "trouble": _text,
}
