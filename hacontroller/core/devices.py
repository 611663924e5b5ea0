"""The periodic check that each fence device answers, and that it is its host's own."""

import math

from hacontroller.core.calls import Probe, Survey
from hacontroller.core.guards import power
from hacontroller.core.model.facts import Power
from hacontroller.core.model.policy import LEASE_SECONDS, REPORT_SLACK_SECONDS
from hacontroller.core.model.records import Host
from hacontroller.core.model.states import HostState
from hacontroller.core.world import Step, Steps, Wait, World

NO_DEVICE = Wait("it has no fence device, so it cannot be fenced; add it to the devices file", alert=True)
_NO_PROBE_ANSWERS = Wait("none of its probes answers, so a partition would look like its death", alert=True)
_LEAST_SECONDS_APART = 1  # each check starts a process, so a large cloud takes longer over a round
_TURN_SECONDS = 5  # a host whose turn is missed for this long waits for its next
_OFF_STANDS_SECONDS = 120
_PROBE_AGAIN_SECONDS = 60


def check_in_turn(world: World) -> Steps:
    """Turns follow each other evenly, and by the clock, so a new leader carries on with the same round."""
    view = world.view
    if not view.in_turn:
        return
    apart = _round_seconds(world) / len(view.in_turn)
    first = math.ceil(max(world.now - _TURN_SECONDS, view.since) / apart)
    turns = range(first, math.floor(world.now / apart) + 1)[-len(view.in_turn) :]
    for turn in turns:
        host = world.records.hosts.get(view.in_turn[turn % len(view.in_turn)])
        device = host and view.device_of(host.name)
        if host and device and host.state is HostState.UP and host.name in view.beating:
            yield from _ask(world, Survey(host.name, device), since=turn * apart)
            yield from world.ask(Probe(host.name, device), math.inf, since=turn * apart)


def prove(world: World, host: Host) -> Steps:
    """A new device is checked at once, and one that gave no good answer is asked again with back-off."""
    device = world.view.device_of(host.name)
    if device is None:
        return
    since = world.view.beating_since[host.name]
    if world.view.levels_of(host.name) != host.proven_levels:
        yield from _ask(world, Survey(host.name, device), since)
        yield from world.ask(Probe(host.name, device), math.inf, since)
    elif world.view.calls.fell_short(Survey, host.name):
        yield from _ask(world, Survey(host.name, device), since=0)
    if host.name in world.view.unanswering_since:
        every = 2 if host.probes_proven else _PROBE_AGAIN_SECONDS
        yield from world.ask(Probe(host.name, device), every, since)


def _round_seconds(world: World) -> float:
    return max(world.policy.device_check_seconds, len(world.view.in_turn) * _LEAST_SECONDS_APART)


def _ask(world: World, call: Survey, since: float) -> Steps:
    """A reading of "off" is left to stand until Nova can show whether the host outlived it."""
    answer = world.view.calls.answer(Survey, call.subject, since)
    if not answer or all(reading.power is not Power.OFF for reading in answer.value):
        yield from world.ask(call, math.inf, since)
    elif world.now - answer.answered_at > _OFF_STANDS_SECONDS:
        yield Step(call=call)


def findings(world: World, host: Host) -> dict[str, object]:
    """The changes to what a live host's record says of its devices and probes."""
    view = world.view
    proven, wrong = set(host.proven_levels), set(host.wrong_levels)
    if answer := view.calls.answer(Survey, host.name, view.beating_since[host.name]):
        # A key outlives its host by a lease, so "off" is wrong only if the host reported afterwards.
        outlived = view.reports.heard_after(host.name, answer.answered_at + REPORT_SLACK_SECONDS)
        on = {reading.level for reading in answer.value if reading.power is Power.ON}
        off = {reading.level for reading in answer.value if reading.power is Power.OFF and outlived}
        proven, wrong = (proven | on) - off, (wrong | off) - on
    levels = view.levels_of(host.name)
    found: dict[str, object] = {
        "proven_levels": tuple(level for level in levels if level in proven),
        "wrong_levels": tuple(level for level in levels if level in wrong),
        "probes_proven": probes_are_proven(world, host),
    }
    return {name: value for name, value in found.items() if value != getattr(host, name)}


def probes_are_proven(world: World, host: Host) -> bool:
    """Whether their silence would mean anything."""
    probed = world.view.calls.answer(Probe, host.name, world.view.since)
    if probed and probed.value.answer:
        return True
    return host.probes_proven and not _outlived_its_probes(world, host.name)


def _outlived_its_probes(world: World, name: str) -> bool:
    view = world.view
    since = view.unanswering_since.get(name)
    if since is None or since < view.beating_since.get(name, view.missing_since.get(name, 0)):
        return False
    if not view.calls.answer(Probe, name, since + LEASE_SECONDS):  # one round may be dropped
        return False
    beats = name in view.beating and world.now - since > 3 * LEASE_SECONDS
    return beats or view.reports.heard_after(name, since + REPORT_SLACK_SECONDS)


def trouble(world: World, host: Host) -> Wait | None:
    if world.view.device_of(host.name) is None:
        return NO_DEVICE
    answer = world.view.calls.answer(Survey, host.name)
    for reading in answer.value if answer else ():
        if reading.power is Power.UNKNOWN:
            return Wait(f"its fence device does not answer: {reading.detail}", alert=True)
    if wrong := power.device_is_wrong(host):
        return wrong
    return _NO_PROBE_ANSWERS if _outlived_its_probes(world, host.name) else None
