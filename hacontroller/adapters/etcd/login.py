"""Our token for one etcd node.

A login costs etcd a bcrypt, and thousands of agents want one at the same moments. So we log in only
when etcd asks, keep a token through an outage, and spread out the retries.
"""

import copy
import random
import threading
import time
from collections.abc import Callable

from hacontroller.adapters.etcd.errors import LoginNeeded, NoAccounts, NoAnswer
from hacontroller.adapters.etcd.keys import Json
from hacontroller.errors import NotSent, UserError
from hacontroller.settings import EtcdSettings

LONGEST_PAUSE_SECONDS = 30.0

Send = Callable[[str | None], Json]  # makes one request, with that token


class Login:
    def __init__(self, settings: EtcdSettings, authenticate: Callable[[Json], Json]) -> None:
        self._account = {"name": settings.username, "password": settings.password}
        self._authenticate = authenticate
        self._lock = threading.Lock()
        self._token: str | None = None
        self._doubted = False
        self._failure: Exception | None = None
        self._pause_seconds = 0.0
        self._next_try = 0.0

    def call(self, send: Send, timeout: float) -> Json:
        """Sends again only after LoginNeeded, so the request takes effect at most once."""
        token = self._token
        try:
            return self._send_in_doubt(send, token) if self._doubted and token else self._send(send, token)
        except LoginNeeded:
            pass
        try:
            return self._send(send, self._replace(token, timeout))
        except LoginNeeded:
            raise NotSent("it did not accept a new token") from None

    def _send(self, send: Send, token: str | None) -> Json:
        try:
            reply = send(token)
        except NoAnswer:
            self._doubted = True
            raise
        self._doubted = False
        return reply

    def _send_in_doubt(self, send: Send, token: str) -> Json:
        """A token holds a raft index, which etcd waits to reach. After a restore it may never.

        The token is to blame if the node answers without it and hangs with it.
        """
        try:
            return send(None)
        except LoginNeeded:
            pass
        try:
            return self._send(send, token)
        except NoAnswer:
            self._token = None
            raise

    def _replace(self, stale: str | None, timeout: float) -> str | None:
        if self._account["name"] is None:
            raise UserError("etcd has accounts enabled. Set [etcd] username and password.")
        if not self._lock.acquire(timeout=timeout):
            raise NotSent(f"no login in {timeout:g} s")
        try:
            if self._token in (stale, None):  # or another thread has just logged in
                self._token = self._log_in_unless_paused()
            return self._token
        finally:
            self._lock.release()

    def _log_in_unless_paused(self) -> str | None:
        if self._failure and time.monotonic() < self._next_try:
            raise copy.copy(self._failure)
        try:
            token = self._log_in()
        except (NotSent, UserError) as error:
            self._failure = error
            self._pause_seconds = min(2 * self._pause_seconds or 1, LONGEST_PAUSE_SECONDS)
            self._next_try = time.monotonic() + random.uniform(0, self._pause_seconds)
            raise
        self._failure, self._pause_seconds = None, 0
        return token

    def _log_in(self) -> str | None:
        try:
            return self._authenticate(self._account).get("token")
        except NoAccounts:
            return None
        except (NoAnswer, LoginNeeded) as error:
            raise NotSent(f"login failed: {error}") from None
