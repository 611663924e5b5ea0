"""Calls to OpenStack: reads that may be tried again, and writes that are sent once."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from http.cookiejar import DefaultCookiePolicy
from typing import Any, TypeVar

import requests
import tenacity
from keystoneauth1.session import Session, TCPKeepAliveAdapter
from openstack.config.cloud_region import CloudRegion

from hacontroller.adapters.openstack.errors import (
    Misconfigured,
    describe,
    status_error,
    timed_out,
    tls_mistake,
    transport_error,
)
from hacontroller.adapters.openstack.login import Api, Login, Ticket
from hacontroller.core.calls.ports import LastCheck
from hacontroller.errors import Refused, Unavailable

T = TypeVar("T")

POOL_SIZE = 64
READ_TRIES = 3
LONGEST_RETRY_AFTER_SECONDS = 2
PASSING_STATUSES = (401, 429, 500, 502, 503, 504)
VERSION_HEADER = "OpenStack-API-Version"


@dataclass(frozen=True)
class Timing:
    connect_seconds: float = 3.0
    read_seconds: float = 10.0
    write_seconds: float = 30.0
    retry_pause_seconds: float = 0.2
    hung_cell_seconds: float = 75.0  # Nova gives up on a cell after 60 s


@dataclass(frozen=True)
class Call:
    api: Api
    microversion: str | None  # Glance has none, and Cinder needs none
    path: str
    query: Mapping[str, str] = field(default_factory=dict)
    method: str = "GET"
    body: Mapping[str, Any] | None = None
    outwaits_a_cell: bool = False

    @property
    def version_headers(self) -> Mapping[str, str]:
        return {VERSION_HEADER: f"{self.api.value} {self.microversion}"} if self.microversion else {}


@dataclass(frozen=True)
class Reply:
    body: Any
    headers: Mapping[str, str]


class _Failed(Exception):
    """Carries a sorted error, and the pause after which a read is worth another try, if it is."""

    def __init__(self, error: Unavailable | Refused, pause_seconds: float | None) -> None:
        self.error = error
        self.pause_seconds = pause_seconds


class OpenStackSession:
    """Safe to share between threads. Raises only Unavailable, NotSent and Refused."""

    def __init__(self, region: CloudRegion, timing: Timing) -> None:
        self._timing = timing
        self._login = Login(region, timing.read_seconds)
        self._verify, self._cert = region.get_requests_verify_args()
        self._pool = _connections()
        self._has_answered: set[Api] = set()

    def ticket(self) -> Ticket:
        return self._login.ticket()

    def read(self, call: Call, parse: Callable[[Reply], T]) -> T:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda error: _pause_after(error) is not None),
            wait=lambda state: _pause_after(state.outcome and state.outcome.exception()) or 0.0,
            stop=tenacity.stop_after_attempt(READ_TRIES)
            | tenacity.stop_after_delay(self._timing.read_seconds),
            reraise=True,
        )
        try:
            reply = retrying(lambda: self._send(self._pool, call, self._login.ticket()))
            return parse(Reply(reply.json(), reply.headers))
        except _Failed as failed:
            raise failed.error from None
        except (AttributeError, LookupError, TypeError, ValueError):
            raise Unavailable(f"{call.api.name.title()}'s reply to GET {call.path} is malformed") from None

    def write(self, call: Call, last_check: LastCheck) -> Mapping[str, str]:
        """Send once, and return the reply's headers."""
        ticket = self._login.ticket()
        # A new connection: one that went stale in a pool fails in a way that leaves the outcome unknown.
        with closing(_connections()) as connections:
            last_check()
            try:
                return self._send(connections, call, ticket).headers
            except _Failed as failed:
                raise failed.error from None

    def _send(self, connections: requests.Session, call: Call, ticket: Ticket) -> requests.Response:
        if call.api not in ticket.endpoints:
            raise Misconfigured(
                f"Keystone lists no {call.api.value} endpoint. "
                f"Add one, or set {call.api.value}_endpoint_override in clouds.yaml."
            )
        peer = describe(call.api.name.title(), ticket.endpoints[call.api])
        try:
            reply = self._request(connections, call, ticket)
        except Exception as error:  # keystoneauth lets some errors of the layers below it through
            pause_seconds = None if timed_out(error) else self._timing.retry_pause_seconds
            self._require_right_tls(peer, call, ticket, error)
            raise _Failed(transport_error(peer, error), pause_seconds) from None
        if reply.status_code == 400 and "x-openstack-request-id" not in reply.headers:
            self._require_right_tls(peer, call, ticket, None)  # Apache and nginx answer plain text so
        self._has_answered.add(call.api)
        if reply.status_code == 401:
            self._login.drop(ticket)
        if reply.status_code not in (200, 202, 204):
            raise _Failed(status_error(peer, reply), self._pause_asked_by(reply))
        _require_microversion(peer, call, reply)
        return reply

    def _require_right_tls(self, peer: str, call: Call, ticket: Ticket, error: Exception | None) -> None:
        """Never for a write: Misconfigured would promise that it took no effect."""
        if call.method == "GET" and call.api not in self._has_answered:
            setting = "its endpoint in Keystone's catalog or in clouds.yaml"
            if mistake := tls_mistake(peer, ticket.endpoints[call.api], setting, error):
                raise mistake from None

    def _request(self, connections: requests.Session, call: Call, ticket: Ticket) -> requests.Response:
        """This session has no credentials, so it can neither log in again nor discover anything."""
        session = Session(
            session=connections, verify=self._verify, cert=self._cert, user_agent="hacontroller"
        )
        return session.request(
            ticket.endpoints[call.api] + call.path,
            call.method,
            params=call.query,
            json=call.body,
            headers={
                "X-Auth-Token": ticket.token,
                **call.version_headers,
                "Accept": "application/json",
            },
            timeout=(self._timing.connect_seconds, self._reply_seconds(call)),
            redirect=False,
            connect_retries=0,
            status_code_retries=0,
            raise_exc=False,
            log=False,
        )

    def _reply_seconds(self, call: Call) -> float:
        if call.method != "GET":
            return self._timing.write_seconds
        return self._timing.hung_cell_seconds if call.outwaits_a_cell else self._timing.read_seconds

    def _pause_asked_by(self, reply: requests.Response) -> float | None:
        if reply.status_code not in PASSING_STATUSES:
            return None
        asked = reply.headers.get("Retry-After")
        if asked is None:
            return self._timing.retry_pause_seconds
        return float(asked) if asked.isdecimal() and float(asked) <= LONGEST_RETRY_AFTER_SECONDS else None


def _pause_after(error: object) -> float | None:
    return error.pause_seconds if isinstance(error, _Failed) else None


def _connections() -> requests.Session:
    connections = requests.Session()
    connections.cookies.set_policy(DefaultCookiePolicy(allowed_domains=[]))  # the jar is not thread-safe
    for scheme in ("http://", "https://"):
        connections.mount(scheme, TCPKeepAliveAdapter(pool_maxsize=POOL_SIZE, max_retries=0))
    return connections


def _require_microversion(peer: str, call: Call, reply: requests.Response) -> None:
    """Only the service itself echoes it, so this also tells its replies from a proxy's."""
    if all(reply.headers.get(name) == value for name, value in call.version_headers.items()):
        return
    if call.method == "GET" and "x-openstack-request-id" in reply.headers:
        raise Misconfigured(
            f"{peer} ignores microversions. Use Nova's /v2.1 endpoint, "
            f"and let the {VERSION_HEADER} header through any proxy."
        )
    raise Unavailable(
        f"{peer} answered {reply.status_code}, and the reply seems to come from a proxy or another service"
    )
