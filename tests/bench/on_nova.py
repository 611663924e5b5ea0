"""The benchmarks on real Nova, at default settings. A wrong outcome raises, and a time never does."""

import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import parse_qs

import psutil

from tests.bench import phases
from tests.bench.figures import Figure
from tests.lab import scenes
from tests.lab.deployment import FENCE_DEFAULTS, Deployment
from tests.lab.pacemaker import ARRANGEMENTS, fencing_compute1
from tests.pacemaker.cluster import run as run_command
from tests.support.waiting import wait_for

GUESTS = 40
REAL_GUESTS = BARE_THREADS = 8
IDLE_SECONDS = 120
MIB = 2**20


@dataclass(frozen=True)
class Scene:
    guests: int
    places_on_compute2: int | None = None
    fields: dict = field(default_factory=dict)

    def set_up(self, lab):
        if self.places_on_compute2:
            lab.set("compute2", vcpus=self.places_on_compute2)
        return lab.boot("compute1", self.guests, **self.fields)


def forty_guests(lab, runs):
    return _in_pairs(lab, runs, Scene(GUESTS), ratio=1.05, calls=2.5)


def nearly_full(lab, runs):
    return _in_pairs(lab, runs, Scene(GUESTS, places_on_compute2=3), ratio=1.10, calls=3)


def real_guests(lab, runs):
    """A guest runs once it writes to its disk."""
    return _in_pairs(lab, runs, Scene(REAL_GUESTS, fields={"disks": "ephemeral"}), ratio=1.05, calls=None)


def _in_pairs(lab, runs, scene, ratio, calls):
    """The sides take turns to go first, since the lab's speed drifts."""
    for run in range(runs):
        if run % 2:
            bare = _bare_calls(lab, scene)
        ours = yield from _our_recovery(lab, scene, calls)
        if not run % 2:
            bare = _bare_calls(lab, scene)
        yield Figure(f"Bare calls from {BARE_THREADS} threads, timed alike", bare, "s")
        yield Figure("Our rebuild time over theirs", ours / bare, "x", ratio)


