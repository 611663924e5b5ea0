"""Promise 3: once the faults stop, and an operator does as told, everything comes to a good end."""

from collections import Counter
from contextlib import suppress

from hacontroller.core.ledger import Ledger
from hacontroller.core.policy import Storage
from hacontroller.core.records import BRAKE_KEY, PAUSE_KEY, Incident, Record
from hacontroller.core.states import GuestState, HostState, IncidentState
from hacontroller.errors import UserError
from hacontroller.sim.machines import Bmc, Machine
from hacontroller.sim.nova_state import GuestRow
from hacontroller.sim.simulation import Simulation

_ROUND_SECONDS = 10


def settle(sim: Simulation) -> None:
    limit = sim.timeline.now + 5 * sim.policy.rebuild_timeout + 300
    retried: Counter[str] = Counter()
    while True:
        _do_as_told(sim, retried)
        sim.run(_ROUND_SECONDS)
        complaint = next(iter(complaints(sim)), None)
        if complaint is None:
            return
        sim.referee.require(sim.timeline.now < limit, 3, complaint)


def _do_as_told(sim: Simulation, retried: Counter[str]) -> None:
    records = sim.records
    for key in records.unreadable.keys() - {PAUSE_KEY, BRAKE_KEY}:
        sim.etcd.write({key: None})
    operator = sim.operator
    operator.resume()
    if operator.release_brake():
        sim.referee.power_rules.released_at = sim.timeline.now
    for incident in records.incidents.values():
        failed = [e.key for e in records.evacuations_of(incident.id) if e.state is GuestState.FAILED]
        # A second try may begin in the wake of the faults, so there is a third.
        if incident.state is IncidentState.CANCELLED or any(retried[key] < 2 for key in failed):
            retried.update(failed)
            with suppress(UserError):
                operator.retry(incident.id)
    for host in records.hosts.values():
        machine = sim.machines[host.name]
        if machine.is_dead and machine.powered and host.alert and "by hand" in host.reason:
            sim.say(f"an operator powers {host.name} off")
            machine.power_off()


def complaints(sim: Simulation) -> list[str]:
    records = sim.records
    found = [
        f"{guest.name} {wrong}"
        for guest in sim.nova.guests.values()
        if (wrong := _wrong(sim, records, guest))
    ]
    found += [
        f"{key} is {r.state.value} in silence: {r.reason}"
        for key, r in records.open.items()
        if _is_quiet(records, r)
    ]
    return found


def _is_quiet(records: Ledger, record: Record) -> bool:
    if isinstance(record, Incident) and any(e.is_open for e in records.evacuations_of(record.id)):
        return False  # its guests speak for it
    return not record.alert


def _wrong(sim: Simulation, records: Ledger, guest: GuestRow) -> str | None:
    if guest.id in sim.referee.deleted_at or _is_well(sim, guest):
        return None
    machine, host = sim.machines[guest.host], records.hosts.get(guest.host)
    if (
        not machine.is_dead
        and guest.id not in machine.running
        and machine.boots > 1
        and host
        and not guest.task_state
    ):
        return None  # its host came back before it was moved, and starting it there is the operator's part
    shown = [r for r in records.by_key.values() if getattr(r, "guest", None) == guest.id and r.alert]
    if not shown and not (host and host.alert) and not (machine.boots > 1 and not machine.is_dead):
        return f"is {guest.vm_state} on {guest.host}, and no alert says so"
    if not _is_beyond_help(sim, records, guest, machine):
        return f"could have been recovered, but is {guest.vm_state}/{guest.task_state} on {guest.host}"
    return None


def _is_well(sim: Simulation, guest: GuestRow) -> bool:
    machine = sim.machines[guest.host]
    if machine.is_dead:
        return False
    if not guest.requests and machine.boots == 1:
        return True  # nothing happened to its host
    running = guest.id in machine.running
    as_wanted = running == sim.referee.should_run[guest.id] or sim.referee.records_were_lost
    return as_wanted and not guest.task_state and guest.vm_state == ("active" if running else "stopped")


def _is_beyond_help(sim: Simulation, records: Ledger, guest: GuestRow, machine: Machine) -> bool:
    """Whether a controller that is right leaves this guest to a person."""
    latest = guest.requests[-1] if guest.requests else None
    involved = [machine, *(request.machine for request in guest.requests if request.machine)]
    usable = [m for m in sim.machines.values() if not m.is_dead and not sim.nova.services[m.name].disabled]
    return (
        guest.vm_state == "paused"
        or guest.task_state == "migrating"
        or (sim.policy.ephemeral_storage is Storage.LOCAL and not guest.boots_from_volume)
        or (not machine.is_dead and machine.boots > 1)
        or any(m.is_dead and _cannot_be_fenced(records, m, bool(usable)) for m in involved)
        or all(sum(m.name in g.allocated_on for g in sim.nova.guests.values()) >= m.room for m in usable)
        or any(guest.id in m.running for m in sim.machines.values() if m is not machine)
        or bool(
            latest
            and latest.machine
            and latest.machine.powered
            and (latest.is_lost or "Timeout" in latest.error)
        )
    )


def _cannot_be_fenced(records: Ledger, machine: Machine, has_witness: bool) -> bool:
    host = records.hosts.get(machine.name)
    unwatched = host is None or host.state is HostState.UNWATCHED
    return unwatched or machine.bmc is Bmc.ANOTHER_MACHINES or not has_witness
