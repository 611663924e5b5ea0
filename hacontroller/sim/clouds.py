"""The cloud that a seed draws: its settings, hosts and guests."""

import random
from dataclasses import replace

from hacontroller.core.model.facts import Aggregate, ServerGroup
from hacontroller.core.model.policy import Policy, Readmit, Storage
from hacontroller.sim.agents import SimAgents
from hacontroller.sim.faults import services
from hacontroller.sim.faults.saboteur import Saboteur
from hacontroller.sim.machines import Trouble
from hacontroller.sim.simulation import Simulation

_SLOW_TO_END = 0.03
_CLOCK_ERRORS = (0.5, 0.5, 5, 60, 700, 3600)
_METADATA: tuple[dict[str, str], ...] = ({}, {"HA_Enabled": "False"}, {"instanceha:restart_priority": "5"})
_LETTERS = "x障害中"  # limits count letters, but etcd counts bytes
_LONGEST_NAME = 255  # that Nova takes
_LONGEST_ERROR = 1000  # that a record keeps; core must not rely on the adapter to cut it shorter


def _draw_policy(dice: random.Random) -> Policy:
    return Policy(
        ephemeral_storage=dice.choices(list(Storage), weights=(6, 1, 3))[0],
        max_in_flight=dice.choice((1, 2, 32)),
        max_attempts=dice.choice((1, 2, 5, 5)),
        rebuild_timeout=dice.choice((30, 60)),
        device_check_seconds=dice.choice((600, 600, 60)),
        keep_days=dice.choice((30, 0.001)),
        storm_min_hosts=dice.choice((2, 2, 4)),
        kdump_wait_seconds=dice.choice((0, 0, 20)),
        readmit_mode=dice.choices(list(Readmit), weights=(4, 1))[0],
        settle_seconds=dice.choice((0, 15)),
        return_timeout=dice.choice((100, 400)),
        quarantine_seconds=dice.choice((0, 86400)),
    )


def draw_plain_cloud(seed: int) -> Simulation:
    """One in which nothing stands in the way of a plot, or ends a backlog early."""
    dice = random.Random(f"cloud {seed}")
    policy = replace(
        _draw_policy(dice),
        ephemeral_storage=Storage.SHARED,
        max_attempts=5,
        storm_min_hosts=4,
        readmit_mode=Readmit.AUTO,
    )
    sim = Simulation(dice.randint(5, 6), policy, seed, tick_seconds=1)
    sim.can_recall = dice.random() < 0.6
    resuming = dice.random() < 0.3
    for machine in sim.machines.values():
        machine.resumes_guests, machine.spawn_seconds = resuming, dice.choice((1, 2, 5, 12))
    return sim


def draw_cloud(seed: int) -> Simulation:
    dice = random.Random(f"cloud {seed}")
    policy = _draw_policy(dice)
    sim = Simulation(dice.randint(3, 6), policy, seed, tick_seconds=1)
    sim.can_recall = dice.random() < 0.6
    sim.nova.connections_linger = dice.choice((0, 0, 45))
    tight, probed, resuming = (dice.random() < share for share in (0.3, 0.35, 0.35))
    has_outlets, power_sync_seconds = dice.random() < 0.25, dice.choice((None, 1, 15, 60))
    if dice.random() < 0.6:
        sim.operator_clock_error = dice.choice((-1, 1, 1)) * dice.choice(_CLOCK_ERRORS)
    for machine in sim.machines.values():
        machine.capacity = dice.choice((0, 1, 2)) if tight else 12
        machine.has_probe, machine.resumes_guests = probed, resuming
        machine.has_outlet, machine.power_sync_seconds = has_outlets, power_sync_seconds
        if dice.random() < 0.05:
            reason = dice.choice((policy.spare_reason, "bad memory"))
            sim.nova.set_service(machine.name, down=False, disabled=True, reason=reason)
            machine.is_being_worked_on = reason != policy.spare_reason
        machine.spawn_seconds = dice.choice((1, 2, 5, 12, 45))
        if policy.ephemeral_storage is not Storage.SHARED:
            machine.suffer(Trouble.OWN_STORAGE)
    if dice.random() < 0.2:
        rack = frozenset(dice.sample(sorted(sim.machines), 3))
        sim.nova.aggregates = (Aggregate("rack", rack, {"hacontroller:max_failures": dice.choice("01")}),)
    _divide(sim, dice)
    sim.nova.refuses_tasks = dice.random() < 0.15
    sim.asks_the_wrong_broker = not sim.can_recall and dice.random() < 0.25
    return sim


def draw_how_requests_end(sim: Simulation) -> None:
    """Nova shows a guest on its new host before its request has ended. Mostly that is over in an instant."""
    if sim.rare_dice.random() < _SLOW_TO_END:
        for machine in sim.machines.values():
            machine.wrap_up_seconds = sim.rare_dice.choice((0.2, 2, 12))


