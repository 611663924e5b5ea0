"""The fault search: a seed draws a cloud and a schedule of faults, and the referee watches."""

import random
from dataclasses import dataclass, replace
from functools import partial

from hacontroller.core.model.policy import Readmit
from hacontroller.sim import clouds
from hacontroller.sim.faults import backlog, devices, hosts, operators, reboots
from hacontroller.sim.faults.catalogue import FAULTS, FAULTS_OF_MEMORY, THEMES, WATCHED_THEMES
from hacontroller.sim.faults.plots import script
from hacontroller.sim.faults.plots.catalogue import PLAYED_ALONE, PLOTS
from hacontroller.sim.faults.plots.script import Plot
from hacontroller.sim.faults.saboteur import Fault, Saboteur
from hacontroller.sim.machines import Bmc, Trouble
from hacontroller.sim.oddities import OddFact
from hacontroller.sim.referee import BrokenPromise
from hacontroller.sim.rules.bounds import BoundRules
from hacontroller.sim.rules.crashes import CrashRules
from hacontroller.sim.rules.hosts import HostRules
from hacontroller.sim.rules.maintenance import MaintenanceRules
from hacontroller.sim.rules.placement import PlacementRules
from hacontroller.sim.rules.silence import SilenceRules
from hacontroller.sim.rules.storage import StorageRules
from hacontroller.sim.settling import settle, settle_guests
from hacontroller.sim.simulation import Simulation

_SEEDS_PER_PLOT = 5
_SEEDS_PER_BOOKING = 7  # of a host, for maintenance that may expire and disable its service
_SEEDS_PER_WATCHED_CLOUD = (
    3  # whose agents watch their guests and storage, and which may have storage fencing
)
# Each of these costs as much as many ordinary runs, so they are rare, and come at a steady rate.
_SEEDS_PER_RUN_OF_HOURS = 1000
_SEEDS_PER_RUN_OF_DAYS = 50_000
_SEEDS_PER_CROWD = 2000
_SEEDS_PER_BACKLOG = 10_000  # a crowd that cannot move for tens of minutes, while its records grow
_COARSE_TICK_SECONDS = 2.5  # any longer would be a gap in the leader's view
_LONGEST_WAIT_SECONDS = 400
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
    sim = clouds.draw_plain_cloud(seed) if plot or _has_backlog(seed) else clouds.draw_cloud(seed)
    clouds.draw_how_requests_end(sim)
    sim.referee.planted_bugs = OddFact
    silence = SilenceRules(sim)
    for rules in (BoundRules, HostRules, PlacementRules):
        rules(sim)
    try:
        if plot:
            _play_plot(sim, plot)
        else:
            _play_at_random(sim, seed, silence)
    except BrokenPromise as broken:
        return Run(seed, sim, str(broken))
    return Run(seed, sim, None)


def plot_of(seed: int) -> Plot | None:
    """The plots take turns, so that a short search plays every one."""
    turn, rest = divmod(seed, _SEEDS_PER_PLOT)
    return PLOTS[turn % len(PLOTS)] if rest == _SEEDS_PER_PLOT - 1 else None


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


