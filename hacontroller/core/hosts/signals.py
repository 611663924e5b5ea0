"""Notices when one of a host's two signals stays dead while the other goes on."""

from dataclasses import replace

from hacontroller.core.evidence.reports import Reports
from hacontroller.core.model.host import Host, Signal, Signals
from hacontroller.core.model.margins import (
    GAP_SECONDS,
    KEY_LINGERS_SECONDS,
    LEASE_SECONDS,
    NOVA_DOWN_SECONDS,
    ROUTINE_AGE,
)
from hacontroller.core.safety import signs
from hacontroller.core.world import World

_SHUTDOWN_SECONDS = 120  # nova-compute may take this long to stop after the agent has


def observed(world: World, host: Host) -> Signals:
    evidence, signals = world.evidence, host.signals
    reports, missing_since = evidence.reports(max_age=ROUTINE_AGE), evidence.missing_since.get(host.name)
    if reports is None:
        return signals
    if missing_since is None:
        if host.name in reports.services and not reports.is_overdue(host.name):
            heard = host.name not in reports.edited and evidence.has_reported(host.name, after=evidence.since)
            return signals if signals.lost and not heard else Signals()
    elif evidence.has_reported(host.name, after=missing_since + LEASE_SECONDS) and not _may_be_our_mark(
        world, host, reports
    ):
        ran_on = evidence.has_reported(host.name, after=missing_since + _SHUTDOWN_SECONDS)
        return Signals(Signal.HEARTBEAT, signals.ran_without_agent or ran_on)
    if signals.lost is None and _outlived_its_reports(world, host.name, reports):
        return replace(signals, lost=Signal.NOVA)
    return signals


def _may_be_our_mark(world: World, host: Host, reports: Reports) -> bool:
    """Our own mark-down may land late and more than once, and each time looks like a report."""
    is_recent = world.now - (host.fencing.at or world.evidence.since) <= NOVA_DOWN_SECONDS
    return is_recent and signs.bears_our_mark(reports.services.get(host.name))


def _outlived_its_reports(world: World, name: str, reports: Reports) -> bool:
    evidence = world.evidence
    beat_seen_at = min(evidence.missing_since.get(name, reports.asked_at), reports.asked_at)
    if reports.flowing_since is None or reports.asked_at - beat_seen_at > GAP_SECONDS:
        return False
    alive_at = beat_seen_at - KEY_LINGERS_SECONDS
    if alive_at < evidence.beating_since.get(name, evidence.since):
        return False
    if reports.are_slow:
        down_since = reports.down_since.get(name)
        return down_since is not None and max(down_since, reports.flowing_since) < alive_at
    return reports.age(name) - (reports.asked_at - alive_at) > reports.limit