def boot_guests(sim: Simulation, saboteur: Saboteur, crowd: int = 0) -> None:
    dice = sim.dice
    others = [name for name in sim.machines if name != saboteur.victim.name]
    for host in [saboteur.victim.name] * (crowd or dice.randint(1, 4)) + dice.sample(
        others, dice.randint(0, 2)
    ):
        state = dice.choices(("active", "stopped", "error", "paused"), weights=(20, 8, 1, 1))[0]
        (guest,) = sim.boot(host, 1, state, volume=dice.random() < 0.2)
        if state == "active" and host == saboteur.victim.name and dice.random() < 0.05:
            services.live_migration_is_under_way(sim, guest, dice.choice(others))
        guest.metadata = dice.choices(_METADATA, weights=(16, 2, 2))[0]
        if dice.random() < 0.04:
            guest.refusal = (400, "Operation 'evacuate' not supported for vTPM-enabled instance")
    for machine in sim.machines.values():
        machine.capacity += crowd
    for name, free in sim.nova.free_places().items():
        sim.machines[name].capacity -= min(free, 0)
    apart = {guest.host: guest.id for guest in sim.nova.guests.values()}
    if dice.random() < 0.3:
        policy = dice.choices(("anti-affinity", "affinity"), weights=(9, 1))[0]
        sim.nova.groups = (ServerGroup("group", policy, frozenset(apart.values())),)
    elif dice.random() < 0.5:
        _share_among_projects(sim)


def draw_an_unconfirmed_resize(sim: Simulation, dice: random.Random) -> None:
    """The guest may have been resized on its own host."""
    guests = [each for each in sim.nova.guests.values() if each.vm_state == "active" and not each.task_state]
    for guest in guests[:1] if dice.random() < 0.08 else ():
        guest.vm_state, guest.resized_from = "resized", dice.choice(list(sim.machines))
        sim.say(f"{guest.name} was resized from {guest.resized_from}, and that is not confirmed")


def draw_a_failed_resize(sim: Simulation, dice: random.Random) -> None:
    guests = [each for each in sim.nova.guests.values() if not (each.boots_from_volume or each.resized_from)]
    for guest in guests[:1] if dice.random() < 0.04 else ():
        guest.lacks_a_disk, guest.resized_from = True, dice.choice(list(sim.machines))
        sim.say(f"{guest.name} lacks a disk since a resize failed")


def watch(sim: Simulation) -> None:
    """Before any controller starts. Most disks are on Ceph, and a few volumes are elsewhere."""
    dice = sim.dice
    sim.policy = replace(
        sim.policy,
        storage_fencing=dice.random() < 0.9,
        ceph_volume_backends=("*@ceph#*",),
        lost_storage_seconds=dice.choice((0, 60, 60, 60)),
        restart_crashed=True,
        restarts_per_hour=dice.choice((1, 3, 3)),
        crashes_max_on_host=dice.choice((1, 2, 5)),
        crashes_max_in_cloud=dice.choice((2, 20)),
    )
    on_ceph = sim.policy.ephemeral_storage is Storage.SHARED and dice.random() < 0.85
    for guest in sim.nova.guests.values():
        count = guest.boots_from_volume + (dice.random() < 0.3)
        guest.volume_backends = tuple(dice.choices(("c@ceph#a", "c@lvm#a", ""), weights=(8, 2, 1), k=count))
    SimAgents(sim, on_ceph, checks=dice.choice((1, 2, 2, 2, 2)))


def prepare_for_a_backlog(sim: Simulation) -> None:
    """Texts are long, since records hold guests' names and their histories repeat Nova's errors."""
    # Or the host is soon back, and each guest's turn seldom comes.
    sim.policy = replace(sim.policy, readmit_mode=Readmit.MANUAL, max_in_flight=32)
    letter = sim.dice.choice(_LETTERS)
    for guest in sim.nova.guests.values():
        guest.name = f"{guest.name}-".ljust(sim.dice.randint(20, _LONGEST_NAME), letter)
    for machine in sim.machines.values():
        machine.spawn_error = f"{machine.spawn_error}: ".ljust(_LONGEST_ERROR, letter)


def _share_among_projects(sim: Simulation) -> None:
    """One project asks to go first, and for its guests to be kept apart."""
    guests = list(sim.nova.guests.values())
    eager = sim.dice.sample(guests, sim.dice.randint(1, len(guests)))[:3]
    for number, guest in enumerate(guests):
        guest.project_id = "eager" if guest in eager else f"project-{number % 3}"
    for guest in eager:
        guest.metadata = {**guest.metadata, "instanceha:restart_priority": "1000"}
    if sim.dice.random() < 0.5:
        sim.nova.groups += (
            ServerGroup("soft", "soft-anti-affinity", frozenset(guest.id for guest in eager)),
        )


def _divide(sim: Simulation, dice: random.Random) -> None:
    """Into two cells, or into two zones, one of which may have a spare. No guest can cross to the other."""
    machines, draw = list(sim.machines.values()), dice.random()
    if len(machines) < 4 or draw > 0.3:
        return
    for number, machine in enumerate(machines):
        if draw < 0.18:
            machine.cell = f"cell{number % 2 + 1}"
        else:
            machine.zone = ("east", "west")[number % 2]
    for zone in sorted({machine.zone for machine in machines} - {""}):
        members = frozenset(machine.name for machine in machines if machine.zone == zone)
        sim.nova.aggregates += (Aggregate(zone, members, {"availability_zone": zone}),)
    if dice.random() < 0.5:
        spare = dice.choice(machines)
        spare.is_being_worked_on = False
        sim.nova.set_service(spare.name, down=False, disabled=True, reason=sim.policy.spare_reason)
