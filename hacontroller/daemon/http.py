"""`/metrics`, `/healthz` and `/readyz`. Nothing here changes anything."""

import logging
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from hacontroller.daemon.metrics import Metrics
from hacontroller.errors import UserError

log = logging.getLogger(__name__)

_TEXT = "text/plain; version=0.0.4; charset=utf-8"  # the version is that of Prometheus's format
_POLL_SECONDS = 0.1


@contextmanager
def serving(listen: tuple[str, int], metrics: Metrics) -> Iterator[int]:
    """Gives the port."""
    with _bind(listen, metrics) as server:
        threading.Thread(target=server.serve_forever, args=[_POLL_SECONDS], name="http", daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def _bind(listen: tuple[str, int], metrics: Metrics) -> "_Server":
    try:
        return _Server(listen, metrics)
    except (OSError, UnicodeError) as error:
        raise UserError(
            f"cannot serve HTTP on port {listen[1]} of {listen[0]} ({getattr(error, 'strerror', error)}). "
            "Free that port, or change [http] listen."
        ) from None


def _answer(path: str, metrics: Metrics) -> tuple[HTTPStatus, bytes]:
    if path == "/metrics":
        return HTTPStatus.OK, metrics.render()
    if path not in ("/healthz", "/readyz"):
        return HTTPStatus.NOT_FOUND, b"There are /metrics, /healthz and /readyz.\n"
    snapshot = metrics.snapshot
    if not snapshot.is_fresh(metrics.monotonic()):
        return HTTPStatus.SERVICE_UNAVAILABLE, b"the loop has stopped ticking\n"
    holds = path == "/healthz" or snapshot.is_ready
    return HTTPStatus.OK if holds else HTTPStatus.SERVICE_UNAVAILABLE, f"{snapshot.status}\n".encode()


class _Server(ThreadingTCPServer):
    """Not HTTPServer, which waits for a reverse lookup of its own address."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = 64

    def __init__(self, listen: tuple[str, int], metrics: Metrics) -> None:
        self.address_family = socket.AF_INET6 if ":" in listen[0] else socket.AF_INET
        self.metrics = metrics
        super().__init__(listen, _Handler)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], OSError):  # a client that hangs up is no news
            log.exception("http  a bug in serving a request")


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10  # a silent client gives its thread back

    def do_GET(self) -> None:
        status, body = _answer(self.path.partition("?")[0], self.server.metrics)
        self.send_response(status)
        self.send_header("Content-Type", _TEXT)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self) -> None:
        self.do_GET()

    def version_string(self) -> str:
        return "hacontroller"

    def log_message(self, format: str, *args: Any) -> None:
        """Scrapes would bury the story that the log tells."""
