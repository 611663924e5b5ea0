"""Decisions read no clock, network or file, which is what lets the simulator run them."""

import ast
from pathlib import Path

import pytest

import hacontroller.core

PURE_LIBRARIES = "bisect collections dataclasses enum fnmatch functools heapq itertools math re typing zlib"
PURE_MODULES = (*PURE_LIBRARIES.split(), "hacontroller.core", "hacontroller.errors")
IMPURE_BUILTINS = ("open", "print", "input", "__import__")
PURE_TIME_CALLS = {"gmtime": 1, "strftime": 2}  # with fewer arguments they read the clock


def imported(node):
    if isinstance(node, ast.ImportFrom):
        return [f"{node.module}.{alias.name}" for alias in node.names]
    return [alias.name for alias in node.names if (alias.name, alias.asname) != ("time", None)]


def is_from_time(node):
    return isinstance(node, ast.Attribute) and ast.unparse(node.value) == "time"


def impurities(source):
    nodes = list(ast.walk(ast.parse(source)))
    calls = {node.func: len(node.args) for node in nodes if isinstance(node, ast.Call)}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            allowed = tuple(f"{module}." for module in PURE_MODULES)
            yield from (name for name in imported(node) if not f"{name}.".startswith(allowed))
        elif isinstance(node, ast.Name) and node in calls and node.id in IMPURE_BUILTINS:
            yield node.id
        elif is_from_time(node) and calls.get(node, 0) != PURE_TIME_CALLS.get(node.attr):
            yield ast.unparse(node)


def test_core_imports_no_clock_network_or_file():
    files = list(Path(hacontroller.core.__file__).parent.rglob("*.py"))
    assert {"decide.py", "off_proof.py", "dispatch.py"} <= {file.name for file in files}
    assert [(file.name, found) for file in files for found in impurities(file.read_text())] == []


@pytest.mark.parametrize(
    "source",
    [
        "import requests",
        "from time import monotonic",
        "import time as clock",
        "from hacontroller import adapters",
        "from hacontroller.core_clock import now",
        "import random",
        "time.time()",
        "time.gmtime()",
        "open('file')",
    ],
)
def test_the_check_notices(source):
    assert list(impurities(source))
