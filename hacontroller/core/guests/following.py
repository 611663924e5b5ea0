"""Brings guests into line with what became of their incidents and hosts."""

from hacontroller.core.guests import records as guests
from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.host import Host, host_key
from hacontroller.core.model.reasons import Reason
from hacontroller.core.model.records import Incident, incident_key
from hacontroller.core.model.states import UNSENT, GuestState, HostState, IncidentState
from hacontroller.core.orders.verbs import obey
from hacontroller.core.world import Step, Steps, World


def follow_incidents(world: World) -> Steps:
    records = world.records
    retried = [
        record.id for record in records.open.values() if isinstance(record, Incident) and record.retries
    ]
    ended = [each for name in retried for each in records.evacuations_of(name) if not each.is_open]
    steady = {host.incident for host in records.troubled_hosts.values() if _is_steady(world, host)}
    unfinished = records.open_evacuations.values()
    affected = (
        each for each in unfinished if each.incident not in steady or each.state is GuestState.STAYING
    )
    return world.each([*ended, *affected], _follow)


def _is_steady(world: World, host: Host) -> bool:
    """It is fenced, and nobody has steered its incident. That is so for nearly all of a large backlog."""
    incident = world.records.incident_of(host)
    is_unsteered = (
        incident is not None and incident.state is IncidentState.RECOVERING and not incident.retries
    )
    return is_unsteered and host.state is HostState.FENCED


def _follow(world: World, evacuation: Evacuation) -> Steps:
    incident = world.records.incidents.get(evacuation.incident)
    if incident and (changed := obey(evacuation, incident, world.stamp)):
        yield Step((changed,))
    elif evacuation.state in UNSENT:
        yield from _withdraw_if_orphaned(world, evacuation)


def _withdraw_if_orphaned(world: World, evacuation: Evacuation) -> Steps:
    records, name = world.records, evacuation.source
    if records.unreadable and {host_key(name), incident_key(evacuation.incident)} & records.unreadable.keys():
        return
    host = records.hosts.get(name)
    later = records.incident_of(host) if host and host.incident != evacuation.incident else None
    if host is None or host.state is HostState.UNWATCHED:
        message = f"hacontroller no longer watches {name}, so the guest is left as it is."
        yield world.move(evacuation, GuestState.SKIPPED, Reason("host-unwatched", message, alert=True))
    elif host.state is HostState.FENCED:
        if later:
            passed_on = Reason("passed-on", f"The guest's recovery continues in incident {later.id}.")
            yield guests.hand_over(world, world.moved(evacuation, GuestState.SKIPPED, passed_on), later)
        elif evacuation.state is GuestState.STAYING:
            yield world.move(
                evacuation, GuestState.PENDING, Reason("ready", f"{name} is not coming back after all.")
            )
    elif evacuation.state is GuestState.HELD:
        if host.state in (HostState.RETURNING, HostState.UP):  # what held it is judged again before a start
            yield world.move(evacuation, GuestState.PENDING, Reason("ready", f"{name} is coming back."))
    elif evacuation.state is not GuestState.STAYING and host.state in (HostState.RETURNING, HostState.UP):
        staying = Reason("staying", f"{name} is coming back, so the guest stays there.")
        yield world.move(evacuation, GuestState.STAYING, staying)
