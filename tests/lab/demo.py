"""`make demo`: two hosts die on real Nova, and guests are sent to the second before that is known.

`make demo-real` passes --real, and plays the same with real guests.
"""

import math
import subprocess
import sys
import time

from tests.lab import scenes
from tests.lab.controller_log import Line
from tests.lab.deployment import HACONTROLLER, Deployment
from tests.lab.retelling import Retelling
from tests.lab.rig import install
from tests.lab.rig.errors import CannotRun, LabError
from tests.lab.rig.tenancy import borrowed_lab
from tests.support.processes import treat_termination_as_interrupt
from tests.support.waiting import GaveUp, wait_for

GUESTS = 12
SOURCE, DESTINATION = "compute1", "compute2"
INTERRUPTED = 130


class Demo:
    def __init__(self, lab, deployment):
        self.lab = lab
        self.deployment = deployment
        say(f"Starting hacontroller and its agents, and booting {GUESTS} guests on {SOURCE}")
        self.guests = scenes.watched_guests(deployment, GUESTS)
        say(f"Weighting Nova's scheduler towards {DESTINATION}, the host that will die second")
        lab.prefer(DESTINATION)
        self.names = {guest.id: guest.name for guest in lab.api.guests()}
        self._controller = deployment.controllers["ha1"]
        self._retelling = Retelling(self.names.values(), lab.shape.domain)
        self._lines_read = len(self._controller.lines())
        self._failed_at = None
        self._misdirected = set()

    def play(self):
        say("\nThe controller's log, shortened. * marks what the demo does.\n")
        self._failed_at = time.time()
        self._power_off(SOURCE, f"{SOURCE} loses power")
        try:
            self._narrate_until("its guests to be found", scenes.is_about_to_send)
            self._power_off(DESTINATION, f"{DESTINATION} loses power too, and Nova still thinks it is up")
            with scenes.ever_allocated_to(self.lab, DESTINATION) as self._misdirected:
                self._narrate_until("the incident to end", ends_the_first_incident)
            dead = [SOURCE, DESTINATION]
            self.lab.wait_until_recovered(self.guests, dead, seconds=30)
            wait_for("every guest to run", lambda: scenes.has_landed(self.lab, self.guests, dead))
        except GaveUp as error:
            say(f"The demo {error}")
        self._narrate(now=math.inf)

    def _power_off(self, host, words):
        self._retelling.take(Line(time.time(), "*", "", words))
        self.lab.host(host).power_off()

    def _narrate_until(self, what, matches):
        wait_for(what, lambda: any(map(matches, self._narrate(time.time()))), seconds=180, every=0.05)

    def _narrate(self, now):
        lines = self._controller.lines()[self._lines_read :]
        self._lines_read += len(lines)
        for line in lines:
            self._retelling.take(line)
        for line in self._retelling.ready(now):
            say(f"{line.at - self._failed_at:5.1f} s  {line.subject:<17}  {line.change:<21}  {line.cause}")
        return lines

    def sum_up(self):
        """Returns the lab's faults. Nothing here is taken from hacontroller."""
        faults = self.lab.faults()
        misdirected = self._misdirected
        calls = self.lab.calls_per_guest()
        witness = "the guests' disks" if self.lab.place.is_real else "the hypervisors"
        say(f"\nFrom {witness}, Nova's access log and Placement:\n")
        rows = {
            "Running again": self._running(),
            "Evacuate calls": self._calls(),
            f"Allocated on the dead {DESTINATION}": self._named(misdirected),
            "Of those, sent again": self._named([guest for guest in misdirected if calls[guest] > 1]),
            "Lab's verdict": "; ".join(faults) or "clean: no guest ran twice, lost its disk or is stuck",
        }
        if self.lab.place.is_real:
            rows |= self._first_writes()
        for title, text in rows.items():
            say(f"  {title:<31} {text}")
        return faults

    def _running(self):
        count = f"{len(self.lab.running())} of {GUESTS} guests"
        last = self.lab.events("guest-start")[-1].at - self._failed_at
        return f"{count}, the last {last:.1f} s after the failure" if last > 0 else count

    def _first_writes(self):
        writes = (event for event in self.lab.events("guest-start") if event.at > self._failed_at)
        return {
            self.names[event.guest]: f"first wrote after {event.at - self._failed_at:.1f} s, on {event.host}"
            for event in writes
        }

    def _calls(self):
        calls = self.lab.evacuate_calls()
        if not calls:
            return "none"
        return f"{len(calls)}, the first {calls[0].at - self._failed_at:.1f} s after the failure"

    def _named(self, guests):
        return f"{len(guests)}: {' '.join(sorted(map(self.names.get, guests)))}" if guests else "none"


def ends_the_first_incident(line):
    ours = line.subject.startswith("incident ") and line.subject.endswith(SOURCE)
    return ours and line.new_state in ("done", "failed")


def say(text):
    print(text, flush=True)


def on_the_lab(real):
    if reason := install.obstacle():
        raise CannotRun(reason)
    more = "with libvirt, QEMU, Ceph, Cinder and Neutron" if real else "on loopback"
    say(f"Starting the lab: Nova {install.NOVA}, Keystone, Placement, etcd and 5 hosts with BMCs, {more}")
    with borrowed_lab(real=real) as lab, Deployment(lab) as deployment:
        demo = Demo(lab, deployment)
        demo.play()
        return 1 if demo.sum_up() else 0


def main(real=False):
    treat_termination_as_interrupt()
    try:
        return on_the_lab(real)
    except CannotRun as reason:
        if real:
            return f"The real lab cannot run here: {reason}. `make demo` needs less."
        say(f"The lab cannot run here, so this is the simulation instead: {reason}\n")
        return subprocess.run([HACONTROLLER, "simulate"]).returncode
    except (LabError, AssertionError) as error:
        return f"demo: {error}"
    except KeyboardInterrupt:
        say("\nInterrupted. What the demo started has been stopped.")
        return INTERRUPTED


if __name__ == "__main__":
    sys.exit(main(real="--real" in sys.argv))
