"""Care of the journal itself: owners, deadlines, notices and pruning."""

from collections.abc import Collection

from hacontroller.core.calls import CLOUD, ReadCensus
from hacontroller.core.model.names import Matching
from hacontroller.core.model.records import NOTICES_KEY, Evacuation, Incident, Record
from hacontroller.core.model.states import NoticeState
from hacontroller.core.world import Step, Steps, World

_DAY = 86400
_MOST_NOTICES = 50


def attend(world: World) -> Steps:
    """Adopt another's unfinished work, and raise an alert for whatever has outstayed its deadline."""
    for record in world.records.open.values():
        if record.owner != world.owner or (record.deadline or 0) <= world.now:
            yield Step((world.amended(record),))


def post_notices(world: World) -> Steps:
    if NOTICES_KEY in world.records.unreadable:
        return
    view = world.view
    messages = [f"record {key} is set aside: {why}" for key, why in sorted(world.records.unreadable.items())]
    if cause := view.calls.trouble(ReadCensus, CLOUD):
        messages.append(f"Nova cannot be read, so nobody is fenced: {cause}")
    if view.reports.are_slow:
        messages.append(
            "live hosts report to Nova later than report_interval allows, so power-offs wait for Nova's "
            "own verdict; check RabbitMQ, and that report_interval is as in nova.conf"
        )
    if view.reports.services:
        messages += _mismatches("agent", view.agents) + _mismatches("fence device", view.devices)
    posted = tuple(messages[:_MOST_NOTICES])
    if posted != world.records.notices.messages:
        state = NoticeState.RAISED if posted else NoticeState.CLEAR
        reason = "; ".join(posted) or "all is well again"
        yield world.move(world.records.notices, state, reason, alert=bool(posted), messages=posted)


def _mismatches(kind: str, matching: Matching) -> list[str]:
    advice = "name it as `openstack compute service list` does"
    return [
        *(f'{kind} "{name}" fits no compute service; {advice}' for name in matching.strays),
        *(f'{kind} "{name}" is ambiguous, and is ignored; {advice}' for name in matching.ambiguous),
    ]


def prune(world: World) -> Steps:
    """Closed guests go first, and also where their incident's own record was lost."""
    if not world.view.has_news_of_all:
        return
    records = world.records
    expiry = world.now - world.policy.keep_days * _DAY
    current = {host.incident for host in records.troubled_hosts.values()}
    for incident_id in sorted(records.incident_ids() - current):
        incident = records.incidents.get(incident_id)
        if incident and (incident.is_open or incident.since >= expiry or _is_still_away(world, incident)):
            continue
        stale: Collection[Record] = records.evacuations_of(incident_id) or ([incident] if incident else [])
        if all(
            not record.is_open and record.since < expiry and not _is_needed(world, record) for record in stale
        ):
            yield from (Step(deletes=(record.key,)) for record in stale)


def _is_still_away(world: World, incident: Incident) -> bool:
    """Its records know which guests ran, before our own attempts left them in ERROR."""
    host = world.records.hosts.get(incident.host)
    return host is not None and host.absent_since is not None and incident.since >= host.absent_since


def _is_needed(world: World, record: Record) -> bool:
    """It may be all that keeps a host from booting into a stale request."""
    requests = record.abandoned if isinstance(record, Evacuation) else ()
    return any(request.queued and world.records.is_current(request) for request in requests)
