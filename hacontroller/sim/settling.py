"""Promise 3: once the faults stop, and an operator does as told, everything comes to a good end."""

import math

from hacontroller.core.model.facts import Stage
from hacontroller.sim import alerts
from hacontroller.sim.dutiful_operator import DutifulOperator
from hacontroller.sim.machines import Bmc, Machine
from hacontroller.sim.nova_state import GuestRow
from hacontroller.sim.simulation import Simulation
from hacontroller.sim.stored import Stored, is_unfinished, of_guest, of_kind

_WATCHED_SECONDS = 5  # after which a leader that knows a rebuild's destination has seen that it began
_ROUND_SECONDS = 10
_RUNNING = ("active", "resized")


def settle(sim: Simulation) -> None:
    """The time starts anew whenever fewer things are wrong than ever before, since a crowd can take hours."""
    seconds, fewest, limit = 5 * sim.policy.rebuild_timeout + 900, math.inf, math.inf
    operator = DutifulOperator(sim)
    while True:
        operator.lift_every_hold()
        operator.follow_every_alert()
        sim.run(_ROUND_SECONDS)
        found = complaints(sim) or complaints_of_hosts(sim)
        if not found:
            return
        if len(found) < fewest:
            fewest, limit = len(found), sim.timeline.now + seconds + 20 * len(sim.nova.guests)
        sim.referee.require(sim.timeline.now < limit, 3, found[0])


def settle_guests(sim: Simulation, seconds: int) -> None:
    operator = DutifulOperator(sim)
    for _ in range(seconds // _ROUND_SECONDS):
        operator.lift_every_hold()
        sim.run(_ROUND_SECONDS)
    operator.lift_every_hold()


def complaints(sim: Simulation) -> list[str]:
    """What is not right yet with the guests."""
    return [f"{guest.name} {wrong}" for guest in sim.nova.guests.values() if (wrong := _wrong(sim, guest))]


def complaints_of_hosts(sim: Simulation) -> list[str]:
    stored, nova = sim.referee.stored, sim.nova
    found = [
        f"{key} is {record['state']} in silence: {record['reason']}"
        for key, record in stored.items()
        if _is_quiet(sim, key.partition("/")[0], record)
    ]
    if any(_needs_a_person(sim, guest) for guest in nova.guests.values()):
        return found
    for host in of_kind(stored, "hosts/"):
        machine, service = sim.machines[host["name"]], nova.services[host["name"]]
        # With both our record and our mark gone, nothing shows that the forcing down was not the admin's.
        admins = sim.referee.records_were_lost and bool(service.disabled_reason)
        in_service = host["state"] == "up" and not machine.is_dead and (admins or not service.forced_down)
        if machine.bmc is not Bmc.ANOTHER_MACHINES and (
            not in_service or "hacontroller" in service.disabled_reason
        ):
            found.append(f"{machine.name} is {host['state']}, and not back in service: {host['reason']}")
    return found + [each for rules in sim.referee.more_rules for each in rules.complaints_at_the_end()]


def _is_quiet(sim: Simulation, kind: str, record: Stored) -> bool:
    if record["alert"] or not is_unfinished(kind, record):
        return False
    if kind != "incidents":
        return True
    stored = sim.referee.stored  # its guests and its host speak for an incident
    guests = of_kind(stored, f"evacuations/{record['id']}/")
    host = stored.get(f"hosts/{record['host']}")
    return not (is_unfinished("hosts", host) or any(is_unfinished("evacuations", each) for each in guests))


def _wrong(sim: Simulation, guest: GuestRow) -> str | None:
    referee = sim.referee
    if _is_falsely_recovered(sim, guest):
        return "cannot write to its disk, and is called recovered"
    if guest.id in referee.deleted_at or _is_well(sim, guest):
        return None
    host, records = referee.stored.get(f"hosts/{guest.host}", {}), of_guest(referee.stored, guest.id)
    seen = f"{guest.vm_state}/{guest.task_state} on {guest.host}"
    is_home = not sim.machines[guest.host].is_dead
    if referee.records_were_lost and is_home and guest.id not in _running(sim):
        return None if host.get("state") == "up" else f"is {seen}"  # its host's reboot was forgotten
    if guest.id in referee.landed_late and (is_home or records):
        return None
    if host.get("state") == "unwatched" and (guest.vm_state, guest.task_state) == ("stopped", None):
        return None  # nobody waits for it, and its host is not ours to bring back
    if is_home and guest.id in referee.either_state and any(map(alerts.was_dismissed, records)):
        return None
    shown = host.get("alert") or any(each["alert"] or alerts.is_not_selected(each) for each in records)
    if not shown and not referee.is_in_doubt(guest):
        return f"is {seen}, and no alert says so"
    in_doubt = guest.found_off_at is not None and any(map(alerts.says_it_may_have_run, records))
    is_novas_stop = guest.vm_state == "stopped" and guest.stopped_by_nova_at is not None
    if is_home and (is_novas_stop or (in_doubt and guest.vm_state in ("stopped", "error", "resized"))):
        return None  # its owner may have shut it down from inside, so an alert is enough
    if guest.vm_state == "stopped" and is_home and any(map(alerts.says_its_restarts_have_ended, records)):
        return None
    hopeless = _needs_a_person(sim, guest) or sim.machines[guest.host].bmc is Bmc.ANOTHER_MACHINES
    blocked = any(_needs_a_person(sim, other) for other in sim.nova.guests.values()) and not _could_move(
        sim, guest
    )
    return None if hopeless or blocked else f"could have been recovered, but is {seen}"


def _is_falsely_recovered(sim: Simulation, guest: GuestRow) -> bool:
    if not guest.cannot_write or guest.is_deleted or guest.id not in sim.machines[guest.host].running:
        return False
    records = of_guest(sim.referee.stored, guest.id)
    is_told = any(each["alert"] for each in records) or guest.id in sim.referee.either_state
    return not is_told and any(
        each.get("wants_running") and alerts.says_it_is_recovered(each) for each in records
    )


def _running(sim: Simulation) -> set[str]:
    return {guest for machine in sim.machines.values() for guest in machine.running}


def _is_well(sim: Simulation, guest: GuestRow) -> bool:
    machine = sim.machines[guest.host]
    if machine.is_dead:
        return False
    if not guest.requests and (machine.boots == 1 or not sim.referee.should_run[guest.id]):
        return True  # nothing happened to it
    running = guest.id in machine.running
    is_unknown = sim.referee.records_were_lost or guest.id in sim.referee.either_state
    as_wanted = running == sim.referee.should_run[guest.id] or is_unknown
    return as_wanted and not guest.task_state and guest.vm_state in (_RUNNING if running else ("stopped",))


def _could_move(sim: Simulation, guest: GuestRow) -> bool:
    """Otherwise it needs its own host, which a guest that is in doubt keeps off."""
    records = of_guest(sim.referee.stored, guest.id)
    return any(record["state"] in ("pending", "sent", "rebuilding") for record in records)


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
    is_unseen = latest is None or latest.seconds_watched < _WATCHED_SECONDS or sim.referee.records_were_lost
    return (
        sim.referee.is_in_doubt(guest)
        or (rebooted_midway and is_unseen)
        or (
            (guest.id in sim.referee.ran_twice or guest.id in sim.referee.landed_late)
            and not _is_well(sim, guest)
        )
        or sim.referee.was_overruled
        or unfenceable
        or any(guest.id in machine.running for machine in sim.machines.values() if machine.name != guest.host)
        or (lost and not rebooted_midway and (guest.task_state or "").startswith("rebuild"))
    )
