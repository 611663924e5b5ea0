"""Operators' commands, at the worst moments."""

import random
from contextlib import suppress
from functools import partial

from hacontroller.core.model.policy import Readmit
from hacontroller.core.orders import host_verbs
from hacontroller.core.orders.host_verbs import HostVerb
from hacontroller.errors import Unavailable, UserError
from hacontroller.sim.dutiful_operator import purge_queue
from hacontroller.sim.faults import hosts, signs
from hacontroller.sim.faults.saboteur import Saboteur
from hacontroller.sim.machines import Bmc, Machine
from hacontroller.sim.rules.maintenance import ADMINS_REASON
from hacontroller.sim.simulation import Simulation
from hacontroller.sim.stored import of_kind

readmit_queue_purged: HostVerb = partial(host_verbs.readmit, queue_purged=True)

HOST_VERBS = (
    host_verbs.maintenance,
    host_verbs.evacuate,
    host_verbs.readmit,
    readmit_queue_purged,
    host_verbs.forget,
    host_verbs.confirm_fenced,
)


def operator_gives_up_on_a_bmc(saboteur: Saboteur) -> None:
    hosts.bmc_misbehaves(saboteur, Bmc.IGNORES_POWER)
    saboteur.ambush("fencing", partial(operator_orders, verb="cancel"))


def operator_releases_too_soon(saboteur: Saboteur) -> None:
    hosts.switch_dies(saboteur)
    saboteur.ambush("engaged", partial(operator_orders, verb="release_brake"))
    saboteur.ambush("released", hosts.host_hangs, within=20)


def admin_takes_charge_of_a_service(saboteur: Saboteur) -> None:
    for name, row in saboteur.sim.nova.services.items():
        if row.forced_down and not saboteur.sim.machines[name].powered:
            saboteur.sim.say(f"an admin changes the disabled reason of {name}")
            saboteur.sim.nova.set_service(name, down=True, reason="being replaced")


def technician_boots_a_fenced_host(saboteur: Saboteur) -> None:
    def boot_it(saboteur: Saboteur) -> None:
        operator_orders_a_host(saboteur, host_verbs.maintenance, saboteur.victim)
        hosts.host_is_powered_on(saboteur)
        saboteur.later(saboteur.dice.uniform(40, 60), partial(hosts.host_hangs, saboteur, saboteur.victim))

    saboteur.ambush("done", boot_it)


def operator_cancels_what_waits(saboteur: Saboteur) -> None:
    for state in ("waiting", "staying", "held"):
        saboteur.ambush(state, partial(operator_orders, verb="cancel"))


def pacemaker_fences(saboteur: Saboteur) -> None:
    """Its device may be another machine's, so the host is not always off."""
    machine = saboteur.machine()
    if saboteur.dice.random() < 0.6:
        hosts.host_goes_off(saboteur, machine)
    operator_orders_a_host(saboteur, host_verbs.fenced_by_pacemaker, machine)


def operator_gives_many_orders(saboteur: Saboteur) -> None:
    machine = saboteur.machine()
    for state in saboteur.dice.sample(("unwatched", "departed", "fencing", "quarantined", "maintenance"), 3):
        verb = saboteur.dice.choice(HOST_VERBS)
        saboteur.ambush(state, partial(operator_orders_a_host, verb=verb, machine=machine))
    saboteur.dice.choice(
        (
            partial(hosts.host_is_shut_down, saboteur),
            partial(operator_orders_a_host, saboteur, host_verbs.maintenance, machine),
        )
    )()


def operator_orders_a_host(saboteur: Saboteur, verb: HostVerb, machine: Machine | None = None) -> None:
    machine = machine or saboteur.machine()
    sim = saboteur.sim
    if verb is host_verbs.confirm_fenced and machine.powered and not signs.shows_life(sim, machine):
        return  # a mistake that nothing shows is beyond any promise
    with suppress(Unavailable, UserError):
        if sim.operator.order_hosts(verb, [machine.name]):
            sim.say(f"an operator runs {getattr(verb, '__name__', 'readmit --queue-purged')} {machine.name}")
            sim.referee.records_were_lost |= verb is host_verbs.forget
            machine.is_being_worked_on &= verb not in (host_verbs.readmit, readmit_queue_purged)
            if verb is readmit_queue_purged:
                purge_queue(sim, machine)
            elif verb is host_verbs.confirm_fenced:
                signs.keep_off_unless_seen_alive(sim, machine, partial(_is_confirmed, sim, machine))


