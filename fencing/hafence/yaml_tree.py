"""Reads YAML into a bounded tree that knows its lines, and in which every scalar is the text written."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from hafence.text import BadFile, Place, place_of, read_text

MAX_BYTES = 8 * 1024 * 1024
MAX_DEPTH = 10
MAX_NODES = 1_000_000  # with each alias counted at its full size

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_TABS = re.compile(r"^[ \t-]*\t", re.MULTILINE)
_QUOTE_IT = "put quotes around a value that has punctuation in it."


@dataclass(frozen=True, repr=False)
class Scalar:
    place: Place
    text: str
    blank: bool  # nothing was written, not even a pair of quotes
    quoted: bool = False  # so other readers of YAML take it for text too


@dataclass(frozen=True, repr=False)
class Items:
    place: Place
    items: tuple["Node", ...]


@dataclass(frozen=True, repr=False)
class Pairs:
    place: Place
    pairs: tuple[tuple[Scalar, "Node"], ...]  # a key that was written twice is here twice


Node = Scalar | Items | Pairs


def is_blank(node: Node) -> bool:
    return isinstance(node, Scalar) and node.blank


def items_of(node: Node) -> tuple[Node, ...]:
    """Where a list is expected, one value may stand alone."""
    return node.items if isinstance(node, Items) else (node,)


def read_tree(path: Path) -> Node:
    text = read_text(path, MAX_BYTES)
    if space := re.search("^[^#\n]*\xa0", text, re.MULTILINE):
        raise place_of(path, space).error("this line has a no-break space. Type a plain one in its place.")
    tab = _TABS.search(text)
    return _parse_with_tabs(place_of(path, tab), text) if tab else _parse(path, text)


def _parse_with_tabs(tab: Place, text: str) -> Node:
    """No one width is safe: a line can be a second level at one width, and a second feed at another."""
    trees, errors = set(), []
    for width in (2, 4, 8):
        try:
            trees.add(_parse(tab.path, text, width))
        except BadFile as error:
            errors.append(error)
        except RecursionError:
            errors.append(Place(tab.path).error("its aliases are nested too deep to be read with tabs."))
    if not trees:
        raise errors[0].place.error(f"{errors[0].cause} Indent with spaces: line {tab.line} has a tab.")
    if len(trees) > 1:
        raise tab.error("what this file means depends on the width of a tab. Indent with spaces.")
    return trees.pop()


def _parse(path: Path, text: str, tab_width: int = 8) -> Node:
    text = _TABS.sub(lambda indent: indent[0].expandtabs(tab_width), text)
    try:
        _check_limits(path, yaml.parse(text, _LOADER))
    except yaml.MarkedYAMLError as error:
        # The parser's own message quotes the file.
        marks = [mark for mark in (error.problem_mark, error.context_mark) if mark]
        line, begun = marks[0].line + 1, marks[-1].line + 1
        within = f", in what begins on line {begun}" if begun != line else ""
        raise Place(path, line).error(
            f"this is not valid YAML at column {marks[0].column + 1}{within}. "
            f"Check the indentation and brackets, and {_QUOTE_IT}"
        ) from None
    documents = [node for node in _nodes(path, yaml.parse(text, _LOADER), {}) if not is_blank(node)]
    if len(documents) > 1:
        raise documents[1].place.error('a second YAML document begins here. Remove the "---" above it.')
    return documents[0] if documents else Scalar(Place(path), "", blank=True)


def _check_limits(path: Path, events: Iterator[Any]) -> None:
    """PyYAML has no limits of its own. This builds nothing, so a refusal is quick."""
    size, anchor_sizes = 0, dict[str | None, int]()
    unclosed: list[tuple[str | None, int]] = []  # each list or mapping's anchor, and the size before it
    for event in events:
        if isinstance(event, yaml.NodeEvent):
            if isinstance(event, yaml.CollectionStartEvent):
                unclosed.append((event.anchor, size))
            size += anchor_sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = unclosed.pop()
            anchor_sizes[anchor] = size - before
        if len(unclosed) > MAX_DEPTH:
            raise _place(path, event).error(
                f"this is nested over {MAX_DEPTH} deep. Check the brackets and indentation."
            )
        if size > MAX_NODES:
            raise _place(path, event).error(
                f"with its aliases spelled out, the file has over {MAX_NODES:,} keys and values. "
                'Move what the devices share to "defaults".'
            )


def _place(path: Path, event: Any) -> Place:
    return Place(path, event.start_mark.line + 1)


def _nodes(path: Path, events: Iterator[Any], anchors: dict[str, Node]) -> Iterator[Node]:
    """The nodes up to the end of the current list, mapping or file."""
    for event in events:
        if isinstance(event, yaml.CollectionEndEvent):
            return
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                advice = f"Add one, or {_QUOTE_IT}"
                raise _place(path, event).error(
                    f'"*" begins an alias, and no anchor above has its name. {advice}'
                )
            yield anchors[event.anchor]
        elif isinstance(event, yaml.NodeEvent):
            node = _node(_place(path, event), event, _nodes(path, events, anchors))
            if event.anchor:
                anchors[event.anchor] = node
            yield node


def _node(place: Place, event: Any, children: Iterator[Node]) -> Node:
    if event.tag and not event.tag.startswith("tag:yaml.org,2002:str"):
        raise place.error(f'"!" begins a YAML tag, which has no meaning here. Remove it, or {_QUOTE_IT}')
    if isinstance(event, yaml.ScalarEvent):
        return Scalar(place, event.value, not (event.value or event.style), bool(event.style or event.tag))
    if isinstance(event, yaml.SequenceStartEvent):
        return Items(place, tuple(children))
    return Pairs(place, _merged([(_key(key), next(children)) for key in children]))


def _key(node: Node) -> Scalar:
    if not isinstance(node, Scalar):
        raise node.place.error(f"a list or a mapping stands where a key belongs. Remove it, or {_QUOTE_IT}")
    return node


def _merged(pairs: list[tuple[Scalar, Node]]) -> tuple[tuple[Scalar, Node], ...]:
    """Apply YAML's `<<`, under which a mapping's own keys win, and then the earlier source."""
    merged = [(key, value) for key, value in pairs if key.text != "<<"]
    taken = {key.text for key, _ in merged}
    for sources in (value for key, value in pairs if key.text == "<<"):
        for source in items_of(sources):
            if not isinstance(source, Pairs):
                raise source.place.error('"<<" merges a mapping. Give it the alias of one, as in "<<: *pdu".')
            merged += [(key, value) for key, value in source.pairs if key.text not in taken]
            taken.update(key.text for key, _ in source.pairs)
    return tuple(merged)