def _play_at_random(sim: Simulation, seed: int, silence: SilenceRules) -> None:
    saboteur = Saboteur(sim)
    if sim.operator_clock_error:
        sim.say(f"operators' clocks are out by {sim.operator_clock_error:+} s")
    has_backlog = _has_backlog(seed)
    is_crowded = has_backlog or seed % _SEEDS_PER_CROWD == _SEEDS_PER_CROWD // 2 + 1
    clouds.boot_guests(sim, saboteur, crowd=sim.dice.randint(70, 140) if is_crowded else 0)
    clouds.draw_an_unconfirmed_resize(sim, random.Random(f"resize {seed}"))
    clouds.draw_a_failed_resize(sim, random.Random(f"failed resize {seed}"))
    if is_watched := seed % _SEEDS_PER_WATCHED_CLOUD == 0:
        clouds.watch(sim)
        CrashRules(sim)
        StorageRules(sim)
    if has_backlog:
        clouds.prepare_for_a_backlog(sim)
    hours = _hours_of(sim, seed)
    if hours and sim.dice.random() < 0.7:  # or the host is soon back, and nothing is left to wait
        sim.policy = replace(sim.policy, readmit_mode=Readmit.MANUAL)
    _start_controllers(saboteur)
    warm_up = _misconfigure(sim, saboteur)
    sim.tick_seconds = 2  # nothing races the controllers yet
    sim.run(warm_up or sim.dice.uniform(5, 25))
    sim.tick_seconds = 1
    # What was learnt of a wrong set-up, or of a queue that cannot be read, is lost with etcd's data.
    may_forget = not warm_up and (sim.can_recall or sim.policy.readmit_mode is Readmit.MANUAL)
    kinds = _draw_kinds(saboteur, FAULTS + FAULTS_OF_MEMORY if may_forget else FAULTS, is_long=bool(hours))
    has_second_act = bool(hours) or sim.dice.random() < 0.12
    saboteur.stretch = 40 * hours if hours else 2 if has_second_act else 1
    if is_watched:
        kinds = _add_a_watched_theme(saboteur, kinds)
    if has_backlog:
        backlog.build_up(saboteur, seconds=sim.dice.uniform(1200, 2100))
    _schedule_faults(saboteur, kinds)
    if seed % _SEEDS_PER_BOOKING == 2:
        MaintenanceRules(sim)
        operators.technician_books_a_host(saboteur, random.Random(f"maintenance {seed}"))
    if has_second_act:
        _run_to_the_second_act(saboteur, seconds=3600 * hours * 0.8 or sim.dice.uniform(70, 130))
        _schedule_faults(saboteur, kinds)
    _run_out_the_faults(saboteur)
    sim.run(1)
    # Nobody comes to help a guest of which no alert tells.
    sim.run_until(lambda: not silence.quiet_since, _LONGEST_WAIT_SECONDS, every=2)
    if sim.dice.random() < (0.15 if sim.can_recall else 0.6) and not sim.referee.records_were_lost:
        _power_on_by_hand(sim)
    settle(sim)


def _has_backlog(seed: int) -> bool:
    return seed % _SEEDS_PER_BACKLOG == _SEEDS_PER_BACKLOG // 2 + 2


def _hours_of(sim: Simulation, seed: int) -> float:
    if seed % _SEEDS_PER_RUN_OF_DAYS == _SEEDS_PER_RUN_OF_DAYS // 2:
        return sim.dice.uniform(48, 72)
    return sim.dice.uniform(3, 6) if seed % _SEEDS_PER_RUN_OF_HOURS == _SEEDS_PER_RUN_OF_HOURS // 2 else 0


def _draw_kinds(saboteur: Saboteur, faults: list[Fault], is_long: bool) -> list[Fault]:
    """Each run uses a few kinds of fault, which then meet far more often than if all were in play."""
    dice = saboteur.dice
    if dice.random() < 0.4 and not is_long:
        return dice.sample(faults, dice.randint(1, 6))
    name = dice.choice(
        ("placement", "placement", "reads", dice.choice(list(THEMES))) if is_long else list(THEMES)
    )
    saboteur.sim.say(f"the theme: {name}")
    return dice.sample(THEMES[name], dice.randint(2, 5)) + dice.sample(faults, dice.choice((0, 0, 1, 2)))


def _add_a_watched_theme(saboteur: Saboteur, kinds: list[Fault]) -> list[Fault]:
    """Its first fault comes for certain, and may come before the victim fails in the usual way."""
    dice, name = saboteur.dice, saboteur.dice.choice(list(WATCHED_THEMES))
    saboteur.sim.say(f"the agents watch, and the theme is also: {name}")
    opening, *others = WATCHED_THEMES[name]
    opening(saboteur)
    saboteur.opens_late = name != "storage fencing" and dice.random() < 0.7
    return dice.sample(kinds, min(len(kinds), dice.randint(0, 3))) + dice.sample(others, dice.randint(1, 4))


