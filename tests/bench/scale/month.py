"""Weeks of failures in one controller's life, on the virtual clock and under the referee."""

import gc
import sys
from types import FunctionType, ModuleType

from hacontroller.core.model.policy import Policy, Storage
from hacontroller.sim.machines import Trouble
from hacontroller.sim.simulation import Simulation
from tests.bench.figures import Figure

DAYS, KEEP_DAYS, FAILURES_A_DAY = 40, 7, 3
_HOSTS, _GUESTS_A_HOST = 10, 20  # each host fails every 3.3 days, which is too seldom for quarantine
_DAY = 86400
_LEVEL = 1.1  # the most growth, over the second half, that counts as none
_UNITS = {"journal keys": "keys", "journal size": "KiB", "the controller's objects": "KiB"}


def month_of_failures(runs, days=DAYS):
    for seed in range(runs):
        sizes = dict(enumerate(_sizes_by_day(seed, days), 1))
        for what, unit in _UNITS.items():
            for day in sorted({1, days // 4 or 1, days // 2, days}):
                yield Figure(f"{days} days of failures: {what}, day {day}", sizes[day][what], unit)
            growth = sizes[days][what] / sizes[days // 2][what]
            yield Figure(f"{days} days of failures: {what}, growth", growth, "x", _LEVEL)


def _sizes_by_day(seed, days):
    sim = Simulation(_HOSTS, Policy(Storage.SHARED, keep_days=KEEP_DAYS), seed, tick_seconds=1)
    machines = list(sim.machines.values())
    for machine in machines:
        sim.boot(machine.name, _GUESTS_A_HOST)
    controller = sim.start_controller().controller
    # A gap would have it drop its copy of the journal, and any leak with it. To it, no time is skipped.
    controller.had_gap = lambda *_: controller.leadership is None
    for number in range(days * FAILURES_A_DAY):
        _skip_to(sim, number * _DAY / FAILURES_A_DAY)
        sim.run(60)
        _fail_and_come_back(sim, machines[number % _HOSTS], hangs=sim.dice.random() < 0.5)
        if (number + 1) % FAILURES_A_DAY == 0:
            entries = sim.etcd.data.entries
            stored = sum(len(key) + len(entry.value) for key, entry in entries.items())
            yield dict(zip(_UNITS, (len(entries), stored / 1024, _retained(controller) / 1024), strict=True))


def _fail_and_come_back(sim, machine, hangs):
    def is_(state):
        return lambda: sim.referee.stored[f"hosts/{machine.name}"]["state"] == state

    machine.suffer(Trouble.HUNG) if hangs else machine.power_off()
    if not (sim.run_until(is_("fenced"), every=1) and sim.run_until(is_("up"), 3600, every=1)):
        raise AssertionError("\n".join([f"{machine.name} did not come back", *sim.story()[-30:]]))
    running = sorted(guest for each in sim.machines.values() for guest in each.running)
    if running != sorted(sim.nova.guests):
        raise AssertionError(f"{len(running)} guests run, and there are {len(sim.nova.guests)}")
    sim.run(5)


def _skip_to(sim, moment):
    """Ticking through the quiet hours would take a hundred times as long as the failures do."""
    timeline, seconds = sim.timeline, max(0, int(moment - sim.timeline.now))
    timeline.now += seconds
    timeline._events[:] = [(at + seconds, *rest) for at, *rest in timeline._events]
    for service in sim.nova.services.values():
        service.reported_at += seconds
        service.updated_at += seconds
    sim.etcd.go_down()
    sim.etcd.come_back(leases_restart=True)
    del sim.etcd._snapshots[1:]  # it keeps a copy of the journal for each write


def _retained(root):
    """The bytes of all that can be reached from it, short of code and of the simulated world."""
    seen, waiting, total = set(), [root], 0
    while waiting:
        each = waiting.pop()
        is_code = isinstance(each, type | ModuleType | FunctionType)
        if id(each) in seen or is_code or type(each).__module__.startswith("hacontroller.sim"):
            continue
        seen.add(id(each))
        total += sys.getsizeof(each)
        waiting += gc.get_referents(each)
    return total
