"""All the records, indexed the ways that decisions look for them."""

from collections import defaultdict
from collections.abc import Collection

from hacontroller.core.model.records import (
    BRAKE_KEY,
    NOTICES_KEY,
    PAUSE_KEY,
    Abandoned,
    Brake,
    Evacuation,
    Host,
    Incident,
    Notices,
    Pause,
    R,
    Record,
)
from hacontroller.core.model.states import IN_FLIGHT, GuestState, HostState

_NO_BRAKE, _NO_PAUSE, _NO_NOTICES = Brake(), Pause(), Notices()


class Records:
    def __init__(self) -> None:
        self.by_key: dict[str, Record] = {}
        self.open: dict[str, Record] = {}
        self.hosts: dict[str, Host] = {}
        self.troubled_hosts: dict[str, Host] = {}  # watched and not up, which is few even in a large cloud
        self.once_fenced_hosts: dict[str, Host] = {}
        self.barred_hosts: dict[str, Host] = {}
        self.incidents: dict[str, Incident] = {}
        self.open_evacuations: dict[str, Evacuation] = {}  # by key
        self.in_flight: dict[str, Evacuation] = {}  # by key
        self.unreadable: dict[str, str] = {}  # key -> why; left as they are, and never written over
        self.with_abandoned: dict[str, Evacuation] = {}  # by key
        self._evacuations: dict[str, dict[str, Evacuation]] = {}
        self._pending: defaultdict[str, dict[str, Evacuation]] = defaultdict(dict)  # by source, then by key
        self._rewritten_hosts: set[str] = set()

    @property
    def brake(self) -> Brake:
        record = self.by_key.get(BRAKE_KEY)
        return record if isinstance(record, Brake) else _NO_BRAKE

    @property
    def pause(self) -> Pause:
        record = self.by_key.get(PAUSE_KEY)
        return record if isinstance(record, Pause) else _NO_PAUSE

    @property
    def notices(self) -> Notices:
        record = self.by_key.get(NOTICES_KEY)
        return record if isinstance(record, Notices) else _NO_NOTICES

    def has(self, key: str) -> bool:
        return key in self.by_key or key in self.unreadable

    def evacuations_of(self, incident_id: str) -> Collection[Evacuation]:
        return self._evacuations.get(incident_id, {}).values()

    def has_pending_guests(self, host: str) -> bool:
        return bool(self._pending.get(host))

    def incident_ids(self) -> set[str]:
        return self.incidents.keys() | self._evacuations.keys()

    def is_current(self, request: Abandoned) -> bool:
        """Whether its host has been out of service ever since."""
        host = self.hosts.get(request.host)
        return host is not None and host.absent_since is not None and request.absence == host.absent_since

    def queued_on(self, host: str) -> list[tuple[Evacuation, Abandoned]]:
        """The stale requests that this host would act on if it booted."""
        return [
            (evacuation, request)
            for evacuation in self.with_abandoned.values()
            for request in evacuation.abandoned
            if request.host == host
            and request.queued
            and self.is_current(request)
            and _is_stale(evacuation, request)
        ]

    def incident_of(self, host: Host) -> Incident | None:
        return self.incidents.get(host.incident) if host.incident else None

    def take_rewritten_hosts(self) -> set[str]:
        """Those whose records have changed since this was last called."""
        rewritten, self._rewritten_hosts = self._rewritten_hosts, set()
        return rewritten

    def put(self, record: Record) -> None:
        key = record.key
        self.unreadable.pop(key, None)
        self.by_key[key] = record
        _index(self.open, key, record, record.is_open)
        if isinstance(record, Host):
            self.hosts[record.name] = record
            troubled = record.state not in (HostState.UP, HostState.UNWATCHED)
            _index(self.troubled_hosts, record.name, record, troubled)
            self._rewritten_hosts.add(record.name)
            _index(self.once_fenced_hosts, record.name, record, record.fenced_at is not None)
            _index(self.barred_hosts, record.name, record, record.barred)
        elif isinstance(record, Incident):
            self.incidents[record.id] = record
        elif isinstance(record, Evacuation):
            self._evacuations.setdefault(record.incident, {})[record.guest] = record
            _index(self.open_evacuations, key, record, record.is_open)
            _index(self.in_flight, key, record, record.state in IN_FLIGHT)
            _index(self._pending[record.source], key, record, record.state is GuestState.PENDING)
            _index(self.with_abandoned, key, record, bool(record.abandoned))

    def remove(self, key: str) -> None:
        self.unreadable.pop(key, None)
        self.open.pop(key, None)
        self.open_evacuations.pop(key, None)
        self.in_flight.pop(key, None)
        self.with_abandoned.pop(key, None)
        record = self.by_key.pop(key, None)
        if isinstance(record, Host):
            del self.hosts[record.name]
            self.troubled_hosts.pop(record.name, None)
            self.once_fenced_hosts.pop(record.name, None)
            self.barred_hosts.pop(record.name, None)
        elif isinstance(record, Incident):
            del self.incidents[record.id]
        elif isinstance(record, Evacuation):
            self._pending[record.source].pop(key, None)
            del self._evacuations[record.incident][record.guest]
            if not self._evacuations[record.incident]:
                del self._evacuations[record.incident]

    def set_aside(self, key: str, why: str) -> None:
        self.remove(key)
        self.unreadable[key] = why


def _is_stale(evacuation: Evacuation, request: Abandoned) -> bool:
    """An owner's request is rightly in the source's queue for as long as the guest is rightly there."""
    return (
        request.host != evacuation.source
        or evacuation.state in IN_FLIGHT
        or evacuation.destination is not None
    )


def _index(index: dict[str, R], key: str, record: R, belongs: bool) -> None:
    if belongs:
        index[key] = record
    else:
        index.pop(key, None)
