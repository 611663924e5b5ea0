"""Care of the journal itself: owners, deadlines, notices and pruning."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from hacontroller.core.calls.call import CLOUD
from hacontroller.core.calls.reads import ReadBlocklist, ReadServices
from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.margins import ANY_AGE
from hacontroller.core.model.reasons import BUG, Reason
from hacontroller.core.model.records import NOTICES_KEY, Incident, Record
from hacontroller.core.model.states import NoticeState
from hacontroller.core.world import Step, Steps, World

_DAY = 86400
_BUG_SHOWS_SECONDS = 120  # after the next try, which may itself come late


def attend(world: World) -> Steps:
    """Adopt another's unfinished work, and raise an alert for whatever has outstayed its deadline."""
    for record in world.records.open.values():
        if (
            record.owner != world.owner
            or not 0 < (record.deadline or 0) - world.now <= world.stamp.patience + 1
        ):
            yield world.amend(record)


def post_notices(world: World) -> Steps:
    notices = world.records.notices
    messages = tuple(_notices(world))
    if NOTICES_KEY in world.records.unreadable or not (messages or notices.messages):
        return
    posted = replace(notices, messages=messages).bounded()
    if posted.messages != notices.messages:
        raised = NoticeState.RAISED, Reason("notices", " ".join(posted.messages), alert=True)
        yield world.move(
            posted, *(raised if messages else (NoticeState.CLEAR, Reason("clear", "All is well again.")))
        )


def _notices(world: World) -> Iterator[str]:
    evidence, records = world.evidence, world.records
    yield from (
        f"Record {key} in etcd cannot be read, and is ignored: {why}."
        for key, why in sorted(records.unreadable.items())
    )
    if cause := evidence.trouble(ReadServices, CLOUD):
        yield f"Nova cannot be read, so no host is fenced: {cause.rstrip('.')}."
    if cause := evidence.trouble(ReadBlocklist, CLOUD):
        yield f"Ceph's blocklist cannot be read, so no host can be cut off from Ceph: {cause.rstrip('.')}."
    if broken := records.hosts_with_broken_probes:
        yield (
            "The leading controller cannot run the probes of some hosts, so those hosts would not be "
            f"fenced. `hacontroller host list` shows each cause. One such host is {min(broken)}."
        )
    for key, bug in evidence.bugs.items():
        record = records.by_key.get(key)
        if world.now < bug.retry_at + _BUG_SHOWS_SECONDS and not (record and record.code == BUG):
            yield f"A bug ({bug.cause}) stopped a decision about {key}. Please report it, with the log."
    reports = evidence.reports(max_age=ANY_AGE)
    if reports and reports.delayed:
        yield (
            "Nova is slow to list its services, as when a cell hangs. Recovery in the other cells takes "
            "minutes, and no host is readmitted. Check the database of each cell."
        )
    if reports and reports.are_slow:
        yield (
            "Live hosts report to Nova later than report_interval allows, so a host is powered off only "
            "after Nova itself shows it as down. Check RabbitMQ, and that report_interval is the same as "
            "in nova.conf."
        )
    advice = (
        "Use the name that `openstack compute service list` shows, or remove the name if the host is retired."
    )
    for kind, matching in evidence.matchings.items() if reports and reports.services else ():
        yield from (f'{kind} "{name}" matches no compute service. {advice}' for name in matching.strays)
        yield from (f'{kind} "{name}" is ambiguous, and is ignored. {advice}' for name in matching.ambiguous)


def prune(world: World) -> Steps:
    """Closed guests go first, and also where their incident's own record was lost."""
    if world.evidence.news is not None:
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
    return host is not None and host.absence.since is not None and incident.since >= host.absence.since


def _is_needed(world: World, record: Record) -> bool:
    """It may be a guest's only alert, or all that keeps a host from booting into a stale request."""
    return isinstance(record, Evacuation) and (record.alert or any(world.records.still_queued(record)))