def _run_to_the_second_act(saboteur: Saboteur, seconds: float) -> None:
    """Faults of the first may still last, and what the leader learnt in it has grown old."""
    sim = saboteur.sim
    sim.run(min(seconds, 150))
    if seconds > 150:
        sim.tick_seconds = _COARSE_TICK_SECONDS
        sim.run(seconds - 150)
        sim.tick_seconds = 1
    saboteur.stretch = 1


def _start_controllers(saboteur: Saboteur) -> None:
    for number in range(saboteur.dice.choice((1, 1, 2, 3))):
        saboteur.start_controller(f"ha{number + 1}")


def _run_out_the_faults(saboteur: Saboteur) -> None:
    sim = saboteur.sim
    while sim.timeline.now <= saboteur.last_fault_ends:
        sim.run(min(saboteur.last_fault_ends - sim.timeline.now + 0.1, 100))
        sim.tick_seconds = 2  # by now the faults are only wearing off
    for process in sim.controllers.values():
        process.crash_at_step, process.freeze_in_next = None, {}
    for machine in sim.machines.values():
        machine.flicker.is_armed = False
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
        machine.capacity += sim.dice.random() < 0.5


def _misconfigure(sim: Simulation, saboteur: Saboteur) -> float:
    """Returns how long a controller is given to find that out, or 0 if nothing is wrong."""
    draw = sim.dice.random()
    if draw < 0.03:
        saboteur.victim.bmc = Bmc.ANOTHER_MACHINES
    elif draw < 0.06:
        sim.nova.report_interval = 25
    elif draw < 0.08:
        for machine in sim.machines.values():
            machine.has_probe = True
        hosts.host_suffers(saboteur, Trouble.PROBES_FAIL, hosts.likeliest_destination(saboteur), least=130)
        return 80
    elif draw < 0.12:
        devices.wrong_bmc_answers_at_last(saboteur, sim.dice.uniform(25, 90))
        return 25
    return 150 if draw < 0.06 else 0


def _schedule_faults(saboteur: Saboteur, kinds: list[Fault]) -> None:
    dice, victim = saboteur.dice, saboteur.victim
    openings = (
        partial(hosts.host_goes_off, saboteur, victim),
        partial(hosts.host_hangs, saboteur, victim),
        partial(hosts.host_suffers, saboteur, Trouble.CUT_OFF, victim, least=15),
        partial(hosts.host_suffers, saboteur, Trouble.AGENT_DEAD, victim, least=30),
        partial(reboots.host_resets, saboteur, victim),
        partial(reboots.host_reboots_cleanly, saboteur, victim),
    )
    opens_at = dice.choice((0, 0, 5, 5, 25, 45)) + 100 * saboteur.opens_late
    for kind in kinds:
        if dice.random() < 0.4:  # so that it is in place, or lies in wait, when the host fails
            saboteur.later(dice.uniform(0, opens_at / 3 + 4), partial(kind, saboteur))
    if len(saboteur.sim.nova.groups) and dice.random() < 0.5:
        saboteur.later(opens_at, partial(hosts.host_goes_off, saboteur))
    if dice.random() < 0.2:
        dice.choice((hosts.destination_is_dead_already, hosts.destinations_fall_like_dominoes))(saboteur)
    saboteur.later(opens_at, dice.choices(openings, weights=(10, 6, 4, 4, 2, 1))[0])
    if dice.random() < 0.25:
        operators.operator_is_impatient(saboteur)
    span = opens_at + dice.choice((12, 30, 60))
    _scatter(saboteur, kinds, count=dice.randint(1, 8), span=span)
    time_for_ambushes = max(span, opens_at + dice.choice((45, 45, 90)))
    saboteur.later(time_for_ambushes, lambda: None)


def _scatter(saboteur: Saboteur, kinds: list[Fault], count: int, span: float) -> None:
    dice = saboteur.dice
    for _ in range(count):
        if dice.random() < 0.5:
            saboteur.later(dice.uniform(0, span), partial(dice.choice(kinds), saboteur))
        else:
            saboteur.ambush(dice.choice(_MOMENTS), dice.choice(kinds))
