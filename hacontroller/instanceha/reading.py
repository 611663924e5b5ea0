"""What both of InstanceHA's files need: their one top-level key, and values as it reads them."""

from pathlib import Path

from hafence.text import is_name
from hafence.yaml_tree import Node, Pairs, Scalar, is_blank, read_tree

_TRUTH = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)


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
    if is_blank(section):
        return ()
    if not isinstance(section, Pairs):
        raise section.place.error(f'"{top}" must map names to values. Indent them under it, with no dash.')
    return section.pairs


def text_of(node: Node) -> str:
    return node.text.strip() if isinstance(node, Scalar) else ""


def truth_of(text: str) -> bool | None:
    return _TRUTH.get(text.strip().lower())


def remark(key: Scalar, words: str) -> str:
    """A key that is no name may be one that ran into its secret value."""
    return key.place.message(f"{key.text if is_name(key.text) else 'this key'} {words}.")


def left_out(key: Scalar, why: str) -> str:
    return remark(key, f"is not carried over: {why}")
