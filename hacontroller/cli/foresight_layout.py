"""The summaries of `check`, `plan` and `audit` as text for a person."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from hacontroller.cli.summaries import Summary
from hacontroller.text import plain

_MOST_NAMES = 8
_LEVELS = ("ok", "warning", "fault")


def check(summary: Summary) -> Iterator[str]:
    """Like findings share a line, and the worst come last, next to the prompt."""
    alike = defaultdict(list)
    for row in sorted(summary["findings"], key=lambda row: _LEVELS.index(row["level"])):
        what = "" if row["level"] == "ok" else row["what"]
        alike[row["level"], row["part"], what, row["remedy"]].append(row["subject"])
    for (level, part, what, remedy), subjects in alike.items():
        label = level.upper() if level == "fault" else level
        names = _some(list(dict.fromkeys(subjects)))
        yield f"{label:<9}{part:<9}{names}{what and ': '}{what}"
        if remedy:
            yield f"{'':<18}{remedy}"
    counts = Counter(row["level"] for row in summary["findings"])
    verdict = "Failed" if counts["fault"] else "Passed"
    yield ""
    yield f"{verdict}: {_count(counts['fault'], 'fault')}, {_count(counts['warning'], 'warning')}."


def plan(summary: Summary) -> Iterator[str]:
    counts = ", ".join(f"{count} {outcome}" for outcome, count in summary["guest_counts"].items())
    yield f"If {', '.join(host['name'] for host in summary['hosts'])} died now: {counts or 'no guests'}."
    yield from _cautions(summary)
    if summary["brake"]:
        yield f"The storm brake would hold: {summary['brake']}. Hosts that are already off are recovered."
    else:
        yield "The storm brake would not hold."
    yield from _guests(summary["guests"])
    if any(guest["may_swap"] for guest in summary["guests"]):
        yield "* Its turn has room for only some. Which of them wait is settled by a race."
    if "waits" in summary["guest_counts"]:
        yield "A guest that waits goes on by itself once there is room, or when its host is back."
    yield from _unknowns(summary)


def audit(summary: Summary) -> Iterator[str]:
    lost = summary["not_coming_back"]
    yield f"{len(lost)} of {_count(summary['guest_count'], 'guest')} would not come back if their host died."
    yield from _cautions(summary)
    yield from _guests(lost)
    if summary["losing_disks"]:
        yield ""
        yield "These would come back with an empty disk, as ephemeral_storage = rebuild allows:"
        yield from _guests(summary["losing_disks"])
    yield ""
    yield from _other_storage(summary["other_storage"])
    yield ""
    yield from _room(summary["hosts"])
    yield from _unknowns(summary)


def _other_storage(exposures: Sequence[Summary]) -> Iterator[str]:
    if not exposures:
        yield "No guest could be scheduled onto storage that is declared to be other than its own."
        return
    yield "These could be scheduled onto other storage. Nova would refuse, at the cost of an attempt:"
    rows = [(g["name"], g["id"], e["host"], _some(e["destinations"])) for e in exposures for g in e["guests"]]
    yield from _table(("GUEST", "ID", "HOST", "OTHER STORAGE"), rows)


def _room(hosts: Sequence[Summary]) -> Iterator[str]:
    short = [host for host in hosts if host["without_room"]]
    for host in short:
        yield f"No room to lose {host['name']}: {host['without_room']} of its {host['guests']} would wait."
    if not short:
        yield "There is room to lose any one host."


def _cautions(summary: Summary) -> Iterator[str]:
    yield from (f"Notice: {notice}" for notice in summary["notices"])
    for host in summary["hosts"]:
        if host["obstacle"]:
            yield f"{host['name']} would not be fenced: {host['obstacle']}"


def _guests(guests: Sequence[Summary]) -> Iterator[str]:
    rows = [(str(g["turn"] or "-"), g["name"], g["id"], g["source"], _fate(g), g["reason"]) for g in guests]
    return _table(("TURN", "GUEST", "ID", "HOST", "OUTCOME", "WHY"), rows)


def _fate(guest: Summary) -> str:
    words = {"moves": f"moves, {guest['wanted']}", "waits": "waits for room", "never": "can never move"}
    disk = ", disk lost" if guest["loses_disk"] else ""
    return f"{words.get(guest['outcome'], guest['outcome'])}{disk}{' *' if guest['may_swap'] else ''}"


def _unknowns(summary: Summary) -> Iterator[str]:
    yield ""
    yield "What this cannot know:"
    yield from (f"  {unknown}" for unknown in summary["unknowns"])


def _table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    if rows:
        cells = [[plain(cell) for cell in row] for row in (heading, *rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        yield ""
        yield from ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
