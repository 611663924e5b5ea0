"""Reads what the agents wrote. Compute hosts are trusted less than we are, so none of it may raise."""

import re
import time
from dataclasses import dataclass

from tooz import utils

from hacontroller.adapters.etcd.claims import ID, decode_claims
from hacontroller.adapters.etcd.client import EtcdClient
from hacontroller.adapters.etcd.keys import Pair, pairs_in, revision_of
from hacontroller.core.model.claims import Claims
from hacontroller.core.model.facts import Roster
from hacontroller.core.model.margins import GAP_SECONDS
from hacontroller.errors import Unavailable

_HOST_NAME = re.compile(rb"[!-.0-~]{1,255}")  # printable ASCII, less the space and the slash
_VERSION = re.compile(r"[0-9][\w.+!-]{0,63}", re.ASCII)
_MAX_VALUE_BYTES = 1024


@dataclass(frozen=True)
class _Reading:
    roster: Roster
    revision: int
    count: int


class EtcdHeartbeats:
    """Implements `ports.Heartbeats`."""

    def __init__(self, client: EtcdClient) -> None:
        self._client = client
        self._has_seen_agents = False
        self._last: _Reading | None = None
        self._asked_at = 0.0
        self._decoded: dict[bytes, Claims] = {}  # by value, of the last reading only

    def read(self) -> Roster:
        """Gives the same object for as long as nothing has changed, at the cost of one short reply."""
        began = time.monotonic()
        if self._last is None or self._has_changed(self._last):
            self._last = self._read_all()
        self._asked_at = began
        return self._last.roster

    def _has_changed(self, last: "_Reading") -> bool:
        """A key that came is newer than the reading, and one that went shows in the count."""
        if time.monotonic() - self._asked_at > GAP_SECONDS:  # enough for a restore, which reuses revisions
            return True
        page = next(self._client.pages(self._client.layout.agents, after=last.revision))
        went_back = revision_of(page) < last.revision
        return went_back or bool(page.get("kvs")) or int(page.get("count", 0)) != last.count

    def _read_all(self) -> "_Reading":
        layout = self._client.layout
        pages = list(self._client.pages(layout.agents))
        pairs = [pair for page in pages for pair in pairs_in(page)]
        # The group's own key outlives its members, so hosts that die never leave the range empty.
        if self._has_seen_agents and not pairs:
            raise Unavailable("the agents' group has vanished from etcd, and no agent has joined again yet")
        self._has_seen_agents = bool(pairs)
        # A member with no lease would vouch for its host for ever.
        leased = [pair for pair in pairs if pair.lease]
        members = _by_host(leased, layout.members)
        claims = self._claims(_by_host(leased, layout.claims), members)
        roster = Roster(_boot_ids(members), _boot_ids(_by_host(pairs, layout.clean_stops)), claims=claims)
        return _Reading(roster, revision_of(pages[0]), len(pairs))

    def _claims(self, pairs: dict[str, Pair], members: dict[str, Pair]) -> dict[str, Claims]:
        """Claims on another lease than the heartbeat's are those of a dead agent, or of a twin."""
        values = {
            host: pair.value
            for host, pair in pairs.items()
            if host in members and members[host].lease == pair.lease
        }
        self._decoded = {value: self._decoded.get(value) or decode_claims(value) for value in values.values()}
        return {host: self._decoded[value] for host, value in values.items()}


def is_host_name(name: bytes) -> bool:
    return _HOST_NAME.fullmatch(name) is not None


def boot_id_in(value: bytes) -> str:
    """Empty if it cannot be read. Its key is a sign of life all the same."""
    boot_id = _field_in(value, "boot_id")
    return boot_id if isinstance(boot_id, str) and ID.fullmatch(boot_id) else ""


def agent_versions(client: EtcdClient) -> dict[str, str | None]:
    """Of the agents that beat, by the names they gave. One of 0.1.0 reports none."""
    prefix = client.layout.members
    leased = [pair for page in client.pages(prefix) for pair in pairs_in(page) if pair.lease]
    members = _by_host(leased, prefix)
    return {host: as_version(_field_in(pair.value, "version")) for host, pair in members.items()}


def as_version(given: object) -> str | None:
    return given if isinstance(given, str) and _VERSION.fullmatch(given) else None


def _field_in(value: bytes, name: str) -> object:
    try:
        return utils.loads(value)[name] if len(value) <= _MAX_VALUE_BYTES else None
    except Exception:  # the decoders of msgpack's extension types raise what they like
        return None


def _by_host(pairs: list[Pair], prefix: bytes) -> dict[str, Pair]:
    named = ((pair.key[len(prefix) :], pair) for pair in pairs if pair.key.startswith(prefix))
    return {name.decode(): pair for name, pair in named if is_host_name(name)}


def _boot_ids(pairs: dict[str, Pair]) -> dict[str, str]:
    return {host: boot_id_in(pair.value) for host, pair in pairs.items()}
