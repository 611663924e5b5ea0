"""Records as stored: JSON objects with a format version."""

import dataclasses
import json
import types
import typing
from collections.abc import Callable
from enum import Enum
from functools import cache, lru_cache
from typing import Any

from hacontroller.core.model.records import Brake, Evacuation, Host, Incident, Notices, Pause, Record
from hacontroller.core.model.states import IN_FLIGHT

FORMAT = 1
_KINDS: dict[str, Any] = {
    "hosts": Host,
    "incidents": Incident,
    "evacuations": Evacuation,
    "brake": Brake,
    "pause": Pause,
    "notices": Notices,
}
_LARGEST_NUMBER = 1e11  # as a time, this is still a date that can be shown


class Unreadable(Exception):
    pass


def encode(record: Record) -> bytes:
    return _ENCODER.encode({"format": FORMAT, **vars(record)}).encode()


def as_plain(value: object) -> Any:
    return value.value if isinstance(value, Enum) else vars(value)


_ENCODER = json.JSONEncoder(default=as_plain, separators=(",", ":"))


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
        if isinstance(record, Evacuation) and record.state in IN_FLIGHT and record.attempt is None:
            raise ValueError("it was sent, but has no attempt")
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
        readers = {name: _reader(hint) for name, hint in typing.get_type_hints(kind).items()}
        return lambda value: kind(
            **{name: readers[name](field) for name, field in _checked(value, dict).items() if name in readers}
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
