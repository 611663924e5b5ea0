"""What the operator chose, and the margins that docs/safety.md derives."""

from dataclasses import dataclass
from enum import Enum

LEASE_SECONDS = 5  # an agent's and a leader's
GAP_SECONDS = 3  # this long without a word from etcd breaks our view
REPORT_SLACK_SECONDS = 3  # two clocks rounded to the second, and one second of delay
SLOW_REPORTS_SECONDS = 300  # how long late reports from live hosts are held against Nova
NOVA_DOWN_SECONDS = 60  # Nova's default service_down_time
SEND_DEADLINE_SECONDS = 5  # from a decision to the last check before its call
QUIET_SECONDS = 20  # of a responsive API, after which a call with no trace is lost
LONG_SECONDS = 120  # of steady work, after which a service has read all that was in its queue
ORDER_SECONDS = 600  # after which an order to fence lapses, so that an old snapshot cannot revive it
LOOKS_AT_ONCE = 4  # at the guests of one host; with more they all end late, and so does the first call
FRESH_SECONDS = 3  # the oldest reading of a guest that may justify a call
CENSUS_FRESH_SECONDS = 8  # the oldest list of services that may justify one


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
    spare_reason: str = "spare"  # a host disabled with just this reason is enabled when room runs out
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

    @property
    def verdict_seconds(self) -> float:
        """How long evacuations wait on a suspect host. By then Nova's scheduler passes it by in any case."""
        return NOVA_DOWN_SECONDS + LEASE_SECONDS
