"""One etcd node: its address, its TLS, and one request to it."""

import json
from urllib.parse import urlsplit

import requests
from etcd3gw.client import Etcd3Client
from etcd3gw.exceptions import Etcd3Exception

from hacontroller.adapters.etcd.errors import (
    EXPECTS_TLS,
    HAS_NO_TLS,
    BadEndpoint,
    HungUp,
    NoAnswer,
    sort_reply,
    sort_transport,
)
from hacontroller.adapters.etcd.keys import Json
from hacontroller.adapters.etcd.login import Login
from hacontroller.adapters.etcd.tls import check_tls_files, listen_for_refusal
from hacontroller.adapters.handshake import expects_tls
from hacontroller.errors import Unavailable, UserError
from hacontroller.settings import EtcdSettings

TIMEOUT_SECONDS = 1.0  # a renewal can try all three nodes within its lease
_CLIENT_PORT = 2379
_KEPT_CONNECTIONS = 64  # one for each thread that may confirm at the same moment


class Endpoint:
    def __init__(self, url: str, settings: EtcdSettings) -> None:
        self.scheme, self._host, self._port = _split(url)
        if self.scheme == "http" and (settings.ca_file or settings.cert_file):
            raise UserError(f"[etcd] names TLS files, but {url} would not use them. Write https://.")
        self.url = url
        self._settings = settings
        self._session = _session(settings)
        self._login = Login(
            settings, lambda account: self.post("auth/authenticate", account, TIMEOUT_SECONDS)
        )

    def call(self, path: str, body: Json, timeout: float) -> Json:
        return self._login.call(lambda token: self.post(path, body, timeout, token), timeout)

    def metrics(self) -> str:
        return self.page("metrics")

    def page(self, name: str, scheme: str | None = None) -> str:
        """One of the pages that etcd serves on its client port with no login, or nothing."""
        host = f"[{self._host}]" if ":" in self._host else self._host
        url = f"{scheme or self.scheme}://{host}:{self._port}/{name}"
        try:
            reply = self._session.get(url, timeout=TIMEOUT_SECONDS, allow_redirects=False)
        except OSError:  # which includes every error of requests
            return ""
        return reply.content.decode(errors="replace") if reply.status_code == 200 else ""

    def explain(self, failure: Unavailable) -> Unavailable:
        """A more telling cause, if one can be had. It may take a moment."""
        if isinstance(failure, HungUp) and self.scheme == "https":
            refusal = listen_for_refusal(self._host, self._port, self._settings)
            if refusal and isinstance(cause := sort_transport(refusal, TIMEOUT_SECONDS), BadEndpoint):
                return cause
            if "etcdserver" in self.page("version", "http"):
                return BadEndpoint(HAS_NO_TLS)
        elif isinstance(failure, HungUp) and expects_tls(self._host, self._port):
            return BadEndpoint(EXPECTS_TLS)
        return failure

    def post(self, path: str, body: Json, timeout: float, token: str | None = None) -> Json:
        """Exactly one request."""
        gateway = Etcd3Client(
            self._host, self._port, self.scheme, timeout=timeout, api_path="/v3/", session=self._session
        )
        headers = {"Authorization": token} if token else {}
        try:
            reply = gateway.post(gateway.get_url(path), json=body, headers=headers, allow_redirects=False)
        except Etcd3Exception as error:
            if isinstance(error.__context__, requests.RequestException):
                raise sort_transport(error, timeout) from None
            raise sort_reply(error.detail_text or "", self._settings.username) from None
        except requests.RequestException as error:
            raise sort_transport(error, timeout) from None
        except OSError:
            check_tls_files(self._settings)  # requests looks for them on every call
            raise NoAnswer("the connection broke") from None
        if not (isinstance(reply, dict) and ("header" in reply or "result" in reply)):
            raise sort_reply(json.dumps(reply), self._settings.username)
        return reply


def _split(url: str) -> tuple[str, str, int]:
    if "@" in url:
        raise UserError("[etcd] endpoints holds a login. Move it to [etcd] username and password.")
    wrong = UserError(f'[etcd] endpoints has "{url}". Write each like https://192.0.2.1:2379.')
    try:
        parts = urlsplit(url)
        port = parts.port or _CLIENT_PORT
        requests.Request("POST", url).prepare()
        (parts.hostname or "").encode("idna")
    except ValueError:
        raise wrong from None
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.path.strip("/") or parts.query:
        raise wrong
    return parts.scheme, parts.hostname, port


def _session(settings: EtcdSettings) -> requests.Session:
    session = requests.Session()
    session.trust_env = False  # or REQUESTS_CA_BUNDLE, proxies and .netrc would override our settings
    # A node that is cut off from its leader then says so at once, instead of hanging.
    session.headers["Grpc-Metadata-Hasleader"] = "true"
    for scheme in ("http://", "https://"):
        session.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=_KEPT_CONNECTIONS))
    if settings.ca_file:
        session.verify = str(settings.ca_file)
    if settings.cert_file:
        session.cert = (str(settings.cert_file), str(settings.key_file or settings.cert_file))
    return session
