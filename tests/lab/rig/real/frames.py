"""Whether a frame on the tenant network reaches a guest's tap. The guest has no driver to answer with."""

import contextlib
import socket
import time

from tests.lab.rig.real import network

EXPERIMENTAL = b"\x88\xb5"  # an EtherType that nothing else sends
EVERY_TYPE = socket.htons(3)
SECONDS = 10


def reach(host_namespace, port):
    """Call it in the lab's network. `port` is Neutron's."""
    source = network.mac(0, "tenant")
    frame = bytes.fromhex((port["mac_address"] + source).replace(":", "")) + EXPERIMENTAL + bytes(46)
    with network.inside(host_namespace):
        tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, EVERY_TYPE)
    with tap, socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as switch:
        tap.settimeout(0.2)
        deadline = time.monotonic() + SECONDS
        while time.monotonic() < deadline:
            switch.sendto(frame, ("tenant", 0))
            with contextlib.suppress(TimeoutError):
                while True:
                    seen, (device, *_) = tap.recvfrom(2048)
                    if seen == frame and device == f"tap{port['id'][:11]}":
                        return True
    return False
