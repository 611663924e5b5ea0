"""Times since a fault, read from the lab's own records. They are reported, and never asserted."""

import time


class Stopwatch:
    def __init__(self, lab, record):
        self._lab = lab
        self._record = record
        self.started_at = None

    def start(self):
        self.started_at = time.time()

    def note(self, what, at):
        self._record(what, at - self.started_at)

    def note_recovery(self):
        self.note("first call", self._lab.evacuate_calls()[0].at)
        self.note_all_running()
        if self._lab.place.is_real:
            self.note_first_writes()

    def note_all_running(self):
        self.note("all running", self._lab.events("guest-start")[-1].at)

    def note_first_writes(self):
        """On the real lab, a guest starts with its first write to all of its disks."""
        started_at = {event.guest: event.at for event in self._lab.events("guest-start")}
        for guest in self._lab.api.guests():
            if started_at.get(guest.id, 0) > self.started_at:
                self.note(guest.name, started_at[guest.id])
