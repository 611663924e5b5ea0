"""The metrics of one controller: what it has done, and the latest snapshot of how things stand."""

from collections.abc import Callable, Iterable
from enum import Enum

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import Metric

from hacontroller import __version__
from hacontroller.core.calls.call import Failure, Outcome
from hacontroller.core.calls.writes import Block, Evacuate, PowerOff, PowerOn, Unblock
from hacontroller.core.model.claims import CrashKind
from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.host import Host
from hacontroller.core.model.records import Brake, Incident, Record
from hacontroller.core.model.restart import CrashBrake, Restart
from hacontroller.core.model.states import (
    OPEN,
    BrakeState,
    GuestState,
    HostState,
    IncidentState,
    RestartState,
)
from hacontroller.core.world import Bug
from hacontroller.daemon.gauges import gauges
from hacontroller.daemon.narration import Narrator
from hacontroller.daemon.snapshot import Snapshot

_KINDS: dict[type[Record], tuple[str, type[Enum]]] = {
    Host: ("host", HostState),
    Incident: ("incident", IncidentState),
    Evacuation: ("guest", GuestState),
    Brake: ("brake", BrakeState),
    Restart: ("crash", RestartState),
    CrashBrake: ("crash-brake", BrakeState),
}
_KINDS_BY_KEY = {"hosts": "host", "incidents": "incident", "evacuations": "guest", "restarts": "crash"}
_PHASE_BUCKETS = (1, 2.5, 5, 10, 15, 20, 30, 60, 120, 300, 600, 1800)
_CALL_BUCKETS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_RESULTS = ("ok", "fell_short", "failed")
_DECISION_KINDS = (*_KINDS_BY_KEY.values(), "other")


class Metrics:
    """The loop writes, and any thread may read."""

    def __init__(self, monotonic: Callable[[], float]) -> None:
        self.monotonic = monotonic
        self.snapshot = Snapshot(monotonic(), waits_for=("its first checks",))
        self._registry = CollectorRegistry()
        self._transitions = self._counter("transitions", "Records that entered a state.", "kind", "state")
        self._calls = self._counter("calls", "Calls to every service and device but etcd.", "call", "result")
        self._crashes = self._counter("crashes", "Crashes that the agents have reported.", "kind")
        self._restarts = self._counter("restarts", "Restarts of crashed guests that were decided on.")
        self._decision_errors = self._counter("decision_errors", "Exceptions in a decision.", "kind")
        self._phases = self._timer("phase", "Time in an unfinished state.", _PHASE_BUCKETS, "kind", "state")
        self._incidents = self._timer("incident", "From opening to closing.", _PHASE_BUCKETS, "state")
        self._call_times = self._timer("call", "From deciding on a call to its end.", _CALL_BUCKETS, "call")
        self.reload_failed = self._gauge("reload_failed", "1 if the last reload of the settings was refused.")
        self.restart_needed = self._gauge("restart_needed", "Changed settings that only a restart applies.")
        self._gauge("build_info", "Always 1. The label is the version.", "version").labels(__version__).set(1)
        ProcessCollector(namespace="hacontroller", registry=self._registry)
        self._registry.register(self)
        self._start_at_zero()

    def collect(self) -> Iterable[Metric]:
        return gauges(self.snapshot, self.monotonic())

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def count_change(self, old: Record | None, new: Record) -> None:
        if isinstance(new, Restart):
            self._count_crash(old if isinstance(old, Restart) else None, new)
        if type(new) not in _KINDS or (old and old.state is new.state):
            return
        kind, _ = _KINDS[type(new)]
        self._transitions.labels(kind, new.state.value).inc()
        if old is None or not old.is_open:
            return
        # The earlier time may be by another leader's clock.
        self._phases.labels(kind, old.state.value).observe(max(new.since - old.since, 0))
        if isinstance(new, Incident) and not new.is_open:
            self._incidents.labels(new.state.value).observe(max(new.since - new.opened_at, 0))

    def count_outcome(self, outcome: Outcome) -> None:
        call = outcome.call.label
        self._calls.labels(call, _result(outcome)).inc()
        self._call_times.labels(call).observe(outcome.answered_at - outcome.asked_at)

    def count_decision_error(self, kind: str) -> None:
        self._decision_errors.labels(kind).inc()

    def _count_crash(self, old: Restart | None, new: Restart) -> None:
        """Neither needs a change of state. An agent that restarts may give the same crash another id."""
        if old is None or (old.crash != new.crash and (old.is_sent or not old.is_open)):
            self._crashes.labels(new.kind.value).inc()
        if new.is_sent and not (old and old.is_sent and old.sent_at == new.sent_at):
            self._restarts.inc()

    def _start_at_zero(self) -> None:
        """Failures are rare, and `increase` cannot see a series that is born at 1."""
        for kind in _DECISION_KINDS:
            self._decision_errors.labels(kind)
        for crash in CrashKind:
            self._crashes.labels(crash.value)
        for kind, states in _KINDS.values():
            for state in states:
                self._transitions.labels(kind, state.value)
                if state in OPEN:
                    self._phases.labels(kind, state.value)
                elif states is IncidentState:
                    self._incidents.labels(state.value)
        for call in (PowerOff.label, PowerOn.label, Evacuate.label, Block.label, Unblock.label):
            self._call_times.labels(call)
            for result in _RESULTS:
                self._calls.labels(call, result)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"hacontroller_{name}", meaning, labels, registry=self._registry)

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"hacontroller_{name}", meaning, labels, registry=self._registry)

    def _timer(self, name: str, meaning: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
        name = f"hacontroller_{name}_seconds"
        return Histogram(name, meaning, labels, buckets=buckets, registry=self._registry)


class CountingNarrator(Narrator):
    """Whatever is told is also counted, so the log and the metrics cannot disagree."""

    def __init__(self, write: Callable[[int, str], None], metrics: Metrics) -> None:
        super().__init__(write)
        self._metrics = metrics

    def tell_change(self, old: Record | None, new: Record) -> None:
        super().tell_change(old, new)
        self._metrics.count_change(old, new)

    def tell_bug(self, bug: Bug) -> None:
        super().tell_bug(bug)
        self._metrics.count_decision_error(_KINDS_BY_KEY.get(bug.key.partition("/")[0], "other"))

    def tell_outcome(self, outcome: Outcome) -> None:
        super().tell_outcome(outcome)
        self._metrics.count_outcome(outcome)


def _result(outcome: Outcome) -> str:
    if isinstance(outcome, Failure):
        return "failed"
    return "fell_short" if outcome.call.fell_short(outcome.value) else "ok"
