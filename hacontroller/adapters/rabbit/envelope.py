"""Finds the method and the guest in a request that oslo.messaging sent to a nova-compute."""

import hashlib
import json
import zlib
from typing import Any

from kombu.compression import decompress

from hacontroller.core.model.facts import Message

_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, RecursionError, OSError, zlib.error)


def read_message(body: bytes | str, compression: str | None = None) -> Message | None:
    """None unless it is about exactly one guest: removing any other could cost a guest that stayed."""
    try:
        text = json.loads(decompress(body, compression) if compression else body)["oslo.message"]
        request = json.loads(text)
        (guest,) = _guests(request["args"])
        identity = request.get("_unique_id") or hashlib.sha256(text.encode()).hexdigest()
        fields = identity, request["method"], guest, request.get("_context_request_id") or ""
    except _UNREADABLE:
        return None
    return Message(*fields) if all(isinstance(each, str) for each in fields) else None


def _guests(arguments: Any) -> set[Any]:
    if instance := arguments.get("instance"):
        return {_fields(instance)["uuid"]}
    if instances := arguments.get("instances"):
        listed = instances if isinstance(instances, list) else _fields(instances)["objects"]
        return {_fields(each)["uuid"] for each in listed}
    return {_fields(arguments["migration"])["instance_uuid"]}


def _fields(versioned_object: Any) -> Any:
    return versioned_object["nova_object.data"]
