"""What happened to the guests. These fields are public: `--json` prints them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from hacontroller.cli import outages, summaries, times
from hacontroller.cli.filters import Filter
from hacontroller.cli.outages import Outage, Outcome
from hacontroller.cli.summaries import Summary
from hacontroller.core.model.host import SHORT_TEXT, Host
from hacontroller.core.model.index import Records
from hacontroller.core.model.records import HISTORY_LENGTH
from hacontroller.core.model.restart import Restart
from hacontroller.core.model.states import GuestState, RestartState
from hacontroller.errors import UserError

DOWN = "down"
GUEST_STATES = tuple(dict.fromkeys([DOWN, *(state.value for state in (*GuestState, *RestartState))]))
_MOST_NAMESAKES = 10


def report(records: Records, wanted: Filter, now: float, keep_days: float) -> Summary:
    guests = guest_list(records, wanted, now)
    by_project, by_incident = defaultdict(list), defaultdict(list)
    for guest in guests:
        for outage in guest["outages"]:
            by_project[guest["project"]].append((guest["id"], outage))
            by_incident[outage["incident"], outage["host"]].append((guest["id"], outage))
    incidents = [
        {
            "id": incident,
            "host": host,
            "down_since": min(each["down_since"] for _, each in own),
            **_totals(own),
        }
        for (incident, host), own in by_incident.items()
    ]
    warnings = gaps(records, wanted, now, keep_days)
    return {
        "since": times.as_json(wanted.since) if math.isfinite(wanted.since) else None,
        "until": times.as_json(min(wanted.until, now)),
        "complete": not warnings,
        "warnings": warnings,
        "guests": guests,
        "incidents": sorted(incidents, key=lambda row: (row["down_since"], row["host"])),
        "projects": [{"id": project, **_totals(own)} for project, own in sorted(by_project.items())],
    }


def guest_list(records: Records, wanted: Filter, now: float) -> list[Summary]:
    chosen = (list(filter(wanted.takes, own)) for own in outages.by_guest(records).values())
    guests = [_guest(own, wanted, now) for own in chosen if own]
    return sorted(
        (
            g
            for g in guests
            if not wanted.states or g["state"] in wanted.states or _is_wanted_as_down(g, wanted)
        ),
        key=lambda guest: (guest["project"], guest["name"], guest["id"]),
    )


def guest_detail(records: Records, name: str, now: float) -> Summary:
    own = _find(outages.by_guest(records), name)
    events = [
        {**summaries.event_summary(event, outage.name or outage.guest), "incident": outage.incident}
        for outage in {outage.record.key: outage for outage in own}.values()
        if not isinstance(outage.record, Host)
        for event in outage.record.history
    ]
    return _guest(own, Filter(), now) | {"timeline": sorted(events, key=lambda event: event["at"])}


def gaps(records: Records, wanted: Filter, now: float, keep_days: float) -> list[str]:
    """Why the records may not hold all that was asked for."""
    return [*before_the_records(records, wanted, now, keep_days), *_left_out(records, wanted)]


def before_the_records(records: Records, wanted: Filter, now: float, keep_days: float) -> Iterator[str]:
    asked_from = wanted.since if math.isfinite(wanted.since) else wanted.until
    kept_from = now - keep_days * times.DAY
    histories = [record.history for record in records.by_key.values() if record.history]
    first_at = min((history[0].at for history in histories), default=now)
    may_be_older = any(len(host.history) >= HISTORY_LENGTH for host in records.hosts.values())
    if asked_from < first_at > kept_from and not may_be_older:
        yield f"The range starts before the oldest record, which is from {_utc(first_at)}."
    elif asked_from < kept_from:
        yield (
            f"The range starts before the records that are kept (keep_days = {keep_days:g}). Outages that "
            f"ended before {_utc(kept_from)} may be missing."
        )


def _left_out(records: Records, wanted: Filter) -> Iterator[str]:
    for name, host in sorted(records.hosts.items()):
        if host.stranded and host.stranded.more and (not wanted.hosts or name in wanted.hosts):
            yield (
                f"{host.stranded.more} more guests are down with {name}. They are listed once that host is "
                "fenced."
            )
    for restart in records.restarts.values():
        is_cut = len(restart.history) >= HISTORY_LENGTH and wanted.since < restart.history[0].at
        if is_cut and (not wanted.projects or restart.project in wanted.projects):
            yield f"Crashes of guest {restart.guest} before {_utc(restart.history[0].at)} are no longer kept."
    if wanted.projects and (count := _without_a_project(records, wanted)):
        yield (
            f"Guests whose project is not on record are left out: {count}. Release 0.1.0 recorded no "
            "projects. To see those guests, run the command without --project."
        )
    yield from summaries.set_aside(records)


def _without_a_project(records: Records, wanted: Filter) -> int:
    unknown = replace(wanted, projects=[""])
    return sum(any(map(unknown.takes, own)) for own in outages.by_guest(records).values())


def _utc(at: float) -> str:
    return f"{times.to_the_second(times.as_json(at))} UTC"


def _find(by_guest: dict[str, list[Outage]], name: str) -> list[Outage]:
    """A UUID comes first, since a tenant may give a guest another's UUID as its name."""
    if own := by_guest.get(name) or by_guest.get(name.lower()):
        return own
    fits = [own for own in by_guest.values() if any(_has_the_name(outage, name) for outage in own)]
    if not fits:
        raise UserError(
            f'No guest "{name}" is on record. A guest has a record only if its host has failed, or it has '
            "crashed, within keep_days. `hacontroller guest list` shows them all."
        )
    if len(fits) > 1:
        named = sorted(f"{own[-1].guest} (project {own[-1].project or 'unknown'})" for own in fits)
        more = ", and others" if len(named) > _MOST_NAMESAKES else ""
        listed = ", ".join(named[:_MOST_NAMESAKES])
        raise UserError(f'{len(fits)} guests have the name "{name}". Give the UUID: {listed}{more}.')
    return fits[0]


