"""When a recovered guest began to run, for the reports. No decision reads it.

We may look seconds after the event, so Nova's own time is taken where it fits what our clock saw.
"""

from dataclasses import replace

from hacontroller.core.model.evacuation import Evacuation, Run
from hacontroller.core.model.facts import Guest
from hacontroller.core.model.records import Moment
from hacontroller.core.world import World


def after_rebuild(world: World, evacuation: Evacuation, guest: Guest) -> Evacuation:
    if guest.vm_state != "active":
        return evacuation
    attempt = evacuation.requests.attempt
    if attempt and not attempt.lands_running:  # it was started after it had landed
        return after_start(world, evacuation, guest, attempt.at)
    return _with_run(evacuation, _moment(world, guest.launched_at, attempt.at if attempt else world.now))


def after_start(world: World, evacuation: Evacuation, guest: Guest, asked_at: float) -> Evacuation:
    """Nova has no time for a guest that its host resumed by itself."""
    return _with_run(evacuation, _moment(world, guest.updated_at, asked_at))


def cut_short(evacuation: Evacuation, at: Moment) -> Evacuation:
    runs = evacuation.runs
    is_running = runs and runs[-1].ended is None
    return replace(evacuation, runs=(*runs[:-1], replace(runs[-1], ended=at))) if is_running else evacuation


def _moment(world: World, by_nova: float | None, earliest: float) -> Moment:
    """Nova's database drops the fraction of a second."""
    if by_nova is None or not earliest - 1 <= by_nova <= world.now + 1:
        return Moment(world.now, is_rough=True)
    return Moment(min(max(by_nova + 0.5, earliest), world.now))


def _with_run(evacuation: Evacuation, began: Moment) -> Evacuation:
    return replace(evacuation, runs=(*evacuation.runs, Run(began)))
