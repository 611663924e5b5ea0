"""The other side of the ClusterLabs conventions: being a fence agent. Nothing here repeats a value."""

import getopt
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO
from xml.etree import ElementTree

from hafence.text import is_name, option_name, suggest

OK, FAILED, IS_OFF = 0, 1, 2  # 2 answers `status` alone, so bad input must never exit with it
MAX_INPUT_BYTES = 64 * 1024

_FALSE = ("", "0", "no", "off", "false")
_FROM_THE_CALLER = ("nodename", "nodeid", "agent", "provides", "stonith_timeout", "pcmk_", "crm_")


class BadInput(Exception):
    """The message gives the cause and the way out."""


@dataclass(frozen=True)
class Option:
    name: str
    summary: str
    letter: str = ""
    kind: str = "string"
    default: str | None = None
    old_name: str = ""
    required: bool = False

    @property
    def flag(self) -> str:
        return self.name.replace("_", "-")

    @property
    def takes_value(self) -> bool:
        return self.kind != "boolean"

    @property
    def usage(self) -> str:
        short = f"-{self.letter}, " if self.letter else ""
        return f"{short}--{self.flag}{'=[value]' if self.takes_value else ''}"


@dataclass(frozen=True)
class Request:
    """A flag that is off has no value."""

    values: dict[str, str] = field(repr=False)
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Interface:
    name: str
    summary: str
    description: str
    options: tuple[Option, ...]
    actions: tuple[str, ...]

    def read(self, arguments: Sequence[str], stdin: Callable[[], BinaryIO]) -> Request:
        """Any argument turns standard input off. Of an option given twice, the last counts."""
        pairs = self._from_arguments(arguments) if arguments else _from_lines(stdin())
        by_name = {option_name(n): each for each in self.options for n in (each.name, each.old_name) if n}
        values = {each.name: each.default for each in self.options if each.default}
        warnings = []
        for name, text in pairs:
            if option := by_name.get(name):
                _assign(values, option, text)
            elif not name.startswith(_FROM_THE_CALLER):
                warnings.append(_unknown(name, by_name))
        return Request(values, tuple(warnings))

    def _from_arguments(self, arguments: Sequence[str]) -> list[tuple[str, str]]:
        letters = "".join(each.letter + ":" * each.takes_value for each in self.options if each.letter)
        flags = [each.flag + "=" * each.takes_value for each in self.options]
        try:
            given, rest = getopt.gnu_getopt(list(arguments), letters, flags)
        except getopt.GetoptError as error:
            cause = error.msg if is_name(error.opt) else "an option is not recognized"
            raise BadInput(f"{cause}. `{self.name} --help` lists the options.") from None
        if rest:
            raise BadInput("an argument belongs to no option. Write, say, `-o status -n compute1`.")
        by_flag = {flag: each for each in self.options for flag in (f"-{each.letter}", f"--{each.flag}")}
        return [(by_flag[flag].name, text if by_flag[flag].takes_value else "1") for flag, text in given]

    def help(self) -> str:
        rows = [f"  {each.usage:<32} {each.summary}" for each in self.options]
        usage = f"Usage: {self.name} [OPTIONS], or name=value lines on standard input"
        return "\n".join([usage, self.description, f"Actions: {', '.join(self.actions)}", "Options:", *rows])

    def metadata(self) -> str:
        root = ElementTree.Element("resource-agent", name=self.name, shortdesc=self.summary)
        ElementTree.SubElement(root, "longdesc").text = self.description
        ElementTree.SubElement(root, "vendor-url")
        parameters = ElementTree.SubElement(root, "parameters")
        for option in self.options:
            _describe(parameters, option, option.name, obsoletes=option.old_name)
            if option.old_name:
                _describe(parameters, option, option.old_name, deprecated="1")
        actions = ElementTree.SubElement(root, "actions")
        for action in self.actions:
            ElementTree.SubElement(actions, "action", name=action)
        ElementTree.indent(root)
        return f'<?xml version="1.0" ?>\n{ElementTree.tostring(root, "unicode")}'


def _from_lines(stdin: BinaryIO) -> list[tuple[str, str]]:
    data = stdin.read(MAX_INPUT_BYTES + 1)
    if len(data) > MAX_INPUT_BYTES:
        raise BadInput(f"the input is over {MAX_INPUT_BYTES // 1024} KiB. Give only name=value lines.")
    lines = map(str.strip, re.split("[\r\n]", data.decode("utf-8-sig", "replace")))
    parts = (line.partition("=") for line in lines if line and not line.startswith("#"))
    # A line with no "=" may be the end of a password, so it gets no name to be repeated by.
    return [(option_name(name) if equals else "", _unquoted(text.strip())) for name, equals, text in parts]


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def _assign(values: dict[str, str], option: Option, text: str) -> None:
    if not option.takes_value and text.lower() in _FALSE:
        values.pop(option.name, None)
    else:
        values[option.name] = text


def _unknown(name: str, known: Iterable[str]) -> str:
    if not is_name(name):
        return 'Ignoring a line that is not "name=value".'
    return f'Ignoring the unknown option "{name}". {suggest(name, known, "")}'.strip()


def _describe(parent: ElementTree.Element, option: Option, name: str, **marks: str) -> None:
    attributes = {"name": name, "unique": "0", "required": str(int(option.required))}
    attributes |= {mark: text for mark, text in marks.items() if text}
    parameter = ElementTree.SubElement(parent, "parameter", attributes)
    ElementTree.SubElement(parameter, "getopt", mixed=option.usage)
    default = {"default": option.default} if option.default else {}
    ElementTree.SubElement(parameter, "content", {"type": option.kind, **default})
    ElementTree.SubElement(parameter, "shortdesc", lang="en").text = option.summary
