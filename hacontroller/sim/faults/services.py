"""Faults of Nova and etcd, and what owners and admins do through Nova."""

import math
from contextlib import suppress
from functools import partial

from hacontroller.core.model.facts import Migration
from hacontroller.errors import Refused
from hacontroller.sim.api import Weather
from hacontroller.sim.faults.saboteur import Saboteur
from hacontroller.sim.nova_state import GuestRow
from hacontroller.sim.simulation import Simulation


def admin_resets_a_guest(saboteur: Saboteur) -> None:
    """The usual reflex on seeing a guest in REBUILD."""
    for guest in saboteur.sim.nova.guests.values():
        if guest.task_state == "rebuild_spawning":
            saboteur.sim.say(f"an admin resets the state of {guest.name}")
            guest.vm_state, guest.task_state = "error", None
            return


def owners_lose_patience(saboteur: Saboteur) -> None:
    for state in ("waiting", "stalled", "stalled", "rebuilding", "held"):
        saboteur.ambush(state, owner_deletes)


def owner_deletes(saboteur: Saboteur, guest: GuestRow | None = None) -> None:
    sim = saboteur.sim
    guest = guest or saboteur.dice.choice(list(sim.nova.guests.values()))
    if guest.id not in sim.referee.deleted_at and guest.task_state != "migrating":
        sim.say(f"the owner of {guest.name} deletes it")
        sim.nova.delete(guest)
        sim.referee.deleted_at[guest.id] = sim.timeline.now


def owner_presses_the_button(saboteur: Saboteur, guest: GuestRow | None = None) -> None:
    sim = saboteur.sim
    guest = guest or saboteur.dice.choice(list(sim.nova.guests.values()))
    is_late = sim.nova.services[guest.host].forced_down
    # A press between our pre-flight check and our call leaves no trace, so no controller could know of it.
    is_checked = sim.timeline.now - sim.reads.traced_at.get(guest.id, -math.inf) < 15 or sim.reads.stale
    is_on_its_way = guest.requests or sim.referee.calls[guest.id]
    if not is_on_its_way and not is_checked and sim.machines[guest.host].is_dead:
        running = guest.vm_state == "stopped"
        with suppress(Refused):
            sim.nova.set_running(guest.id, running)
            sim.say(f"the owner of {guest.name} presses {'start' if running else 'stop'}")
            sim.referee.should_run[guest.id] = running
            if is_late:
                sim.referee.either_state.add(guest.id)


def every_owner_presses_the_button(saboteur: Saboteur) -> None:
    """Hearing of an outage, they start their stopped guests to stand in."""
    for guest in saboteur.sim.nova.guests.values():
        if guest.vm_state == "stopped":
            saboteur.ambush("pending", partial(_press_start, guest=guest), within=25)
            saboteur.ambush("rebuilding", partial(_press_start, guest=guest), within=10)


def _press_start(saboteur: Saboteur, guest: GuestRow) -> None:
    if guest.vm_state == "stopped":
        owner_presses_the_button(saboteur, guest)


def live_migration_is_under_way(sim: Simulation, guest: GuestRow, destination: str) -> None:
    """The guest has crossed over, and Nova has not heard yet. An operator sorts it out, or never does."""

    def sort_out() -> None:
        if sim.machines[destination].boots == boots:  # or that copy is long gone, and another may run there
            sim.machines[destination].running.discard(guest.id)
        if guest.task_state == "migrating" and sim.machines[guest.host].is_dead:
            guest.task_state = None
        if guest.allocated_on == {destination} and guest.migration:
            guest.allocated_on = {guest.host}

    boots = sim.machines[destination].boots
    guest.task_state, guest.migration = "migrating", Migration("running", destination)
    sim.machines[guest.host].running.discard(guest.id)
    sim.machines[destination].running.add(guest.id)
    sim.timeline.after(sim.dice.uniform(40, 200), sort_out)


def etcd_goes_down(saboteur: Saboteur, what: str, leases_restart: bool) -> None:
    etcd = saboteur.sim.etcd
    saboteur.for_a_while(what, etcd.go_down, partial(etcd.come_back, leases_restart=leases_restart))


def etcd_fills_up(saboteur: Saboteur) -> None:
    begin, end = (partial(setattr, saboteur.sim.etcd, "is_full", full) for full in (True, False))
    saboteur.for_a_while("etcd is at its quota", begin, end)


def etcd_loses_data(saboteur: Saboteur) -> None:
    age = saboteur.dice.choice((math.inf, saboteur.dice.uniform(5, 20), saboteur.dice.uniform(5, 100)))
    saboteur.sim.say("etcd loses all its data" if age == math.inf else f"etcd is set back by {age:.0f} s")
    saboteur.sim.etcd.go_down()
    saboteur.later(4, lambda: restore_etcd(saboteur.sim, age))


def etcd_forgets_a_slow_call(saboteur: Saboteur) -> None:
    saboteur.joins(f"Nova {Weather.DELAYS_CALLS.value}", saboteur.sim.weather, Weather.DELAYS_CALLS, least=40)
    saboteur.ambush("sent", etcd_loses_data, within=1)


def record_is_damaged(saboteur: Saboteur, key: str = "") -> None:
    etcd = saboteur.sim.etcd
    if etcd.data.entries and not etcd.outages:
        key = key or saboteur.dice.choice(sorted(etcd.data.entries))
        saboteur.sim.say(f"record {key} is damaged")
        etcd.write({key: saboteur.dice.choice((b"\xff{", b'{"format":2}'))})
        saboteur.sim.referee.records_were_lost = True


def restore_etcd(sim: Simulation, age: float) -> None:
    """The end of an outage, which `go_down` began."""
    sim.etcd.restore(age)
    sim.referee.journal_was_replaced()
    sim.etcd.come_back(leases_restart=True)
