"""Whether a frame on the tenant network reaches a guest's tap. The guest has no driver to answer with."""

import contextlib
import socket
import time

from tests.lab.rig.real import network

EXPERIMENTAL = b"\x88\xb5"  # an EtherType that nothing else sends
EVERY_TYPE = 3
SECONDS = 5


def reach(host_namespace, port):
    """Call it in the lab's network. `port` is Neutron's."""
    source = network.mac(0, "tenant")
    frame = bytes.fromhex((port["mac_address"] + source).replace(":", "")) + EXPERIMENTAL + bytes(46)
    with network.inside(host_namespace):
        tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        tap.bind((f"tap{port['id'][:11]}", EVERY_TYPE))
    with tap, socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as switch:
        return _arrives(frame, lambda: switch.sendto(frame, ("tenant", 0)), tap)


def leave(host_namespace, port):
    """Whether a frame with the guest's address gets from its tap to the tenant network."""
    frame = bytes.fromhex((network.mac(0, "tenant") + port["mac_address"]).replace(":", ""))
    frame += EXPERIMENTAL + bytes(46)
    name = f"tap{port['id'][:11]}"
    with network.inside(host_namespace):
        tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        tap.bind((name, 0))
    with tap, socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as switch:
        switch.bind(("tenant", EVERY_TYPE))
        return _arrives(frame, lambda: tap.send(frame), switch)


def _arrives(frame, send, receiver):
    receiver.settimeout(0.2)
    deadline = time.monotonic() + SECONDS
    while time.monotonic() < deadline:
        send()
        with contextlib.suppress(TimeoutError):
            if receiver.recv(2048) == frame:
                return True
    return False
