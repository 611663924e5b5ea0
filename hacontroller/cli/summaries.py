"""The records as the commands show them. These fields are public: `--json` prints them."""

from collections import Counter
from typing import Any

from hacontroller.cli import outages, times
from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.host import NO_STORAGE_ACCESS, Host, Maintenance
from hacontroller.core.model.index import Records
from hacontroller.core.model.records import Brake, Event, Incident, Record
from hacontroller.core.model.restart import Restart
from hacontroller.core.model.states import BrakeState, HostState
from hacontroller.core.safety.crashed import HOUR

Summary = dict[str, Any]
_GRACE_SECONDS = 10  # for a leader to notice a deadline


def status(records: Records, leader: str | None, now: float) -> Summary:
    current = {host.incident for host in records.hosts.values()}
    current |= {
        evacuation.incident for evacuation in (records.open_evacuations | records.left_behind).values()
    }
    incidents = [i for i in _by_age(records) if i.is_open or i.id in current]
    unsettled = [e for i in incidents for e in records.evacuations_of(i.id) if e.is_open or e.alert]
    return {
        "leader": leader,
        "paused": records.is_paused,
        "brake": _brake(records, records.brake, now),
        "crash_brake": _brake(records, records.crash_brake, now),
        "notices": list(dict.fromkeys([*set_aside(records), *records.notices.messages])),
        "hosts": host_list(records, now),
        "incidents": [_incident(records, incident, now) for incident in incidents],
        "guests": [_guest(evacuation, now) for evacuation in unsettled],
        "crashes": [_crash(restart, now) for restart in _unsettled_crashes(records)],
        "stranded": [_stranded(outage) for outage in outages.stranded(records)],
    }


def set_aside(records: Records) -> list[str]:
    return [
        f"Record {key} in etcd cannot be read, and is ignored: {why}."
        for key, why in sorted(records.unreadable.items())
    ]


def host_list(records: Records, now: float) -> list[Summary]:
    return [_host(records.hosts[name], now) for name in sorted(records.hosts)]


def incident_list(records: Records, now: float) -> list[Summary]:
    return [_incident(records, incident, now) for incident in _by_age(records)]


def incident_detail(records: Records, incident: Incident, now: float) -> Summary:
    evacuations = sorted(records.evacuations_of(incident.id), key=lambda e: (e.name, e.guest))
    events = [(event, "incident") for event in incident.history]
    events += [(event, evacuation.subject) for evacuation in evacuations for event in evacuation.history]
    if host := records.hosts.get(incident.host):
        states = [event.state for event in host.history if event.at < incident.opened_at]
        began = max((index + 1 for index, state in enumerate(states) if state != "suspect"), default=0)
        ended = _end_of_its_part(host, incident)
        events[:0] = [(event, host.name) for event in host.history[began:] if event.at <= ended]
    timeline = [event_summary(*pair) for pair in sorted(events, key=lambda pair: pair[0].at)]
    guests = [_guest(evacuation, now) for evacuation in evacuations]
    current = records.host_of(incident)  # what holds for the host now says nothing of an earlier failure
    crashes = [_crash(r, now) for r in _unsettled_crashes(records) if current and r.host == current.name]
    details = {"guests": guests, "crashes": crashes, "timeline": timeline}
    return _incident(records, incident, now) | _storage(current) | details


def event_summary(event: Event, subject: str) -> Summary:
    return {
        "at": times.as_json(event.at),
        "subject": subject,
        "state": event.state,
        "code": event.code or None,
        "reason": event.reason,
    }


def _end_of_its_part(host: Host, incident: Incident) -> float:
    """The host's return belongs to the incident, and its next failure does not."""
    later = (event for event in host.history if event.at > incident.opened_at)
    over = (event.at for event in later if event.state in ("up", "suspect", "maintenance", "unwatched"))
    return float("inf") if host.incident == incident.id else next(over, incident.since)


def _by_age(records: Records) -> list[Incident]:
    return sorted(records.incidents.values(), key=lambda incident: (incident.opened_at, incident.id))


