"""Connections to one cell's RabbitMQ, each with a deadline."""

import contextlib
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import kombu
from amqp.exceptions import AccessRefused, AMQPError, NotAllowed

from hacontroller.adapters import handshake
from hacontroller.adapters.rabbit.url import Cell, Node, Tls
from hacontroller.errors import NotSent, Unavailable, UserError
from hacontroller.text import plain

CONNECT_SECONDS = 2  # for each step of the login, so that a dead node leaves time for the next
_TROUBLE = (OSError, AMQPError, UnicodeError)


class Unreachable(NotSent):
    """No node of the cell let us in."""


class Rejected(Unreachable):
    """A node is up, and the URL is wrong for it."""


class HungUp(Unreachable):
    """The port is open, and it closed the connection before the login ended."""


class Survey(NamedTuple):
    versions: set[str]
    failures: list[str]  # of nodes, while another node of their cell works


class Link:
    """Safe to call from many threads: each call has a connection of its own."""

    def __init__(self, cell: Cell, timeout: float) -> None:
        self.cell = cell
        self._timeout = timeout
        self._last_good = cell.nodes[0]
        if cell.tls:
            _check_files(cell, cell.tls)

    def verify(self) -> Survey:
        """Each node has a login of its own, so each is tried. One up is enough."""
        down, versions = [], set()
        for node in self.cell.nodes:
            try:
                with self._session(node, self._log_in(node, self._timeout), self._timeout) as connection:
                    versions.add(version_of(connection))
            except Rejected as error:
                raise UserError(str(error)) from None
            except Unavailable as error:
                down.append(self._explain(node, error))
        if len(down) == len(self.cell.nodes):
            raise Unavailable("; ".join(down))
        return Survey(versions, down)

    def _explain(self, node: Node, error: Unavailable) -> str:
        if (
            isinstance(error, HungUp)
            and not self.cell.tls
            and handshake.expects_tls(node.host.strip("[]"), node.port)
        ):
            return f"RabbitMQ at {node.label} expects TLS. Add ?ssl=true to transport_url."
        return str(error)

    def open(self) -> contextlib.AbstractContextManager[Any]:
        """A py-amqp connection to the first node that answers."""
        deadline, causes = time.monotonic() + self._timeout, []
        for node in sorted(self.cell.nodes, key=lambda each: each != self._last_good):
            if (left := deadline - time.monotonic()) <= 0:
                break
            try:
                connection = self._log_in(node, left)
            except Unreachable as error:
                causes.append(str(error))
            else:
                self._last_good = node
                return self._session(node, connection, deadline - time.monotonic())
        raise Unreachable("; ".join(causes))

    def _log_in(self, node: Node, seconds: float) -> Any:
        client = kombu.Connection(
            hostname=node.host,
            port=node.port,
            userid=node.user,
            password=node.password,
            virtual_host=self.cell.virtual_host,
            transport="pyamqp",
            ssl=_tls_options(self.cell.tls, node) if self.cell.tls else False,
            connect_timeout=min(CONNECT_SECONDS, seconds),
            heartbeat=_heartbeat_seconds(self._timeout),
        )
        try:
            return client.transport.establish_connection()  # connect() would sleep and try again
        except _TROUBLE as error:
            raise self._login_error(node, error) from None

    def _login_error(self, node: Node, error: Exception) -> Unreachable:
        who = f"RabbitMQ at {node.label}"
        if isinstance(error, AccessRefused):
            return Rejected(
                f"{who} refused the user or password. Copy transport_url from nova.conf, with $ for $$."
            )
        if isinstance(error, NotAllowed):
            virtual_host = plain(self.cell.virtual_host)
            return Rejected(f'{who} has no virtual host "{virtual_host}" for this user. Check transport_url.')
        if isinstance(error, ssl.SSLCertVerificationError):
            return Rejected(
                f"{who} has a certificate that is not trusted ({error.verify_message}). "
                "Check the host and ssl_ca_file in transport_url."
            )
        # The rest do not stop start-up, since a controller can fence and evacuate without a broker.
        if handshake.met_plain_text(error):
            return Unreachable(
                f"{who} does not use TLS. "
                "Name its TLS port in transport_url, usually 5671, or remove ssl=true."
            )
        if handshake.lacks_client_certificate(error):
            return Unreachable(
                f"{who} wants a client certificate that it trusts. "
                "Check ssl_cert_file and ssl_key_file in transport_url."
            )
        if isinstance(error, socket.gaierror) or "failed to resolve" in str(error):
            return Unreachable(
                f"{who} has a name that does not resolve. Correct it in transport_url or in DNS."
            )
        kind = Unreachable if isinstance(error, ConnectionRefusedError | TimeoutError) else HungUp
        return kind(f"{who} cannot be reached ({_cause(error)})")

    @contextlib.contextmanager
    def _session(self, node: Node, connection: Any, seconds: float) -> Iterator[Any]:
        """py-amqp waits for most replies without limit, so the socket is cut under it at the deadline."""
        overdue = threading.Event()
        watchdog = threading.Timer(seconds, _cut, (connection.sock, overdue))
        watchdog.daemon = True
        watchdog.start()
        try:
            yield connection
        except _TROUBLE as error:
            cause = (
                f"gave no answer within {self._timeout:g} s"
                if overdue.is_set()
                else f"failed ({_cause(error)})"
            )
            raise Unavailable(f"RabbitMQ at {node.label} {cause}") from None
        finally:
            with contextlib.suppress(*_TROUBLE):
                connection.close()
            watchdog.cancel()
            with contextlib.suppress(*_TROUBLE):
                connection.collect()


def version_of(connection: Any) -> str:
    return str(connection.server_properties.get("version", ""))


def _heartbeat_seconds(timeout: float) -> int:
    """We send none, as no call lasts this long. If our machine dies, RabbitMQ then frees what we held."""
    return int(timeout) + 1


def _cut(sock: socket.socket, overdue: threading.Event) -> None:
    overdue.set()
    with contextlib.suppress(OSError):
        socket.socket.shutdown(sock, socket.SHUT_RDWR)  # below TLS, whose state the other thread is using


def _cause(error: Exception) -> str:
    return plain(getattr(error, "strerror", None) or str(error) or type(error).__name__)


def _tls_options(tls: Tls, node: Node) -> dict[str, object]:
    options = {"ca_certs": tls.ca_file, "certfile": tls.cert_file, "keyfile": tls.key_file}
    name = {"server_hostname": node.host.strip("[]")} if tls.check_name else {}
    return {**options, **name, "cert_reqs": ssl.CERT_REQUIRED}


def _check_files(cell: Cell, tls: Tls) -> None:
    """At connection time, a bad file would look like a broker that is down."""
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
        if tls.cert_file:
            context.load_cert_chain(tls.cert_file, tls.key_file, password="")
    except OSError as error:
        raise UserError(
            f"the TLS files in the transport_url for {plain(cell.label)} cannot be loaded ({_cause(error)}). "
            "Check ssl_ca_file, ssl_cert_file and ssl_key_file."
        ) from None
