"""What a process tells systemd. The protocol is one datagram, and the agent must stay small."""

import math
import os
import socket
import time
from contextlib import suppress

from hacontroller.text import plain

_FEED_SECONDS = 0.5


class Notifier:
    """Does nothing unless systemd asked for it."""

    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._status = ""
        self._fed_at = -math.inf

    def running(self, status: str) -> None:
        """Call it from the loop that the watchdog is to watch. The first call ends start-up."""
        now = time.monotonic()
        if status != self._status or now - self._fed_at >= _FEED_SECONDS:
            self._status, self._fed_at = status, now
            # READY is repeated, so that a lost datagram costs nothing.
            self._send(f"READY=1\nWATCHDOG=1\nSTATUS={plain(status)[:500]}")

    def stopping(self) -> None:
        self._send("STOPPING=1\nSTATUS=stopping")

    def _send(self, message: str) -> None:
        if not self._address:
            return
        # A busy systemd must never hold up the loop.
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(message.encode(), socket.MSG_DONTWAIT, self._address)
