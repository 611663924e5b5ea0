"""What a controller costs while nothing fails."""

import time
from collections import Counter

from tests.bench.figures import Figure

WINDOW_SECONDS = 30  # an idle controller lists Nova's services this often
_SETTLING_SECONDS = 5


def idle(small, large, runs, seconds=WINDOW_SECONDS):
    """Both are watched in the same windows, so whatever else the machine does weighs on both."""
    time.sleep(_SETTLING_SECONDS)
    deployments = (small, large)
    for _ in range(runs):
        before = [deployment.leader().usage() for deployment in deployments]
        time.sleep(seconds)
        few, many = map(_cost, deployments, before)
        yield from _figures(small, *few)
        yield from _figures(large, *many, most_mib=100, most_percent=25)
        linear = large.size / small.size
        yield Figure(f"Idle: memory, {large.size:,} hosts over {small.size:,}", many[0] / few[0], "x", linear)
        yield Figure(f"Idle: CPU, {large.size:,} hosts over {small.size:,}", many[1] / few[1], "x", linear)
    for deployment in deployments:
        deployment.require_no_false_alarm()


def _cost(deployment, before):
    after = deployment.leader().usage()
    seconds = after.at - before.at
    return (
        after.resident_mib,
        100 * (after.cpu_seconds - before.cpu_seconds) / seconds,
        100 * (after.childrens_cpu_seconds - before.childrens_cpu_seconds) / seconds,
    )


def _figures(deployment, mib, percent, agents_percent, most_mib=None, most_percent=None):
    title = f"Idle, {deployment.size:,} hosts"
    yield Figure(f"{title}: resident memory", mib, "MiB", most_mib)
    yield Figure(f"{title}: the daemon's CPU", percent, "% of core", most_percent)
    yield Figure(f"{title}: its stand-in fence agents' CPU", agents_percent, "% of core")


def device_checks(deployment, runs, seconds=WINDOW_SECONDS):
    """It reads the devices' log, so the quiet time of an earlier case serves again."""
    start = deployment.quiet_since + _SETTLING_SECONDS
    time.sleep(max(0, start + runs * seconds - time.time()))
    deployment.require_no_false_alarm()
    calls, title = deployment.bmcs.calls(), f"Checks of {deployment.size:,} devices"
    by_second = Counter((call.at - start) // 1 for call in calls)
    for run in range(runs):
        counts = [by_second[run * seconds + second] for second in range(seconds)]
        yield Figure(f"{title}: mean", sum(counts) / seconds, "a second")
        yield Figure(f"{title}: most in any second", max(counts), "calls")
    yield Figure(f"{title}: most in a second, when all are new", max(by_second.values()), "calls")
    yield Figure("First start: until every device is proven", deployment.start_up_seconds, "s")
    yield Figure("First start: the leader lost its lease", deployment.start_up_terms - 1, "times", 0)
