"""What fence_hacontroller may do for Pacemaker, judged from the journal alone."""

from collections import Counter
from collections.abc import Collection

from hacontroller.core.guards import power
from hacontroller.core.model.facts import Power
from hacontroller.core.model.index import Records
from hacontroller.core.model.names import short_name
from hacontroller.core.model.records import BRAKE_KEY, PAUSE_KEY, Host
from hacontroller.core.model.states import BrakeState, HostState, IncidentState, PauseState


def why_distrust_its_device(host: Host) -> str | None:
    wait = power.device_is_wrong(host)
    return wait.reason if wait else None


def why_not_power_off(records: Records, host: Host) -> str | None:
    """The brake holds too: a dead switch misleads Pacemaker just as it does us."""
    if records.brake.state is BrakeState.ENGAGED or BRAKE_KEY in records.unreadable:
        return "the storm brake is engaged; `hacontroller storm release` lets it go"
    return why_guests_wait(records, host) or why_distrust_its_device(host)


def why_guests_wait(records: Records, host: Host) -> str | None:
    incident = records.incident_of(host)
    if incident and incident.state is IncidentState.CANCELLED:
        return f"its incident is cancelled; `hacontroller incident retry {incident.id}` resumes it"
    return _operators_hold(records, host)


def why_not_power_on(records: Records, host: Host) -> str | None:
    """A watched host that is off may be losing its guests this instant, whatever its record says yet."""
    if hold := _operators_hold(records, host):
        return hold
    if host.state is HostState.DEPARTED:
        return "it was shut down cleanly, and someone may be working on it; power it on by hand"
    if host.state is not HostState.UNWATCHED:
        return "recovery holds it, and brings it back when that is safe; see `hacontroller status`"
    return None


def _operators_hold(records: Records, host: Host) -> str | None:
    if host.state is HostState.MAINTENANCE or host.in_maintenance:
        return f"it is in maintenance, and left alone until `hacontroller host readmit {host.name}`"
    if records.pause.state is PauseState.PAUSED or PAUSE_KEY in records.unreadable:
        return "recovery is paused, and nothing is fenced or moved until `hacontroller resume`"
    return None


def power_without_a_device(host: Host, beats: bool) -> Power:
    if beats:
        return Power.ON
    return Power.OFF if host.state is HostState.FENCED else Power.UNKNOWN


def node_names(entries: Collection[str]) -> dict[str, str]:
    """The names that Pacemaker may know the hosts by, each with its entry: whole, and short if unique."""
    counts = Counter(map(short_name, entries))
    short = {short_name(entry): entry for entry in entries if counts[short_name(entry)] == 1}
    return dict(sorted(({entry.casefold(): entry for entry in entries} | short).items()))