def _is_confirmed(sim: Simulation, machine: Machine) -> bool:
    host = sim.referee.stored.get(f"hosts/{machine.name}", {})
    is_said = host.get("confirmed_by") or (host.get("order") or {}).get("verb") == "confirm-fenced"
    return bool(is_said) and host["state"] in ("suspect", "fencing", "fenced")


def operator_is_impatient(saboteur: Saboteur, verb: HostVerb | None = None) -> None:
    """Told that a host is in trouble, they give an order and do not wait to see."""
    verbs = (host_verbs.evacuate, readmit_queue_purged, saboteur.dice.choice(HOST_VERBS))
    verb = verb or saboteur.dice.choice(verbs)
    order = partial(operator_orders_a_host, verb=verb, machine=saboteur.victim)
    moment = "fenced" if verb is readmit_queue_purged else saboteur.dice.choice(("suspect", "returning"))
    if saboteur.dice.random() < 0.7:  # or they are patient until the host fails a second time
        saboteur.ambush(moment, order, within=saboteur.dice.choice((3, 20)))
    saboteur.ambush("returning", lambda saboteur: saboteur.ambush(moment, order, within=10), within=0)


def nobody_reads_the_alerts(saboteur: Saboteur) -> None:
    """What is broken stays so for hours. That is slow to play, so it happens only if a guest waits on it."""
    sim = saboteur.sim

    def sleep(saboteur: Saboteur) -> None:
        if sim.policy.readmit_mode is Readmit.MANUAL and not saboteur.repairs_begin_at:
            hours = saboteur.dice.choices((0.75, 6), weights=(5, 1))[0]
            sim.say(f"nobody repairs anything for {hours} h")
            saboteur.repairs_begin_at = sim.timeline.now + 3600 * hours

    saboteur.ambush("waiting", sleep, within=0)


def technician_books_a_host(saboteur: Saboteur, dice: random.Random) -> None:
    """Maintenance with terms. It has dice of its own, so that it can be added to any run."""
    sim = saboteur.sim
    machine = saboteur.victim if dice.random() < 0.5 else dice.choice(list(sim.machines.values()))

    def book(seconds: float | None, disable: bool) -> None:
        verb = partial(host_verbs.maintenance, reason="new DIMM", seconds=seconds, disable=disable)
        with suppress(Unavailable, UserError):
            if sim.operator.order_hosts(verb, [machine.name]):
                sim.say(f"an operator runs maintenance {machine.name}, for {seconds} s, disable={disable}")

    def disable_by_hand() -> None:
        if not (sim.nova.services[machine.name].forced_down or machine.is_dead):
            sim.say(f"an admin disables {machine.name}")
            sim.nova.disable(machine.name, ADMINS_REASON)

    at = dice.uniform(0, 40)
    if dice.random() < 0.2:
        saboteur.later(at + dice.choice((0, 30)), disable_by_hand)
    for _ in range(dice.choice((1, 1, 2))):
        saboteur.later(at, partial(book, dice.choice((None, 5, 30, 100)), dice.random() < 0.7))
        at += dice.uniform(0, 40)
    if dice.random() < 0.3:
        saboteur.later(at, partial(operator_orders_a_host, saboteur, host_verbs.readmit, machine))
    saboteur.later(at + dice.choice((0, 130)), lambda: None)  # time for it to expire


def operator_services_a_destination(saboteur: Saboteur) -> None:
    operator_orders_a_host(saboteur, host_verbs.maintenance, hosts.likeliest_destination(saboteur))


def operator_orders(saboteur: Saboteur, verb: str, undo_after: float = 0) -> None:
    sim = saboteur.sim
    with suppress(Unavailable, UserError):
        incidents = [incident["id"] for incident in of_kind(sim.referee.stored, "incidents/")]
        if verb in ("cancel", "retry") and not incidents:
            return
        about = [saboteur.dice.choice(incidents[-2:])] if verb in ("cancel", "retry") else []
        if getattr(sim.operator, verb)(*about):
            sim.say(f"an operator runs {verb} {' '.join(about)}")
            if verb == "release_brake":
                sim.referee.power_rules.released_at = sim.timeline.now
            if undo := {"pause": "resume", "cancel": "retry"}.get(verb):
                seconds = undo_after or saboteur.dice.uniform(1, 40)
                saboteur.later(seconds, partial(operator_orders, saboteur, undo))
