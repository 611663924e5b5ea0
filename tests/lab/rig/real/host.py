"""A compute host with namespaces of its own, in which libvirt, Open vSwitch and their agents run."""

import contextlib
import os
import signal
from pathlib import Path

from tests.lab.rig.errors import LabError
from tests.lab.rig.hosts import Host
from tests.lab.rig.install import PYTHON
from tests.lab.rig.real import host_files, install, network, neutron
from tests.support.processes import birth
from tests.support.waiting import wait_for

NAMESPACES = ("--net", "--mount", "--pid", "--uts", "--ipc")


def start_fork_servers(place, launcher):
    """One for each service that a host starts as it boots."""
    compute = ("nova_preload", "nova.virt.libvirt.driver")
    launcher.start_fork_server("nova-compute", PYTHON, *compute, PYTHONPATH=install.bindings(place))
    agent = (neutron.AGENT, "neutron.plugins.ml2.drivers.openvswitch.agent.ovs_neutron_agent")
    launcher.start_fork_server("ovs-agent", neutron.PYTHON, *agent)


class RealHost(Host):
    knobs = ("spawn_seconds", "hold_spawn", "fail_spawn", "vcpus", "bmc_ignores_power")

    def __init__(self, place, launcher, name):
        super().__init__(place, launcher, name)
        self.cables = network.Cables(launcher, self.number)
        self._unshare = f"{self.short_name}@init"

    def cut(self, network_name):
        self.cables.cut(network_name)
        self.records.add(f"cut-{network_name}", self.name)

    def mend(self, network_name):
        self.cables.mend(network_name)
        self.records.add(f"mend-{network_name}", self.name)

    def inside(self):
        if not (init := self._init()):
            raise LabError(f"{self.name} is off")
        return ("nsenter", f"--target={init}", *NAMESPACES)

    def namespace(self):
        """Its network's."""
        return f"/proc/{self._init()}/ns/net"

    def qemu_of(self, guest_id):
        """The id of its process on this host, or None."""
        for process in self._processes():
            with contextlib.suppress(OSError):
                words = (process / "cmdline").read_text().split("\0")
                if "qemu-system" in words[0] and guest_id in words:
                    return int(process.name)
        return None

    def _furnish(self):
        host_files.write_all(self)

    def _boot(self, report_at_once):
        for sign in ("cabled", "booted"):
            (self.home / sign).unlink(missing_ok=True)
        script = Path(__file__).with_name("init.sh")
        self.launcher.start(
            self._unshare, "unshare", *NAMESPACES, "--kill-child", "--mount-proc", script, self.home
        )
        self.launcher.wait_on(self._unshare, self._init, every=0.01)
        self.cables.lay(self._init())
        (self.home / "cabled").touch()
        self.launcher.wait_on(self._unshare, (self.home / "booted").exists, every=0.02)
        self._start_service("nova-compute", "nova.cmd.compute", self.home / "compute.conf")
        self._start_service("ovs-agent", neutron.AGENT, neutron.config(self.place), self.home / "agent.conf")

    def _start_service(self, name, module, *configs):
        flags = (f"--config-file={path}" for path in configs)
        self.launcher.fork(f"{self.short_name}@{name}", name, "on_host", self._init(), module, *flags)

    def set(self, **knobs):
        super().set(**knobs)
        if "vcpus" in knobs:
            host_files.write_compute(self)

    def _halt(self):
        if init := self._init():
            self.cables.cut(*network.PREFIXES)  # first, so that no FIN or RST gets out
            self.cables.remove()
        self.launcher.kill(f"{self.short_name}@*")
        # The kernel lets process 1 go only after every other process of its namespace.
        wait_for(f"everything on {self.name} to die", lambda: not (init and birth(init)), every=0.01)

    def _freeze(self):
        """As in a kernel panic, its guests stop too, and nothing answers."""
        self.cables.cut(*network.PREFIXES)
        for process in self._processes():
            with contextlib.suppress(OSError):
                os.kill(int(process.name), signal.SIGSTOP)

    def _processes(self):
        """Their folders in /proc. The BMC runs this module with the standard library alone."""
        ours = f"/proc/{self._init()}/ns/pid"
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if os.path.samefile(process / "ns" / "pid", ours):
                    yield process

    def _init(self):
        """The host's process 1, which is the only child of its `unshare`."""
        if not (parent := self.launcher.pid(self._unshare)):
            return None
        return next(map(int, Path(f"/proc/{parent}/task/{parent}/children").read_text().split()), None)
