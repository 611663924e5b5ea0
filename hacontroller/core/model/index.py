"""All the records, indexed the ways that decisions look for them."""

from collections.abc import Collection, Iterator

from hacontroller.core.model.evacuation import Abandoned, Evacuation, evacuation_key
from hacontroller.core.model.host import Host, host_key
from hacontroller.core.model.reasons import PROBE_BROKEN
from hacontroller.core.model.records import (
    BRAKE_KEY,
    CRASH_BRAKE_KEY,
    NOTICES_KEY,
    PAUSE_KEY,
    Brake,
    Incident,
    Notices,
    Pause,
    R,
    Record,
)
from hacontroller.core.model.restart import CrashBrake, Restart
from hacontroller.core.model.states import (
    IN_FLIGHT,
    BrakeState,
    GuestState,
    HostState,
    PauseState,
    RestartState,
)

_NO_BRAKE, _NO_CRASH_BRAKE, _NO_PAUSE, _NO_NOTICES = Brake(), CrashBrake(), Pause(), Notices()


class Records:
    """Only the journal changes it. Hosts are indexed by name, incidents by id, and the rest by key."""

    def __init__(self) -> None:
        self.by_key: dict[str, Record] = {}
        self.open: dict[str, Record] = {}
        self.unreadable: dict[str, str] = {}  # key -> why; left as they are, and never written over
        self.hosts: dict[str, Host] = {}
        self.troubled_hosts: dict[str, Host] = {}  # watched and not up, which is few even in a large cloud
        self.once_fenced_hosts: dict[str, Host] = {}
        self.excluded_hosts: dict[str, Host] = {}
        self.hosts_with_broken_probes: dict[str, Host] = {}
        self.hosts_with_silent_probes: dict[str, Host] = {}
        self.hosts_without_storage: dict[str, Host] = {}
        self.blocklisted_hosts: dict[str, Host] = {}
        self.incidents: dict[str, Incident] = {}
        self.open_evacuations: dict[str, Evacuation] = {}
        self.in_flight: dict[str, Evacuation] = {}
        self.with_abandoned: dict[str, Evacuation] = {}
        self.left_behind: dict[str, Evacuation] = {}  # ended, and still in need of a person
        self.awaiting_a_write: dict[str, Evacuation] = {}
        self.restarts: dict[str, Restart] = {}
        self.open_restarts: dict[str, Restart] = {}
        self.failed_restarts: dict[str, Restart] = {}
        self._hosts_at: dict[str, set[str]] = {}  # by storage address
        self._evacuations: dict[str, dict[str, Evacuation]] = {}
        self._open_by_guest: dict[str, dict[str, Evacuation]] = {}
        self._rewritten_hosts: set[str] = set()

    @property
    def brake(self) -> Brake:
        return self._only(BRAKE_KEY, _NO_BRAKE)

    @property
    def crash_brake(self) -> CrashBrake:
        return self._only(CRASH_BRAKE_KEY, _NO_CRASH_BRAKE)

    @property
    def pause(self) -> Pause:
        return self._only(PAUSE_KEY, _NO_PAUSE)

    @property
    def notices(self) -> Notices:
        return self._only(NOTICES_KEY, _NO_NOTICES)

    @property
    def is_paused(self) -> bool:
        return self.pause.state is PauseState.PAUSED or PAUSE_KEY in self.unreadable

    @property
    def is_braked(self) -> bool:
        return self.brake.state is BrakeState.ENGAGED or BRAKE_KEY in self.unreadable

    def has(self, key: str) -> bool:
        return key in self.by_key or key in self.unreadable

    def hosts_at(self, address: str) -> set[str]:
        return self._hosts_at.get(address, set())

    def evacuations_of(self, incident_id: str) -> Collection[Evacuation]:
        return self._evacuations.get(incident_id, {}).values()

    def evacuations_of_guest(self, guest_id: str) -> list[Evacuation]:
        """In every incident, oldest first."""
        found = (self.by_key.get(evacuation_key(incident, guest_id)) for incident in self.incidents)
        return sorted((each for each in found if isinstance(each, Evacuation)), key=lambda each: each.since)

    def has_an_open_evacuation(self, guest_id: str) -> bool:
        return guest_id in self._open_by_guest

    def evacuations_in_absence(self, host: Host) -> list[Evacuation]:
        """A host that seemed to come back, and did not, has more than one incident in one absence.

        The records of the oldest come first.
        """
        since = host.absence.since
        own = (each.id for each in self.incidents.values() if each.host == host.name)
        earlier = (
            each
            for incident in sorted(set(own) - {host.incident})
            for each in self.evacuations_of(incident)
            if since is not None and each.since >= since
        )
        return [*earlier, *self.evacuations_of(host.incident or "")]

    def incident_ids(self) -> set[str]:
        return self.incidents.keys() | self._evacuations.keys()

    def incident_of(self, host: Host) -> Incident | None:
        return self.incidents.get(host.incident) if host.incident else None

    def host_of(self, incident: Incident) -> Host | None:
        """None if the host has been back in service, or has failed again, since."""
        host = self.hosts.get(incident.host)
        return host if host and host.incident == incident.id else None

    @property
    def unreadable_hosts(self) -> set[str]:
        prefix = host_key("")
        return {key.removeprefix(prefix) for key in self.unreadable if key.startswith(prefix)}

    def is_current(self, request: Abandoned) -> bool:
        """Whether its host has been out of service ever since."""
        host = self.hosts.get(request.host)
        return host is not None and request.absence is not None and request.absence == host.absence.since

    def still_queued(self, evacuation: Evacuation) -> Iterator[Abandoned]:
        """Also with a host whose record cannot be read."""
        queued = (each for each in evacuation.requests.abandoned if each.queued)
        return (each for each in queued if self.is_current(each) or host_key(each.host) in self.unreadable)

    def queued_for(self, guest: str) -> Iterator[Abandoned]:
        """From any of its incidents."""
        records = (each for each in self.with_abandoned.values() if each.guest == guest)
        return (request for record in records for request in self.still_queued(record))

    def queued_on(self, host: str) -> list[tuple[Evacuation, Abandoned]]:
        """The stale requests that this host would act on if it booted."""
        return [
            (evacuation, request)
            for evacuation in self.with_abandoned.values()
            for request in self.still_queued(evacuation)
            # An owner's request is rightly in the source's queue while the guest is rightly there.
            if request.host == host and (host != evacuation.source or evacuation.has_been_sent)
        ]

    def take_rewritten_hosts(self) -> set[str]:
        """Those whose records have changed since this was last called."""
        rewritten, self._rewritten_hosts = self._rewritten_hosts, set()
        return rewritten

    def put(self, record: Record) -> None:
        self.unreadable.pop(record.key, None)
        self._index(record, True)

    def remove(self, key: str) -> None:
        self.unreadable.pop(key, None)
        if record := self.by_key.get(key):
            self._index(record, False)

    def set_aside(self, key: str, why: str) -> None:
        self.remove(key)
        self.unreadable[key] = why

    def _only(self, key: str, default: R) -> R:
        record = self.by_key.get(key)
        return record if isinstance(record, type(default)) else default

    def _index(self, record: Record, kept: bool) -> None:
        key, is_open = record.key, record.is_open
        _set(self.by_key, key, record, kept)
        _set(self.open, key, record, kept and is_open)
        if isinstance(record, Host):
            name, troubled = record.name, record.state not in (HostState.UP, HostState.UNWATCHED)
            self._rewritten_hosts.add(name)
            self._index_addresses(name, record.storage.addresses if kept else ())
            _set(self.hosts, name, record, kept)
            _set(self.hosts_without_storage, name, record, kept and bool(record.storage.lost))
            _set(self.blocklisted_hosts, name, record, kept and record.blocklisting is not None)
            _set(self.troubled_hosts, name, record, kept and troubled)
            _set(self.once_fenced_hosts, name, record, kept and record.fencing.at is not None)
            _set(self.excluded_hosts, name, record, kept and record.excluded)
            _set(self.hosts_with_broken_probes, name, record, kept and record.code == PROBE_BROKEN)
            _set(self.hosts_with_silent_probes, name, record, kept and record.devices.probes_silent)
        elif isinstance(record, Incident):
            _set(self.incidents, record.id, record, kept)
        elif isinstance(record, Evacuation):
            _set_in_group(self._evacuations, record.incident, record.guest, record, kept)
            _set_in_group(self._open_by_guest, record.guest, key, record, kept and is_open)
            _set(self.open_evacuations, key, record, kept and is_open)
            _set(self.in_flight, key, record, kept and record.state in IN_FLIGHT)
            _set(self.with_abandoned, key, record, kept and bool(record.requests.abandoned))
            _set(self.left_behind, key, record, kept and record.alert and not is_open)
            is_quiet = record.state is GuestState.DONE and not record.alert
            _set(self.awaiting_a_write, key, record, kept and is_quiet and record.awaits_a_write)
        elif isinstance(record, Restart):
            _set(self.restarts, key, record, kept)
            _set(self.open_restarts, key, record, kept and is_open)
            _set(self.failed_restarts, key, record, kept and record.state is RestartState.FAILED)

    def _index_addresses(self, name: str, addresses: tuple[str, ...]) -> None:
        for address in self.hosts[name].storage.addresses if name in self.hosts else ():
            self._hosts_at[address] = self.hosts_at(address) - {name}
            if not self._hosts_at[address]:
                del self._hosts_at[address]
        for address in addresses:
            self._hosts_at.setdefault(address, set()).add(name)


def _set(index: dict[str, R], key: str, record: R, belongs: bool) -> None:
    if belongs:
        index[key] = record
    else:
        index.pop(key, None)


def _set_in_group(index: dict[str, dict[str, R]], group: str, key: str, record: R, belongs: bool) -> None:
    _set(index.setdefault(group, {}), key, record, belongs)
    if not index[group]:
        del index[group]
