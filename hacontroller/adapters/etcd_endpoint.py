"""One etcd node: its address, TLS and login."""

import json
import ssl
import threading
from pathlib import Path
from typing import NoReturn
from urllib.parse import urlsplit

import requests
from etcd3gw.client import Etcd3Client
from etcd3gw.exceptions import Etcd3Exception

from hacontroller.adapters.etcd_errors import (
    LoginNeeded,
    NoAccounts,
    NoAnswer,
    sort_reply,
    sort_transport,
)
from hacontroller.adapters.etcd_keys import Json
from hacontroller.errors import NotSent, UserError
from hacontroller.settings import EtcdSettings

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
        self._token: str | None = None
        self._login_lock = threading.Lock()

    def call(self, path: str, body: Json, timeout: float) -> Json:
        """Logs in only when etcd asks, so a lease's renewal seldom waits behind a password check."""
        token = self._token
        try:
            return self._post_as(token, path, body, timeout)
        except LoginNeeded:
            pass
        token = self._log_in(token, timeout)
        try:
            return self._post_as(token, path, body, timeout)
        except LoginNeeded:
            raise NotSent("it did not take a fresh token") from None

    def _post_as(self, token: str | None, path: str, body: Json, timeout: float) -> Json:
        try:
            return self.post(path, body, timeout, token)
        except NoAnswer:
            # A token holds a raft index, and etcd waits to reach it. After a restore it may never.
            self._token = None
            raise

    def _log_in(self, stale: str | None, timeout: float) -> str | None:
        if self._settings.username is None:
            raise UserError("etcd has accounts enabled. Set [etcd] username and password.")
        # One thread logs in for all: each login costs etcd a bcrypt.
        if not self._login_lock.acquire(timeout=timeout):
            raise NotSent(f"no login in {timeout:g} s")
        try:
            if self._token in (stale, None):
                self._token = self._fetch_token(timeout)
            return self._token
        finally:
            self._login_lock.release()

    def _fetch_token(self, timeout: float) -> str | None:
        account = {"name": self._settings.username, "password": self._settings.password}
        try:
            return self.post("auth/authenticate", account, timeout).get("token")
        except NoAccounts:
            return None
        except (NoAnswer, LoginNeeded) as error:
            raise NotSent(f"login failed: {error}") from None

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


def check_tls_files(settings: EtcdSettings) -> None:
    if settings.key_file and not settings.cert_file:
        raise UserError("[etcd] key_file is set without cert_file. Set both or neither.")
    for option in ("ca_file", "cert_file", "key_file"):
        if path := getattr(settings, option):
            _check_readable(option, path)
    if settings.ca_file:
        _check_authority(settings.ca_file)
    if settings.cert_file:
        _check_identity(settings.cert_file, settings.key_file)


def _check_readable(option: str, path: Path) -> None:
    try:
        path.open("rb").close()
    except OSError as error:
        raise UserError(
            f"[etcd] {option}: cannot read {path} ({error.strerror}). Check its path and its mode."
        ) from None


def _check_authority(ca_file: Path) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(ca_file)
    except ssl.SSLError:
        raise UserError(f"[etcd] ca_file: {ca_file} holds no certificate. Give etcd's CA as PEM.") from None


def _check_identity(cert_file: Path, key_file: Path | None) -> None:
    def refuse_to_prompt() -> NoReturn:
        raise UserError("[etcd] key_file has a passphrase. Remove it, and protect the file by its mode.")

    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(cert_file, key_file, refuse_to_prompt)
    except ssl.SSLError:
        raise UserError(
            "[etcd] cert_file and key_file are not a certificate and its key. Give a matching pair as PEM."
        ) from None
