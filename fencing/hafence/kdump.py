"""Hears crash kernels announce their dumps, as fence_kdump_send does every ten seconds."""

import contextlib
import ipaddress
import socket
import struct
import threading
import time
from collections.abc import Iterable
from concurrent import futures

from hafence.background import begin

MAX_SENDERS = 10_000
REMEMBER_SECONDS = 3600
LOOKUP_SECONDS = 1

_ANNOUNCEMENTS = {struct.pack(f"{order}II", 0x1B302A40, 1) for order in "<>"}


class KdumpListener:
    """Raises OSError if it cannot listen. Safe to call from many threads."""

    def __init__(self, address: str, port: int) -> None:
        self._socket = _bound(address, port)
        self._heard: dict[str, float] = {}  # the longest silent first
        self._lock = threading.Lock()
        self._closing = False
        self._thread = threading.Thread(target=self._listen, name="kdump", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing = True
        with contextlib.suppress(OSError):  # it wakes the thread, though it complains of no connection
            self._socket.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._socket.close()

    def last_heard(self, names: Iterable[str]) -> float | None:
        """The monotonic time of the latest announcement from any address of these names."""
        with self._lock:
            oldest = time.monotonic() - REMEMBER_SECONDS
            if next(reversed(self._heard.values()), oldest) <= oldest:
                return None  # the usual case needs no lookup
        addresses = _resolve(names)
        with self._lock:
            times = [self._heard.get(each, oldest) for each in addresses]
        return max((each for each in times if each > oldest), default=None)

    def _listen(self) -> None:
        while not self._closing:
            with contextlib.suppress(OSError):
                data, sender = self._socket.recvfrom(64)
                if data in _ANNOUNCEMENTS:
                    self._note(_canonical(sender[0]))

    def _note(self, sender: str) -> None:
        with self._lock:
            self._heard.pop(sender, None)
            self._heard[sender] = time.monotonic()
            if len(self._heard) > MAX_SENDERS:
                del self._heard[next(iter(self._heard))]


def _bound(address: str, port: int) -> socket.socket:
    family, kind, _, _, local = socket.getaddrinfo(address, port, type=socket.SOCK_DGRAM)[0]
    sock = socket.socket(family, kind)
    try:
        if family == socket.AF_INET6:
            sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, False)
        sock.bind(local)
    except OSError:
        sock.close()
        raise
    return sock


def _resolve(names: Iterable[str]) -> set[str]:
    """A name that does not resolve matches nothing: trouble in DNS may cost a dump, but not a recovery."""
    done, _ = futures.wait([begin(_addresses, name) for name in names], LOOKUP_SECONDS)
    return {address for each in done if not each.exception() for address in each.result()}


def _addresses(name: str) -> list[str]:
    return [_canonical(str(each[4][0])) for each in socket.getaddrinfo(name, None, type=socket.SOCK_DGRAM)]


def _canonical(text: str) -> str:
    """An IPv6 socket shows an IPv4 sender as ::ffff:a.b.c.d."""
    address = ipaddress.ip_address(text.partition("%")[0])
    return str(getattr(address, "ipv4_mapped", None) or address)
