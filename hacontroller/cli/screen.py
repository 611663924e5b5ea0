"""Pages drawn on a terminal. rich is only ever given `Text`, so nothing in a name is read as markup."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from rich.console import Console
from rich.live import Live
from rich.text import Text

from hacontroller.cli.page import Block, Table, Tone, Words
from hacontroller.text import plain

STYLES = {
    Tone.USUAL: "",
    Tone.QUIET: "dim",
    Tone.GOOD: "green",
    Tone.BUSY: "cyan",
    Tone.WARNING: "yellow",
    Tone.BAD: "red",
    Tone.ALERT: "bold red",
}
_GAP = 2
_INDENT = 4
_BAR_WIDTH = 12
_WIDEST_COLUMN = 40  # a longer name folds, or one guest would squeeze every row
_NARROWEST_PROSE = 30


def show(page: Iterable[Block]) -> None:
    console = _console()
    console.print(Text("\n").join(_lines(console, page)), soft_wrap=True)


@contextmanager
def live() -> Iterator[Callable[[Iterable[Block]], None]]:
    """Takes the whole screen, and gives it back as it was."""
    console = _console()
    with Live(console=console, screen=True, auto_refresh=False) as display:
        yield lambda page: display.update(_screenful(console, page), refresh=True)


def _console() -> Console:
    return Console(force_terminal=True, markup=False, emoji=False, highlight=False)


def _screenful(console: Console, page: Iterable[Block]) -> Text:
    height = console.height
    cut = (replace(block, rows=block.rows[:height]) if isinstance(block, Table) else block for block in page)
    lines = list(_lines(console, cut))
    if len(lines) > height:
        lines[height - 1 :] = [Text("... `hacontroller status` shows the rest", "dim")]
    return Text("\n", no_wrap=True, overflow="crop").join(lines)


def _lines(console: Console, page: Iterable[Block]) -> Iterator[Text]:
    for block in page:
        if isinstance(block, Table):
            yield from _table(console, block)
        else:
            yield from _wrapped(console, _text(console, block), console.width)


def _table(console: Console, table: Table) -> Iterator[Text]:
    """rich's own tables take seconds for the hosts of a large cloud."""
    rows = [[Text(name, "bold") for name in table.heading]]
    rows += [[_text(console, cell) for cell in row] for row in table.rows]
    *widths, prose = (max(cell.cell_len for cell in column) for column in zip(*rows, strict=True))
    widths = _fitted(widths, console.width)
    left = console.width - sum(widths) - _GAP * len(widths)
    for row in rows:
        if left >= min(prose, _NARROWEST_PROSE):
            yield from _row(console, row, [*widths, left])
            continue
        yield from _row(console, row[:-1], widths)
        if row is not rows[0] and row[-1]:  # with no space beside its row, the prose goes under it
            yield from _row(console, [Text(), row[-1]], [_INDENT - _GAP, max(console.width - _INDENT, 2)])


def _fitted(wanted: Sequence[int], available: int) -> list[int]:
    widths = [min(width, _WIDEST_COLUMN) for width in wanted]
    while sum(widths) + _GAP * (len(widths) - 1) > available and max(widths) > 2:
        widths[widths.index(max(widths))] -= 1
    return widths


def _row(console: Console, cells: Sequence[Text], widths: Sequence[int]) -> Iterator[Text]:
    columns = [_wrapped(console, cell, width) for cell, width in zip(cells, widths, strict=True)]
    for index in range(max(map(len, columns))):
        line = Text()
        for column, width in zip(columns, widths, strict=True):
            piece = column[index] if index < len(column) else Text()
            line.append_text(piece).append(" " * (width + _GAP - piece.cell_len))
        line.rstrip()
        yield line


def _wrapped(console: Console, text: Text, width: int) -> list[Text]:
    return [text] if text.cell_len <= width else list(text.wrap(console, width, overflow="fold"))


def _text(console: Console, words: Words) -> Text:
    # Escaped here, and not by the stream, so that the escapes are counted in the width.
    shown = plain(words.text).encode(console.encoding, "backslashreplace").decode(console.encoding)
    if words.progress is None:
        return Text(shown, STYLES[words.tone])
    full, empty = "█░" if console.encoding.startswith("utf") else "#."
    filled = int(words.progress * _BAR_WIDTH)
    bar = Text.assemble((full * filled, STYLES[words.tone]), (empty * (_BAR_WIDTH - filled), "dim"))
    return bar.append(f" {shown}")
