"""Shows a page in the form that suits where standard output goes."""

import os
import sys
from collections.abc import Iterable

from hacontroller.cli.page import Block, as_text


def is_for_a_screen() -> bool:
    return sys.stdout.isatty() and os.environ.get("TERM") not in ("dumb", "unknown")


def show(page: Iterable[Block]) -> None:
    if is_for_a_screen():
        from hacontroller.cli import screen  # a script never waits for rich to load

        screen.show(page)
    else:
        print(as_text(page))
