"""Guests whose process ends on a healthy host, and agents that are wrong about that."""

from functools import partial

from hacontroller.core.model.claims import Crash, CrashKind
from hacontroller.errors import Refused
from hacontroller.sim.faults.saboteur import Saboteur
from hacontroller.sim.nova_state import GuestRow
from hacontroller.sim.simulation import Simulation


def crash(sim: Simulation, guest: GuestRow, kind: CrashKind = CrashKind.KILLED) -> None:
    machine = sim.machines[guest.host]
    sim.say(f"{guest.name} crashes")
    sim.referee.crashed_at[guest.id] = sim.timeline.now
    machine.crashes[guest.id] = Crash(guest.id, f"at {sim.timeline.now:.3f}", kind)
    sim.nova.computes[guest.host].process_ends(guest)


def power_off_from_inside(sim: Simulation, guest: GuestRow) -> None:
    sim.say(f"{guest.name} powers itself off")
    sim.referee.should_run[guest.id] = False
    sim.nova.computes[guest.host].process_ends(guest)


def _at_rest(sim: Simulation) -> list[GuestRow]:
    return [
        guest
        for guest in sim.nova.guests.values()
        if guest.id in sim.machines[guest.host].running
        and not sim.machines[guest.host].is_dead
        and (guest.vm_state, guest.task_state, guest.migration) == ("active", None, None)
    ]


def guest_crashes(saboteur: Saboteur) -> None:
    if guests := _at_rest(saboteur.sim):
        crash(saboteur.sim, saboteur.dice.choice(guests), saboteur.dice.choice(list(CrashKind)))


def every_guest_crashes(saboteur: Saboteur) -> None:
    for guest in _at_rest(saboteur.sim):
        crash(saboteur.sim, guest)


def guest_crashes_in_a_loop(saboteur: Saboteur) -> None:
    def again(guest: GuestRow) -> None:
        if guest in _at_rest(saboteur.sim):
            crash(saboteur.sim, guest)

    if guests := _at_rest(saboteur.sim):
        guest, seconds = saboteur.dice.choice(guests), saboteur.dice.choice((2, 5, 9))
        for turn in range(10):
            saboteur.later(turn * seconds, partial(again, guest))


def guest_powers_itself_off(saboteur: Saboteur) -> None:
    if guests := _at_rest(saboteur.sim):
        guest = saboteur.dice.choice(guests)
        power_off_from_inside(saboteur.sim, guest)
        saboteur.sim.referee.either_state.add(guest.id)  # should its host fail before Nova has heard of it


def owner_stops_a_crashed_guest(saboteur: Saboteur) -> None:
    sim = saboteur.sim

    def stop(guest: GuestRow) -> None:
        try:
            sim.nova.set_running(guest.id, False)
        except Refused:
            return
        sim.say(f"the owner of {guest.name} stops it")
        sim.referee.should_run[guest.id] = False
        sim.referee.stopped_at[guest.id] = sim.timeline.now

    if guests := _at_rest(sim):
        crash(sim, guest := saboteur.dice.choice(guests))
        saboteur.later(saboteur.dice.choice((0, 0.5, 2)), partial(stop, guest))


def agent_claims_a_false_crash(saboteur: Saboteur) -> None:
    """Of a guest that runs, or is another host's, or that its owner has stopped."""
    sim, name = saboteur.sim, saboteur.machine().name
    guest = saboteur.dice.choice(list(sim.nova.guests.values()))
    if agents := sim.agents:
        claim = (Crash(guest.id, f"false at {sim.timeline.now:.3f}", CrashKind.KILLED),)
        begin, end = (
            partial(agents.false_crashes.__setitem__, name, claim),
            partial(agents.false_crashes.pop, name),
        )
        saboteur.for_a_while(f"the agent of {name} claims a false crash", begin, end, least=5)


def libvirt_hangs(saboteur: Saboteur) -> None:
    if agents := saboteur.sim.agents:
        name = saboteur.machine().name
        saboteur.joins(
            f"libvirt on {name} does not answer its agent", agents.with_hung_libvirt, name, least=5
        )