def _has_the_name(outage: Outage, name: str) -> bool:
    return bool(name) and outage.name == (name[:SHORT_TEXT] if isinstance(outage.record, Host) else name)


def _is_wanted_as_down(guest: Summary, wanted: Filter) -> bool:
    return DOWN in wanted.states and guest["down"]


def _guest(own: Sequence[Outage], wanted: Filter, now: float) -> Summary:
    latest, rows = own[-1], [_outage(outage, wanted, now) for outage in own]
    return {
        "id": latest.guest,
        "name": latest.name,
        "project": latest.project,
        **summaries.common(latest.record, now),
        **({"state": DOWN} if isinstance(latest.record, Host) else {}),
        "down": latest.ended is None,
        "downtime_seconds": round(sum(row["downtime_seconds"] for row in rows), 1),
        "approximate": any(row["approximate"] for row in rows),
        "outages": rows,
    }


def _outage(outage: Outage, wanted: Filter, now: float) -> Summary:
    return {
        "cause": "crash" if isinstance(outage.record, Restart) else "host",
        "incident": outage.incident,
        "host": outage.host,
        "down_since": times.as_json(outage.began.at),
        "down_until": times.as_json(outage.ended.at) if outage.ended else None,
        "outcome": outage.outcome.value,
        "downtime_seconds": round(wanted.seconds_of(outage, now), 1),
        "approximate": outage.is_rough,
    }


def _totals(outages_by_guest: Sequence[tuple[str, Summary]]) -> Summary:
    """A guest that was stopped anyway does not count."""
    hit = [(guest, row) for guest, row in outages_by_guest if row["outcome"] != Outcome.NOT_RUNNING.value]
    seconds = [row["downtime_seconds"] for _, row in hit]
    return {
        "guests": len({guest for guest, _ in hit}),
        "still_down": sum(row["down_until"] is None for _, row in hit),
        "downtime_seconds": round(sum(seconds), 1),
        "longest_seconds": max(seconds, default=0),
        "approximate": any(row["approximate"] for _, row in hit),
    }
