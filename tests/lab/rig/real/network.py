"""The real lab's network: a namespace with no way out, and in it a switch for each of three networks."""

import contextlib
import ctypes
import os
import subprocess

from tests.lab.rig.errors import LabError
from tests.lab.rig.place import MANAGEMENT
from tests.support.processes import clean_environment

PREFIXES = {"management": MANAGEMENT.removesuffix(".1"), "storage": "198.51.100", "tenant": None}
CEPH = f"{PREFIXES['storage']}.1"
HOLDER = "network"  # the process that keeps the namespace


def address(host_number, network):
    return f"{PREFIXES[network]}.{100 + host_number}"


def create(launcher):
    launcher.start(HOLDER, "unshare", "--net", "sleep", "infinity")
    launcher.wait_on(HOLDER, lambda: not is_inside(launcher), every=0.01)
    commands = ["link set lo up"]
    for network, prefix in PREFIXES.items():
        # A bridge with no MAC address of its own borrows a port's, and changes it when that host goes off.
        commands += [f"link add {network} address {mac(0, network)} up type bridge"]
        commands += [f"address add {prefix}.1/24 dev {network}"] if prefix else []
    ip(launcher, commands)


def namespace(launcher):
    if not (pid := launcher.pid(HOLDER)):
        raise LabError("the real lab's network is gone; run `python -m tests.lab down`, and start it again")
    return f"/proc/{pid}/ns/net"


def is_inside(launcher):
    return os.path.samefile(namespace(launcher), "/proc/thread-self/ns/net")


@contextlib.contextmanager
def inside(namespace_path):
    """This thread, and the threads and processes that it starts, see only that network."""
    with open("/proc/thread-self/ns/net") as outside, open(namespace_path) as wanted:
        move_to(wanted)
        try:
            yield
        finally:
            move_to(outside)


def move_to(namespace_file):
    if ctypes.CDLL(None, use_errno=True).setns(namespace_file.fileno(), 0):
        raise LabError(f"could not change the network namespace: {os.strerror(ctypes.get_errno())}")


def ip(launcher, commands):
    """Always in the lab's namespace, wherever the caller is."""
    command = ["nsenter", f"--net={namespace(launcher)}", "ip", "-batch", "-"]
    done = subprocess.run(
        command, input="\n".join(commands), capture_output=True, text=True, env=clean_environment()
    )
    if done.returncode:
        raise LabError(f"could not change the lab's network: {done.stderr.strip()}")


def mac(host_number, network):
    return f"02:00:00:00:{list(PREFIXES).index(network):02x}:{host_number:02x}"


class Cables:
    """A host's three links."""

    def __init__(self, launcher, host_number):
        self.launcher = launcher
        self.number = host_number

    def lay(self, init_pid):
        def lay_one(network):
            peer = f"peer name {network} address {mac(self.number, network)} netns {init_pid}"
            return f"link add {network}{self.number} master {network} up type veth {peer}"

        ip(self.launcher, map(lay_one, PREFIXES))

    def host_side(self):
        """What the host gives to `ip -batch` as it boots."""
        commands = [f"link set {device} up" for device in ("lo", *PREFIXES)]
        for network in filter(PREFIXES.get, PREFIXES):
            commands += [f"address add {address(self.number, network)}/24 dev {network}"]
        return "\n".join(commands) + "\n"

    def cut(self, *networks):
        """The host keeps its carrier, and its packets vanish."""
        ip(self.launcher, [f"link set {network}{self.number} nomaster" for network in networks])

    def mend(self, *networks):
        ip(self.launcher, [f"link set {network}{self.number} master {network}" for network in networks])

    def remove(self):
        ip(self.launcher, [f"link delete {network}{self.number}" for network in PREFIXES])