def latencies(lab, runs):
    """Of a Nova that does nothing else, for the simulated cloud. The guests go one at a time."""
    with _deployed(lab) as deployment:
        deployment.configure(recovery={"max_in_flight": 1})
        guests = scenes.watched_guests(deployment, GUESTS // 2)
        failed_at = time.time()
        lab.host("compute1").power_off()
        calls = _our_calls(lab, failed_at, _finish(deployment, guests, ["compute1"]))
        yield from sorted((Figure(_kind(call), 1000 * call["seconds"], "ms") for call in calls), key=str)


def silent_host(lab, runs):
    for tuning in ({}, {"power_wait": 0}) * runs:
        with _deployed(lab) as deployment:
            deployment.write_devices(defaults=FENCE_DEFAULTS | tuning)
            guests = scenes.watched_guests(deployment, 4)
            failed_at = time.time()
            lab.host("compute1").crash()
            _finish(deployment, guests, ["compute1"])
            title = f"Host goes silent{', power_wait 0' if tuning else ''}"
            for figure in _first_call("to the first call", deployment, failed_at, 20):
                yield replace(figure, name=f"{title}: {figure.name}")


def dead_destination(lab, runs):
    for _ in range(runs):
        with _deployed(lab) as deployment:
            guests, controller = scenes.watched_guests(deployment, 12), deployment.controllers["ha1"]
            scenes.hold_rebuilds_on(lab, "compute2")
            lab.host("compute1").power_off()
            scenes.wait_for_rebuilds_on(lab, "compute2", len(guests))
            lab.host("compute2").power_off()
            _finish(deployment, guests, ["compute1", "compute2"], calls_each=2)
            name = lab.host("compute2").name
            off_at = next(x.at for x in controller.lines() if (x.subject, x.new_state) == (name, "fenced"))
            again_at = lab.evacuate_calls()[len(guests)].at
            yield Figure("Destination confirmed off, to the new call", again_at - off_at, "s", 2)


def pacemaker(lab, runs):
    for arrangement in ARRANGEMENTS * runs:
        with (
            _deployed(lab) as deployment,
            TemporaryDirectory() as folder,
            fencing_compute1(deployment, Path(folder), arrangement),
        ):
            guests = scenes.watched_guests(deployment, 4)
            ordered_at = time.time()
            run_command("stonith_admin", "--fence", "compute1")
            _finish(deployment, guests, ["compute1"])
            called_at, off_at = lab.evacuate_calls()[0].at, lab.events("power-off")[0].at
            yield Figure(f"Fence ordered, {arrangement}: to the power-off", off_at - ordered_at, "s")
            yield Figure(f"Fence ordered, {arrangement}: to the first call", called_at - ordered_at, "s", 8)


def idle(lab, runs):
    with _deployed(lab) as deployment:
        scenes.watched_guests(deployment, 4)
        time.sleep(15)  # for the first check of each device
        controller = _process(lab, "controller-ha1")
        agent = _process(lab, "compute1@agent")
        for _ in range(runs):
            began, worked = time.time(), _cpu_seconds(agent)
            time.sleep(IDLE_SECONDS)
            share = 100 * (_cpu_seconds(agent) - worked) / (time.time() - began)
            calls = _our_calls(lab, began, began + IDLE_SECONDS)
            yield Figure("Calls to Nova while idle", len(calls) * 60 / IDLE_SECONDS, "a minute", 3)
            yield Figure("Controller's resident memory, idle", controller.memory_info().rss / MIB, "MiB", 65)
            yield Figure("Agent's resident memory", agent.memory_info().rss / MIB, "MiB", 42)
            yield Figure("Agent's CPU", share, "% of core", 0.5)


CASES = {
    case.__name__: case
    for case in (forty_guests, nearly_full, latencies, silent_host, dead_destination, pacemaker, idle)
}
REAL_CASES = {"real_guests": real_guests}


def _our_recovery(lab, scene, most_calls):
    with _deployed(lab) as deployment:
        deployment.launch("ha1")
        guests = scene.set_up(lab)
        deployment.wait_until_watching()
        failed_at = time.time()
        lab.host("compute1").power_off()
        done_at = _finish(deployment, guests, ["compute1"])
        yield from _first_call("Host goes off, to the first call", deployment, failed_at, 7)
        seconds = _rebuild_seconds(lab)
        yield Figure(f"  rebuild of {scene.guests} guests, to the last one running", seconds, "s")
        calls = _our_calls(lab, failed_at, done_at)
        yield Figure("Calls to Nova and Placement", len(calls) / scene.guests, "a guest", most_calls)
        for kind, count in Counter(map(_kind, calls)).most_common():
            yield Figure(f"  {kind}", count, "calls")
        resident = _process(lab, "controller-ha1").memory_info().rss / MIB
        yield Figure("Controller's resident memory, after the recovery", resident, "MiB", 100)
        return seconds


def _kind(call):
    path = re.sub(r"(req-)?[0-9a-f-]{32,36}", "ID", call["path"]).removeprefix("/v2.1")
    filters = sorted({"host", "changes-since", "source_compute"} & parse_qs(call["query"]).keys())
    return " ".join([call["method"], path, *filters])


def _bare_calls(lab, scene):
    """The same requests as ours, with nothing looked at before or after."""

    def evacuate(guest):
        body = {"evacuate": {"onSharedStorage": True}}
        lab.api.compute("POST", f"/servers/{guest}/action", body, version="2.13")

    lab.reset()
    guests = scene.set_up(lab)
    lab.host("compute1").power_off()
    time.sleep(7)  # as long as it takes us to begin
    lab.set_service("compute1", forced_down=True, status="disabled")
    with ThreadPoolExecutor(BARE_THREADS) as pool:
        list(pool.map(evacuate, guests))
    _wait_for_landings(lab, guests, ["compute1"])
    return _rebuild_seconds(lab)


@contextmanager
def _deployed(lab):
    lab.reset()
    with Deployment(lab) as deployment:
        yield deployment


def _wait_for_landings(lab, guests, dead):
    wait_for("every guest to start again", lambda: scenes.has_landed(lab, guests, dead), 240, every=1)


def _finish(deployment, guests, dead, calls_each=1):
    """Returns when the first host's incident was closed. Until then it takes no processor from Nova."""

    def is_closed(line):
        return line.subject.endswith("-compute1") and line.new_state == "done"

    lab = deployment.lab
    _wait_for_landings(lab, guests, dead)
    closed = deployment.controllers["ha1"].wait_for_line("the incident to close", is_closed)
    assert lab.calls_per_guest() == Counter(dict.fromkeys(guests, calls_each))
    assert lab.faults() == []
    return closed.at


def _first_call(name, deployment, failed_at, target):
    lab, lines = deployment.lab, deployment.controllers["ha1"].lines()
    called_at = lab.evacuate_calls()[0].at
    yield Figure(name, called_at - failed_at, "s", target)
    yield from phases.up_to_the_first_call(lines, lab.host("compute1").name, failed_at, called_at)


def _rebuild_seconds(lab):
    return lab.events("guest-start")[-1].at - lab.evacuate_calls()[0].at


def _our_calls(lab, start, end):
    calls = [line for line in lab.records.calls_by("hacontroller") if start <= line["at"] < end]
    assert calls, "the access logs show no call of ours, so they were misread"
    return calls


def _process(lab, name):
    return psutil.Process(lab.processes.pid(name))


def _cpu_seconds(process):
    return sum(process.cpu_times()[:2])
