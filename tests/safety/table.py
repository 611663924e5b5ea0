"""How a truth table is written and judged.

A table has a column for each kind of caller, named by a letter, with a scene in which the gate opens for it.
Under the name of each rule, each row spoils all those scenes in one way, and says what each caller gets:

    row("F . . A -", "no-device", "It is not in the devices file.", host(levels=None))

A letter means that the caller is stopped, by that rule and with that code. A dot means that the gate opens.
A dash means that the row says nothing of that caller. To cover a new rule, add its name and one such row.
"""

from collections.abc import Callable, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property

from hacontroller.core.safety.gate import Gate
from hacontroller.core.world import Wait
from tests.safety.scene import Scene, world_of

OPENS = "opens"
BEFORE_THE_RULES = "before the rules"  # in place of a rule's name: the gate's function stops the caller


class Effect(Enum):
    """What a change to a gate does to its table, at the worst."""

    OPENS = "the gate opens where it must not"
    REASON = "the gate gives another answer"
    NONE = "no row changes"


@dataclass(frozen=True)
class Column:
    caller: Enum | None  # as the gate's rules name it
    scene: Scene


@dataclass(frozen=True)
class Row:
    marks: list
    code: str
    story: str
    changes: tuple


@dataclass(frozen=True)
class Excuse:
    """Why no world lets a rule alone stop these callers. A test fails if a row proves it wrong."""

    letters: list
    why: str
    effect: Effect  # of waiving the rule for them


def row(marks, code, story, *changes):
    return Row(marks.split(), code, story, changes)


def never_alone(letters, why):
    """Whenever the rule stops these callers, a later one would too. It only chooses the reason."""
    return Excuse(letters.split(), why, Effect.REASON)


def never_objects(letters, why):
    """What makes them this kind of caller also makes the condition true."""
    return Excuse(letters.split(), why, Effect.NONE)


@dataclass(frozen=True)
class Cell:
    table: "Table"
    rule: str
    row: Row
    letter: str
    expected: str

    @property
    def caller(self):
        return self.table.columns[self.letter].caller

    @cached_property
    def scene(self):
        return self.table.columns[self.letter].scene.but(self.row.changes)

    @cached_property
    def world(self):
        return world_of(self.scene)

    def verdict(self):
        return self.table.ask(self.world, self.scene, self.caller)

    def outcome(self):
        return verdict.code if isinstance(verdict := self.verdict(), Wait) else OPENS


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    gate: Gate
    ask: Callable  # the gate's public function, given a world, its scene and the caller
    columns: Mapping[str, Column]
    rules: Mapping[str, list]  # rows and excuses

    @property
    def callers(self):
        return list(dict.fromkeys(column.caller for column in self.columns.values()))

    @cached_property
    def cells(self):
        unspoiled = row(". " * len(self.columns), OPENS, "All is as it should be.")
        rows = [(rule, r) for rule, lines in self.rules.items() for r in lines if isinstance(r, Row)]
        return [cell for rule, each in [("", unspoiled), *rows] for cell in self._cells_of(rule, each)]

    def _cells_of(self, rule, row):
        if len(row.marks) != len(self.columns):
            raise ValueError(f"{self.name}: the row '{row.story}' needs {len(self.columns)} marks")
        for letter, mark in zip(self.columns, row.marks, strict=True):
            if mark not in (letter, ".", "-"):
                raise ValueError(f"{self.name}: the row '{row.story}' has {mark} in column {letter}")
            if mark != "-":
                yield Cell(self, rule, row, letter, OPENS if mark == "." else row.code)

    def excuse(self, name, caller):
        excuses = (line for line in self.rules.get(name, ()) if isinstance(line, Excuse))
        return next((e for e in excuses if caller in [self.columns[x].caller for x in e.letters]), None)

    def bindings(self):
        """Each rule of the source, with each caller that it binds there."""
        return [(rule, caller) for rule in self.gate.rules for caller in self.callers if rule.binds(caller)]

    @contextmanager
    def changed(self, rule, new):
        """The real gate, with that rule replaced, or removed if `new` is None."""
        rules = self.gate.rules
        self.gate.rules = tuple(filter(None, (new if each is rule else each for each in rules)))
        try:
            yield
        finally:
            self.gate.rules = rules

    def effect_of(self, rule, new):
        """Judged by the answers of the gate's public function alone. Also returns a cell that shows it."""
        found = Effect.NONE, None
        with self.changed(rule, new):
            for cell in sorted(self.cells, key=lambda cell: cell.rule != name_of(rule)):
                if (outcome := cell.outcome()) == cell.expected:
                    continue
                if outcome == OPENS:
                    return Effect.OPENS, cell
                found = found if found[1] else (Effect.REASON, cell)
        return found


def waived(rule, caller):
    return replace(rule, unless=(*rule.unless, caller))


def name_of(rule):
    return rule.condition.__name__
