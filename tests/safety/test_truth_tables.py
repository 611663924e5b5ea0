"""Each gate does what its table says, and its table leaves nothing out."""

import importlib
import pkgutil
from dataclasses import replace
from itertools import groupby

import pytest

import hacontroller.core.safety
from hacontroller.core.safety.gate import Gate
from tests.safety.table import BEFORE_THE_RULES, OPENS, Effect, name_of, waived
from tests.safety.tables import TABLES

ROWS = [list(cells) for table in TABLES for _, cells in groupby(table.cells, lambda cell: id(cell.row))]
each_table = pytest.mark.parametrize("table", TABLES, ids=lambda table: table.name)


@pytest.mark.parametrize("cells", ROWS, ids=lambda c: f"{c[0].table.name} {c[0].rule}: {c[0].row.story}")
def test_gate_stops_the_callers_that_the_row_names_and_no_others(cells):
    assert {cell.letter: cell.outcome() for cell in cells} == {cell.letter: cell.expected for cell in cells}


def test_every_gate_has_a_table():
    package = hacontroller.core.safety
    found = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    modules = [importlib.import_module(each.name) for each in found]
    gates = {(name, each) for module in modules for name, each in vars(module).items() if type(each) is Gate}
    assert gates == {(table.name, table.gate) for table in TABLES}


@each_table
def test_every_kind_of_caller_has_a_column(table):
    named = {caller for rule in table.gate.rules for caller in (*(rule.only or ()), *rule.unless)}
    kinds = {type(caller) for caller in (*named, *table.callers) if caller}
    assert set(table.callers) == ({caller for kind in kinds for caller in kind} or {None})


@each_table
def test_every_rule_has_rows(table):
    assert table.rules.keys() - {BEFORE_THE_RULES} == set(map(name_of, table.gate.rules))


@each_table
def test_every_rule_stops_each_caller_that_it_binds_with_no_help_from_another(table):
    wrong = []
    for rule, caller in table.bindings():
        effect, _ = table.effect_of(rule, waived(rule, caller))
        excuse = table.excuse(name_of(rule), caller)
        if effect is not (excuse.effect if excuse else Effect.OPENS):
            wrong.append(f"With {name_of(rule)} waived for {caller}, {effect.value}. Excuse: {excuse}")
    assert not wrong, "\n".join(wrong)


@each_table
def test_every_row_is_under_the_rule_that_stops_it(table):
    misfiled = []
    for rule in table.gate.rules:
        said = []

        def spy(world, subject, rule=rule, said=said):
            said.append(rule.condition(world, subject))
            return said[-1]

        with table.changed(rule, replace(rule, condition=spy)):
            for cell in table.cells:
                said.clear()
                if cell.rule == name_of(rule) and cell.expected != OPENS and cell.verdict() not in said:
                    misfiled.append(f"{cell.rule}, {cell.letter}: {cell.row.story}")
    assert not misfiled, "\n".join(misfiled)
