"""What the loop shows to other threads: one immutable value, replaced after each tick."""

from dataclasses import dataclass

from hacontroller.adapters.etcd.space import Space
from hacontroller.core.model.records import Record
from hacontroller.daemon.controller import Controller

STALE_SECONDS = 15  # over twice the longest honest tick, which reads a journal of 100,000 records


@dataclass(frozen=True)
class Snapshot:
    at: float  # monotonic
    waits_for: tuple[str, ...] = ()  # at start-up
    etcd_trouble: bool = False
    leads: bool = False
    records: tuple[Record, ...] = ()  # only a leader reads them
    unreadable: frozenset[str] = frozenset()
    space: Space | None = None

    def is_fresh(self, now: float) -> bool:
        return now - self.at <= STALE_SECONDS

    @property
    def etcd_is_full(self) -> bool:
        return self.space is not None and self.space.full

    @property
    def is_ready(self) -> bool:
        return not (self.waits_for or self.etcd_trouble or self.etcd_is_full)

    @property
    def status(self) -> str:
        if self.etcd_is_full:
            return "etcd is at its space quota, so nothing is fenced or evacuated"
        if self.space and self.space.nearly_full:
            return f"{self._activity}; etcd has used {self.space.used_percent}% of its space quota"
        return self._activity

    @property
    def _activity(self) -> str:
        if self.waits_for:
            return f"waiting for {' and '.join(self.waits_for)}"
        if self.etcd_trouble:
            return "etcd does not work, so nothing is fenced or evacuated"
        return "leading" if self.leads else "standing by"


def snapshot_of(controller: Controller, now: float) -> Snapshot:
    """Records are immutable, so the loop copies only references. Whoever scrapes does the counting."""
    if controller.trouble or controller.leadership is None:
        return Snapshot(now, etcd_trouble=bool(controller.trouble))
    records = controller.leadership.journal.records
    readable = tuple(records.by_key.values())
    return Snapshot(now, leads=True, records=readable, unreadable=frozenset(records.unreadable))
