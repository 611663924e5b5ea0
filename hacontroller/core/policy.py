"""What the operator chose, and the margins that docs/safety.md derives."""

from dataclasses import dataclass
from enum import Enum

LEASE_SECONDS = 5  # an agent's and a leader's


class Storage(Enum):
    SHARED = "shared"
    LOCAL = "local"
    REBUILD = "rebuild"


@dataclass(frozen=True)
class Policy:
    ephemeral_storage: Storage
    max_in_flight: int = 32
    max_attempts: int = 5
    rebuild_timeout: float = 600
    keep_days: float = 30

    silence_seconds: float = 15
    report_interval: float = 10
    device_check_seconds: float = 600

    storm_max_hosts: int = 5
    storm_min_hosts: int = 2
    storm_percent: float = 20
    storm_window_seconds: float = 600
    storm_cooldown_seconds: float = 60
