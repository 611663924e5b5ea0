"""The clients of the HTTP port, which has no login. Whatever they do, the loop that fences goes on.

One thread serves them all and never waits for any. It uses a bounded number of files, bounded memory, and a
bounded share of the processor. A full server drops an old client to take a new one. waitress and cheroot
make the new one wait instead, so a few slow clients would keep every scrape out.
"""

import logging
import re
import selectors
import socket
import struct
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

log = logging.getLogger(__name__)

MOST_CLIENTS = 64
MOST_REQUEST_BYTES = 32 * 1024
CLIENT_SECONDS = 10  # for the whole exchange, as Prometheus allows a scrape
_REST_PER_WORK = 3  # this thread shares the interpreter's lock with the loop, and takes a quarter at most
_POLL_SECONDS = 0.1
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)

Answer = Callable[[list[bytes]], list[bytes]]  # the requests that are waiting, to their replies


@dataclass(eq=False)
class _Client:
    connection: socket.socket
    address: str
    deadline: float
    request: bytes = b""
    unsent: memoryview | None = None  # None until it is answered


class Connections:
    def __init__(self, listener: socket.socket, answer: Answer) -> None:
        listener.setblocking(False)
        # Clients inherit this, so the kernel does not keep a reply that nobody reads.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, CLIENT_SECONDS * 1000)
        self._listener, self._answer = listener, answer
        self._clients: list[_Client] = []  # the oldest first
        self._selector = selectors.PollSelector()
        self._selector.register(listener, selectors.EVENT_READ)

    def serve(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            began = time.thread_time()
            try:
                self._serve_those_ready()
            except Exception:
                log.exception("http  a bug in serving a request")
                self._drop_all()
            stopping.wait((time.thread_time() - began) * _REST_PER_WORK)
        self._drop_all()

    def _serve_those_ready(self) -> None:
        ready = [key.data for key, _ in self._selector.select(_POLL_SECONDS)]
        if asking := [client for client in ready if client and self._exchange(client)]:
            for client, reply in zip(asking, self._answer([each.request for each in asking]), strict=True):
                client.request, client.unsent = b"", memoryview(reply)
                self._selector.modify(client.connection, selectors.EVENT_WRITE, client)
        while self._clients and self._clients[0].deadline < time.monotonic():
            self._drop(self._clients[0])
        if None in ready:
            self._accept()

    def _accept(self) -> None:
        # Few enough that a client is read and answered before newer ones can push it out.
        for _ in range(MOST_CLIENTS // 4):
            try:
                connection, (address, *_) = self._listener.accept()
            except OSError:  # nobody waits, or the process is out of files
                return
            if len(self._clients) >= MOST_CLIENTS:
                counts = Counter(client.address for client in self._clients)
                self._drop(max(self._clients, key=lambda client: counts[client.address]))
            connection.setblocking(False)
            self._clients.append(_Client(connection, address, time.monotonic() + CLIENT_SECONDS))
            self._selector.register(connection, selectors.EVENT_READ, self._clients[-1])

    def _exchange(self, client: _Client) -> bool:
        """Returns whether the client now waits for its reply."""
        try:
            if client.unsent:
                self._send(client, client.unsent)
            elif not (received := client.connection.recv(MOST_REQUEST_BYTES)):
                self._close(client)
            elif client.unsent is None:
                client.request += received
                return len(client.request) > MOST_REQUEST_BYTES or bool(_END_OF_HEAD.search(client.request))
        except BlockingIOError:
            pass
        except OSError:
            self._drop(client)
        return False

    def _send(self, client: _Client, unsent: memoryview) -> None:
        client.unsent = unsent[client.connection.send(unsent) :]
        if not client.unsent:  # the client closes first, since closing on unread bytes would lose the reply
            client.connection.shutdown(socket.SHUT_WR)
            self._selector.modify(client.connection, selectors.EVENT_READ, client)

    def _drop_all(self) -> None:
        for client in list(self._clients):
            self._drop(client)

    def _drop(self, client: _Client) -> None:
        with suppress(OSError):
            client.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
        self._close(client)

    def _close(self, client: _Client) -> None:
        self._clients.remove(client)
        self._selector.unregister(client.connection)
        client.connection.close()
