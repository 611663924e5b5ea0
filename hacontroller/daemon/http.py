"""`/metrics`, `/healthz`, `/readyz` and `/runbook`. Nothing here changes anything."""

import logging
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from io import BytesIO
from typing import Any
from urllib.parse import parse_qs, unquote

from hacontroller import runbook
from hacontroller.daemon.connections import MOST_REQUEST_BYTES, Connections
from hacontroller.daemon.metrics import Metrics
from hacontroller.errors import UserError

log = logging.getLogger(__name__)

_TEXT = "text/plain; version=0.0.4; charset=utf-8"  # the version is that of Prometheus's format
_BACKLOG = 1024  # these wait in the kernel, and use none of our files
_MOST_CODES = 20

Page = tuple[HTTPStatus, bytes]


@contextmanager
def serving(listen: tuple[str, int], metrics: Metrics) -> Iterator[int]:
    """Gives the port."""
    stopping = threading.Event()
    with _bind(listen) as listener:
        connections = Connections(listener, partial(_replies, metrics))
        thread = threading.Thread(target=connections.serve, args=[stopping], name="http", daemon=True)
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            stopping.set()
            thread.join()


def _bind(listen: tuple[str, int]) -> socket.socket:
    is_ipv6 = ":" in listen[0]
    family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
    try:
        return socket.create_server(listen, family=family, backlog=_BACKLOG, dualstack_ipv6=is_ipv6)
    except (OSError, TypeError, ValueError) as error:  # a name that cannot be encoded, or no IPv6 here
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise UserError(
            f"cannot serve HTTP on port {listen[1]} of {listen[0]} ({cause}). "
            "Free that port, or change [http] listen."
        ) from None


def _replies(metrics: Metrics, requests: list[bytes]) -> list[bytes]:
    """Scrapes that wait together share one rendering, so a crowd of them delays a health check little."""
    page = partial(_page, metrics, cache(metrics.render))
    return [_Exchange(request, page).reply() for request in requests]


def _page(metrics: Metrics, render: Callable[[], bytes], target: str) -> Page:
    path, _, query = target.partition("?")
    if path == "/metrics":
        return HTTPStatus.OK, render()
    if path in ("/healthz", "/readyz"):
        return _health(path, metrics)
    if path in ("/runbook", "/runbook/"):
        return HTTPStatus.OK, f"Add one of these names to /runbook/:\n\n{runbook.index()}".encode()
    if path.startswith("/runbook/"):
        return _runbook(unquote(path.removeprefix("/runbook/")), parse_qs(query).get("code", []))
    return HTTPStatus.NOT_FOUND, b"There are /metrics, /healthz, /readyz and /runbook.\n"


def _health(path: str, metrics: Metrics) -> Page:
    snapshot = metrics.snapshot
    if not snapshot.is_fresh(metrics.monotonic()):
        return HTTPStatus.SERVICE_UNAVAILABLE, b"the loop has stopped ticking\n"
    holds = path == "/healthz" or snapshot.is_ready
    return HTTPStatus.OK if holds else HTTPStatus.SERVICE_UNAVAILABLE, f"{snapshot.status}\n".encode()


def _runbook(name: str, codes: list[str]) -> Page:
    """A code may come from a newer release. The entries that this one has are still shown."""
    try:
        entry = runbook.find(name)
    except UserError as error:
        return HTTPStatus.NOT_FOUND, f"{error}\n".encode()
    shown = [code for code in codes if runbook.has(code)][:_MOST_CODES]
    text = runbook.as_text([entry, *map(runbook.find, shown)])
    if len(shown) < len(codes):
        text += "\nSome codes are not shown here. Run `hacontroller explain CODE` on the leader.\n"
    return HTTPStatus.OK, text.encode()


class _Exchange(BaseHTTPRequestHandler):
    """The standard library's HTTP, from bytes to bytes, so that it never waits for a client."""

    wfile: BytesIO
    error_content_type, error_message_format = _TEXT, "%(code)d %(explain)s\n"

    def __init__(self, request: bytes, page: Callable[[str], Page]) -> None:
        self.rfile, self.wfile = BytesIO(request), BytesIO()
        self._page, self._is_too_long = page, len(request) > MOST_REQUEST_BYTES

    def reply(self) -> bytes:
        if not self._is_too_long:
            self.handle_one_request()
        refusal = b"431 Request Header Fields Too Large" if self._is_too_long else b"400 Bad Request"
        return self.wfile.getvalue() or b"HTTP/1.0 %b\r\n\r\n" % refusal

    def do_GET(self) -> None:
        try:
            status, body = self._page(self.path)
        except Exception:
            log.exception("http  a bug in serving a request")
            status, body = HTTPStatus.INTERNAL_SERVER_ERROR, b"A bug. The controller's log has the cause.\n"
        self.send_response(status)
        self.send_header("Content-Type", _TEXT)
        self.send_header("X-Content-Type-Options", "nosniff")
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
