"""Reasons not to cut a silent host's power, and not to believe that it is off."""

from hacontroller.core import signs
from hacontroller.core.calls import CLOUD, Probe, ReadAggregates, ReadCensus
from hacontroller.core.model.policy import NOVA_DOWN_SECONDS, REPORT_SLACK_SECONDS
from hacontroller.core.model.records import Host, Witness
from hacontroller.core.world import Wait, World

BY_HAND = "if it is dead, power it off by hand and run `hacontroller host confirm-fenced`"
_DUMP_SILENCE_SECONDS = 25  # a crash kernel announces itself every 10 s, over UDP


def device_is_wrong(host: Host) -> Wait | None:
    if host.wrong_levels:
        return Wait(
            "its fence device read off while the host was alive, so it is another machine's; "
            "correct the devices file and restart the controllers",
            alert=True,
        )
    return None


def device_is_unproven(host: Host, level: str) -> Wait | None:
    if level not in host.proven_levels:
        return Wait("its fence device says off, but never read on while the host was alive")
    return None


def nova_is_unread(world: World, host: Host) -> Wait | None:
    if cause := world.view.calls.trouble(ReadCensus, CLOUD):
        return Wait(f"Nova cannot say when it last heard from it: {cause}", alert=True)
    reports = world.view.reports
    if reports.asked_at >= world.view.since and host.name not in reports.services:
        return Wait("Nova does not list it: its cell is down, or its service was deleted", alert=True)
    if reports.asked_at < world.view.missing_since[host.name] or not signs.service_of(world, host.name):
        return Wait("asking Nova when it last heard from it")
    return None


def probe_answers(world: World, host: Host) -> Wait | None:
    if cause := world.view.calls.trouble(Probe, host.name):
        return Wait(f"its other networks cannot be probed: {cause}", alert=True)
    probing = signs.probing(world, host.name)
    if probing is None:
        return Wait("probing its other networks")
    if probing.answer:
        return Wait(
            f"it is silent, but answers at {probing.answer}; check its management network", alert=True
        )
    return None


def dump_may_be_running(world: World, host: Host) -> Wait | None:
    policy, silence = world.policy, signs.silence(world, host.name)
    probing = signs.probing(world, host.name)
    dumping = probing and probing.dump_age is not None and probing.dump_age < _DUMP_SILENCE_SECONDS
    if dumping and silence < policy.kdump_max_seconds:
        return Wait(f"it is writing a crash dump; waiting up to {policy.kdump_max_seconds:g} s for that")
    if silence < policy.kdump_wait_seconds:
        return Wait(f"giving a crash kernel {policy.kdump_wait_seconds:g} s to announce a dump")
    return None


def witness_is_lost(world: World, host: Host) -> Wait | None:
    """Silent probes can second the witness that is left, if they used to answer."""
    probing = signs.probing(world, host.name)
    if host.probes_proven and probing and probing.probes:
        return None
    if host.lost_witness is Witness.HEARTBEAT:
        return Wait(f"its agent stopped while it still reported to Nova; start the agent, or {BY_HAND}", True)
    if host.lost_witness is Witness.NOVA:
        return Wait(f"its nova-compute stopped well before its agent, so one signal is left; {BY_HAND}", True)
    return None


def silence_is_short(world: World, host: Host) -> Wait | None:
    if signs.silence(world, host.name) < world.policy.silence_seconds:
        return signs.heartbeat_is_missing(world)
    return None


def report_is_recent(world: World, host: Host) -> Wait | None:
    if world.view.reports.age(host.name) > world.policy.report_limit:
        return None
    if signs.nova_hears(world, host.name):
        return Wait("its heartbeat is missing, but it still reports to Nova; check its agent", alert=True)
    return Wait("its heartbeat is missing, but its next report to Nova is not overdue yet")


def other_reports_are_missing(world: World, host: Host) -> Wait | None:
    """Its silence means nothing unless others got through about when it was due, and still do."""
    reports = world.view.reports
    if reports.flowing_since is None:
        return Wait(
            f"Nova hears few or no live hosts either, so check RabbitMQ and the conductors; {BY_HAND}",
            alert=True,
        )
    last = reports.services[host.name].reported_at or 0
    if reports.newest < last + world.policy.report_interval - REPORT_SLACK_SECONDS:
        return Wait("waiting for another host's report, to show that Nova still hears them")
    return None


def nova_was_just_unreadable(world: World) -> Wait | None:
    """A database outage loses reports too, and each host needs an interval to send its next."""
    reports = world.view.reports
    if reports.asked_at - reports.failed_at < world.policy.report_limit:
        return Wait("Nova was unreadable a moment ago; giving the host time to report again")
    return None


def reports_are_slow(world: World, host: Host) -> Wait | None:
    """Nova's verdict must also outlast the others' return from whatever delayed them."""
    reports = world.view.reports
    if not reports.are_slow:
        return None
    down_since, flowing_since = reports.down_since(host.name), reports.flowing_since
    if down_since and flowing_since:
        held_for = reports.others_heard_after - max(down_since, flowing_since)
        if held_for >= NOVA_DOWN_SECONDS / 2:  # Nova allows no longer an interval than this
            return None
    return Wait("live hosts have been reporting late, so waiting until Nova itself calls it down")


def aggregates_are_unread(world: World) -> Wait | None:
    if world.view.calls.answer(ReadAggregates, CLOUD) is None:
        cause = world.view.calls.trouble(ReadAggregates, CLOUD) or "no answer yet"
        return Wait(f"the limits and overrides on the aggregates cannot be read: {cause}", alert=True)
    return None
