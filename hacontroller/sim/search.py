"""The fault search: a seed draws a cloud and a schedule of faults, and the referee watches."""

import random
from dataclasses import dataclass, replace
from functools import partial

from hacontroller.core.model.facts import Aggregate, ServerGroup
from hacontroller.core.model.policy import Policy, Readmit, Storage
from hacontroller.sim.faults import hosts, services
from hacontroller.sim.faults.catalogue import FAULTS, FAULTS_OF_MEMORY
from hacontroller.sim.faults.plots import script
from hacontroller.sim.faults.plots.catalogue import PLAYED_ALONE, PLOTS
from hacontroller.sim.faults.plots.script import Plot
from hacontroller.sim.faults.saboteur import Fault, Saboteur
from hacontroller.sim.machines import Bmc, Trouble
from hacontroller.sim.referee import BrokenPromise
from hacontroller.sim.settling import settle, settle_guests
from hacontroller.sim.simulation import Simulation

_SEEDS_PER_PLOT = 5
_METADATA: tuple[dict[str, str], ...] = ({}, {"HA_Enabled": "False"}, {"instanceha:restart_priority": "5"})
_MOMENTS = (
    "suspect",
    "fencing",
    "fenced",
    "pending",
    "held",
    "sent",
    "sent",
    "rebuilding",
    "stalled",
    "waiting",
    "returning",
    "returning",
    "staying",
    "quarantined",
    "done",
)


@dataclass(frozen=True)
class Run:
    seed: int
    sim: Simulation
    broken: str | None


def run_seed(seed: int) -> Run:
    plot = plot_of(seed)
    sim = _draw_plain_cloud(seed) if plot else _draw_cloud(seed)
    try:
        _play_plot(sim, plot) if plot else _play_at_random(sim)
    except BrokenPromise as broken:
        return Run(seed, sim, str(broken))
    return Run(seed, sim, None)


def plot_of(seed: int) -> Plot | None:
    """The plots take turns, so that a short search plays every one."""
    turn, rest = divmod(seed, _SEEDS_PER_PLOT)
    return PLOTS[turn % len(PLOTS)] if rest == _SEEDS_PER_PLOT - 1 else None


def _draw_policy(dice: random.Random) -> Policy:
    return Policy(
        ephemeral_storage=dice.choices(list(Storage), weights=(8, 1, 1))[0],
        max_in_flight=dice.choice((1, 2, 32)),
        max_attempts=dice.choice((1, 2, 5, 5)),
        rebuild_timeout=dice.choice((30, 60)),
        keep_days=dice.choice((30, 0.001)),
        storm_min_hosts=dice.choice((2, 2, 4)),
        kdump_wait_seconds=dice.choice((0, 0, 20)),
        readmit_mode=dice.choices(list(Readmit), weights=(5, 1))[0],
        settle_seconds=dice.choice((0, 15)),
        return_timeout=dice.choice((100, 400)),
        quarantine_seconds=dice.choice((0, 86400)),
    )


def _draw_plain_cloud(seed: int) -> Simulation:
    """One in which nothing stands in a plot's way."""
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


def _draw_cloud(seed: int) -> Simulation:
    dice = random.Random(f"cloud {seed}")
    policy = _draw_policy(dice)
    sim = Simulation(dice.randint(3, 6), policy, seed, tick_seconds=1)
    sim.can_recall = dice.random() < 0.6
    sim.nova.connections_linger = dice.choice((0, 0, 45))
    tight, probed, resuming = (dice.random() < share for share in (0.3, 0.2, 0.3))
    for machine in sim.machines.values():
        machine.room = dice.choice((0, 1, 2)) if tight else 12
        machine.has_probe, machine.resumes_guests = probed, resuming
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
    return sim


def _play_plot(sim: Simulation, plot: Plot) -> None:
    saboteur = Saboteur(sim)
    sim.say(f"the plot: {plot.__name__.replace('_', ' ')}")
    sim.boot(saboteur.victim.name, sim.dice.randint(2, 4))
    script.play(saboteur, plot(saboteur))
    _start_controllers(saboteur)
    if plot not in PLAYED_ALONE and sim.dice.random() < 0.5:
        sim.run(script.WARM_UP)
        _scatter(saboteur, sim.dice.sample(FAULTS, 2), count=sim.dice.randint(1, 4), span=60)
    _run_out_the_faults(saboteur)
    settle(sim)


def _play_at_random(sim: Simulation) -> None:
    saboteur = Saboteur(sim)
    _boot_guests(sim, saboteur)
    _start_controllers(saboteur)
    misconfigured = _misconfigure(sim, saboteur)
    sim.run(150 if misconfigured else sim.dice.uniform(4, 25))
    # What was learnt of a wrong set-up, or of a queue that cannot be read, is lost with etcd's data.
    may_forget = not misconfigured and (sim.can_recall or sim.policy.readmit_mode is Readmit.MANUAL)
    _schedule_faults(saboteur, FAULTS + FAULTS_OF_MEMORY if may_forget else FAULTS)
    _run_out_the_faults(saboteur)
    if sim.dice.random() < (0.15 if sim.can_recall else 0.6) and not sim.referee.records_were_lost:
        _power_on_by_hand(sim)
    settle(sim)


