"""The question before an order that can cut power or move a guest."""

import shutil
import sys
import textwrap
from collections.abc import Sequence

from hacontroller.errors import UserError
from hacontroller.text import plain


def ask(what_follows: Sequence[str], yes: bool) -> None:
    if not yes and not (sys.stdin and sys.stdin.isatty()):
        *affected, warning = what_follows
        named = f" ({'; '.join(' '.join(line.split()) for line in affected)})" if affected else ""
        raise UserError(
            f"There is no terminal to ask for confirmation, so add --yes if you mean this{named}: {warning}"
        )
    for line in what_follows:  # on standard error, so that the question shows when the output is redirected
        print(_fitted(plain(line)), file=sys.stderr)
    if not yes and _answer() not in ("y", "yes"):
        raise UserError("Nothing was changed, as the answer was not yes.")


def _fitted(line: str) -> str:
    if not sys.stderr.isatty():
        return line
    return textwrap.fill(line, shutil.get_terminal_size().columns, break_on_hyphens=False)


def _answer() -> str:
    print("Continue? [y/N] ", end="", file=sys.stderr, flush=True)
    try:
        return sys.stdin.readline().strip().lower()
    except UnicodeDecodeError:
        return ""
