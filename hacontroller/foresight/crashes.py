"""Whether each running guest would be restarted if it alone crashed. The controller's own code decides."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from hacontroller.core.calls.reads import AskHypervisor, ReadHistory
from hacontroller.core.crashes.noticing import notice_crashes
from hacontroller.core.crashes.restarting import restart_guests
from hacontroller.core.model.claims import Crash, CrashKind
from hacontroller.core.model.facts import Guest
from hacontroller.core.model.restart import restart_key
from hacontroller.core.world import Permitted, Step, World
from hacontroller.foresight.forecast import Forecaster
from hacontroller.foresight.outlook import Outlook

_CRASH_ID = "foreseen"


def why_not_restarted(forecaster: Forecaster) -> list[tuple[Guest, str | None]]:
    outlook, claims = forecaster.outlook, forecaster.world.evidence.claims
    running = {host: [g for g in guests if g.vm_state == "active"] for host, guests in outlook.guests.items()}
    if not outlook.policy.restart_crashed:
        return [
            (guest, "The setting [crashes] restart is off.")
            for guests in running.values()
            for guest in guests
        ]
    watched = {host: running[host] for host in running if host in claims and claims[host].watches_guests}
    crashed = {host: replace(claims[host], crashes=_crashes(guests)) for host, guests in watched.items()}
    world = _world(outlook.with_claims(crashed), [guest for guests in watched.values() for guest in guests])
    # The crash brake is not worked, so the crashes do not add up.
    _apply(world, notice_crashes(world))
    restarted = _apply(world, restart_guests(world))

    def why(host: str, guest: Guest) -> str | None:
        if host not in watched:
            return "No agent watches the guests of this guest's host. See [agent] libvirt_uri there."
        restart = world.records.restarts.get(restart_key(host, guest.id))
        if restart is None:
            return (
                "The record of the guest's last crash cannot be read, or its host has too many crash records."
            )
        if guest.id in restarted:
            return None
        # A wait of a moment is not recorded, so the record still has its first reason.
        return (
            "The guest's state in Nova is changing just now." if restart.code == "crashed" else restart.reason
        )

    return [(guest, why(host, guest)) for host, guests in running.items() for guest in guests]


def _crashes(guests: Sequence[Guest]) -> tuple[Crash, ...]:
    return tuple(Crash(guest.id, _CRASH_ID, CrashKind.KILLED) for guest in guests)


def _world(outlook: Outlook, down: Sequence[Guest]) -> World:
    histories = [(ReadHistory(guest.id), outlook.traces[guest.id]) for guest in down]
    return outlook.world([*histories, *((AskHypervisor(guest.id), False) for guest in down)])


def _apply(world: World, steps: Iterable[Step]) -> set[str]:
    """To the forecast's own records. Returns the guests that a call would be made about."""
    taken = list(steps)
    for record in (record for step in taken for record in step.writes):
        world.records.put(record)
    return {step.call.call.subject for step in taken if isinstance(step.call, Permitted)}
