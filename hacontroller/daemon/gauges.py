"""The metrics that say how things stand, worked out from a snapshot at each scrape."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum

from prometheus_client.core import GaugeMetricFamily

from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.host import Host
from hacontroller.core.model.records import (
    BRAKE_KEY,
    CRASH_BRAKE_KEY,
    PAUSE_KEY,
    Brake,
    Incident,
    Notices,
    Pause,
    R,
    Record,
)
from hacontroller.core.model.restart import Restart
from hacontroller.core.model.states import (
    BrakeState,
    GuestState,
    HostState,
    IncidentState,
    PauseState,
    RestartState,
)
from hacontroller.daemon.snapshot import Snapshot

Gauges = Iterator[GaugeMetricFamily]

MOST_NAMED = 100  # of hosts that are named only for the text of an alert


def gauges(snapshot: Snapshot, now: float) -> Gauges:
    """Only a working leader speaks for the cloud. Another's zeros would read as good news."""
    fresh = snapshot.is_fresh(now)
    etcd_trouble = snapshot.etcd_trouble or "etcd" in snapshot.waits_for
    yield _gauge("tick_age_seconds", "Time since the main loop last ran.", now - snapshot.at)
    yield _gauge("ready", "1 if this controller leads, or could.", fresh and snapshot.is_ready)
    yield _gauge("leader", "1 if this controller leads.", fresh and snapshot.leads)
    yield _gauge("etcd_trouble", "1 while this controller cannot use etcd.", etcd_trouble)
    yield _gauge("etcd_full", "1 while etcd is at its space quota and refuses writes.", snapshot.etcd_is_full)
    if snapshot.space and (percent := snapshot.space.used_percent) is not None:
        yield _gauge("etcd_quota_used_ratio", "The share of its quota that etcd has used.", percent / 100)
    if fresh and snapshot.leads:
        yield from _of_recoveries(snapshot)
        yield from _of_storage(_all(Host, snapshot))
        yield from _of_crashes(snapshot)
        yield from _of_switches(snapshot)
        yield _events(snapshot)


def _of_recoveries(snapshot: Snapshot) -> Gauges:
    hosts = _all(Host, snapshot)
    incidents, guests = _current(hosts, _all(Incident, snapshot), _all(Evacuation, snapshot))
    yield _by_state("hosts", "Hosts in each state.", HostState, hosts)
    yield _by_state("incidents", "Current incidents in each state.", IncidentState, incidents)
    yield _by_state("guests", "Guests of current incidents in each state.", GuestState, guests)
    yield _alerts("host", ((host.name, host) for host in hosts))
    yield _alerts("incident", ((incident.host, incident) for incident in incidents))
    yield _alerts("guest", ((guest.source, guest) for guest in guests))
    yield _reasons(hosts, incidents, guests, _all(Restart, snapshot))


def _reasons(
    hosts: list[Host], incidents: list[Incident], guests: list[Evacuation], restarts: list[Restart]
) -> GaugeMetricFamily:
    """Apart from `*_alerts`, so that a change of code does not begin an alert's wait anew."""
    troubled = [host for host in hosts if host.alert or host.is_cut_off or host.storage.lost]
    unwatched = [host for host in hosts if host.state is HostState.UNWATCHED and not host.alert]
    named: list[tuple[str, str, Record]] = [
        *(("host", host.name, host) for host in troubled + unwatched[:MOST_NAMED]),
        *(("incident", incident.host, incident) for incident in incidents if incident.alert),
        *(("guest", guest.source, guest) for guest in guests if guest.alert),
        *(("crash", restart.host, restart) for restart in restarts if restart.alert),
    ]
    counts: Counter[tuple[str, ...]] = Counter(
        (kind, host, record.state.value, record.code) for kind, host, record in named
    )
    meaning = "The records behind the alerts, by host and reason code."
    return _labelled("reasons", meaning, ["kind", "host", "state", "code"], counts)


def _events(snapshot: Snapshot) -> GaugeMetricFamily:
    """The counters say that these happened, and have no label for the host."""
    events = [
        (event.at, host.name, "fenced")
        for host in _all(Host, snapshot)
        if host.state is not HostState.UP  # a host takes longer than a scrape to come back
        for before, event in zip((None, *host.history), host.history, strict=False)
        if event.state == "fenced" and not (before and before.state == "fenced")
    ]
    events += [(at, each.host, "guest-restarted") for each in _all(Restart, snapshot) for at in each.sent_at]
    latest: dict[tuple[str, ...], float] = {(host, event): at for at, host, event in sorted(events)}
    newest = dict(sorted(latest.items(), key=lambda item: item[1])[-MOST_NAMED:])
    meaning = "When a host was last fenced, or had a crashed guest restarted."
    return _labelled("host_event_timestamp_seconds", meaning, ["host", "event"], newest)


