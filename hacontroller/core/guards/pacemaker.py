"""Reasons not to believe Pacemaker that a host is off."""

from hacontroller.core.calls import Probe
from hacontroller.core.guards import power
from hacontroller.core.model.facts import Power
from hacontroller.core.model.records import Host
from hacontroller.core.world import Wait, World

_FRESH_SECONDS = 10


def pacemaker_may_be_wrong(world: World, host: Host, since: float) -> Wait | None:
    """A proven device is enough. Any other, like Pacemaker's bare word, needs both our signals gone."""
    if wait := power.device_is_wrong(host) or _probes_are_unread(world, host, since):
        return wait
    if world.view.levels_of(host.name):
        reading = world.view.power(host.name, since)
        fresh = reading and world.now - reading.answered_at <= _FRESH_SECONDS
        if not (reading and fresh and reading.value.power is Power.OFF):
            return Wait("Pacemaker has fenced it; waiting for its fence device to tell us so too")
        if not power.device_is_unproven(host, reading.value.level):
            return None
    if host.name in world.view.beating:
        return Wait("Pacemaker has fenced it; waiting for its heartbeat to end")
    return (
        power.silence_is_short(world, host)
        or power.nova_is_unread(world, host)
        or power.report_is_recent(world, host)
    )


def _probes_are_unread(world: World, host: Host, since: float) -> Wait | None:
    if cause := world.view.calls.trouble(Probe, host.name):
        return Wait(f"its other networks cannot be probed: {cause}", alert=True)
    if world.view.calls.answer(Probe, host.name, since) is None:
        return Wait("Pacemaker has fenced it; probing its other networks")
    return None
