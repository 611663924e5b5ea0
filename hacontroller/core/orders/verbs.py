"""The operator's commands about incidents and the whole cloud."""

from collections.abc import Iterable
from dataclasses import replace

from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.index import Records
from hacontroller.core.model.names import match_names
from hacontroller.core.model.reasons import Reason
from hacontroller.core.model.records import Brake, Incident, Record, Stamp, move
from hacontroller.core.model.states import (
    IN_FLIGHT,
    SILENT,
    UNSENT,
    BrakeState,
    GuestState,
    HostState,
    IncidentState,
    PauseState,
)
from hacontroller.errors import UserError


def find_incident(records: Records, wanted: str) -> Incident:
    """By its id, or by a host's name for its latest."""
    if wanted in records.incidents:
        return records.incidents[wanted]
    matching = match_names([wanted], {*records.hosts, *(i.host for i in records.incidents.values())})
    if matching.ambiguous:
        raise UserError(f'"{wanted}" matches several hosts. Give the whole name, or an incident\'s id.')
    of_host = [incident for incident in records.incidents.values() if incident.host in matching.spelling_of]
    if not of_host:
        raise UserError(f'There is no incident for "{wanted}". `hacontroller incident list` shows them all.')
    current = {host.incident for host in records.hosts.values()}
    return max(of_host, key=lambda incident: (incident.id in current, incident.opened_at))


def cancel(records: Records, stamp: Stamp, incident_id: str) -> list[Record]:
    """Once its host has moved on, this dismisses the alerts of the guests that it left behind."""
    incident = find_incident(records, incident_id)
    if incident.is_open:
        message = f"Cancelled by {stamp.owner}. `hacontroller incident retry {incident.id}` resumes it."
        cancelled = replace(incident, doubt_since=None)
        return [move(cancelled, IncidentState.CANCELLED, Reason("cancelled", message, alert=True), stamp)]
    left = [each for each in records.left_behind.values() if each.incident == incident.id]
    if left and records.host_of(incident) is None:
        dismissed = f"{stamp.owner} dismissed the alert."
        left = [replace(each, awaits_a_write=False) for each in left]
        return [
            move(each, each.state, Reason("dismissed", f"{dismissed} {each.reason}"), stamp)
            for each in (*left, incident)
        ]
    if left and incident.state is not IncidentState.CANCELLED:
        raise UserError(
            f"Incident {incident.id} has ended ({incident.state.value}). The alerts of its guests can be "
            f"dismissed once {incident.host} is back in service."
        )
    return []


def retry(records: Records, stamp: Stamp, incident_id: str) -> list[Record]:
    incident = find_incident(records, incident_id)
    host = records.host_of(incident)
    if incident.state in (IncidentState.DONE, IncidentState.CALLED_OFF):
        return []
    if host is None:
        raise UserError(
            f"{incident.host} has been up since incident {incident.id}, so that incident cannot be retried. "
            "`hacontroller status` shows the host as it is now."
        )
    state = IncidentState.FENCING if host.state is HostState.FENCING else IncidentState.RECOVERING
    retried = replace(incident, retries=incident.retries + 1)
    return [move(retried, state, Reason("retried", f"Retried by {stamp.owner}."), stamp)]


def pass_on(records: Records, stamp: Stamp, incident_id: str) -> list[Record]:
    """What a cancel or retry means for the guests. A controller does the same, if this is cut short."""
    incident = find_incident(records, incident_id)
    changed = (obey(evacuation, incident, stamp) for evacuation in records.evacuations_of(incident.id))
    return [evacuation for evacuation in changed if evacuation]


def obey(evacuation: Evacuation, incident: Incident, stamp: Stamp) -> Evacuation | None:
    if incident.state is IncidentState.CANCELLED:
        cancelled = Reason("cancelled", "The guest's incident was cancelled.", alert=True)
        return (
            move(evacuation, GuestState.CANCELLED, cancelled, stamp) if evacuation.state in UNSENT else None
        )
    if evacuation.retries >= incident.retries:
        return None
    retried, retry = replace(evacuation, retries=incident.retries), evacuation.retry
    if evacuation.state in IN_FLIGHT:
        return move(
            replace(retried, retry=replace(retry, attempts=1)), evacuation.state, evacuation.why, stamp
        )
    given_up = evacuation.alert and not (evacuation.is_open or evacuation.leave_alone)
    if evacuation.state in UNSENT or (given_up and evacuation.state is not GuestState.DONE):
        fresh = replace(
            retried, retry=replace(retry, attempts=0, not_before=0, setbacks=(), shared_cause=False)
        )
        return move(fresh, GuestState.PENDING, Reason("retried", "The guest's incident is retried."), stamp)
    return None


def pause(records: Records, stamp: Stamp) -> list[Record]:
    if records.pause.state is PauseState.PAUSED:
        return []
    message = f"Paused by {stamp.owner}. Nothing is fenced or evacuated until you run `hacontroller resume`."
    return [move(records.pause, PauseState.PAUSED, Reason("paused", message, alert=True), stamp)]


def resume(records: Records, stamp: Stamp) -> list[Record]:
    resumed = Reason("resumed", f"Resumed by {stamp.owner}.")
    return [move(records.pause, PauseState.RUNNING, resumed, stamp)] if records.is_paused else []


def release_brake(records: Records, stamp: Stamp) -> list[Record]:
    """Of either brake. It covers the hosts that are counted so far, and one more engages the brake again."""
    silent = (host.name for host in records.troubled_hosts.values() if host.state in SILENT)
    storm = [_released(records.brake, silent, stamp)] if records.is_braked else []
    crashes = records.crash_brake
    if crashes.state is BrakeState.ENGAGED or crashes.key in records.unreadable:
        return [*storm, _released(crashes, (), stamp)]
    return storm


def _released(brake: Brake, more: Iterable[str], stamp: Stamp) -> Record:
    hosts = tuple(sorted({*brake.hosts, *more}))
    released = Reason("released", f"Released by {stamp.owner} for {', '.join(hosts) or 'no host'}.")
    return move(replace(brake, hosts=hosts, calm_since=None), BrakeState.RELEASED, released, stamp)
