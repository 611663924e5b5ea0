"""Summaries as text for a person."""

from collections.abc import Iterator, Sequence

from hacontroller.cli.summaries import Summary
from hacontroller.text import plain

NO_LEADER = "no controller is running, so nothing is watched or moved"
_NO_HOSTS = "No host is known yet. They appear once a controller has read Nova."


def status(summary: Summary) -> Iterator[str]:
    yield plain(f"Leader: {summary['leader'] or 'none; ' + NO_LEADER}")
    if summary["paused"]:
        yield "Paused: nothing is fenced or moved until `hacontroller resume`"
    if summary["brake"]["state"] != "off":
        yield plain(f"Storm brake {summary['brake']['state']}: {summary['brake']['reason']}")
    yield from (plain(f"Notice: {notice}") for notice in summary["notices"])
    if not summary["hosts"]:
        yield _NO_HOSTS
    yield from _section(
        ("HOST", "STATE", "WHY"), [(h["name"], _host_state(h), h["reason"]) for h in summary["hosts"]]
    )
    if summary["incidents"]:
        yield ""
        yield from incident_list(summary["incidents"])
    yield from _guests(summary["guests"])


def host_list(hosts: Sequence[Summary]) -> Iterator[str]:
    rows = [(h["name"], _host_state(h), ", ".join(h["aggregates"]) or "-", h["reason"]) for h in hosts]
    yield from _table(("HOST", "STATE", "AGGREGATES", "WHY"), rows) if rows else [_NO_HOSTS]


def incident_list(incidents: Sequence[Summary]) -> Iterator[str]:
    rows = [(i["id"], i["host"], _state(i), _counts(i), i["reason"]) for i in incidents]
    yield from _table(("INCIDENT", "HOST", "STATE", "GUESTS", "WHY"), rows) if rows else ["No incidents."]


def incident_detail(incident: Summary) -> Iterator[str]:
    yield from incident_list([incident])
    yield from _guests(incident["guests"])
    rows = [
        (e["at"][:19].replace("T", " "), e["subject"], e["state"], e["reason"]) for e in incident["timeline"]
    ]
    yield from _section(("TIME (UTC)", "SUBJECT", "STATE", "WHY"), rows)


def _guests(guests: Sequence[Summary]) -> Iterator[str]:
    rows = [(g["name"], g["id"], _state(g), str(g["attempts"]), g["reason"]) for g in guests]
    return _section(("GUEST", "ID", "STATE", "TRIES", "WHY"), rows)


def _host_state(host: Summary) -> str:
    return _state(host) + (" (maintenance)" if host["maintenance"] and host["state"] != "maintenance" else "")


def _state(row: Summary) -> str:
    return f"{row['state']}{' (!)' if row['alert'] else ''}{' (overdue)' if row['overdue'] else ''}"


def _counts(incident: Summary) -> str:
    return ", ".join(f"{count} {state}" for state, count in incident["guest_counts"].items()) or "-"


def _section(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    if rows:
        yield ""
        yield from _table(heading, rows)


def _table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    cells = [[plain(cell) for cell in row] for row in (heading, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
