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


def first_answer(probes: Sequence[Probe]) -> Probe | None:
    """Run them all at once. One answer outweighs any failure, and None means that every one was silent."""
    running = {begin(_answers, probe): probe for probe in probes}
    causes = dict.fromkeys(probes, "it did not finish in time")
    try:
        for outcome in futures.as_completed(running, WAIT_SECONDS + _GRACE_SECONDS):
            probe = running[outcome]
            if error := outcome.exception():
                causes[probe] = getattr(error, "strerror", None) or str(error)
            elif outcome.result():
                return probe
            else:
                del causes[probe]
    except futures.TimeoutError:
        pass  # those that are left keep their cause
    if causes:
        raise CannotProbe(printable("; ".join(f"{probe.label}: {cause}" for probe, cause in causes.items())))
    return None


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