def _start_controllers(saboteur: Saboteur) -> None:
    for number in range(saboteur.dice.choice((1, 1, 2, 3))):
        saboteur.start_controller(f"ha{number + 1}")


def _run_out_the_faults(saboteur: Saboteur) -> None:
    sim = saboteur.sim
    while sim.timeline.now <= saboteur.last_fault_ends:
        sim.run(saboteur.last_fault_ends - sim.timeline.now + 0.1)
    for process in sim.controllers.values():
        process.crash_at_step, process.freeze_in_next = None, {}
    sim.referee.ambushes.clear()
    sim.say("the faults are over")
    sim.tick_seconds = 2  # nothing races the controllers any more


def _power_on_by_hand(sim: Simulation) -> None:
    """Whatever their queues hold, while the controllers are fit to deal with it."""
    settle_guests(sim, seconds=60)
    if any(
        sum(request["queued"] for request in record.get("abandoned", ())) > 1
        for record in sim.referee.stored.values()
    ):
        sim.referee.was_overruled = sim.dice.random() < 0.5 and sim.operator.pause()
    for machine in sim.machines.values():
        recorded = sim.referee.stored.get(f"hosts/{machine.name}", {})
        incident = sim.referee.stored.get(f"incidents/{recorded.get('incident')}", {})
        if (
            recorded.get("state") == "fenced"
            and incident.get("state") != "cancelled"
            and sim.dice.random() < 0.7
        ):
            sim.say(f"{machine.name} is powered on by hand")
            machine.power_on()
    sim.run(sim.dice.uniform(0, 40) + 30 * sim.referee.was_overruled)
    for machine in sim.machines.values():
        machine.room += sim.dice.random() < 0.5


def _boot_guests(sim: Simulation, saboteur: Saboteur) -> None:
    dice = sim.dice
    others = [name for name in sim.machines if name != saboteur.victim.name]
    for host in [saboteur.victim.name] * dice.randint(1, 4) + dice.sample(others, dice.randint(0, 2)):
        state = dice.choices(("active", "stopped", "error", "paused"), weights=(20, 6, 1, 1))[0]
        (guest,) = sim.boot(host, 1, state, volume=dice.random() < 0.2)
        if state == "active" and host == saboteur.victim.name and dice.random() < 0.05:
            services.live_migration_is_under_way(sim, guest, dice.choice(others))
        guest.metadata = dice.choices(_METADATA, weights=(16, 2, 2))[0]
        if dice.random() < 0.04:
            guest.refusal = (400, "Operation 'evacuate' not supported for vTPM-enabled instance")
    for name, free in sim.nova.free_places().items():
        sim.machines[name].room -= min(free, 0)
    apart = {guest.host: guest.id for guest in sim.nova.guests.values()}
    if dice.random() < 0.3:
        policy = dice.choices(("anti-affinity", "affinity"), weights=(9, 1))[0]
        sim.nova.groups = (ServerGroup("group", policy, frozenset(apart.values())),)


def _misconfigure(sim: Simulation, saboteur: Saboteur) -> bool:
    draw = sim.dice.random()
    if draw < 0.03:
        saboteur.victim.bmc = Bmc.ANOTHER_MACHINES
    elif draw < 0.06:
        sim.nova.report_interval = 25
    return draw < 0.06


def _schedule_faults(saboteur: Saboteur, faults: list[Fault]) -> None:
    """Each run uses a few kinds of fault, which then meet far more often than if all were in play."""
    dice, victim = saboteur.dice, saboteur.victim
    openings = (
        partial(hosts.host_goes_off, saboteur, victim),
        partial(hosts.host_hangs, saboteur, victim),
        partial(hosts.host_suffers, saboteur, Trouble.CUT_OFF, victim, least=15),
        partial(hosts.host_suffers, saboteur, Trouble.AGENT_DEAD, victim, least=30),
    )
    opens_at = dice.choice((0, 5, 25))
    if len(saboteur.sim.nova.groups) and dice.random() < 0.5:
        saboteur.later(opens_at, partial(hosts.host_goes_off, saboteur))
    if dice.random() < 0.2:
        dice.choice((hosts.destination_is_dead_already, hosts.destinations_fall_like_dominoes))(saboteur)
    saboteur.later(opens_at, dice.choices(openings, weights=(5, 3, 1, 2))[0])
    kinds = dice.sample(faults, dice.randint(1, 6))
    span = opens_at + dice.choice((12, 30, 60))
    _scatter(saboteur, kinds, count=dice.randint(1, 10), span=span)
    time_for_ambushes = max(span, opens_at + dice.choice((45, 45, 90)))
    saboteur.later(time_for_ambushes, lambda: None)


def _scatter(saboteur: Saboteur, kinds: list[Fault], count: int, span: float) -> None:
    dice = saboteur.dice
    for _ in range(count):
        if dice.random() < 0.5:
            saboteur.later(dice.uniform(0, span), partial(dice.choice(kinds), saboteur))
        else:
            saboteur.ambush(dice.choice(_MOMENTS), dice.choice(kinds))
