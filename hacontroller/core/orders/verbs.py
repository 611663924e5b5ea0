"""The operator's verbs, as changes to records. No controller needs to be running."""

from hacontroller.core import guests
from hacontroller.core.model.index import Records
from hacontroller.core.model.names import match_names
from hacontroller.core.model.records import BRAKE_KEY, PAUSE_KEY, Incident, Record, Stamp, move
from hacontroller.core.model.states import SILENT, BrakeState, HostState, IncidentState, PauseState
from hacontroller.errors import UserError


def find_incident(records: Records, wanted: str) -> Incident:
    """By its id, or by a host's name for its latest."""
    if wanted in records.incidents:
        return records.incidents[wanted]
    matching = match_names([wanted], {*records.hosts, *(i.host for i in records.incidents.values())})
    if matching.ambiguous:
        raise UserError(f'"{wanted}" fits several hosts. Give the whole name, or an incident\'s id.')
    of_host = [incident for incident in records.incidents.values() if incident.host in matching.spelling_of]
    if not of_host:
        raise UserError(f'There is no incident for "{wanted}". `hacontroller incident list` shows them all.')
    current = {host.incident for host in records.hosts.values()}
    return max(of_host, key=lambda incident: (incident.id in current, incident.opened_at))


def cancel(records: Records, stamp: Stamp, incident_id: str) -> list[Record]:
    incident = find_incident(records, incident_id)
    if incident.state is IncidentState.CANCELLED:
        return []
    if not incident.is_open:
        raise UserError(
            f"Incident {incident.id} has ended ({incident.state.value}): nothing is left to cancel."
        )
    reason = f"cancelled by {stamp.owner}; `hacontroller incident retry {incident.id}` resumes it"
    return [move(incident, IncidentState.CANCELLED, reason, stamp, alert=True, doubt_since=None)]


def retry(records: Records, stamp: Stamp, incident_id: str) -> list[Record]:
    incident = find_incident(records, incident_id)
    host = records.hosts.get(incident.host)
    if incident.state in (IncidentState.DONE, IncidentState.CALLED_OFF):
        raise UserError(
            f"Incident {incident.id} has ended ({incident.state.value}): nothing is left to retry."
        )
    if host is None or host.incident != incident.id:
        raise UserError(
            f"{incident.host} has been up since incident {incident.id}, so that cannot be retried. "
            "`hacontroller status` shows the host as it is now."
        )
    fencing = host.state is HostState.FENCING
    state = IncidentState.FENCING if fencing else IncidentState.RECOVERING
    return [move(incident, state, f"retried by {stamp.owner}", stamp, retries=incident.retries + 1)]


def pass_on(records: Records, stamp: Stamp, incident_id: str) -> list[Record]:
    """What a cancel or retry means for the guests. A controller does the same, if this is cut short."""
    incident = find_incident(records, incident_id)
    changed = (guests.obey(evacuation, incident, stamp) for evacuation in records.evacuations_of(incident.id))
    return [evacuation for evacuation in changed if evacuation]


def pause(records: Records, stamp: Stamp) -> list[Record]:
    if records.pause.state is PauseState.PAUSED:
        return []
    reason = f"paused by {stamp.owner}: nothing is fenced or moved until `hacontroller resume`"
    return [move(records.pause, PauseState.PAUSED, reason, stamp, alert=True)]


def resume(records: Records, stamp: Stamp) -> list[Record]:
    if records.pause.state is PauseState.RUNNING and PAUSE_KEY not in records.unreadable:
        return []
    return [move(records.pause, PauseState.RUNNING, f"resumed by {stamp.owner}", stamp)]


def release_brake(records: Records, stamp: Stamp) -> list[Record]:
    """The release covers the hosts that have failed so far. One more engages the brake again."""
    if records.brake.state is not BrakeState.ENGAGED and BRAKE_KEY not in records.unreadable:
        return []
    silent = (host.name for host in records.troubled_hosts.values() if host.state in SILENT)
    hosts = tuple(sorted({*records.brake.hosts, *silent}))
    reason = f"released by {stamp.owner} for {', '.join(hosts) or 'no host'}"
    return [move(records.brake, BrakeState.RELEASED, reason, stamp, hosts=hosts, calm_since=None)]
