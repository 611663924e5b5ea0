"""Keeps the benchmark at scale working, on a small cloud. It asserts no time."""

from tests.bench.figures import table
from tests.bench.scale import failures
from tests.bench.scale.backlog import backlog
from tests.bench.scale.deployment import deployed
from tests.bench.scale.month import month_of_failures


def test_small_rack_goes_off_and_each_guest_is_sent_once():
    with deployed(24) as deployment:
        figures = list(failures.rack_off(deployment, runs=1, hosts=1, guests_a_host=20))
    assert [figure.value for figure in figures if figure.name.endswith("evacuate calls")] == [1]


def test_a_small_backlog_is_measured():
    assert "a later host's first call" in table(backlog(runs=1, few=1, many=2))


def test_two_days_of_failures_are_measured():
    assert "journal keys, day 2" in table(month_of_failures(runs=1, days=2))
