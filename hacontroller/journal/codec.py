"""Records as stored: JSON objects with a format version."""

import dataclasses
import json
import types
import typing
from collections.abc import Callable
from enum import Enum
from functools import cache, lru_cache
from typing import Any

from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.host import Host
from hacontroller.core.model.records import Brake, Incident, Notices, Pause, Record
from hacontroller.core.model.restart import CrashBrake, Restart
from hacontroller.core.model.states import IN_FLIGHT

FORMAT = 1
_KINDS: dict[str, Any] = {
    "hosts": Host,
    "incidents": Incident,
    "evacuations": Evacuation,
    "restarts": Restart,
    "brake": Brake,
    "crash-brake": CrashBrake,
    "pause": Pause,
    "notices": Notices,
}
_LARGEST_NUMBER = 1e11  # as a time, this is still a date that can be shown


class Unreadable(Exception):
    pass


def encode(record: Record) -> bytes:
    """As UTF-8, since JSON's escapes take up to 12 bytes a character. A lone surrogate still gets one."""
    return _ENCODER.encode({"format": FORMAT, **as_plain(record)}).encode(errors="backslashreplace")


@cache
def layout_of(kind: Any) -> tuple[tuple[str, str | None, Any], ...]:
    """Each field's name, stored name and type. A part has no stored name: its fields lie among the others."""
    hints = typing.get_type_hints(kind)
    return tuple(
        (
            each.name,
            None if "part" in each.metadata else each.metadata.get("stored_as", each.name),
            hints[each.name],
        )
        for each in dataclasses.fields(kind)
    )


def as_plain(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    plain = {}
    for name, stored_name, _ in layout_of(value.__class__):
        if stored_name:
            plain[stored_name] = getattr(value, name)
        else:
            plain.update(as_plain(getattr(value, name)))
    return plain


_ENCODER = json.JSONEncoder(default=as_plain, separators=(",", ":"), ensure_ascii=False)


@lru_cache(maxsize=256)
def decode(key: str, stored: bytes) -> Record:
    """A field that is unknown is ignored, and one that is absent takes its default."""
    try:
        fields = json.loads(stored)
        version = fields["format"]
        if type(version) is int and version > FORMAT:
            raise Unreadable(
                f"it has format {version}, and this release reads {FORMAT}; upgrade hacontroller"
            )
        if key.partition("/")[0] not in _KINDS:
            raise Unreadable("this release has no such kind of record; upgrade hacontroller")
        record: Record = _reader(_KINDS[key.partition("/")[0]])(fields)
        if version != FORMAT or "state" not in fields or record.key != key:
            raise ValueError("its format, state or name is wrong")
        if isinstance(record, Evacuation) and record.state in IN_FLIGHT and record.requests.attempt is None:
            raise ValueError("it says that the evacuate call was sent, but has no attempt")
        if isinstance(record, Restart) and record.is_sent and not record.sent_at:
            raise ValueError("it says that a call was sent, but not when")
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise Unreadable(
            f"it is corrupt ({type(error).__name__}: {str(error)[:100]}); delete the key, "
            "and it is rebuilt from Nova"
        ) from None
    return record


@cache
def _reader(kind: Any) -> Callable[[Any], Any]:
    """A function that builds this type from JSON's, or raises."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        present = _reader(arguments[0])
        return lambda value: None if value is None else present(value)
    if origin is tuple:
        item = _reader(arguments[0])
        return lambda value: tuple(map(item, _checked(value, list)))
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        readers = [(name, stored, _reader(hint)) for name, stored, hint in layout_of(kind)]
        return lambda value: kind(
            **{
                name: read(value[stored] if stored else value)
                for name, stored, read in readers
                if stored in _checked(value, dict) or not stored
            }
        )
    if issubclass(kind, Enum):
        return typing.cast("Callable[[Any], Any]", kind)
    return _number if kind is float else lambda value: _checked(value, kind)


def _checked(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise TypeError(f"expected {kind.__name__}, found {type(value).__name__}")
    return value


def _number(value: Any) -> float:
    if type(value) not in (int, float) or not abs(value) < _LARGEST_NUMBER:
        raise TypeError("expected a time")
    return float(value)
