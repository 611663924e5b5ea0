"""What a benchmark reports: each figure over its runs, beside its target."""

import statistics
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """One run's value. A case yields the same names in each run."""

    name: str
    value: float
    unit: str
    target: float | None = None  # the most that it may be


def table(figures):
    """One line for each name, in the order of their first runs."""
    runs = {}
    for figure in figures:
        runs.setdefault(figure.name, []).append(figure)
    return "\n".join(_line(same) for same in runs.values())


def _line(same):
    first, values = same[0], [figure.value for figure in same]
    median = statistics.median(values)
    spread = f"{_short(min(values))} to {_short(max(values))}, {len(values)} runs"
    line = f"  {first.name:<58} {_short(median):>6} {first.unit:<9} ({spread})"
    if first.target is None:
        return line
    return f"{line}  target {first.target:g}: {'holds' if median <= first.target else 'MISSED'}"


def _short(value):
    return f"{value:.3g}" if abs(value) < 100 else f"{value:.0f}"
