"""The slow calls that a decision can ask for, and what became of each."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from hacontroller.core.model.facts import (
    Aggregate,
    Guest,
    Image,
    Landing,
    Message,
    Migration,
    Power,
    PowerReading,
    Probing,
    Queue,
    Resources,
    ServerGroup,
    Service,
    ServiceList,
    ServiceSettings,
    Trace,
)
from hacontroller.errors import Overtaken

T = TypeVar("T")
CLOUD = "cloud"  # the subject of a call that is about no one host or guest


@dataclass(frozen=True)
class Call(Generic[T]):
    """At most one call of a kind runs for a subject: a host, a guest or the cloud."""

    subject: str
    longest_back_off: ClassVar[float] = 5

    @property
    def key(self) -> "CallKey":
        return type(self), self.subject

    def fell_short(self, value: T) -> bool:
        return False


CallKey = tuple[type[Call[Any]], str]


class ReadCensus(Call[ServiceList]):
    longest_back_off = 2


class ReadAggregates(Call[tuple[Aggregate, ...]]):
    pass


@dataclass(frozen=True)
class ListGuests(Call[tuple[Guest, ...]]):
    service: Service


@dataclass(frozen=True)
class ReadTrace(Call[Trace]):
    known_requests: tuple[str, ...]


class ReadProgress(Call[Mapping[str, Migration]]):
    """Of every rebuild from one host."""


class ReadGuest(Call[Guest | None]):
    pass


@dataclass(frozen=True)
class Bar(Call[None]):
    service: Service
    barred: bool
    longest_back_off = 30


@dataclass(frozen=True)
class MarkDown(Call[None]):
    service: Service
    reason: str


@dataclass(frozen=True)
class Evacuate(Call[str]):
    landing: Landing
    host: str | None = None


@dataclass(frozen=True)
class SetRunning(Call[None]):
    running: bool
    longest_back_off = 60


class ReadHistory(Call[Trace]):
    """A trace with every request in it."""


class ReadGroups(Call[tuple[ServerGroup, ...]]):
    pass


class ReadImage(Call[Image | None]):
    pass


class ReadRoom(Call[Mapping[str, Resources]]):
    pass


class AskHypervisor(Call[bool]):
    """Whether a guest runs."""


@dataclass(frozen=True)
class ListConsumers(Call[frozenset[str]]):
    service: Service


@dataclass(frozen=True)
class ListOpenEvacuations(Call[tuple[str, ...]]):
    service: Service


@dataclass(frozen=True)
class SetService(Call[None]):
    service: Service
    settings: ServiceSettings
    longest_back_off = 30


@dataclass(frozen=True)
class SetAllocation(Call[None]):
    host: str
    resources: Resources
    longest_back_off = 30


@dataclass(frozen=True)
class ResetState(Call[None]):
    to_active: bool


class HardReboot(Call[None]):
    longest_back_off = 60


class Delete(Call[None]):
    longest_back_off = 60


class Peek(Call[Queue]):
    longest_back_off = 30


@dataclass(frozen=True)
class Recall(Call[frozenset[str]]):
    messages: tuple[Message, ...]


@dataclass(frozen=True)
class Probe(Call[Probing]):
    device: str


@dataclass(frozen=True)
class PowerOn(Call[PowerReading]):
    device: str
    longest_back_off = 30

    def fell_short(self, value: PowerReading) -> bool:
        return value.power is not Power.ON


@dataclass(frozen=True)
class ReadPower(Call[PowerReading]):
    device: str
    longest_back_off = 30

    def fell_short(self, value: PowerReading) -> bool:
        return value.power is Power.UNKNOWN


@dataclass(frozen=True)
class Survey(Call[tuple[PowerReading, ...]]):
    device: str
    longest_back_off = 600

    def fell_short(self, value: tuple[PowerReading, ...]) -> bool:
        return any(reading.power is not Power.ON for reading in value)


@dataclass(frozen=True)
class PowerOff(Call[PowerReading]):
    device: str
    longest_back_off = 30

    def fell_short(self, value: PowerReading) -> bool:
        return value.power is not Power.OFF


@dataclass(frozen=True)
class Answer(Generic[T]):
    """What it says was true at some moment between the two times."""

    call: Call[T]
    asked_at: float
    answered_at: float
    value: T


@dataclass(frozen=True)
class Failure:
    call: Call[Any]
    asked_at: float
    answered_at: float
    error: Exception


Outcome = Answer[Any] | Failure


def _was_overtaken(outcome: Outcome) -> bool:
    return isinstance(outcome, Failure) and isinstance(outcome.error, Overtaken)


class CallLog:
    def __init__(self) -> None:
        self.running: set[CallKey] = set()
        self._answers: dict[CallKey, Answer[Any]] = {}
        self._outcomes: dict[CallKey, Outcome] = {}
        self._setbacks: dict[CallKey, int] = {}
        self._causes: dict[CallKey, str] = {}

    def finish(self, outcome: Outcome) -> None:
        key = outcome.call.key
        self.running.discard(key)
        self._outcomes[key] = outcome
        if _was_overtaken(outcome):
            return
        if isinstance(outcome, Failure):
            # The first cause stands for the whole run of failures, so that reasons do not churn.
            self._causes.setdefault(key, str(outcome.error))
        else:
            self._answers[key] = outcome
            self._causes.pop(key, None)
        if isinstance(outcome, Failure) or outcome.call.fell_short(outcome.value):
            self._setbacks[key] = self._setbacks.get(key, 0) + 1
        else:
            self._setbacks.pop(key, None)

    def answer(self, kind: type[Call[T]], subject: str, asked_since: float = 0) -> Answer[T] | None:
        answer = self._answers.get((kind, subject))
        return answer if answer and answer.asked_at >= asked_since else None

    def outcome(self, kind: type[Call[Any]], subject: str, asked_since: float = 0) -> Outcome | None:
        outcome = self._outcomes.get((kind, subject))
        return outcome if outcome and outcome.asked_at >= asked_since else None

    def trouble(self, kind: type[Call[Any]], subject: str) -> str | None:
        """Why the latest such call failed, if it did."""
        return self._causes.get((kind, subject))

    def fell_short(self, kind: type[Call[Any]], subject: str) -> bool:
        return (kind, subject) in self._setbacks

    def is_running(self, kind: type[Call[Any]], subject: str) -> bool:
        return (kind, subject) in self.running

    def is_due(self, kind: type[Call[Any]], subject: str, now: float, every: float, since: float = 0) -> bool:
        """Whether to ask again. A call that was last made before `since` is due at once."""
        key = kind, subject
        if key in self.running:
            return False
        last = self._outcomes.get(key)
        if last is None or last.asked_at < since or _was_overtaken(last):
            return True
        if setbacks := self._setbacks.get(key):
            return now - last.answered_at >= min(2.0 ** min(setbacks - 1, 16), kind.longest_back_off)
        return now - last.asked_at >= every

    def forget(self, before: float) -> None:
        """Drop what nobody has asked about for a while."""
        for key, outcome in list(self._outcomes.items()):
            if outcome.answered_at < before and key[0] not in (Survey, Probe, ReadAggregates):
                for table in (self._answers, self._outcomes, self._setbacks, self._causes):
                    table.pop(key, None)
