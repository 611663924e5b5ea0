"""Sorts what etcd and the network say by what the client may do next."""

import json
import socket
import ssl
from collections.abc import Iterator

import requests
from urllib3.exceptions import ConnectTimeoutError, NewConnectionError

from hacontroller.adapters import handshake
from hacontroller.errors import NotSent, Unavailable, UserError


class LoginNeeded(Exception):
    """The token is missing or stale. The call took no effect."""


class NoAccounts(Exception):
    """A login was tried on an etcd that has authentication off."""


class BadEndpoint(NotSent):
    """This endpoint cannot work with our settings, though another may."""


class NoAnswer(Unavailable):
    """This endpoint failed, perhaps after it had passed the call on."""


class HungUp(NoAnswer):
    """etcd does this when it dies, and also when it does not like our TLS."""


class QuotaFull(Unavailable):
    """Not a NotSent: etcd applies the write that crosses its quota, and still reports this."""


class LeaseGone(Unavailable):
    """The call named a lease that has run out."""


QUOTA_ADVICE = (
    "Compact and defragment etcd, disarm its alarm, and turn on auto-compaction, as "
    "`hacontroller explain HacontrollerEtcdFull` shows."
)
EXPECTS_TLS = "it expects TLS. Write https:// in [etcd] endpoints"
HAS_NO_TLS = "it does not speak TLS. Write http:// in [etcd] endpoints, or turn on etcd's TLS"
_STALE_LOGIN = ("user name is empty", "invalid auth token", "revision of auth store is old")


def sort_reply(body: str, username: str | None) -> Exception:
    """For an answer that was an error."""
    words = _etcd_words(body)
    if words is None:
        return _sort_foreign_reply(body)
    if any(phrase in words for phrase in _STALE_LOGIN):
        return LoginNeeded()
    if "authentication is not enabled" in words:
        return NoAccounts()
    if "authentication failed" in words:
        return UserError(f'etcd refused the login of "{username}". Check [etcd] username and password.')
    if "permission denied" in words:
        return UserError(
            f'etcd denied "{username}" access to hacontroller\'s keys. Check [etcd] prefix. Controllers '
            "need readwrite on /PREFIX/ and read on tooz/groups/PREFIX/, and agents need readwrite on "
            "tooz/groups/PREFIX/."
        )
    if "database space exceeded" in words:
        return QuotaFull(f"etcd is at its space quota and refuses writes. {QUOTA_ADVICE}")
    if "requested lease not found" in words:
        return LeaseGone("the lease in etcd has expired")
    return NoAnswer(words)


def _etcd_words(body: str) -> str | None:
    try:
        reply = json.loads(body)
        # A streamed call, such as a lease's renewal, nests its error.
        words = reply.get("message") or reply["error"]["message"]
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
    return " ".join(str(words).removeprefix("etcdserver: ").split())[:200]


def _sort_foreign_reply(body: str) -> Exception:
    """The body is never quoted: whatever answered may have echoed our password."""
    if "CommonName of client" in body:
        return BadEndpoint(
            "etcd with accounts refuses a client certificate that has a common name. "
            "Issue [etcd] cert_file without a CN"
        )
    if "HTTP request to an HTTPS server" in body:
        return BadEndpoint(EXPECTS_TLS)
    if body.strip() in ("404 page not found", "Not Found"):
        return BadEndpoint(
            "it does not serve etcd's v3 JSON gateway. Check that [etcd] endpoints names the client "
            "port of etcd 3.4 or later, with enable-grpc-gateway on"
        )
    return NoAnswer("its answer was not etcd's")


def sort_transport(error: BaseException, timeout: float) -> Unavailable:
    """For a call that got no answer."""
    causes = list(_causes(error))

    def caused_by(*kinds: type[BaseException]) -> bool:
        return any(isinstance(cause, kinds) for cause in causes)

    if advice := next(filter(None, map(_tls_advice, causes)), None):
        return BadEndpoint(advice)
    if caused_by(socket.gaierror):
        return NotSent("its name does not resolve")
    if caused_by(NewConnectionError):
        return NotSent(_system_words(causes) or "no connection")
    if caused_by(ConnectTimeoutError):
        return NotSent(f"no connection in {timeout:g} s")
    if caused_by(requests.Timeout, TimeoutError):
        return NoAnswer(f"no answer in {timeout:g} s")
    if caused_by(requests.JSONDecodeError):
        return NoAnswer("its answer was not etcd's")
    if caused_by(ssl.SSLEOFError, ConnectionResetError, BrokenPipeError):
        return HungUp("it closed the connection")
    return NoAnswer(_system_words(causes) or "the connection broke")


def _tls_advice(cause: BaseException) -> str | None:
    if isinstance(cause, ssl.SSLCertVerificationError):
        why = getattr(cause, "verify_message", "it is for another name").rstrip(".")
        return f"its certificate does not verify ({why}). Check [etcd] ca_file and endpoints"
    if handshake.lacks_client_certificate(cause):
        return "it wants a client certificate that it trusts. Check [etcd] cert_file and key_file"
    if handshake.met_plain_text(cause):
        return HAS_NO_TLS
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        # urllib3 sometimes carries a TLS error as an argument instead of chaining it.
        yield from (argument for argument in error.args if isinstance(argument, BaseException))
        error = error.__cause__ or error.__context__


def _system_words(causes: list[BaseException]) -> str | None:
    return next((c.strerror.lower() for c in causes if isinstance(c, OSError) and c.strerror), None)
