"""What a guest is owed, and the life of its record apart from Nova's progress."""

from typing import Any

from hacontroller.core.facts import Guest
from hacontroller.core.records import (
    Evacuation,
    Incident,
    Stamp,
    evacuation_key,
    host_key,
    incident_key,
    move,
)
from hacontroller.core.states import IN_FLIGHT, UNSENT, GuestState, HostState, IncidentState
from hacontroller.core.world import Step, Steps, World


def asked_to_run(guest: Guest) -> bool | None:
    """What its owner last asked for. On a dead host the task sticks."""
    task = guest.task_state or ""
    if task in ("powering-off", "pausing", "suspending"):
        return False
    return True if task.startswith(("powering-on", "reboot")) else None


def state_name(running: bool) -> str:
    return "running" if running else "stopped"


def new_evacuation(world: World, incident: Incident, guest: Guest) -> Evacuation:
    asked = asked_to_run(guest)
    wants_running = guest.vm_state == "active" if asked is None else asked
    return _open(world, incident, guest=guest.id, name=guest.name, wants_running=wants_running)


def hand_over(world: World, closed: Evacuation, incident: Incident) -> Step:
    """Close one record and open the next in one transaction, so that the wanted state carries over."""
    if world.records.has(evacuation_key(incident.id, closed.guest)):
        return Step((closed,))
    carried = ("guest", "name", "wants_running", "known_requests", "abandoned")
    return Step((closed, _open(world, incident, **{name: getattr(closed, name) for name in carried})))


def _open(world: World, incident: Incident, **fields: Any) -> Evacuation:
    evacuation = Evacuation(incident=incident.id, source=incident.host, retries=incident.retries, **fields)
    reason = f"found on {incident.host}; it should end {state_name(evacuation.wants_running)}"
    return world.moved(evacuation, GuestState.PENDING, reason)


def obey(evacuation: Evacuation, incident: Incident, stamp: Stamp) -> Evacuation | None:
    """Carry an operator's cancel or retry from the incident to one guest."""
    if incident.state is IncidentState.CANCELLED:
        if evacuation.state in UNSENT:
            return move(evacuation, GuestState.CANCELLED, "its incident was cancelled", stamp, alert=True)
    elif evacuation.retries < incident.retries:
        if evacuation.state in IN_FLIGHT:
            return move(
                evacuation,
                evacuation.state,
                evacuation.reason,
                stamp,
                alert=evacuation.alert,
                attempts=1,
                retries=incident.retries,
            )
        if evacuation.is_open or evacuation.alert:
            reason = "its incident is retried"
            return move(
                evacuation,
                GuestState.PENDING,
                reason,
                stamp,
                attempts=0,
                not_before=0,
                retries=incident.retries,
            )
    return None


def follow_incidents(world: World) -> Steps:
    """Bring guests into line with what became of their incidents."""
    records = world.records
    for incident in records.open.values():
        if isinstance(incident, Incident) and incident.retries:
            for evacuation in records.evacuations_of(incident.id):
                if not evacuation.is_open and (changed := obey(evacuation, incident, world.stamp)):
                    yield Step((changed,))
    for evacuation in records.open_evacuations.values():
        own = records.incidents.get(evacuation.incident)
        if own and (changed := obey(evacuation, own, world.stamp)):
            yield Step((changed,))
        elif evacuation.state in UNSENT:
            yield from _withdraw_if_orphaned(world, evacuation)


def _withdraw_if_orphaned(world: World, evacuation: Evacuation) -> Steps:
    records = world.records
    if {host_key(evacuation.source), incident_key(evacuation.incident)} & records.unreadable.keys():
        return
    host = records.hosts.get(evacuation.source)
    if host is None or host.state is not HostState.FENCED:
        reason = f"{evacuation.source} is no longer fenced; if it is back, start the guest there"
        yield world.move(evacuation, GuestState.SKIPPED, reason, alert=True)
    elif host.incident != evacuation.incident and (later := records.incident_of(host)):
        closed = world.moved(evacuation, GuestState.SKIPPED, f"it goes on in incident {later.id}")
        yield hand_over(world, closed, later)
