"""What every call has, and what can become of one."""

from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from hacontroller.core.calls.ports import Broker, Ceph, LastCheck, Remote
from hacontroller.errors import NotSent

T = TypeVar("T")
CLOUD = "cloud"  # the subject of a call that is about no one host or guest


@dataclass(frozen=True)
class Call(Generic[T]):
    """At most one call of a kind runs for a subject: a host, a guest or the cloud."""

    subject: str
    label: ClassVar[str]  # in the metrics, and so public
    longest_back_off: ClassVar[float] = 5
    threads: ClassVar[int] = 32  # each kind has its own, so that a hung BMC holds up only its own kind

    @property
    def key(self) -> "CallKey":
        return type(self), self.subject

    def fell_short(self, value: T) -> bool:
        """Whether an answer is not the one that was hoped for, so that the next call backs off."""
        return False


class Read(Call[T]):
    """It changes nothing, so any decision may ask for it."""

    def perform(self, remote: Remote) -> T:
        raise NotImplementedError


class Write(Call[T]):
    """It changes something, so only a gate can permit it."""

    def perform(self, remote: Remote, check: LastCheck) -> T:
        raise NotImplementedError

    def log_line(self, value: T) -> tuple[str, str] | None:
        """A subject and a message, for a change that no record's reason tells of."""
        return None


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


CallKey = tuple[type[Call[Any]], str]
Outcome = Answer[Any] | Failure


def broker_of(remote: Remote) -> Broker:
    if remote.broker is None:
        raise NotSent("transport_url is not set")
    return remote.broker


def ceph_of(remote: Remote) -> Ceph:
    if remote.ceph is None:
        raise NotSent("storage fencing is off")
    return remote.ceph
