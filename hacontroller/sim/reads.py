"""What can go wrong with each kind of read, by itself."""

import random
from enum import Enum

from hacontroller.errors import Unavailable
from hacontroller.sim.replica import Replica

_LONGEST_LAG_SECONDS = 5


class Read(Enum):
    SERVICES = "services"
    AGGREGATES = "aggregates"
    GUESTS = "a host's guests"
    ACTIONS = "one guest"
    MIGRATIONS = "migration records"
    GROUPS = "server groups"
    IMAGES = "images"
    PLACEMENT = "Placement"
    HYPERVISOR = "a hypervisor"
    BROKER = "a queue"
    PROBES = "probes"
    DEVICES = "fence devices"


class Postponed(BaseException):
    """The read is still on its way. Its worker makes it again this many seconds later."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


class Reads:
    def __init__(self, dice: random.Random) -> None:
        self.failing: set[Read] = set()
        self.lagging: set[Read] = set()
        self.stale: set[Read] = set()
        self.replicas: list[Replica] = []  # the last two, while any read is stale
        self.traced_at: dict[str, float] = {}
        self.may_postpone = False  # only a worker can, and only once for each call
        self._dice = dice

    @property
    def are_troubled(self) -> bool:
        return bool(self.failing or self.lagging or self.stale)

    def troubles(self, kind: Read) -> bool:
        return self.are_troubled and (kind in self.failing or kind in self.lagging or kind in self.stale)

    def begin(self, kind: Read) -> float:
        """Returns how much longer than usual the answer takes to come back."""
        if self.failing and kind in self.failing:
            raise Unavailable(f"a read of {kind.value} failed")
        if not self.lagging or kind not in self.lagging:
            return 0
        if self.may_postpone:
            raise Postponed(self._dice.random() * _LONGEST_LAG_SECONDS)
        return self._dice.random() ** 2 * _LONGEST_LAG_SECONDS

    def replica_for(self, kind: Read) -> Replica | None:
        return self._dice.choice(self.replicas) if self.replicas and kind in self.stale else None
