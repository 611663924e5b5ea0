"""Promise 3: once the faults stop, and an operator does as told, everything comes to a good end."""

from hacontroller.core.model.facts import Stage
from hacontroller.core.model.index import Records
from hacontroller.core.model.records import Incident, Record
from hacontroller.core.model.states import HostState
from hacontroller.sim.dutiful_operator import DutifulOperator
from hacontroller.sim.machines import Bmc, Machine
from hacontroller.sim.nova_state import GuestRow
from hacontroller.sim.simulation import Simulation

_ROUND_SECONDS = 10


def settle(sim: Simulation) -> None:
    limit = sim.timeline.now + 5 * sim.policy.rebuild_timeout + 900
    operator = DutifulOperator(sim)
    while True:
        operator.lift_every_hold()
        operator.follow_every_alert()
        sim.run(_ROUND_SECONDS)
        found = complaints(sim) or complaints_of_hosts(sim)
        if not found:
            return
        sim.referee.require(sim.timeline.now < limit, 3, found[0])


def settle_guests(sim: Simulation, seconds: int) -> None:
    operator = DutifulOperator(sim)
    for _ in range(seconds // _ROUND_SECONDS):
        operator.lift_every_hold()
        sim.run(_ROUND_SECONDS)
    operator.lift_every_hold()


def complaints(sim: Simulation) -> list[str]:
    """What is not right yet with the guests."""
    records = sim.records
    return [
        f"{guest.name} {wrong}"
        for guest in sim.nova.guests.values()
        if (wrong := _wrong(sim, records, guest))
    ]


def complaints_of_hosts(sim: Simulation) -> list[str]:
    records, nova = sim.records, sim.nova
    found = [
        f"{key} is {r.state.value} in silence: {r.reason}"
        for key, r in records.open.items()
        if _is_quiet(records, r)
    ]
    if any(_needs_a_person(sim, guest) for guest in nova.guests.values()):
        return found
    for host in records.hosts.values():
        machine, service = sim.machines[host.name], nova.services[host.name]
        # With both our record and our mark gone, nothing shows that the forcing down was not the admin's.
        admins = sim.referee.records_were_lost and bool(service.disabled_reason)
        in_service = (
            host.state is HostState.UP and not machine.is_dead and (admins or not service.forced_down)
        )
        if machine.bmc is not Bmc.ANOTHER_MACHINES and (
            not in_service or "hacontroller" in service.disabled_reason
        ):
            found.append(f"{host.name} is {host.state.value}, and not back in service: {host.reason}")
    return found


def _is_quiet(records: Records, record: Record) -> bool:
    if isinstance(record, Incident):
        host = records.hosts.get(record.host)
        if any(e.is_open for e in records.evacuations_of(record.id)) or (host and host.is_open):
            return False  # they speak for it
    return not record.alert


def _wrong(sim: Simulation, records: Records, guest: GuestRow) -> str | None:
    if guest.id in sim.referee.deleted_at or _is_well(sim, guest):
        return None
    host = records.hosts.get(guest.host)
    seen = f"{guest.vm_state}/{guest.task_state} on {guest.host}"
    if (
        sim.referee.records_were_lost
        and not sim.machines[guest.host].is_dead
        and guest.id not in _running(sim)
    ):
        return (
            None if host and host.state is HostState.UP else f"is {seen}"
        )  # its host's reboot was forgotten
    shown = any(
        getattr(record, "guest", None) == guest.id and (record.alert or "not selected" in record.reason)
        for record in records.by_key.values()
    )
    if not shown and not (host and host.alert) and not sim.referee.is_in_doubt(guest):
        return f"is {seen}, and no alert says so"
    hopeless = _needs_a_person(sim, guest) or sim.machines[guest.host].bmc is Bmc.ANOTHER_MACHINES
    blocked = any(_needs_a_person(sim, other) for other in sim.nova.guests.values()) and not _could_move(
        sim, guest
    )
    return None if hopeless or blocked else f"could have been recovered, but is {seen}"


def _running(sim: Simulation) -> set[str]:
    return {guest for machine in sim.machines.values() for guest in machine.running}


def _is_well(sim: Simulation, guest: GuestRow) -> bool:
    machine = sim.machines[guest.host]
    if machine.is_dead:
        return False
    if not guest.requests and (machine.boots == 1 or not sim.referee.should_run[guest.id]):
        return True  # nothing happened to it
    running = guest.id in machine.running
    as_wanted = running == sim.referee.should_run[guest.id] or sim.referee.records_were_lost
    return as_wanted and not guest.task_state and guest.vm_state == ("active" if running else "stopped")


def _could_move(sim: Simulation, guest: GuestRow) -> bool:
    """Otherwise it needs its own host, which a guest that is in doubt keeps off."""
    record = max(
        (r for r in sim.referee.stored.values() if r.get("guest") == guest.id),
        key=lambda r: r["since"],
        default=None,
    )
    return record is not None and record["state"] in ("pending", "sent", "rebuilding")


def _is_stalled(sim: Simulation, guest: GuestRow) -> bool:
    return any(r.get("guest") == guest.id and r["state"] == "stalled" for r in sim.referee.stored.values())


def _needs_a_person(sim: Simulation, guest: GuestRow) -> bool:
    """Whether a controller that is right cannot know what became of it."""
    if guest.is_deleted:
        return False
    latest = guest.requests[-1] if guest.requests else None
    destination: Machine | None = latest.machine if latest else None
    unfenceable = destination is not None and destination.is_dead and destination.bmc is Bmc.ANOTHER_MACHINES
    lost = latest is not None and latest.is_lost and destination is not None and not destination.is_dead
    # Also after the guest's task is cleared, and before its host is saved.
    rebooted_midway = lost and latest is not None and latest.stage is Stage.REBUILDING
    return (
        sim.referee.is_in_doubt(guest)
        or (rebooted_midway and _is_stalled(sim, guest))
        or sim.referee.was_overruled
        or unfenceable
        or any(guest.id in machine.running for machine in sim.machines.values() if machine.name != guest.host)
        or (
            lost
            and (guest.task_state or "").startswith("rebuild")
            and (
                not sim.can_recall
                or sim.nova.report_interval > sim.policy.report_interval
                or len(guest.allocated_on) > 2
                or latest is None
                or latest.stage is not Stage.SCHEDULED
            )
        )
    )
