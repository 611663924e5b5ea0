"""A short session with Ceph, which ends at its deadline whatever librados is doing."""

import errno
import os
import subprocess
import sys
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from hacontroller.adapters.ceph import replies
from hacontroller.adapters.ceph.replies import Group, OsdMap
from hacontroller.errors import NotSent, Refused, Unavailable
from hacontroller.settings import CephSettings
from hacontroller.text import plain

LIBRARY = "librados.so.2"
SESSION_SECONDS = 10.0
_SCRIPT = Path(__file__).with_name("librados.py")
_DENIED = (-errno.EACCES, -errno.EPERM)
_CHECK_MONITORS = "Check that they have a quorum, and can be reached from here."
_GIVE_CAPS = (
    'Give it the monitor capabilities "allow service mon r, allow service osd r", and allow it the '
    'commands "pg map" and "osd blocklist". docs/ceph.md in the source has the exact line.'
)

Command = Mapping[str, object]


@contextmanager
def connected(settings: CephSettings, seconds: float = SESSION_SECONDS) -> Iterator["Client"]:
    """Raises only Unavailable, NotSent and Refused."""
    deadline = time.monotonic() + seconds
    try:
        ours, theirs = Pipe()
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-I", "-S", _SCRIPT, str(seconds)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # it may quote a line of the keyring
                start_new_session=True,
            )
    except OSError as error:
        raise NotSent(f"Ceph's client could not be started ({error.strerror})") from None
    with ours, process:
        try:
            client = Client(settings, ours, deadline)
            client.log_in(seconds / 2)
            yield client
        finally:
            process.kill()


class Client:
    def __init__(self, settings: CephSettings, process: Connection, deadline: float) -> None:
        self._settings, self._process, self._deadline = settings, process, deadline
        self._name = f"client.{settings.user}"

    @property
    def seconds_left(self) -> float:
        return max(self._deadline - time.monotonic(), 0.0)

    def log_in(self, seconds: float) -> None:
        config_file = self._settings.config_file
        try:
            if self._call("load", LIBRARY):
                raise Refused(400, "Ceph's client library is not installed. Install the package librados2.")
            if self._call("configure", self._name, str(config_file), self._options()):
                raise Refused(400, f"Ceph cannot read {config_file}. Check its syntax and its owner.")
            result = self._call("connect", seconds=seconds)
        except Unavailable as error:
            hint = f"If they can, check mon_host in {config_file}, and the capabilities of {self._name}."
            raise NotSent(f"{error} {hint}") from None
        if result:
            raise self._login_failure(result)

    def own_addresses(self) -> frozenset[str]:
        return replies.addresses_in(self._call("own_addresses"))

    def osd_map(self) -> OsdMap:
        (dump,) = self.commands([{"prefix": "osd dump", "format": "json"}])
        return replies.osd_map(dump)

    def primaries(self, groups: Sequence[Group]) -> dict[Group, int | None]:
        found = self.commands(
            [{"prefix": "pg map", "pgid": str(group), "format": "json"} for group in groups]
        )
        return dict(zip(groups, map(replies.primary, found), strict=True))

    def ask(self, groups: Collection[Group], seconds: float) -> frozenset[Group]:
        """Those that answer. An OSD holds a request back until it has the sender's map, or a newer one."""
        try:
            failed = self._call("fetch_map", seconds=seconds)
        except Unavailable:  # a monitor ignores this request from an account without the right
            failed = True
        if failed:
            raise Unavailable(
                f"Ceph's monitors answer, but send no map. Give {self._name} the monitor capabilities "
                '"allow service mon r, allow service osd r". docs/ceph.md in the source has the exact '
                "line."
            )
        answered = self._call("ask", [tuple(group) for group in groups], seconds)
        return frozenset(Group(*group) for group in answered)

    def commands(self, commands: Sequence[Command]) -> list[bytes]:
        outcomes: list[tuple[int, bytes, str]] = self._call("commands", commands)
        for command, (result, _, said) in zip(commands, outcomes, strict=True):
            if result:
                error = self._command_failure(str(command["prefix"]), result, plain(said[:200]))
                if isinstance(error, Refused) and any(not other for other, _, _ in outcomes):
                    raise Unavailable(str(error))  # a refusal would say that nothing took effect
                raise error
        return [data for _, data, _ in outcomes]

    def _options(self) -> dict[str, str]:
        # The unit can write no log and no socket. The timeout frees a thread that waits for a hung OSD.
        options = {"log_file": "", "admin_socket": "", "rados_osd_op_timeout": "2"}
        # librados counts a refused listing as in flight for ever, so with limits it would stop at 1,024.
        options |= {"objecter_inflight_ops": "0", "objecter_inflight_op_bytes": "0"}
        keyring = self._settings.keyring_file
        return options | ({"keyring": str(keyring)} if keyring else {})

    def _call(self, method: str, *arguments: object, seconds: float = SESSION_SECONDS) -> Any:
        try:
            self._process.send((method, arguments))
            if self._process.poll(min(seconds, self.seconds_left)):
                return self._process.recv()
        except (OSError, EOFError):
            if self.seconds_left:
                raise Unavailable(
                    "Ceph's client ended with no answer. Try `ceph osd dump` by hand."
                ) from None
        raise Unavailable(f"Ceph's monitors did not answer in time. {_CHECK_MONITORS}")

    def _login_failure(self, result: int) -> Exception:
        keyring = self._settings.keyring_file or "its keyring"
        if result in _DENIED:
            return Refused(
                403,
                f"Ceph refused the key of {self._name}. Check [ceph] user, and compare {keyring} with "
                f"`ceph auth get {self._name}`.",
            )
        if result in (-errno.ENOENT, -errno.EINVAL, -errno.EIO):
            return Refused(
                400,
                f"Ceph's client finds no usable key for {self._name}, or no monitor's address. "
                f"Check [ceph] user, {keyring}, and mon_host in {self._settings.config_file}.",
            )
        return NotSent(f"Ceph's monitors cannot be reached ({os.strerror(-result)}). {_CHECK_MONITORS}")

    def _command_failure(self, command: str, result: int, said: str) -> Exception:
        if result in _DENIED:
            return Refused(403, f"Ceph does not let {self._name} run `{command}`. {_GIVE_CAPS}")
        if result in (-errno.EINVAL, -errno.ENOTSUP):
            return Refused(400, f"Ceph does not accept `{command}`: {said}. {replies.UPGRADE}")
        return Unavailable(f"Ceph failed `{command}`: {said or os.strerror(-result)}")
