"""A gate is a list of rules. It opens only if no rule objects.

A rule's condition is named for what must be true, and returns None if it is, or else the reason to wait.
What is unknown is not true. Callers differ only in the rules that are waived for them, by name.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import Enum
from typing import Any, Generic, TypeVar

from hacontroller.core.calls.call import Read
from hacontroller.core.world import Wait, World

S = TypeVar("S")  # the subject: a host or a guest
NOVA_UNREAD = Wait("nova-unread", "Nova's list of services must be read first.", brief=True)


@dataclass(frozen=True)
class Rule(Generic[S]):
    promise: int
    condition: Callable[[World, S], Wait | None]
    only: Collection[Enum] | None = None  # the callers that it binds, if not all
    unless: Collection[Enum] = ()  # the callers for which it is waived

    def binds(self, caller: Enum | None) -> bool:
        return caller not in self.unless and (self.only is None or caller in self.only)


class Gate(Generic[S]):
    def __init__(self, *rules: Rule[S]) -> None:
        self.rules = rules

    def objection(self, world: World, subject: S, caller: Enum | None = None) -> Wait | None:
        for rule in self.rules:
            if rule.binds(caller) and (wait := rule.condition(world, subject)):
                return wait
        return None


def unknown(world: World, read: Read[Any], code: str, what: str) -> Wait:
    """The wait for a reading that is missing or too old. It asks for a new one, and alerts if that fails."""
    if cause := world.evidence.trouble(type(read), read.subject):
        return Wait(code, f"{what} cannot be read: {cause}", alert=True, needs=read)
    return Wait(code, f"{what} must be read first.", needs=read, brief=True)
