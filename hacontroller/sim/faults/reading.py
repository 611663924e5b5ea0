"""Reads that fail, lag, return old data, or return something that makes a decision raise."""

from functools import partial

from hacontroller.sim import oddities
from hacontroller.sim.faults import layout, operators, services
from hacontroller.sim.faults.saboteur import Fault, Saboteur
from hacontroller.sim.nova_state import GuestRow, ServiceRow
from hacontroller.sim.reads import Read
from hacontroller.sim.replica import COPY_SECONDS, Replica
from hacontroller.sim.simulation import Simulation

_REPLICATED = (Read.SERVICES, Read.GUESTS, Read.ACTIONS, Read.MIGRATIONS, Read.PLACEMENT)
_MAY_FAIL = [kind for kind in Read if kind not in (Read.DEVICES, Read.IMAGES)]  # a device goes mute instead
_CHANGES: dict[Read, Fault] = {
    Read.AGGREGATES: layout.aggregate_changes,
    Read.PLACEMENT: layout.capacity_appears,
    Read.SERVICES: operators.admin_takes_charge_of_a_service,
    Read.GUESTS: services.owner_deletes,
    Read.ACTIONS: services.owner_presses_the_button,
}


def one_read_fails(saboteur: Saboteur, kind: Read | None = None) -> None:
    kind = kind or saboteur.dice.choice(_MAY_FAIL)
    saboteur.joins(f"reads of {kind.value} fail", saboteur.sim.reads.failing, kind, least=20)
    if kind in _CHANGES and saboteur.dice.random() < 0.7:  # or the last answer would still be true
        _CHANGES[kind](saboteur)


def reads_lag(saboteur: Saboteur) -> None:
    for kind in saboteur.dice.sample(list(Read), saboteur.dice.choice((1, 3))):
        saboteur.joins(f"reads of {kind.value} lag", saboteur.sim.reads.lagging, kind, least=20)


def reads_are_stale(saboteur: Saboteur) -> None:
    sim = saboteur.sim
    for kind in saboteur.dice.sample(_REPLICATED, saboteur.dice.choice((1, 2))):
        saboteur.joins(f"reads of {kind.value} are old", sim.reads.stale, kind, least=10, stretches=False)
    if not sim.reads.replicas:
        _replicate(sim)


def _replicate(sim: Simulation) -> None:
    if sim.reads.stale:
        sim.reads.replicas = [*sim.reads.replicas[-1:], Replica(sim.nova)]
        sim.timeline.after(COPY_SECONDS, partial(_replicate, sim))
    else:
        sim.reads.replicas = []


def cell_goes_down(saboteur: Saboteur) -> None:
    if cell := saboteur.machine().cell:
        saboteur.joins(f"{cell} is down", saboteur.sim.nova.down_cells, cell, least=15)


def cell_hangs(saboteur: Saboteur) -> None:
    if cell := saboteur.machine().cell:
        saboteur.joins(f"{cell} hangs", saboteur.sim.nova.hung_cells, cell, least=70)


def guest_is_odd(saboteur: Saboteur) -> None:
    guest = saboteur.dice.choice(list(saboteur.sim.nova.guests.values()))
    _make_odd(saboteur, guest, guest.name, saboteur.dice.choice(oddities.GUEST_FIELDS))


def service_is_odd(saboteur: Saboteur) -> None:
    service = saboteur.sim.nova.services[saboteur.machine().name]
    _make_odd(saboteur, service, service.host, saboteur.dice.choice(oddities.SERVICE_FIELDS))


def _make_odd(saboteur: Saboteur, row: GuestRow | ServiceRow, name: str, field: str) -> None:
    saboteur.sim.referee.expects_bugs = True
    begin, end = (partial(setattr, row, "odd_field", each) for each in (field, ""))
    saboteur.for_a_while(f"any decision that reads a field of {name} raises", begin, end, least=40)
