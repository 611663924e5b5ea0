"""A compute host: a folder, the processes named HOST@..., and a power switch."""

import contextlib
import fcntl
import json
import shutil
import uuid

from tests.lab.rig.errors import LabError
from tests.lab.rig.records import Records

KNOBS = {
    "spawn_seconds": "each spawn takes this long",
    "hold_spawn": "1: spawns begin, and wait until this is 0",
    "fail_spawn": "1: spawns fail, and start nothing",
    "fail_after_start": "1: spawns start the guest, and then fail",
    "fail_claim": "1: the claim of a rebuild fails",
    "own_storage": "1: the host does not share the others' storage",
    "vcpus": "capacity for this many guests",
    "bmc_ignores_power": "1: the BMC accepts power commands and does nothing",
}


def short_name(name):
    return name.split(".")[0].lower()


class Host:
    knobs = tuple(KNOBS)

    def __init__(self, place, launcher, name):
        self.place = place
        self.launcher = launcher
        self.name = name  # as Nova's service spells it
        self.short_name = short_name(name)
        self.number = int(self.short_name.removeprefix("compute"))
        self.bmc_port = place.bmc_port(self.number)
        self.home = place.folder / "hosts" / name
        self.records = Records(place)

    def __repr__(self):
        return self.name

    def make_new(self, vcpus):
        """No guests, knobs or agent, and switched off. Its processes must be dead."""
        shutil.rmtree(self.home, ignore_errors=True)
        self._furnish()
        self.set(vcpus=vcpus)

    @property
    def powered(self):
        return (self.home / "powered").exists()

    @property
    def boot_id(self):
        return (self.home / "boot_id").read_text()

    def power_on(self, report_at_once=False):
        with self._switch():
            if self.powered:
                return
            (self.home / "boot_id").write_text(str(uuid.uuid4()))
            (self.home / "powered").touch()
            self.records.add("power-on", self.name)
            self._boot(report_at_once)
            self._start_agent()

    def power_off(self):
        with self._switch():
            if not self.powered:
                return
            self._halt()
            # Recorded before the BMC can say so, or a rightful evacuation could look like a second copy.
            self.records.add("power-off", self.name)
            (self.home / "powered").unlink()

    def crash(self):
        """Fall silent with the power on. Its guests count as running until that is cut."""
        self._freeze()
        self.records.add("crash", self.name)

    def set(self, **knobs):
        for knob, value in knobs.items():
            if knob not in self.knobs:
                raise LabError(f"this lab has no knob {knob}; it has {', '.join(self.knobs)}")
            draft = self.home / "knob.draft"
            draft.write_text(str(float(value)))
            draft.rename(self.home / knob)

    def knob(self, name):
        path = self.home / name
        return float(path.read_text()) if path.exists() else 0

    def attach(self, *command):
        """Run a command here, now and at each boot, as the process HOST@agent."""
        with self._switch():
            (self.home / "agent.json").write_text(json.dumps(list(map(str, command))))
            self.launcher.kill(f"{self.short_name}@agent")
            if self.powered:
                self._start_agent()

    def inside(self):
        """The words to put before a command that is to run on this host."""
        return ("env", f"HACONTROLLER_BOOT_ID_FILE={self.home / 'boot_id'}")

    def _furnish(self):
        (self.home / "guests").mkdir(parents=True)
        (self.home / "compute.conf").write_text(f"[DEFAULT]\nhost = {self.name}\nstate_path = {self.home}\n")

    def _halt(self):
        self.launcher.kill(f"{self.short_name}@*")
        for guest in (self.home / "guests").iterdir():
            guest.write_text(json.dumps(json.loads(guest.read_text()) | {"running": False}))

    def _freeze(self):
        self.launcher.pause(f"{self.short_name}@*")

    def _boot(self, report_at_once):
        configs = ("--config-file", self.place.etc / "nova.conf", "--config-file", self.home / "compute.conf")
        env = {"LAB_HOST_DIR": self.home, "LAB_REPORT_AT_ONCE": int(report_at_once)}
        self.launcher.fork(f"{self.short_name}@nova-compute", "nova", "hypervisor", *configs, **env)

    def _start_agent(self):
        if (command := self.home / "agent.json").exists():
            self.launcher.start(f"{self.short_name}@agent", *self.inside(), *json.loads(command.read_text()))

    @contextlib.contextmanager
    def _switch(self):
        """A test and the BMC may reach for it at the same time."""
        with open(self.home / "switch.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
