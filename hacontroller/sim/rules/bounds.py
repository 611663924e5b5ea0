"""No record grows without end."""

from hacontroller.sim.rules.base import Rules
from hacontroller.sim.stored import Stored

MOST_ITEMS = 64
MOST_BYTES = 64 * 1024


class BoundRules(Rules):
    def record_written(self, key: str, before: Stored | None, after: Stored, size: int) -> None:
        if size > MOST_BYTES:
            self.referee.require(False, 4, f"{key} has grown to {size} bytes")
        for name, value in after.items():
            if type(value) is list and len(value) > MOST_ITEMS:
                self.referee.require(False, 4, f"{key} has more than {MOST_ITEMS} {name}")
