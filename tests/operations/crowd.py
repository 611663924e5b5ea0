"""Badly behaved clients of a port on loopback."""

import socket
from contextlib import ExitStack, contextmanager, suppress

SCRAPE = b"GET /metrics HTTP/1.1\r\n\r\n"
MANNERS = {
    "idle": b"",
    "unfinished": b"GET /metrics HTTP/1.1\r\nX-Slow: a",
    "huge": b"GET /metrics HTTP/1.1\r\nX-Huge: " + b"a" * 100_000,
    "never reading": SCRAPE,
    "pipelining": SCRAPE * 100,
    "not HTTP": b"\x16\x03\x01\xff\x00\n\n",
}


def connect(port, source="127.0.0.1"):
    return socket.create_connection(("127.0.0.1", port), timeout=30, source_address=(source, 0))


@contextmanager
def crowd(port, count, *manners):
    with ExitStack() as stack:
        clients = [stack.enter_context(connect(port)) for _ in range(count)]
        for number, client in enumerate(clients):
            with suppress(OSError):  # it may have been dropped already
                client.send(MANNERS[manners[number % len(manners)]])
        yield clients


def reply_to(client, request):
    client.sendall(request)
    with client.makefile("rb") as reply:
        return reply.read()
