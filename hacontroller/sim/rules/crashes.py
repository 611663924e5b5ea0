"""Which crashed guests are restarted, and how often. The rules of silence see that the others have alerts."""

import math
from collections import defaultdict

from hacontroller.sim import alerts
from hacontroller.sim.machines import Machine
from hacontroller.sim.nova_state import GuestRow
from hacontroller.sim.rules.base import Rules
from hacontroller.sim.simulation import Simulation
from hacontroller.sim.stored import Stored, is_unfinished, of_guest

_LATE_NEWS_SECONDS = 16
_SEEN_SECONDS = 3
_HOUR = 3590  # the controllers' clocks are not quite true


class CrashRules(Rules):
    def __init__(self, sim: Simulation) -> None:
        super().__init__(sim)
        self._seconds_in_view: dict[str, int] = {}  # of each crashed guest, to a leader
        self._down_at: dict[str, float] = {}
        self._restarted_at: defaultdict[tuple[str, str], list[float]] = defaultdict(list)

    def second_passes(self) -> None:
        now = self.sim.timeline.now
        for guest in self.sim.nova.guests.values():
            home = self.sim.machines[guest.host]
            if self._is_claimed(guest):
                self.referee.crashed_at[guest.id] = now
            if guest.id not in home.running:
                self._down_at[guest.id] = now
                self._note_whether_seen(guest, home)
            else:
                self._seconds_in_view.pop(guest.id, None)

    def _note_whether_seen(self, guest: GuestRow, home: Machine) -> None:
        """If its host dies before a leader has read the claim, it looks shut down from inside."""
        if guest.id in home.crashes:
            is_claimed = home.beats and self.sim.agents and home.name not in self.sim.agents.with_hung_libvirt
            is_read = bool(is_claimed) and self.referee.leading_since < self.sim.timeline.now
            self._seconds_in_view[guest.id] = self._seconds_in_view.get(guest.id, 0) + is_read
        if home.is_dead and self._seconds_in_view.get(guest.id, _SEEN_SECONDS) < _SEEN_SECONDS:
            self.referee.either_state.add(guest.id)

    def _is_claimed(self, guest: GuestRow) -> bool:
        """Rightly or not. Nothing else tells a crash from a power-off inside the guest."""
        false = self.sim.agents.false_crashes.get(guest.host, ()) if self.sim.agents else ()
        return guest.id in (*self.sim.machines[guest.host].crashes, *(crash.guest for crash in false))

    def starts(self, guest: GuestRow) -> None:
        records = of_guest(self.stored, guest.id)
        if any(is_unfinished("evacuations", each) for each in records):
            return
        now, require, home = self.sim.timeline.now, self.referee.require, self.sim.machines[guest.host]
        record = self.stored.get(f"restarts/{guest.host}/{guest.id}", {})
        require(
            record.get("is_sent") or self.referee.records_were_lost,
            4,
            f"{guest.name} was restarted with no intent",
        )
        was_down = (
            guest.id not in home.running or now - self._down_at.get(guest.id, -math.inf) < _LATE_NEWS_SECONDS
        )
        require(was_down, 2, f"{guest.name} was restarted while it ran")
        just_now = now - self.referee.crashed_at.get(guest.id, -math.inf) < _LATE_NEWS_SECONDS
        require(self._is_claimed(guest) or just_now, 3, f"{guest.name} was restarted, and had not crashed")
        is_stopped = (
            guest.stopped_by_a_user and now - self.referee.stopped_at.get(guest.id, 0) > _LATE_NEWS_SECONDS
        )
        require(not is_stopped, 3, f"{guest.name} was restarted, though its owner had stopped it")
        require(
            guest.metadata.get("HA_Enabled") != "False", 3, f"{guest.name} was restarted, and is not selected"
        )
        brake = self.stored.get("crash-brake", {})
        is_braked = brake.get("state") == "engaged" and guest.host in brake["hosts"]
        require(not is_braked, 3, f"{guest.name} was restarted under the crash brake")
        if guest.stopped_by_a_user:  # after our last reading, and Nova takes no condition on a reboot
            self.referee.either_state.add(guest.id)
        self._count(guest)

    def _count(self, guest: GuestRow) -> None:
        now, times = self.sim.timeline.now, self._restarted_at[guest.host, guest.id]
        times.append(now)
        is_within = sum(now - at < _HOUR for at in times) <= self.sim.policy.restarts_per_hour
        self.referee.require(
            is_within or self.referee.records_were_lost, 3, f"{guest.name} was restarted too often"
        )

    def complaints_at_the_end(self) -> list[str]:
        return [
            f"{guest.name} has crashed, and is neither restarted nor given up"
            for guest in self.sim.nova.guests.values()
            if guest.id in self.sim.machines[guest.host].crashes
            and not self.sim.machines[guest.host].is_dead
            and self.referee.should_run[guest.id]
            and not guest.is_deleted
            and not any(map(_excuses_it, of_guest(self.stored, guest.id)))
        ]


def _excuses_it(record: Stored) -> bool:
    return (record["state"] == "failed" and record["alert"]) or alerts.is_left_by_choice(record)
