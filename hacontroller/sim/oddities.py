"""Facts that make whichever decision reads them raise. They stand for any bug about one guest or host."""

from dataclasses import fields
from functools import cache
from typing import Any, TypeVar

from hacontroller.core.model.facts import Guest, Service

Fact = TypeVar("Fact", Guest, Service)

# Never the names, without which no controller could say whose record is in trouble.
GUEST_FIELDS = ("metadata", "flavor_specs", "vm_state", "task_state", "launched")
SERVICE_FIELDS = ("disabled_reason", "reported_at")


class OddFact(Exception):
    pass


def with_odd_field(fact: Fact, name: str) -> Fact:
    if not name:
        return fact
    kind: type = type(fact)
    odd: Fact = _odd_kind(kind, name)(**{each.name: getattr(fact, each.name) for each in fields(fact)})
    return odd


@cache
def _odd_kind(kind: type, odd_name: str) -> type:
    def read(fact: object, name: str) -> Any:
        if name == odd_name:
            raise OddFact(f"{kind.__name__}.{name} cannot be read")
        return object.__getattribute__(fact, name)

    return type(kind.__name__, (kind,), {"__getattribute__": read})
