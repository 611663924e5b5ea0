"""Summaries as pages for a person."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime

from hacontroller.cli.page import Page, Table, Tone, Words
from hacontroller.cli.summaries import Summary

NO_LEADER = "no controller is running, so nothing is watched or moved"
_NO_HOSTS = Words("No host is known yet. They appear once a controller has read Nova.")
_MAY_RUN = "(may still run)"  # a host that is only cut off from Ceph
_FEW = 20  # up to this many hosts or guests, `status` lists them all
_STATES_BY_TONE = {
    Tone.GOOD: "up done",
    Tone.BUSY: "recovering returning pending sent rebuilding staying",
    Tone.WARNING: "suspect departed maintenance held waiting stalled mending cancelled",
    Tone.BAD: "fencing fenced quarantined failed crashed",
    Tone.QUIET: "unwatched skipped called-off",
}
TONES = {state: tone for tone, states in _STATES_BY_TONE.items() for state in states.split()}


def status(summary: Summary) -> Page:
    yield from _headlines(summary)
    if summary["incidents"]:
        yield Words()
        yield from incident_list(summary["incidents"])
    yield from _hosts_of_note(summary["hosts"])
    yield from _of_note(summary["guests"], _guests, "Other guests", "hacontroller incident show HOST")
    yield from _of_note(summary["crashes"], _crashes, "Other crashed guests", "hacontroller status --json")


def host_list(hosts: Sequence[Summary]) -> Page:
    lists = {"AGGREGATES": "aggregates", "STORAGE ADDRESSES": "storage_addresses"}
    if not any(host["storage_addresses"] for host in hosts):
        del lists["STORAGE ADDRESSES"]
    rows = [
        (Words(h["name"]), _state(h), *(Words(", ".join(h[key]) or "-") for key in lists.values()), _why(h))
        for h in hosts
    ]
    yield Table(("HOST", "STATE", *lists, "WHY"), rows) if rows else _NO_HOSTS


def incident_list(incidents: Sequence[Summary]) -> Page:
    rows = [(Words(i["id"]), _its_host(i), _state(i), _progress(i), _why(i)) for i in incidents]
    yield Table(("INCIDENT", "HOST", "STATE", "GUESTS", "WHY"), rows) if rows else Words("No incidents.")


def incident_detail(incident: Summary) -> Page:
    yield from incident_list([incident])
    yield from _storage_notes([(incident["host"], incident)])
    yield from _guests(incident["guests"])
    yield from _crashes(incident["crashes"])
    events = incident["timeline"]
    rows = [_event(event, events[0]) for event in events]
    yield from _section(("TIME (UTC)", "AFTER", "SUBJECT", "STATE", "WHY"), rows)


def _headlines(summary: Summary) -> Page:
    leader = summary["leader"]
    if (etcd := summary.get("etcd")) and etcd["warning"]:
        yield Words(etcd["warning"], Tone.ALERT if etcd["full"] else Tone.WARNING)
    yield Words(f"Leader: {leader}") if leader else Words(f"Leader: none; {NO_LEADER}", Tone.ALERT)
    if summary["paused"]:
        yield Words("Paused: nothing is fenced or moved until `hacontroller resume`", Tone.ALERT)
    for title, brake in (("Storm brake", summary["brake"]), ("Crash brake", summary["crash_brake"])):
        if brake["state"] != "off":
            tone = Tone.ALERT if brake["state"] == "engaged" else Tone.WARNING
            yield Words(f"{title} {brake['state']}: {brake['reason']}", tone)
    yield from (Words(f"Notice: {notice}", Tone.WARNING) for notice in summary["notices"])
    if not summary["hosts"]:
        yield _NO_HOSTS


def _hosts_of_note(hosts: Sequence[Summary]) -> Page:
    calm = [h for h in hosts if _is_calm(h)] if len(hosts) > _FEW else []
    rows = [(Words(h["name"]), _state(h), _why(h)) for h in hosts if not (calm and _is_calm(h))]
    yield from _section(("HOST", "STATE", "WHY"), rows)
    if calm:
        yield from _the_rest("Other hosts" if rows else "Hosts", calm, "hacontroller host list")
    yield from _storage_notes([(host["name"], host) for host in hosts if host["blocklisted"]])


def _storage_notes(hosts: Sequence[tuple[str, Summary]]) -> Page:
    """A reason gives way to the next one, and these must show for as long as they hold."""
    notes = []
    for name, row in hosts:
        addresses = ", ".join(row["blocklisted"])
        if row["cut_off"]:
            notes.append(
                Words(f"{name} may still run. Its only fence is Ceph's blocklist: {addresses}", Tone.BAD)
            )
        elif addresses:
            notes.append(Words(f"{name} is still on Ceph's blocklist: {addresses}", Tone.WARNING))
        if row["lost_storage"]:
            notes.append(Words(f'{name} has lost its storage "{row["lost_storage"]}".', Tone.WARNING))
    yield from [Words(), *notes] if notes else ()


def _is_calm(host: Summary) -> bool:
    return host["state"] in ("up", "unwatched") and not _marks(host)


def _of_note(
    guests: Sequence[Summary], table: Callable[[Sequence[Summary]], Page], title: str, command: str
) -> Page:
    ranked = sorted(guests, key=lambda guest: not _needs_a_person(guest))
    listed = max(_FEW, sum(map(_needs_a_person, guests)))
    yield from table(ranked[:listed])
    if ranked[listed:]:
        yield from _the_rest(title, ranked[listed:], command)


def _the_rest(title: str, rows: Sequence[Summary], command: str) -> Page:
    counts = Counter(row["state"] for row in rows)
    yield Words()
    yield Words(f"{title}: {_counted(dict(counts.most_common()))}. `{command}` lists them.")


def _guests(guests: Sequence[Summary]) -> Page:
    rows = [
        (Words(g["name"]), Words(g["id"], Tone.QUIET), _state(g), Words(str(g["attempts"])), _why(g))
        for g in guests
    ]
    return _section(("GUEST", "ID", "STATE", "TRIES", "WHY"), rows)


def _crashes(crashes: Sequence[Summary]) -> Page:
    rows = [
        (
            Words(crash["name"] or "-"),
            Words(crash["id"], Tone.QUIET),
            Words(crash["host"]),
            Words(crash["kind"]),
            _state(crash),
            Words(str(crash["restarts"])),
            _why(crash),
        )
        for crash in crashes
    ]
    return _section(("CRASHED GUEST", "ID", "HOST", "KIND", "STATE", "RESTARTS", "WHY"), rows)


def _event(event: Summary, first: Summary) -> Sequence[Words]:
    at, began = (datetime.fromisoformat(each["at"].removesuffix("Z")) for each in (event, first))
    return (
        Words(f"{at:%Y-%m-%d %H:%M:%S}", Tone.QUIET),
        Words(f"{(at - began).total_seconds():5.1f} s"),
        Words(event["subject"]),
        Words(event["state"], TONES.get(event["state"], Tone.USUAL)),
        _why(event),
    )


def _state(row: Summary) -> Words:
    text = " ".join([row["state"], *_marks(row)])
    return Words(text, Tone.ALERT if _needs_a_person(row) else TONES[row["state"]])


def _marks(row: Summary) -> list[str]:
    marks = {
        "(!)": row["alert"],
        "(overdue)": row["overdue"],
        "(maintenance)": row.get("maintenance") and row["state"] != "maintenance",
    }
    if "aggregates" in row:  # an incident has these fields too, but they are about its host
        marks |= {
            _MAY_RUN: row["cut_off"],
            "(blocklisted)": row["blocklisted"] and not row["cut_off"],
            "(no storage)": row["lost_storage"],
        }
    return [mark for mark, applies in marks.items() if applies]


def _needs_a_person(row: Summary) -> bool:
    return bool(row["alert"] or row["overdue"])


def _why(row: Summary) -> Words:
    """An alert also shows its code, by which the runbook lists it."""
    return Words(f"{row['reason']} [{row['code']}]" if row.get("alert") and row["code"] else row["reason"])


def _its_host(incident: Summary) -> Words:
    host = incident["host"]
    return Words(f"{host} {_MAY_RUN}", Tone.BAD) if incident["cut_off"] else Words(host)


def _progress(incident: Summary) -> Words:
    counts = incident["guest_counts"]
    to_move = sum(counts.values()) - counts.get("skipped", 0)
    if not to_move:
        return Words(_counted(counts) or "-")
    return Words(_counted(counts), Tone.GOOD, progress=counts.get("done", 0) / to_move)


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {state}" for state, count in counts.items())


def _section(heading: Sequence[str], rows: Sequence[Sequence[Words]]) -> Page:
    if rows:
        yield Words()
        yield Table(heading, rows)