def _current(
    hosts: list[Host], incidents: list[Incident], guests: list[Evacuation]
) -> tuple[list[Incident], list[Evacuation]]:
    """As `status` has it. A closed incident keeps its alert for good, so old ones must not count."""
    ids = {host.incident for host in hosts}
    ids |= {guest.incident for guest in guests if guest.is_open or guest.alert}
    ids |= {incident.id for incident in incidents if incident.is_open}
    return [i for i in incidents if i.id in ids], [guest for guest in guests if guest.incident in ids]


def _of_storage(hosts: list[Host]) -> Gauges:
    cut_off = [host for host in hosts if host.is_cut_off]
    listed = [host for host in hosts if host.blocklisting]
    lost = [host for host in hosts if host.storage.lost]
    yield _gauge("hosts_cut_off", "Hosts that may still run, and whose only fence is Ceph.", len(cut_off))
    yield _gauge("hosts_blocklisted", "Hosts that hacontroller has put on Ceph's blocklist.", len(listed))
    yield _gauge("hosts_without_storage", "Hosts that have lost a storage.", len(lost))
    kinds = {"cut-off": cut_off, "blocklisted": listed, "lost": lost}
    named: dict[tuple[str, ...], int] = {
        (host.name, host.state.value, kind): 1 for kind, some in kinds.items() for host in some
    }
    meaning = "1 for each host that is cut off, blocklisted or without storage."
    yield _labelled("host_storage_trouble", meaning, ["host", "state", "kind"], named)


def _of_crashes(snapshot: Snapshot) -> Gauges:
    restarts = _all(Restart, snapshot)
    engaged, counted = _brake(snapshot, CRASH_BRAKE_KEY)
    yield _by_state("crashed_guests", "Guests by the state of their latest crash.", RestartState, restarts)
    yield _alerts("crashed_guest", ((restart.host, restart) for restart in restarts))
    yield _gauge("crash_brake_engaged", "1 while the crash brake stops restarts.", engaged)
    yield _gauge("crash_brake_hosts", "Hosts whose crashes the crash brake has counted.", counted)


def _brake(snapshot: Snapshot, key: str) -> tuple[bool, int]:
    """Whether it is engaged, and how many hosts it counts. Only the key tells the two brakes apart."""
    brake = next((each for each in _all(Brake, snapshot) if each.key == key), Brake())
    return brake.state is BrakeState.ENGAGED or key in snapshot.unreadable, len(
        brake.hosts
    ) + brake.more_hosts


def _of_switches(snapshot: Snapshot) -> Gauges:
    """An unreadable brake or pause counts as on, as it does for the decisions."""
    engaged, counted = _brake(snapshot, BRAKE_KEY)
    states = {pause.state for pause in _all(Pause, snapshot)}
    paused = PauseState.PAUSED in states or PAUSE_KEY in snapshot.unreadable
    notices = sum(len(record.messages) for record in _all(Notices, snapshot))
    yield _gauge("brake_engaged", "1 while the storm brake stops power-offs.", engaged)
    yield _gauge("brake_hosts", "Failed hosts that the storm brake has counted.", counted)
    yield _gauge("paused", "1 while an operator has paused recovery.", paused)
    yield _gauge("notices", "Problems that belong to no single host or guest.", notices)
    yield _gauge("unreadable_records", "Records in etcd that cannot be read.", len(snapshot.unreadable))


def _all(kind: type[R], snapshot: Snapshot) -> list[R]:
    return [record for record in snapshot.records if isinstance(record, kind)]


def _gauge(name: str, meaning: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"hacontroller_{name}", meaning, value=float(value))


def _by_state(name: str, meaning: str, states: type[Enum], records: Sequence[Record]) -> GaugeMetricFamily:
    counts = Counter(record.state for record in records)
    return _labelled(name, meaning, ["state"], {(state.value,): counts[state] for state in states})


def _alerts(kind: str, records: Iterable[tuple[str, Record]]) -> GaugeMetricFamily:
    counts: Counter[tuple[str, ...]] = Counter(
        (host, record.state.value) for host, record in records if record.alert
    )
    meaning = f"The {kind.replace('_', ' ')}s that need a person, by the host in trouble."
    return _labelled(f"{kind}_alerts", meaning, ["host", "state"], counts)


def _labelled(
    name: str, meaning: str, labels: list[str], counts: Mapping[tuple[str, ...], float]
) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"hacontroller_{name}", meaning, labels=labels)
    for values, count in counts.items():
        family.add_metric(values, count)
    return family
