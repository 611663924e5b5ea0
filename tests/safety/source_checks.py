"""Checks of the source that catch a way round a gate. They catch mistakes, and are no sandbox.

Each takes a parsed file, and yields what it found there with the function that it is in.
"""

import ast
import re
from pathlib import Path

import hacontroller

PACKAGE = Path(hacontroller.__file__).parent
_TEXT_TESTS = {"startswith", "endswith", "find", "rfind", "index", "count", "partition", "rpartition"}
_TEXT_TESTS |= {"split", "rsplit", "removeprefix", "removesuffix"}
_PATTERN_TESTS = {"search", "match", "fullmatch", "findall", "fnmatch", "fnmatchcase"}
_NAMES_OF_VERDICTS = {"proof", "permitted", "verdict", "ended", "call"}
_FIELDS_OF_A_WAIT = {"code", "message", "alert", "needs", "brief"}


def nodes(tree, scope=()):
    """Each node, with the dotted name of the class and function around it."""
    for node in ast.iter_child_nodes(tree):
        yield node, ".".join(scope)
        named = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        yield from nodes(node, (*scope, node.name) if named else scope)


def last_name(node):
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else None


def constructions(tree, classes):
    """A call of one of these classes, or anything that would let it be called by another name."""
    for node, where in nodes(tree):
        if isinstance(node, ast.Call):
            made = [node.func, *(node.args[:1] if last_name(node.func) in ("partial", "map") else ())]
        elif isinstance(node, ast.ClassDef):
            made = [base.value if isinstance(base, ast.Subscript) else base for base in node.bases]
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr | ast.Return):
            made = [node.value]
        elif isinstance(node, ast.alias) and node.asname:
            made = [ast.Name(node.name)]
        else:
            continue
        made = [part for n in made for part in ((n.body, n.orelse) if isinstance(n, ast.IfExp) else (n,))]
        yield from ((name, where) for name in map(last_name, made) if name in classes)


def references(tree, names):
    """To one of these functions, called or not, and any import that would rename it."""
    for node, where in nodes(tree):
        name = node.name if isinstance(node, ast.alias) and node.asname else last_name(node)
        if name in names:
            yield name, where


def altered_verdicts(tree):
    """`replace` would turn a proof or a permit into one for another host. The source's names give it away."""
    for node, where in nodes(tree):
        if isinstance(node, ast.Call) and last_name(node.func) == "replace" and node.args:
            changed = {keyword.arg for keyword in node.keywords} - _FIELDS_OF_A_WAIT
            if "relies_on" in changed or (changed and last_name(node.args[0]) in _NAMES_OF_VERDICTS):
                yield ast.unparse(node), where


def uses(tree, attributes):
    """Of any object, called or not. A module's function of the same name is something else."""
    modules = {
        alias.asname or alias.name
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if PACKAGE.parent.joinpath(*(node.module or "").split("."), f"{alias.name}.py").exists()
    }
    for node, where in nodes(tree):
        if isinstance(node, ast.Attribute) and node.attr in attributes:
            if not (isinstance(node.value, ast.Name) and node.value.id in modules):
                yield node.attr, where
        elif isinstance(node, ast.Call) and last_name(node.func) in ("getattr", "attrgetter", "methodcaller"):
            yield from ((n.value, where) for n in node.args if _is_text(n) and n.value in attributes)


def untyped_changes(tree):
    for node, where in nodes(tree):
        if isinstance(node, ast.arguments) and (rest := node.kwarg):
            if rest.annotation is None or re.search(r"\b(Any|object)\b", ast.unparse(rest.annotation)):
                yield f"**{rest.arg}", where
        elif isinstance(node, ast.Call) and last_name(node.func) == "replace":
            yield from ((ast.unparse(node), where) for keyword in node.keywords if keyword.arg is None)


def branches_on_wording(tree):
    """Comparing one message with another, to see whether it has changed, is no such branch."""
    copies = set()  # of variables that hold a message, each with its function
    for node, where in nodes(tree):
        if isinstance(node, ast.Assign) and _is_wording(node.value, where, copies):
            copies.update((last_name(target), where) for target in node.targets)
        if any(_is_wording(text, where, copies) for text in _examined_by(node)):
            yield ast.unparse(node).partition("\n")[0], where


def _examined_by(node):
    if isinstance(node, ast.Match):
        return [node.subject]
    if isinstance(node, ast.Compare):
        sides = [node.left, *node.comparators]
        searches = any(isinstance(op, ast.In | ast.NotIn) for op in node.ops)
        return sides if searches or any(map(_is_fixed_text, sides)) else []
    if isinstance(node, ast.Call) and last_name(node.func) in _PATTERN_TESTS:
        return node.args
    return [node.value] if isinstance(node, ast.Attribute) and node.attr in _TEXT_TESTS else []


def _is_wording(node, where, copies):
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):  # such as `.casefold()`
        gets = node.func.attr == "get" and any(_is_text(n) and n.value == "reason" for n in node.args)
        return gets or _is_wording(node.func.value, where, copies)
    if isinstance(node, ast.Subscript):  # a slice, or the field of a summary
        is_field = _is_text(node.slice) and node.slice.value in ("reason", "message")
        return is_field or _is_wording(node.value, where, copies)
    if isinstance(node, ast.Name):
        return (node.id, where) in copies
    return last_name(node) in ("reason", "message")


def _is_fixed_text(node):
    if isinstance(node, ast.Attribute) and node.attr == "message":  # of a constant reason
        node = node.value
    return isinstance(node, ast.JoinedStr) or _is_text(node) or (last_name(node) or "").isupper()


def _is_text(node):
    return isinstance(node, ast.Constant) and isinstance(node.value, str) and bool(node.value)
