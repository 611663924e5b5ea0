"""Sorts failed HTTP calls by whether they can have taken effect, and words them without secrets."""

import ssl
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TypeVar
from urllib.parse import urlsplit

import requests
import urllib3.exceptions

from hacontroller.adapters import handshake
from hacontroller.errors import NotSent, Refused, Unavailable

T = TypeVar("T")

LONGEST_MESSAGE = 300


class Misconfigured(NotSent):
    """Waiting will not fix this. At start-up it is the user's error; later it is an outage."""


class TimedOut(Unavailable):
    """The call was sent, and no answer came in time."""


class DatabaseDown(Unavailable):
    """The service could not reach one of its databases, which for Nova may be any cell's."""


def unless_deleted(its_id: str, call: Callable[[], T]) -> T | None:
    """Only a 404 of the service's own that names the guest or image means that it is gone."""
    try:
        return call()
    except Refused as refusal:
        if refusal.status == 404 and its_id in str(refusal):
            return None
        raise


def one_line(text: str) -> str:
    line = "".join(filter(str.isprintable, " ".join(text.split())))
    return line if len(line) <= LONGEST_MESSAGE else line[: LONGEST_MESSAGE - 3] + "..."


def describe(title: str, url: str) -> str:
    address = urlsplit(url).netloc.rpartition("@")[2]
    return f"{title} at {address}"


def transport_error(peer: str, error: Exception) -> Unavailable:
    """For a call that got no reply. A library's own words are left out: they quote URLs and headers."""
    cause = _network_cause(error)
    if isinstance(cause, ssl.SSLCertVerificationError):
        return Misconfigured(
            f"The certificate of {peer} does not verify ({cause.verify_message}). "
            "Set cacert in clouds.yaml, use the name that the certificate has, or renew it."
        )
    if isinstance(cause, urllib3.exceptions.NewConnectionError):
        why = getattr(cause.__context__, "strerror", None) or "no connection"
        return NotSent(f"{peer} cannot be reached: {why}")
    if isinstance(cause, urllib3.exceptions.ConnectTimeoutError):
        return NotSent(f"{peer} cannot be reached: the connection timed out")
    if isinstance(cause, urllib3.exceptions.ReadTimeoutError):
        return TimedOut(f"{peer} did not answer in time")
    return Unavailable(f"{peer} gave no usable answer ({type(cause).__name__})")


def tls_mistake(peer: str, url: str, setting: str, error: Exception | None) -> Misconfigured | None:
    """For a service that has never answered in its own words. It may take half a second."""
    cause, parts = error and _network_cause(error), urlsplit(url)
    if cause and handshake.met_plain_text(cause):
        return Misconfigured(f"{peer} does not use TLS. Write http:// in {setting}, or name its TLS port.")
    if cause and handshake.lacks_client_certificate(cause):
        return Misconfigured(
            f"{peer} wants a client certificate that it trusts. Set cert and key in clouds.yaml."
        )
    unanswered = isinstance(cause, urllib3.exceptions.TimeoutError)  # which includes a refused connection
    if parts.scheme == "http" and not unanswered:
        with suppress(ValueError):  # a malformed port
            if handshake.expects_tls(parts.hostname or "", parts.port or 80):
                return Misconfigured(f"{peer} expects TLS. Write https:// in {setting}.")
    return None


def timed_out(error: Exception) -> bool:
    cause = _network_cause(error)
    refused = isinstance(cause, urllib3.exceptions.NewConnectionError)  # urllib3 files it under timeouts
    return isinstance(cause, urllib3.exceptions.TimeoutError) and not refused


def _network_cause(error: BaseException) -> BaseException:
    """keystoneauth calls a read timeout ConnectTimeout and a reset ConnectFailure, so look beneath it."""
    *_, innermost = _layers(error)
    return innermost


def _layers(error: BaseException) -> Iterator[BaseException]:
    yield error
    inner: object = error.args[0] if error.args else None
    if type(error).__module__.startswith("keystoneauth1."):
        inner = error.__context__
    elif isinstance(error, urllib3.exceptions.MaxRetryError):
        inner = error.reason
    if isinstance(inner, BaseException):
        yield from _layers(inner)


def status_error(peer: str, reply: requests.Response) -> Unavailable | Refused:
    status = reply.status_code
    if status == 401:
        return NotSent(f"{peer} did not accept hacontroller's token (401)")
    if status == 429:
        return NotSent(f"{peer} is limiting the rate of calls (429)")
    message = _fault_message(reply)
    if message is None:  # a proxy's page says nothing of what the service behind it did
        return Unavailable(
            f"{peer} answered {status}, and the reply seems to come from a proxy or another service"
        )
    if 400 <= status < 500:
        return Refused(status, message)
    kind = DatabaseDown if "DBConnectionError" in message else Unavailable
    return kind(f"{peer} answered {status}: {message}")


def _fault_message(reply: requests.Response) -> str | None:
    """Nova sends {kind: {code, message}}, Placement {errors: [{status, detail}]}, Glance {code, message}."""
    try:
        body = reply.json()
        if "title" in body:
            status, message = int(body["code"].split()[0]), body["message"].replace("<br />", " ")
        elif "errors" in body:
            status, message = body["errors"][0]["status"], body["errors"][0]["detail"]
        else:
            (fault,) = body.values()
            status, message = fault["code"], fault["message"]
        return one_line(message) if status == reply.status_code else None
    except (AttributeError, LookupError, TypeError, ValueError):
        return None
