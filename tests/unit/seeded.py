"""Hypothesis, with the same examples on every run and no limit on their time."""

from hypothesis import HealthCheck, settings

seeded = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