def _unsettled_crashes(records: Records) -> list[Restart]:
    unsettled = (restart for restart in records.restarts.values() if restart.is_open or restart.alert)
    return sorted(unsettled, key=lambda restart: (restart.host, restart.name, restart.guest))


def _brake(records: Records, brake: Brake, now: float) -> Summary:
    summary = common(brake, now) | {"hosts": list(brake.hosts)}
    if brake.key in records.unreadable:
        summary |= {
            "state": BrakeState.ENGAGED.value,
            "code": "record-unreadable",
            "reason": "its record cannot be read; `hacontroller storm release` replaces it",
            "alert": True,
        }
    return summary


def _host(host: Host, now: float) -> Summary:
    reading, stranded = host.last_reading, host.stranded
    return {
        "name": host.name,
        **common(host, now),
        "incident": host.incident,
        "aggregates": list(host.aggregates),
        "maintenance": host.in_maintenance or host.state is HostState.MAINTENANCE,
        "power": reading and reading.power.value,
        "power_read_at": reading and times.as_json(reading.at),
        "stranded_count": len(stranded.guests) + stranded.more if stranded else 0,
        "maintenance_terms": _terms(host.maintenance) if host.maintenance else None,
        **_storage(host),
    }


def _terms(terms: Maintenance) -> Summary:
    return {
        "by": terms.by,
        "reason": terms.reason or None,
        "disables_service": terms.disables_service,
        "expires_in_seconds": None if terms.seconds_left is None else round(terms.seconds_left),
        "overrun": terms.overrun,
    }


def _storage(host: Host | None) -> Summary:
    access, listing = (host.storage, host.blocklisting) if host else (NO_STORAGE_ACCESS, None)
    return {
        "cut_off": host is not None and host.is_cut_off,
        "blocklisted": list(listing.addresses if listing else ()),
        "storage_addresses": list(access.addresses),
        "lost_storage": access.lost or None,
    }


def _incident(records: Records, incident: Incident, now: float) -> Summary:
    counts = Counter(evacuation.state.value for evacuation in records.evacuations_of(incident.id))
    return {
        "id": incident.id,
        "host": incident.host,
        **common(incident, now),
        "opened_at": times.as_json(incident.opened_at),
        "down_since": times.as_json(outages.down_since(records, incident).at),
        "guest_counts": dict(sorted(counts.items())),
        "cut_off": _storage(records.host_of(incident))["cut_off"],
    }


def _guest(evacuation: Evacuation, now: float) -> Summary:
    return {
        "id": evacuation.guest,
        "name": evacuation.name,
        "project": evacuation.profile.project,
        **common(evacuation, now),
        "incident": evacuation.incident,
        "source": evacuation.source,
        "destination": evacuation.destination,
        "wanted": "running" if evacuation.wants_running else "stopped",
        "attempts": evacuation.retry.attempts,
    }


def _stranded(outage: outages.Outage) -> Summary:
    return {
        "id": outage.guest,
        "name": outage.name,
        "project": outage.project,
        "host": outage.host,
        "down_since": times.as_json(outage.began.at),
    }


def _crash(restart: Restart, now: float) -> Summary:
    return {
        "id": restart.guest,
        "name": restart.name,
        "project": restart.project,
        "host": restart.host,
        "kind": restart.kind.value,
        **common(restart, now),
        "noticed_at": times.as_json(restart.noticed_at),
        # By the crash and not by the clock, so that a guest that was given up keeps its count.
        "restarts": sum(at > restart.noticed_at - HOUR for at in restart.sent_at),
    }


def common(record: Record, now: float) -> Summary:
    return {
        "state": record.state.value,
        "code": record.code or None,
        "reason": record.reason,
        "alert": record.alert,
        "since": times.as_json(record.since) if record.history else None,
        "owner": record.owner or None,
        "deadline": record.deadline and times.as_json(record.deadline),
        "overdue": record.deadline is not None and now > record.deadline + _GRACE_SECONDS,
    }
