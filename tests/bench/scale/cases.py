"""The cases at scale. All but the month share one large cloud, which the first of them starts."""

import os
from contextlib import ExitStack
from functools import cache

from tests.bench.scale import failures, idling
from tests.bench.scale.backlog import backlog
from tests.bench.scale.deployment import deployed
from tests.bench.scale.month import month_of_failures

HOSTS = int(os.environ.get("BENCH_HOSTS", 5000))

_running = ExitStack()


@cache
def _large():
    return _running.enter_context(deployed(HOSTS))


def close():
    """Stop the large cloud, which would otherwise weigh on whatever is measured next."""
    _large.cache_clear()
    _running.close()


def _on_large(case):
    return lambda runs: case(_large(), runs)


def _idle(large, runs):
    with deployed(HOSTS // 10) as small:
        yield from idling.idle(small, large, runs)


def _backlog(runs):
    close()
    yield from backlog(runs)


def _month(runs):
    close()
    yield from month_of_failures(runs)


# The gentlest first, since fenced hosts stay fenced and their records stay in the journal.
CASES = {
    "idle_at_scale": _on_large(_idle),
    "device_checks": _on_large(idling.device_checks),
    "one_of_many": _on_large(failures.one_host_off),
    "bystander": _on_large(failures.one_host_in_trouble),
    "rack": _on_large(failures.rack_off),
    "takeover": _on_large(failures.leader_killed),
    "month": _month,
    "backlog": _backlog,
}
