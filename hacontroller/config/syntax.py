"""Reads the lines of hacontroller.conf, and matches each to its option."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from oslo_config import iniparser

from hacontroller.config.options import OPTIONS, Option
from hafence.text import BadFile, Place, is_name, option_name, read_text, suggest

MAX_BYTES = 64 * 1024

_SECTIONS = {option.section.lower(): option.section for option in OPTIONS}
_OPTIONS = {option.key: option for option in OPTIONS}
# oslo.config's parser would keep a comment that follows a value as a part of the value.
_LINE = re.compile(r"""(?:(?P<quoted>[^=:]*[=:]\s*(["']).*?\2)\s*?|(?P<bare>.*?))(?P<comment>\s[#;].*)?""")


@dataclass(frozen=True)
class Assignment:
    place: Place
    text: str = field(repr=False)


def read_assignments(path: Path, forgiven: str | None = None) -> dict[str, list[Assignment]]:
    """A wrong line in the section `forgiven` is passed over, unless it may be meant for another."""
    parser = _Parser(path)
    for number, line in _lines(read_text(path, MAX_BYTES)):
        try:
            parser.read(number, line)
        except BadFile:
            if not (forgiven and parser.is_only_about(forgiven, line)):
                raise
    return parser.assignments


def _lines(text: str) -> list[tuple[int, str]]:
    """oslo.config joins any indented line to the value above. Here only a list of URLs goes on."""
    lines: list[tuple[int, str]] = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if lines and lines[-1][1].endswith(",") and re.match("https?://", line, re.IGNORECASE):
            lines[-1] = lines[-1][0], lines[-1][1] + line
        elif line and not line.startswith(("#", ";")):
            lines.append((number, line))
    return lines


class _Parser(iniparser.BaseParser):
    def __init__(self, path: Path) -> None:
        self.assignments: dict[str, list[Assignment]] = {}
        self._place = Place(path)
        self._section: str | None = None
        self._comment_may_be_value = False

    def read(self, number: int, line: str) -> None:
        self._place = Place(self._place.path, number)
        if parts := _LINE.fullmatch(line):
            self._comment_may_be_value = bool(parts["comment"] and not parts["quoted"])
            line = parts["quoted"] or parts["bare"]
        try:
            self.parse([line])
        except iniparser.ParseError:
            raise self._malformed() from None  # its own message quotes the line

    def is_only_about(self, section: str, line: str) -> bool:
        option = _OPTIONS.get(option_name(re.split("[=:]", line)[0].strip()))
        is_foreign = line.startswith("[") or (option is not None and option.section != section)
        return self._section == section and not is_foreign

    def new_section(self, section: str) -> None:
        name = option_name(section)
        if not is_name(name):
            raise self._malformed()
        if name not in _SECTIONS:
            hint = suggest(name, _SECTIONS, f"The sections are {', '.join(_SECTIONS.values())}.")
            raise self._place.error(f"there is no section [{name}]. {hint}")
        self._section = _SECTIONS[name]

    def assignment(self, key: str, value: list[str]) -> None:
        option = self._option(option_name(key))
        earlier = self.assignments.setdefault(option.key, [])
        if earlier and not option.repeatable:
            raise self._place.error(f'"{option.key}" is set on line {earlier[0].place.line} too. Keep one.')
        if option.secret and self._comment_may_be_value:
            raise self._place.error(
                f'the "#" or ";" may be a comment or a part of "{option.key}". Put quotes around the value.'
            )
        earlier.append(Assignment(self._place, value[0]))

    def _option(self, key: str) -> Option:
        if not is_name(key):
            raise self._malformed()
        if option := _OPTIONS.get(key):
            if option.section == self._section:
                return option
            raise self._place.error(
                f'"{key}" is an option of [{option.section}]. Move it under that heading.'
            )
        if self._section is None:
            raise self._place.error(f'"{key}" is in no section. Put a heading such as [etcd] above it.')
        keys = [option.key for option in OPTIONS if option.section == self._section]
        hint = suggest(key, keys, f"It takes {', '.join(keys)}.")
        raise self._place.error(f'[{self._section}] has no option "{key}". {hint}')

    def _malformed(self) -> BadFile:
        return self._place.error(
            'this is neither "[section]" nor "key = value". Fix it, or put "#" before it.'
        )
