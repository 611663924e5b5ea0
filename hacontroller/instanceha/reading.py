"""What both of InstanceHA's files need: their one top-level key, and values as it reads them."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import yaml

from hafence.text import is_name
from hafence.yaml_tree import Node, Pairs, Scalar, is_blank, read_tree

OLD_RELEASES = "InstanceHA up to 18.0 FR4"

_TYPES = ("bool", "int", "float", "null")


def read_section(path: Path, top: str, notes: list[str]) -> tuple[tuple[Scalar, Node], ...]:
    root = read_tree(path)
    pairs = root.pairs if isinstance(root, Pairs) else ()
    found = [(key, node) for key, node in pairs if key.text.strip().casefold() == top.casefold()]
    if not found:
        raise root.place.error(
            f'there is no "{top}:" at the top. Give InstanceHA\'s config.yaml first and its fencing.yaml '
            "second, each without a ConfigMap or Secret around it."
        )
    if len(found) > 1:
        raise found[1][0].place.error(f'"{top}:" is here twice. Merge the two.')
    [(top_key, section)] = found
    notes += [left_out(key, f'it is outside "{top}:"') for key, _ in pairs if key is not top_key]
    if top_key.text != top:
        notes.append(misspelt(top_key, top))
    if is_blank(section):
        return ()
    if not isinstance(section, Pairs):
        raise section.place.error(f'"{top}" must map names to values. Indent them under it, with no dash.')
    return section.pairs


def text_of(node: Node) -> str:
    return node.text.strip() if isinstance(node, Scalar) else ""


def value_of(node: Node) -> object:
    """InstanceHA reads YAML 1.1, in which a bare 010 is the number 8 and a bare `on` is true."""
    if not isinstance(node, Scalar):
        return node
    resolve: Callable[..., str] = yaml.SafeLoader("").resolve
    tag = resolve(yaml.ScalarNode, node.text, (not node.quoted, False))
    if tag.rpartition(":")[2] in _TYPES:
        with suppress(ValueError):
            return yaml.safe_load(node.text)
    return node.text


def whole_number(node: Node) -> int | None:
    if isinstance(value := value_of(node), str | int | float):
        with suppress(ValueError, OverflowError):
            return int(value)
    return None


def misspelt(key: Scalar, spelling: str) -> str:
    return remark(key, f'is read as "{spelling}". InstanceHA ignored it in this spelling, so check its value')


def remark(key: Scalar, words: str) -> str:
    """A key that is no name may be one that ran into its secret value."""
    return key.place.message(f"{key.text if is_name(key.text) else 'this key'} {words}.")


def left_out(key: Scalar, why: str) -> str:
    return remark(key, f"is not carried over: {why}")
