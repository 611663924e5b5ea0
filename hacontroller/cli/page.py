"""What a command shows, apart from how it is drawn, and its plain form for a pipe."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from hacontroller.text import plain


class Tone(Enum):
    USUAL = auto()
    QUIET = auto()
    GOOD = auto()
    BUSY = auto()
    WARNING = auto()
    BAD = auto()
    ALERT = auto()  # it needs a person


@dataclass(frozen=True)
class Words:
    """A line or a cell. Its text may be a tenant's, and is escaped when it is drawn."""

    text: str = ""
    tone: Tone = Tone.USUAL
    progress: float | None = None  # from 0 to 1; a terminal draws it as a bar


@dataclass(frozen=True)
class Table:
    """The last column is prose."""

    heading: Sequence[str]
    rows: Sequence[Sequence[Words]]


Block = Words | Table
Page = Iterator[Block]


def as_text(page: Iterable[Block]) -> str:
    return "\n".join(_aligned(block) if isinstance(block, Table) else plain(block.text) for block in page)


def _aligned(table: Table) -> str:
    cells = [table.heading, *([plain(cell.text) for cell in row] for row in table.rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
