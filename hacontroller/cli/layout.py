"""Summaries as pages for a person."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime

from hacontroller.cli import times
from hacontroller.cli.maintenance_notes import maintenance_notes
from hacontroller.cli.page import Page, Table, Tone, Words
from hacontroller.cli.summaries import Summary

NO_LEADER = "no controller is running, so no host is watched and no guest is evacuated"
_NO_HOSTS = Words("No host is known yet. Hosts appear once a controller has read them from Nova.")
_MAY_RUN = "(may still run)"  # a host that is only cut off from Ceph
_FEW = 20  # up to this many hosts or guests, `status` lists them all
_STATES_BY_TONE = {
    Tone.GOOD: "up done",
    Tone.BUSY: "recovering returning pending sent rebuilding staying",
    Tone.WARNING: "suspect departed maintenance held waiting stalled mending cancelled",
    Tone.BAD: "fencing fenced quarantined failed crashed down",
    Tone.QUIET: "unwatched skipped called-off",
}
TONES = {state: tone for tone, states in _STATES_BY_TONE.items() for state in states.split()}


def status(summary: Summary, now: float | None = None) -> Page:
    """Without `now` it gives times and not ages, so that it changes only when the records do."""
    yield from _headlines(summary)
    if summary["incidents"]:
        yield Words()
        yield from incident_list(summary["incidents"])
    yield from _hosts_of_note(summary["hosts"], now)
    yield from _stranded(summary)
    yield from _of_note(summary["guests"], _guests, "Other guests", "hacontroller incident show HOST")
    yield from _of_note(summary["crashes"], _crashes, "Other crashed guests", "hacontroller status --json")


def host_list(hosts: Sequence[Summary], now: float | None = None) -> Page:
    lists = {"AGGREGATES": "aggregates", "STORAGE ADDRESSES": "storage_addresses"}
    if not any(host["storage_addresses"] for host in hosts):
        del lists["STORAGE ADDRESSES"]
    rows = [
        (
            Words(h["name"]),
            state(h),
            *(Words(", ".join(h[key]) or "-") for key in lists.values()),
            _why_of_host(h, now),
        )
        for h in hosts
    ]
    yield Table(*_with_agents(("HOST", "STATE", *lists, "WHY"), rows, hosts)) if rows else _NO_HOSTS
    yield from maintenance_notes(hosts)


def incident_list(incidents: Sequence[Summary]) -> Page:
    rows = [(Words(i["id"]), _its_host(i), state(i), _progress(i), why(i)) for i in incidents]
    yield Table(("INCIDENT", "HOST", "STATE", "GUESTS", "WHY"), rows) if rows else Words("No incidents.")


def incident_detail(incident: Summary) -> Page:
    yield from incident_list([incident])
    yield from _storage_notes([(incident["host"], incident)])
    yield from _guests(incident["guests"])
    yield from _crashes(incident["crashes"])
    events = incident["timeline"]
    rows = [_event(event, events[0]) for event in events]
    yield from section(("TIME (UTC)", "AFTER", "SUBJECT", "STATE", "WHY"), rows)


def _headlines(summary: Summary) -> Page:
    leader = summary["leader"]
    if (etcd := summary.get("etcd")) and etcd["warning"]:
        yield Words(etcd["warning"], Tone.ALERT if etcd["full"] else Tone.WARNING)
    yield Words(f"Leader: {leader}") if leader else Words(f"Leader: none; {NO_LEADER}", Tone.ALERT)
    if controllers := summary.get("controllers"):
        each = (f"{c['name']} ({c['version'] or 'version unknown'})" for c in controllers)
        yield Words(f"Controllers: {', '.join(each)}")
    if summary["paused"]:
        yield Words("Paused: nothing is fenced or evacuated until you run `hacontroller resume`", Tone.ALERT)
    for title, brake in (("Storm brake", summary["brake"]), ("Crash brake", summary["crash_brake"])):
        if brake["state"] != "off":
            tone = Tone.ALERT if brake["state"] == "engaged" else Tone.WARNING
            yield Words(f"{title} {brake['state']}: {brake['reason']}", tone)
    yield from (Words(f"Notice: {notice}", Tone.WARNING) for notice in summary["notices"])
    if not summary["hosts"]:
        yield _NO_HOSTS


def _hosts_of_note(hosts: Sequence[Summary], now: float | None) -> Page:
    calm = [h for h in hosts if _is_calm(h)] if len(hosts) > _FEW else []
    shown = [h for h in hosts if not (calm and _is_calm(h))]
    rows = [(Words(h["name"]), state(h), _why_of_host(h, now)) for h in shown]
    yield from section(*_with_agents(("HOST", "STATE", "WHY"), rows, shown))
    if calm:
        yield from _the_rest("Other hosts" if rows else "Hosts", calm, "hacontroller host list")
    yield from _storage_notes([(host["name"], host) for host in hosts if host["blocklisted"]])
    yield from maintenance_notes(hosts)


def _with_agents(
    heads: tuple[str, ...], rows: Sequence[tuple[Words, ...]], hosts: Sequence[Summary]
) -> tuple[tuple[str, ...], Sequence[tuple[Words, ...]]]:
    """A third column has the agents' versions, if any is known."""
    versions = [host.get("agent_version") for host in hosts]
    if not any(versions):
        return heads, rows
    wider = [(*row[:2], Words(each or "-"), *row[2:]) for row, each in zip(rows, versions, strict=True)]
    return (*heads[:2], "AGENT", *heads[2:]), wider


