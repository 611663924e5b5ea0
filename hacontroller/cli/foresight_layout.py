"""The summaries of `check`, `plan` and `audit` as pages for a person."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from hacontroller.cli.page import Page, Table, Tone, Words
from hacontroller.cli.summaries import Summary

_MOST_NAMES = 12
_LEVELS = {"ok": Tone.GOOD, "warning": Tone.WARNING, "fault": Tone.BAD}
_OUTCOMES = {
    "moves": ("moves", Tone.GOOD),
    "waits": ("waits for capacity", Tone.WARNING),
    "held": ("held", Tone.WARNING),
    "skipped": ("skipped", Tone.QUIET),
    "never": ("can never move", Tone.BAD),
}
_RESPONSES = {
    "fenced": ("fenced and evacuated", Tone.GOOD),
    "alert": ("only an alert", Tone.WARNING),
    "unnoticed": ("no alert", Tone.WARNING),
}
_WHILE_OFF = {
    "dead_bmc": "storage fencing (a host whose BMC is dead too keeps its guests)",
    "crashes": "restarts of crashed guests",
    "lost_storage": "fencing for lost storage",
}


def check(summary: Summary) -> Page:
    """Like findings share a line, and the worst come last, next to the prompt."""
    alike = defaultdict(list)
    for row in sorted(summary["findings"], key=lambda row: list(_LEVELS).index(row["level"])):
        what = "" if row["level"] == "ok" else row["what"]
        alike[row["level"], row["part"], what, row["remedy"]].append(row["subject"])
    for (level, part, what, remedy), subjects in alike.items():
        label = level.upper() if level == "fault" else level
        names = _some(list(dict.fromkeys(subjects)))
        yield Words(f"{label:<9}{part:<9}{names}{what and ': '}{what}", _LEVELS[level])
        if remedy:
            yield Words(f"{'':<18}{remedy}")
    counts = Counter(row["level"] for row in summary["findings"])
    verdict = "Failed" if counts["fault"] else "Passed"
    yield Words()
    yield Words(f"{verdict}: {_count(counts['fault'], 'fault')}, {_count(counts['warning'], 'warning')}.")


def plan(summary: Summary) -> Page:
    counts = ", ".join(f"{outcome}: {count}" for outcome, count in summary["guest_counts"].items())
    yield Words(
        f"If {', '.join(host['name'] for host in summary['hosts'])} died now ({counts or 'no guests'})"
    )
    yield from _cautions(summary)
    if summary["brake"]:
        yield Words(
            f"The storm brake would stop all power-offs: {summary['brake']}. Hosts that are already off are "
            "recovered."
        )
    else:
        yield Words("The storm brake would not stop any power-off.")
    yield from _guests(summary["guests"])
    if any(guest["may_swap"] for guest in summary["guests"]):
        yield Words(
            "* There is capacity for only some of the guests that are evacuated together with this one. "
            "Which of them will wait cannot be predicted."
        )
    if "waits" in summary["guest_counts"]:
        yield Words(
            "A guest that waits is recovered automatically once there is capacity, or when its host is back."
        )
    yield from _other_failures(summary)
    yield from _unknowns(summary)


def audit(summary: Summary) -> Page:
    lost = summary["not_coming_back"]
    yield Words(
        f"{len(lost)} of {_count(summary['guest_count'], 'guest')} would not come back if their host died."
    )
    yield from _cautions(summary)
    yield from _guests(lost)
    if summary["losing_disks"]:
        yield Words()
        yield Words("These would come back with an empty disk, as ephemeral_storage = rebuild allows:")
        yield from _guests(summary["losing_disks"])
    yield Words()
    yield from _other_storage(summary["other_storage"])
    yield Words()
    yield from _capacity(summary["hosts"])
    yield from _other_failures(summary)
    yield from _unknowns(summary)


def _other_storage(exposures: Sequence[Summary]) -> Page:
    if not exposures:
        yield Words("No guest could be scheduled onto storage that is declared to be other than its own.")
        return
    yield Words(
        "These could be scheduled onto other storage. Nova would refuse that, and one attempt would be lost:"
    )
    rows = [(g["name"], g["id"], e["host"], _some(e["destinations"])) for e in exposures for g in e["guests"]]
    yield from _table(("GUEST", "ID", "HOST", "OTHER STORAGE"), rows)


def _capacity(hosts: Sequence[Summary]) -> Page:
    short = [host for host in hosts if host["without_room"]]
    for host in short:
        yield Words(
            f"Not enough capacity if {host['name']} dies: {host['without_room']} of its {host['guests']} "
            "would wait."
        )
    if not short:
        yield Words("There is capacity to lose any one host.")


def _other_failures(summary: Summary) -> Page:
    """All that is turned off shares one line, since it would say the same of every guest."""
    bmc, crashes, storage = (summary[key] for key in _WHILE_OFF)
    if bmc["enabled"]:
        counts = f"{len(bmc['held'])} of {_count(bmc['guest_count'], 'guest')}"
        yield from _left(f"If the BMC were dead too, {counts} that could move would be held.", bmc["held"])
    if crashes["enabled"]:
        counts = f"{len(crashes['not_restarted'])} of {_count(crashes['guest_count'], 'running guest')}"
        yield from _left(f"After a crash, {counts} would not be restarted.", crashes["not_restarted"])
    if storage["enabled"] or any(host["storage"] for host in storage["hosts"]):
        yield from _lost_storage(storage["hosts"])
    if off := [words for key, words in _WHILE_OFF.items() if not summary[key]["enabled"]]:
        yield Words()
        yield Words(f"Turned off: {', '.join(off)}.", Tone.QUIET)


def _left(title: str, guests: Sequence[Summary]) -> Page:
    yield Words()
    yield Words(title)
    rows = [(g["name"], g["id"], g["source"], g["reason"]) for g in guests]
    yield from _table(("GUEST", "ID", "HOST", "WHY"), rows)


def _lost_storage(hosts: Sequence[Summary]) -> Page:
    alike = defaultdict(list)
    for host in hosts:
        alike[host["storage"] or "-", host["outcome"], host["reason"]].append(host["name"])
    yield Words()
    yield Words("If one host lost its storage:")
    rows = [
        (_some(names), storage, Words(*_RESPONSES[outcome]), why)
        for (storage, outcome, why), names in alike.items()
    ]
    yield from _table(("HOSTS", "STORAGE", "OUTCOME", "WHY"), rows)


def _cautions(summary: Summary) -> Page:
    yield from (Words(f"Notice: {notice}", Tone.WARNING) for notice in summary["notices"])
    for host in summary["hosts"]:
        if host["obstacle"]:
            yield Words(f"{host['name']} would not be fenced: {host['obstacle']}")


def _guests(guests: Sequence[Summary]) -> Page:
    rows = [(str(g["turn"] or "-"), g["name"], g["id"], g["source"], _fate(g), g["reason"]) for g in guests]
    return _table(("TURN", "GUEST", "ID", "HOST", "OUTCOME", "WHY"), rows)


def _fate(guest: Summary) -> Words:
    text, tone = _OUTCOMES[guest["outcome"]]
    if guest["outcome"] == "moves":
        text += f", {guest['wanted']}{', disk lost' if guest['loses_disk'] else ''}"
    return Words(f"{text} *" if guest["may_swap"] else text, tone)


def _unknowns(summary: Summary) -> Page:
    yield Words()
    yield Words("What this forecast cannot know:")
    yield from (Words(f"  {unknown}", Tone.QUIET) for unknown in summary["unknowns"])


def _table(heading: Sequence[str], rows: Sequence[Sequence[str | Words]]) -> Page:
    if rows:
        yield Words()
        yield Table(heading, [[c if isinstance(c, Words) else Words(c) for c in row] for row in rows])


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
