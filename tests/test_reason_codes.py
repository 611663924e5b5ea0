"""Reason codes are public, so docs/runbook.md lists exactly those that the source can give."""

import ast
import re
from pathlib import Path

import pytest

from hacontroller.core.model import reasons

ROOT = Path(__file__).parents[1]
REASONS = ("Reason", "Wait")


def name_of(node):
    return getattr(node, "id", None) or getattr(node, "attr", None)


def calls_in(tree):
    return [node for node in ast.walk(tree) if isinstance(node, ast.Call)]


def argument(call, name, position):
    named = next((keyword.value for keyword in call.keywords if keyword.arg == name), None)
    return call.args[position] if position is not None and position < len(call.args) else named


def may_alert(call):
    alert = argument(call, "alert", 2 if name_of(call.func) in REASONS else None)
    return alert is not None and ast.unparse(alert) != "False"


def helpers_in(trees):
    """The functions that make a reason from their parameter `code`: its position, and whether they alert."""
    return {
        node.name: (names.index("code"), any(map(may_alert, calls_in(node))))
        for tree in trees
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
        and "code" in (names := [each.arg for each in node.args.args if each.arg != "self"])
        and any(name_of(call.func) in REASONS for call in calls_in(node))
    }


def values_of(node):
    if isinstance(node, ast.IfExp):
        return values_of(node.body) + values_of(node.orelse)
    if isinstance(node, ast.Constant):
        return [node.value]
    if name_of(node) == "code":  # passed on from another reason, or from a helper's caller
        return []
    if hasattr(reasons, name_of(node) or ""):
        return [getattr(reasons, name_of(node))]
    raise ValueError(f"The code {ast.unparse(node)} is neither a literal nor a constant of reasons.py.")


def codes_in(*sources):
    """Each code, and whether it can come with an alert."""
    trees = [ast.parse(source) for source in sources]
    makers = helpers_in(trees) | dict.fromkeys(REASONS, (0, False)) | {"replace": (None, False)}
    codes = {}
    for call in (call for tree in trees for call in calls_in(tree) if name_of(call.func) in makers):
        position, alerts = makers[name_of(call.func)]
        node = argument(call, "code", position)
        for code in values_of(node) if node else ():
            codes[code] = codes.get(code, False) or alerts or may_alert(call)
    return codes


def rows():
    """The rows of the tables whose first column is "Code"."""
    text = (ROOT / "docs/runbook.md").read_text("utf-8")
    tables = re.findall(r"^\| Code \|.*\n\|[-|]+\n((?:\|.*\n)+)", text, re.M)
    return [
        [cell.strip(" `") for cell in row.split("|")[1:-1]] for each in tables for row in each.splitlines()
    ]


@pytest.fixture(scope="module")
def codes():
    return codes_in(*(path.read_text("utf-8") for path in (ROOT / "hacontroller").rglob("*.py")))


def test_every_code_in_the_source_has_one_row_in_the_runbook_and_no_other_code_has(codes):
    assert sorted(code for code, _meaning, _advice in rows()) == sorted(codes)


def test_every_code_that_alerts_says_what_to_do(codes):
    assert [code for code, _meaning, advice in rows() if codes.get(code) and not advice] == []


def test_a_code_is_found_however_it_is_written():
    source = """
def stuck(world, code):
    return Wait(code, "Stuck.", alert=True)
Reason("plain", "Fine.")
Reason("loud", "Not fine.", True)
Wait(code="left" if a else "right", message="Either.", alert=False)
Wait(reasons.SHELVED, "Shelved.")
Reason(cause.code, "Passed on.")
replace(wait, code="changed", alert=late)
stuck(world, "helped")
"""
    quiet, loud = ("plain", "left", "right", "shelved"), ("loud", "changed", "helped")
    assert codes_in(source) == dict.fromkeys(quiet, False) | dict.fromkeys(loud, True)


def test_a_computed_code_is_refused_because_no_page_could_list_it():
    with pytest.raises(ValueError, match="neither a literal"):
        codes_in('Reason(f"{kind}-unread", "Unread.")')
