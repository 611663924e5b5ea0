"""What happened to the guests, as pages for a person and as CSV."""

import csv
import io
from collections.abc import Sequence

from hacontroller.cli import layout, times
from hacontroller.cli.page import Page, Table, Tone, Words
from hacontroller.cli.summaries import Summary
from hacontroller.text import plain

_GUEST_COLUMNS = ("id", "name", "project")
_OUTAGE_COLUMNS = (
    *("cause", "incident", "host", "down_since", "down_until"),
    *("outcome", "downtime_seconds", "approximate"),
)
_FORMULA_SIGNS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")  # and their full-width forms
_OUTAGE_HEADING = ("INCIDENT", "HOST", "DOWN SINCE (UTC)", "DOWNTIME", "OUTCOME")
_TOTALS_HEADING = ("GUESTS", "STILL DOWN", "LONGEST", "TOTAL DOWNTIME")


def guest_list(guests: Sequence[Summary]) -> Page:
    rows = [(*_names(g), layout.state(g), _downtime(g), layout.why(g)) for g in guests]
    heading = ("GUEST", "ID", "PROJECT", "STATE", "DOWNTIME", "WHY")
    yield Table(heading, rows) if rows else Words("No guests.")
    yield from _legend(guests)


def guest_detail(guest: Summary) -> Page:
    rows = [(*_names(guest), layout.state(guest), _downtime(guest), layout.why(guest))]
    yield Table(("GUEST", "ID", "PROJECT", "STATE", "DOWNTIME", "WHY"), rows)
    yield from layout.section(_OUTAGE_HEADING, [_outage(outage) for outage in guest["outages"]])
    events = [
        (
            Words(times.to_the_second(event["at"]), Tone.QUIET),
            Words(event["incident"] or "(crash)"),
            Words(event["state"], layout.TONES.get(event["state"], Tone.USUAL)),
            layout.why(event),
        )
        for event in guest["timeline"]
    ]
    yield from layout.section(("TIME (UTC)", "INCIDENT", "STATE", "WHY"), events)
    yield from _legend([guest])


def report(summary: Summary) -> Page:
    since = times.to_the_second(summary["since"]) if summary["since"] else "the oldest record"
    yield Words(f"Downtime from {since} until {times.to_the_second(summary['until'])} UTC")
    yield from (Words(warning, Tone.WARNING) for warning in summary["warnings"])
    if not summary["guests"]:
        yield Words("No downtime is on record.")
    projects = [(Words(row["id"] or "-"), *_totals(row)) for row in summary["projects"]]
    yield from layout.section(("PROJECT", *_TOTALS_HEADING), projects)
    incidents = [(Words(row["id"] or "-"), Words(row["host"]), *_totals(row)) for row in summary["incidents"]]
    yield from layout.section(("INCIDENT", "HOST", *_TOTALS_HEADING), incidents)
    rows = [(*_names(guest), *_outage(each)) for guest in summary["guests"] for each in guest["outages"]]
    yield from layout.section(("GUEST", "ID", "PROJECT", *_OUTAGE_HEADING), rows)
    yield from _legend(summary["guests"])


def as_csv(summary: Summary) -> str:
    """One row for each outage, which a spreadsheet can add up by any column."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow((*_GUEST_COLUMNS, *_OUTAGE_COLUMNS))
    for guest in summary["guests"]:
        for outage in guest["outages"]:
            values = [guest[key] for key in _GUEST_COLUMNS] + [outage[key] for key in _OUTAGE_COLUMNS]
            writer.writerow(map(_cell, values))
    return text.getvalue()


def _cell(value: str | float | None) -> str | float:
    """An apostrophe keeps it from being a formula. Some spreadsheets also begin a cell at each ";"."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return value
    parts = plain(value or "").split(";")
    return ";".join(f"'{part}" if part.lstrip(' "').startswith(_FORMULA_SIGNS) else part for part in parts)


def _names(guest: Summary) -> tuple[Words, ...]:
    return Words(guest["name"] or "-"), Words(guest["id"], Tone.QUIET), Words(guest["project"] or "-")


def _outage(outage: Summary) -> tuple[Words, ...]:
    return (
        Words(outage["incident"] or ("(crash)" if outage["cause"] == "crash" else "-")),
        Words(outage["host"]),
        Words(times.to_the_second(outage["down_since"])),
        _downtime(outage),
        Words(outage["outcome"], Tone.USUAL if outage["down_until"] else Tone.BAD),
    )


def _totals(row: Summary) -> tuple[Words, ...]:
    return (
        Words(str(row["guests"])),
        Words(str(row["still_down"]), Tone.BAD if row["still_down"] else Tone.USUAL),
        Words(times.span(row["longest_seconds"])),
        _downtime(row),
    )


def _downtime(row: Summary) -> Words:
    text = "~" * row["approximate"] + times.span(row["downtime_seconds"])
    return Words(f"{text}, still down", Tone.BAD) if row.get("down") else Words(text)


def _legend(guests: Sequence[Summary]) -> Page:
    if any(guest["approximate"] for guest in guests):
        yield Words()
        yield Words("~ marks a figure whose start or end is not known exactly.", Tone.QUIET)