def _stranded(summary: Summary) -> Page:
    if not (guests := summary["stranded"][:_FEW]):
        return
    yield Words()
    yield Words(
        "These guests ran on a host that is silent and not fenced, so they cannot be evacuated yet:", Tone.BAD
    )
    rows = [
        (
            *(Words(guest[key] or "-") for key in ("name", "id", "project", "host")),
            Words(times.to_the_second(guest["down_since"])),
        )
        for guest in guests
    ]
    yield Table(("GUEST", "ID", "PROJECT", "HOST", "DOWN SINCE (UTC)"), rows)
    if len(summary["stranded"]) > _FEW:
        more = sum(host["stranded_count"] for host in summary["hosts"]) - _FEW
        yield Words(f"And {more} more. See `hacontroller guest list --state down`.")


def _storage_notes(hosts: Sequence[tuple[str, Summary]]) -> Page:
    """A reason gives way to the next one, and these must show for as long as they hold."""
    notes = []
    for name, row in hosts:
        addresses = ", ".join(row["blocklisted"])
        if row["cut_off"]:
            notes.append(
                Words(f"{name} may still run. It is fenced only by Ceph's blocklist: {addresses}", Tone.BAD)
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
        (Words(g["name"]), Words(g["id"], Tone.QUIET), state(g), Words(str(g["attempts"])), why(g))
        for g in guests
    ]
    return section(("GUEST", "ID", "STATE", "TRIES", "WHY"), rows)


def _crashes(crashes: Sequence[Summary]) -> Page:
    rows = [
        (
            Words(crash["name"] or "-"),
            Words(crash["id"], Tone.QUIET),
            Words(crash["host"]),
            Words(crash["kind"]),
            state(crash),
            Words(str(crash["restarts"])),
            why(crash),
        )
        for crash in crashes
    ]
    return section(("CRASHED GUEST", "ID", "HOST", "KIND", "STATE", "RESTARTS", "WHY"), rows)


def _event(event: Summary, first: Summary) -> Sequence[Words]:
    at, began = (datetime.fromisoformat(each["at"].removesuffix("Z")) for each in (event, first))
    return (
        Words(f"{at:%Y-%m-%d %H:%M:%S}", Tone.QUIET),
        Words(f"{(at - began).total_seconds():5.1f} s"),
        Words(event["subject"]),
        Words(event["state"], TONES.get(event["state"], Tone.USUAL)),
        why(event),
    )


def state(row: Summary) -> Words:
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


def why(row: Summary) -> Words:
    """An alert also shows its code, by which the runbook lists it."""
    return Words(f"{row['reason']} [{row['code']}]" if row.get("alert") and row["code"] else row["reason"])


def _why_of_host(host: Summary, now: float | None) -> Words:
    """A reason may quote a device that has stopped answering since. Each new reading is not written."""
    matters = host["state"] in ("suspect", "fencing") or host["code"] in ("shows-life", "order-dropped")
    if not (host["power"] and matters):
        return why(host)
    read_at = host["power_read_at"]
    age = (
        f"{times.span(now - times.from_json(read_at))} ago"
        if now
        else f"at {times.to_the_second(read_at)} UTC"
    )
    return why(host | {"reason": f"{host['reason']} Last recorded power reading: {host['power']}, {age}."})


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


def section(heading: Sequence[str], rows: Sequence[Sequence[Words]]) -> Page:
    if rows:
        yield Words()
        yield Table(heading, rows)
