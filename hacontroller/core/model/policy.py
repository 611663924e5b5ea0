"""What the operator chose."""

from dataclasses import dataclass
from enum import Enum

from hacontroller.core.model.margins import REPORT_SLACK_SECONDS


class Storage(Enum):
    SHARED = "shared"
    LOCAL = "local"
    REBUILD = "rebuild"


class Scope(Enum):
    ALL = "all"
    TAGGED = "tagged"


class Readmit(Enum):
    AUTO = "auto"
    MANUAL = "manual"


@dataclass(frozen=True)
class Policy:
    ephemeral_storage: Storage
    max_in_flight: int = 64
    max_attempts: int = 5
    rebuild_timeout: float = 600
    keep_days: float = 30
    spare_reason: str = "spare"  # a host disabled with just this reason is enabled when capacity runs out
    priority_projects: tuple[str, ...] = ()  # ids, or ("*",) for all: priorities that count across projects

    select_guests: Scope = Scope.ALL
    select_hosts: Scope = Scope.ALL
    exclude_projects: tuple[str, ...] = ()  # ids
    exclude_names: tuple[str, ...] = ()  # these three are shell patterns
    exclude_flavors: tuple[str, ...] = ()
    exclude_images: tuple[str, ...] = ()  # ids or names

    silence_seconds: float = 15
    report_interval: float = 10
    device_check_seconds: float = 600
    post_fence_seconds: float = 0  # for the dead host's storage locks to lapse
    kdump_wait_seconds: float = 0  # of silence, for a crash kernel to announce itself; 0 is off
    kdump_max_seconds: float = 600

    storage_fencing: bool = False
    ceph_volume_backends: tuple[str, ...] = ()  # shell patterns for Cinder's `host@backend#pool`
    lost_storage_seconds: float = 0  # until a host that has lost its storage is fenced; 0 is never

    restart_crashed: bool = False
    restarts_per_hour: int = 3
    crashes_max_on_host: int = 5  # more than these within the storm's window engage the crash brake
    crashes_max_in_cloud: int = 20

    readmit_mode: Readmit = Readmit.AUTO
    settle_seconds: float = 120
    return_timeout: float = 1800
    quarantine_seconds: float = 86400  # a second failure within this long quarantines a host

    storm_max_hosts: int = 5
    storm_min_hosts: int = 2
    storm_percent: float = 20
    storm_window_seconds: float = 600
    storm_cooldown_seconds: float = 60

    @property
    def report_limit(self) -> float:
        """A report to Nova that is older than this was missed."""
        return self.report_interval + REPORT_SLACK_SECONDS
