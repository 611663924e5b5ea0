"""Whether frames pass between the tenant network and a guest's tap. The guest has no driver of its own."""

import contextlib
import ctypes
import fcntl
import os
import socket
import time
from pathlib import Path

from tests.lab.rig.real import network

EXPERIMENTAL = b"\x88\xb5"  # an EtherType that nothing else sends
EVERY_TYPE = 3
SECONDS = 5
PIDFD_GETFD, TUNGETVNETHDRSZ = 438, 0x800454D7


def tap_name(port):
    return f"tap{port['id'][:11]}"


def reach(host_namespace, port):
    """Call it in the lab's network. `port` is Neutron's."""
    source = network.mac(0, "tenant")
    frame = bytes.fromhex((port["mac_address"] + source).replace(":", "")) + EXPERIMENTAL + bytes(46)
    with network.inside(host_namespace):
        tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        tap.bind((tap_name(port), EVERY_TYPE))
    with tap, socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as switch:
        return _arrives(frame, lambda: switch.sendto(frame, ("tenant", 0)), tap)


def leave(qemu, port):
    """Whether a frame with the guest's address gets to the tenant network, if its QEMU sends one."""
    frame = bytes.fromhex((network.mac(0, "tenant") + port["mac_address"]).replace(":", ""))
    frame += EXPERIMENTAL + bytes(46)
    with _tap_of(qemu) as tap, socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as switch:
        switch.bind(("tenant", EVERY_TYPE))
        header = bytes(int.from_bytes(fcntl.ioctl(tap, TUNGETVNETHDRSZ, bytes(4)), "little"))
        return _arrives(frame, lambda: tap.write(header + frame), switch)


def _tap_of(qemu):
    """A copy of its own file descriptor."""
    number = next(path.name for path in Path(f"/proc/{qemu}/fdinfo").iterdir() if "iff:" in path.read_text())
    with open(os.pidfd_open(qemu), "rb") as process:
        return open(
            ctypes.CDLL(None).syscall(PIDFD_GETFD, process.fileno(), int(number), 0), "wb", buffering=0
        )


def _arrives(frame, send, receiver):
    receiver.settimeout(0.2)
    deadline = time.monotonic() + SECONDS
    while time.monotonic() < deadline:
        send()
        with contextlib.suppress(TimeoutError):  # a link that is down raises: no story expects one
            if receiver.recv(2048) == frame:
                return True
    return False
