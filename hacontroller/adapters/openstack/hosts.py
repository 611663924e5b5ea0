"""Maps the other names of a machine to its service: its provider's uuid, and its name in another case."""

import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping

from hacontroller.adapters.openstack.replies import Hypervisor
from hacontroller.errors import Unavailable

# A new service appears before its hypervisor does, and some never get one.
RECHECK_AFTER_SECONDS = (60.0, 600.0, 3600.0)


class Spellings:
    """Nova's database ignores case, so one host can be spelt several ways."""

    def __init__(self, service_hosts: Iterable[str]) -> None:
        self._exact = frozenset(service_hosts)
        self._by_folded: dict[str, list[str]] = {}
        for host in self._exact:
            self._by_folded.setdefault(host.casefold(), []).append(host)

    def of(self, name: str) -> str:
        """The service's spelling. A name that fits no service, or several, is left as it is."""
        matches = self._by_folded.get(name.casefold(), [])
        return matches[0] if len(matches) == 1 else name

    def same_host(self, name: str, service_host: str) -> bool:
        if name in self._exact and service_host in self._exact:
            return name == service_host
        return name.casefold() == service_host.casefold()


class HypervisorTable:
    """Finds a hypervisor by its own uuid or its service's. Listing them is slow, so it is done rarely."""

    def __init__(
        self,
        fetch: Callable[[], Iterable[Hypervisor]],
        wait_seconds: float,
        monotonic: Callable[[], float] = time.monotonic,
    ) -> None:
        self._fetch = fetch
        self._wait_seconds = wait_seconds
        self._monotonic = monotonic
        self._fetching = threading.Lock()
        self._known: Mapping[str, Hypervisor] = {}
        self._rechecks: dict[str, list[float]] = {}

    def look_up(self, uuids: Collection[str]) -> Mapping[str, Hypervisor]:
        """Those that have no hypervisor are left out."""
        if self._in_doubt(uuids):
            if not self._fetching.acquire(timeout=self._wait_seconds):
                raise Unavailable("Nova is still listing its hypervisors")
            try:
                self._settle(uuids)
            finally:
                self._fetching.release()
        return self.known(uuids)

    def known(self, uuids: Collection[str]) -> Mapping[str, Hypervisor]:
        known = self._known
        return {uuid: known[uuid] for uuid in uuids if uuid in known}

    def _in_doubt(self, uuids: Collection[str]) -> bool:
        now = self._monotonic()
        missing = [uuid for uuid in uuids if uuid not in self._known]
        return any(due <= now for uuid in missing for due in self._rechecks.get(uuid, [now]))

    def _settle(self, uuids: Collection[str]) -> None:
        if not self._in_doubt(uuids):  # another thread fetched while this one waited
            return
        now = self._monotonic()
        # Spent before the fetch, so that a recheck that keeps failing cannot block every service list.
        self._rechecks = {uuid: [due for due in dues if due > now] for uuid, dues in self._rechecks.items()}
        fetched = {uuid: row for row in self._fetch() for uuid in (row.id, row.service_id)}
        self._known = {**self._known, **fetched}
        for uuid in set(uuids) - self._known.keys():
            self._rechecks.setdefault(uuid, [now + delay for delay in RECHECK_AFTER_SECONDS])
