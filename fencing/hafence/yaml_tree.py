"""Reads YAML into a bounded tree that knows its lines, and in which every scalar is the text written."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from hafence.text import BadFile, Place, read_text

MAX_BYTES = 8 * 1024 * 1024
MAX_DEPTH = 10
MAX_NODES = 1_000_000  # with each alias counted at its full size

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_TAB_WIDTHS = (2, 4, 8)
_QUOTE_IT = "put quotes around a value that has punctuation in it."


@dataclass(frozen=True, repr=False)
class Scalar:
    place: Place
    text: str
    blank: bool  # nothing was written, not even a pair of quotes


@dataclass(frozen=True, repr=False)
class Items:
    place: Place
    items: tuple["Node", ...]


@dataclass(frozen=True, repr=False)
class Pairs:
    place: Place
    pairs: tuple[tuple[Scalar, "Node"], ...]  # a key that was written twice is here twice


Node = Scalar | Items | Pairs


def read_tree(path: Path) -> Node:
    lines = read_text(path, MAX_BYTES).split("\n")
    for number, line in enumerate(lines, 1):
        if "\xa0" in line.partition("#")[0]:
            raise Place(path, number).error("this line has a no-break space. Type a plain one in its place.")
    tabbed = [number for number, line in enumerate(lines, 1) if "\t" in _indent(line)]
    if not tabbed:
        return _parse(path, "\n".join(lines))
    return _parse_with_tabs(Place(path, tabbed[0]), lines)


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t-"))]


def _parse_with_tabs(first_tab: Place, lines: list[str]) -> Node:
    """Indentation decides which feeds are cut together, so tabs pass only if they have one reading."""
    trees, errors = [], []
    for width in _TAB_WIDTHS:
        spaced = (line.replace(_indent(line), _indent(line).expandtabs(width), 1) for line in lines)
        try:
            trees.append(_parse(first_tab.path, "\n".join(spaced)))
        except BadFile as error:
            errors.append(error)
    if not trees:
        raise BadFile(f"{errors[0]} Indent with spaces: line {first_tab.line} has a tab.")
    if any(tree != trees[0] for tree in trees[1:]):
        raise first_tab.error("what this file means depends on the width of a tab. Indent with spaces.")
    return trees[0]


def _parse(path: Path, text: str) -> Node:
    try:
        return _Builder(path, yaml.parse(text, _LOADER)).document()
    except yaml.MarkedYAMLError as error:
        # The parser's own message quotes the file.
        marks = [mark for mark in (error.problem_mark, error.context_mark) if mark]
        line, begun = marks[0].line + 1, marks[-1].line + 1
        within = f", in what begins on line {begun}" if begun != line else ""
        raise Place(path, line).error(
            f"this is not valid YAML at column {marks[0].column + 1}{within}. "
            f"Check the indentation and brackets, and {_QUOTE_IT}"
        ) from None


class _Builder:
    """Works from the parser's events, since PyYAML's own composer has no limits."""

    def __init__(self, path: Path, events: Iterator[Any]) -> None:
        self._path = path
        self._events = events
        self._anchors: dict[str, tuple[Node, int]] = {}
        self._size = 0

    def document(self) -> Node:
        nodes = (event for event in self._events if isinstance(event, yaml.NodeEvent))
        documents = (self._node(event, depth=1) for event in nodes)
        written = (each for each in documents if not (isinstance(each, Scalar) and each.blank))
        first = next(written, Scalar(Place(self._path), "", blank=True))
        if second := next(written, None):
            raise second.place.error('a second YAML document begins here. Remove the "---" above it.')
        return first

    def _node(self, event: Any, depth: int) -> Node:
        place = Place(self._path, event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event.anchor or "", place)
        size_before = self._size
        self._count(1, place)
        node = self._build(event, place, depth)
        if event.anchor:
            self._anchors[event.anchor] = node, self._size - size_before
        return node

    def _alias(self, anchor: str, place: Place) -> Node:
        if anchor not in self._anchors:
            raise place.error(
                f'"*" begins an alias, and no anchor above has its name. Add one, or {_QUOTE_IT}'
            )
        node, size = self._anchors[anchor]
        self._count(size, place)
        return node

    def _count(self, nodes: int, place: Place) -> None:
        self._size += nodes
        if self._size > MAX_NODES:
            raise place.error(
                f"with its aliases spelled out, the file has over {MAX_NODES:,} keys and values. "
                'Move what the devices share to "defaults".'
            )

    def _build(self, event: Any, place: Place, depth: int) -> Node:
        if event.tag and not event.tag.startswith("tag:yaml.org,2002:str"):
            raise place.error(f'"!" begins a YAML tag, which has no meaning here. Remove it, or {_QUOTE_IT}')
        if isinstance(event, yaml.ScalarEvent):
            return Scalar(place, event.value, blank=not event.value and not event.style)
        if depth > MAX_DEPTH:
            raise place.error(f"this is nested over {MAX_DEPTH} deep. Check the brackets and indentation.")
        children = list(self._children(depth + 1))
        if isinstance(event, yaml.SequenceStartEvent):
            return Items(place, tuple(children))
        return Pairs(place, _merged(list(zip(map(_key, children[::2]), children[1::2], strict=True))))

    def _children(self, depth: int) -> Iterator[Node]:
        for event in self._events:
            if isinstance(event, yaml.CollectionEndEvent):
                return
            yield self._node(event, depth)


def _key(node: Node) -> Scalar:
    if not isinstance(node, Scalar):
        raise node.place.error(f"a list or a mapping stands where a key belongs. Remove it, or {_QUOTE_IT}")
    return node


def _merged(pairs: list[tuple[Scalar, Node]]) -> tuple[tuple[Scalar, Node], ...]:
    """Apply YAML's `<<`, under which a mapping's own keys win, and then the earlier source."""
    merged = [(key, value) for key, value in pairs if key.text != "<<"]
    taken = {key.text for key, _ in merged}
    for sources in (value for key, value in pairs if key.text == "<<"):
        for source in sources.items if isinstance(sources, Items) else (sources,):
            if not isinstance(source, Pairs):
                raise source.place.error('"<<" merges a mapping. Give it the alias of one, as in "<<: *pdu".')
            merged += [(key, value) for key, value in source.pairs if key.text not in taken]
            taken.update(key.text for key, _ in source.pairs)
    return tuple(merged)
