"""The entries of docs/runbook.md as plain text, for `explain` and for the links in alerts."""

import difflib
import re
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

from hacontroller.errors import UserError
from hacontroller.shipped import shipped
from hacontroller.text import plain

_ALERT = "Hacontroller"
_WIDTH = 80
_LONGEST_NAME = 60
_ROW = re.compile(r"^\| `([\w-]+)` \|(.*)\|(.*)\|$", re.M)
_SECTION = re.compile(r"^### (.+)\n((?:(?!#).*\n)*)", re.M)
_LINK = re.compile(r"\[([^]]+)\]\(([^)#]*)#?([^)]*)\)")
_ITEM = re.compile(r"(- |\d+\. )?")
_NO_ADVICE = "Nothing, unless it alerts because [the work is overdue](#overdue-work)."
_WARNINGS = "before-you-act-by-hand"


@dataclass(frozen=True)
class Entry:
    title: str
    markdown: str
    is_code: bool = False

    @property
    def is_listed(self) -> bool:
        """The others are procedures, which are shown with the entries that link to them."""
        return self.is_code or self.title.startswith(_ALERT)


def index() -> str:
    names = sorted(entry.title for entry in _entries().values() if entry.is_listed)
    return "".join(f"{name}\n" for name in names)


def has(code: str) -> bool:
    return code in _entries() and _entries()[code].is_code


def find(name: str) -> Entry:
    """Takes a name as it is pasted from `status` or from an alert."""
    listed = {key: entry for key, entry in _entries().items() if entry.is_listed}
    names = {key.removeprefix(_ALERT.lower()): entry for key, entry in listed.items()} | listed
    wanted = name.strip(" []`").lower().replace("_", "-")[:_LONGEST_NAME]
    if wanted in names:
        return names[wanted]
    containing = [key for key in names if wanted and wanted in key]
    near = dict.fromkeys(names[key].title for key in containing + difflib.get_close_matches(wanted, names))
    hint = f" Did you mean {', '.join(list(near)[:5])}?" if near else ""
    raise UserError(
        f'"{plain(name[:_LONGEST_NAME])}" is not a reason code or an alert of this release.{hint} '
        "`hacontroller explain` lists them all."
    )


def as_text(wanted: Iterable[Entry]) -> str:
    """With every entry that they refer to, so that the reader needs no second page."""
    entries = list(dict.fromkeys(wanted))
    for entry in entries:  # grows
        entries += [linked for linked in dict.fromkeys(_linked_from(entry)) if linked not in entries]
    warnings = _entries()[_WARNINGS]
    if warnings not in entries and any("by hand" in entry.markdown for entry in entries):
        entries.append(warnings)
    return "\n\n".join(map(_draw, entries)) + "\n"


@cache
def _entries() -> dict[str, Entry]:
    """By code, or by the anchor of a heading."""
    page = shipped("docs/runbook.md").read_text("utf-8")
    sections = {
        re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")): Entry(title, body.strip())
        for title, body in _SECTION.findall(page)
        if not _ROW.search(body)
    }
    return sections | {
        code: Entry(code, f"{meaning.strip()}\n\nWhat to do: {advice.strip() or _NO_ADVICE}", is_code=True)
        for code, meaning, advice in _ROW.findall(page)
    }


def _linked_from(entry: Entry) -> Iterator[Entry]:
    return (_target(words, anchor) for words, page, anchor in _LINK.findall(entry.markdown) if not page)


def _target(words: str, anchor: str) -> Entry:
    """A row has no anchor, so a link to one has the code as its words."""
    return _entries()[words.strip("`") if words.startswith("`") else anchor]


def _draw(entry: Entry) -> str:
    text = _LINK.sub(_spell_out, entry.markdown).replace("**", "")
    paragraphs = (re.split(r"\n(?=- |\d+\. )", paragraph) for paragraph in text.split("\n\n"))
    body = "\n\n".join("\n".join(map(_wrap, items)) for items in paragraphs)
    return f"{entry.title}\n{'-' * len(entry.title)}\n{body}"


def _spell_out(link: re.Match[str]) -> str:
    words, page, anchor = link.groups()
    if page:
        return f"{words} (see docs/{page} in the source)"
    target = _target(words, anchor)
    return words if target.is_code else f'{words} (see "{target.title}")'


def _wrap(item: str) -> str:
    """A command stays on one line, so that it can be copied."""
    text = re.sub(r"`.*?`", lambda command: command[0].replace(" ", "\0"), " ".join(item.split()))
    indent = " " * len(_ITEM.findall(text)[0])
    lines = textwrap.fill(
        text, _WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
    return lines.replace("\0", " ")
