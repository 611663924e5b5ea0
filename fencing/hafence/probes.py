"""Asks whether a host still answers on its other networks."""

import errno
import os
import selectors
import socket
import subprocess
from collections.abc import Sequence
from concurrent import futures
from dataclasses import dataclass

from hafence.background import begin
from hafence.text import printable

WAIT_SECONDS = 1
_GRACE_SECONDS = 1  # for a name lookup, or for ping to start and end
# A host that is gone fails its neighbour's ARP request, and that comes back as one of the last two.
_SILENCE = (errno.ETIMEDOUT, errno.EHOSTUNREACH, errno.EHOSTDOWN)
_LIFE = (0, errno.ECONNREFUSED, errno.ECONNRESET)


class CannotProbe(Exception):
    """The probe never got as far as the host, so it says nothing about it."""


@dataclass(frozen=True)
class Probe:
    address: str
    port: int | None = None  # None is ping

    @property
    def label(self) -> str:
        if self.port is None:
            return f"ping {self.address}"
        return f"[{self.address}]:{self.port}" if ":" in self.address else f"{self.address}:{self.port}"


def run_all(probes: Sequence[Probe]) -> tuple[Probe | None, str]:
    """The first that answers, if any does, and why some could not be run.

    An answer does not end the wait. It would hide a broken probe until the host's death, which that
    probe then keeps from being proven.
    """
    running = {probe: begin(_answers, probe) for probe in probes}
    done, _ = futures.wait(running.values(), WAIT_SECONDS + _GRACE_SECONDS)
    answers, causes = [], []
    for probe, outcome in running.items():
        if outcome not in done:
            causes.append(f"{probe.label}: it did not finish in time")
        elif error := outcome.exception():
            causes.append(f"{probe.label}: {getattr(error, 'strerror', None) or error}")
        elif outcome.result():
            answers.append(probe)
    return next(iter(answers), None), printable("; ".join(causes))


def _answers(probe: Probe) -> bool:
    family, _, _, _, target = socket.getaddrinfo(probe.address, probe.port, type=socket.SOCK_STREAM)[0]
    if probe.port is None:
        return _ping(socket.getnameinfo(target, socket.NI_NUMERICHOST)[0])
    with socket.socket(family) as sock, selectors.DefaultSelector() as selector:
        sock.setblocking(False)
        # An error at this point is our own kernel's: no packet has left.
        if (code := sock.connect_ex(target)) == errno.EINPROGRESS:
            selector.register(sock, selectors.EVENT_WRITE)
            ended = selector.select(WAIT_SECONDS)
            code = sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) if ended else errno.ETIMEDOUT
            if code in _SILENCE:
                return False
    if code not in _LIFE:
        raise CannotProbe(os.strerror(code))
    return True


def _ping(address: str) -> bool:
    try:
        done = subprocess.run(
            ["ping", "-n", "-c", "1", "-i", "0.3", "-w", str(WAIT_SECONDS), address],  # until one reply
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env=os.environ | {"LC_ALL": "C"},
            timeout=WAIT_SECONDS + _GRACE_SECONDS,
        )
    except FileNotFoundError:
        raise CannotProbe("there is no ping program. Install iputils-ping, or give a TCP port") from None
    if done.returncode == 0:
        return True
    # Status 1 is also what ping gives when it could not send, or a router had no way on.
    complaint = "Network is unreachable" if "Net Unreachable" in done.stdout else done.stderr.strip()
    if done.returncode != 1 or complaint:
        raise CannotProbe(complaint.rpartition("\n")[2][:200] or f"exit status {done.returncode}")
    return False
