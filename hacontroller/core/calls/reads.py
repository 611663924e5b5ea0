"""The calls that change nothing."""

from collections.abc import Mapping
from dataclasses import dataclass

from hacontroller.core.calls.call import Read, broker_of, ceph_of
from hacontroller.core.calls.ports import Remote
from hacontroller.core.model.facts import (
    Aggregate,
    Blocklist,
    Contents,
    Guest,
    Image,
    Migration,
    Power,
    PowerReading,
    Probing,
    Queue,
    Room,
    ServerGroup,
    Service,
    ServiceList,
    Trace,
)


class ReadServices(Read[ServiceList]):
    label, longest_back_off = "read_census", 2

    def perform(self, remote: Remote) -> ServiceList:
        return remote.cloud.service_list()


class ReadAggregates(Read[tuple[Aggregate, ...]]):
    label = "read_aggregates"

    def perform(self, remote: Remote) -> tuple[Aggregate, ...]:
        return remote.cloud.aggregates()


class ReadGroups(Read[tuple[ServerGroup, ...]]):
    label = "read_groups"

    def perform(self, remote: Remote) -> tuple[ServerGroup, ...]:
        return remote.cloud.server_groups()


class ReadCapacity(Read[Room]):
    label = "read_room"

    def perform(self, remote: Remote) -> Room:
        return remote.cloud.capacity()


class ReadImage(Read[Image | None]):
    label = "read_image"

    def perform(self, remote: Remote) -> Image | None:
        return remote.cloud.image(self.subject)


@dataclass(frozen=True)
class ListGuests(Read[tuple[Guest, ...]]):
    service: Service
    label = "list_guests"

    def perform(self, remote: Remote) -> tuple[Guest, ...]:
        return remote.cloud.guests_on(self.service)


@dataclass(frozen=True)
class ListConsumers(Read[frozenset[str]]):
    service: Service
    label = "list_consumers"

    def perform(self, remote: Remote) -> frozenset[str]:
        return remote.cloud.consumers_on(self.service)


@dataclass(frozen=True)
class ReadContents(Read[Contents]):
    service: Service
    label, longest_back_off = "read_contents", 30

    def perform(self, remote: Remote) -> Contents:
        return remote.cloud.contents_of(self.service)


class ListEvacuatedOrResized(Read[frozenset[str]]):
    label, longest_back_off = "list_evacuated", 60

    def perform(self, remote: Remote) -> frozenset[str]:
        return remote.cloud.evacuated_or_resized()


@dataclass(frozen=True)
class ListLanded(Read[Mapping[str, Guest]]):
    guests: frozenset[str]
    changed_since: float  # by Nova's clock
    label, longest_back_off = "list_landed", 60

    def perform(self, remote: Remote) -> Mapping[str, Guest]:
        return remote.cloud.changed_guests(self.guests, self.changed_since)


@dataclass(frozen=True)
class ListOpenEvacuations(Read[tuple[str, ...]]):
    service: Service
    label = "list_open_evacuations"

    def perform(self, remote: Remote) -> tuple[str, ...]:
        return remote.cloud.open_evacuations_from(self.service)


@dataclass(frozen=True)
class ListIncoming(Read[frozenset[str]]):
    service: Service
    label = "list_incoming"

    def perform(self, remote: Remote) -> frozenset[str]:
        return remote.cloud.live_migrations_to(self.service)


@dataclass(frozen=True)
class ListReopening(Read[frozenset[str]]):
    service: Service
    label = "list_reopening"

    def perform(self, remote: Remote) -> frozenset[str]:
        return remote.cloud.evacuations_that_may_reopen(self.service)


class ReadProgress(Read[Mapping[str, Migration]]):
    label = "read_progress"

    def perform(self, remote: Remote) -> Mapping[str, Migration]:
        return remote.cloud.latest_evacuations_from(self.subject)


class ReadGuest(Read[Guest | None]):
    label = "read_guest"

    def perform(self, remote: Remote) -> Guest | None:
        return remote.cloud.guest(self.subject)


@dataclass(frozen=True)
class ReadTrace(Read[Trace]):
    known_requests: tuple[str, ...]
    label = "read_trace"

    def perform(self, remote: Remote) -> Trace:
        return remote.cloud.trace(self.subject, self.known_requests)


class ReadHistory(Read[Trace]):
    """A trace with every request in it."""

    label = "read_history"

    def perform(self, remote: Remote) -> Trace:
        return remote.cloud.trace(self.subject, ())


class AskHypervisor(Read[bool]):
    label = "ask_hypervisor"

    def perform(self, remote: Remote) -> bool:
        return remote.cloud.is_running(self.subject)


class AskForWrites(Read[bool | None]):
    # Every guest of a failed host is due at about the same time, and none is urgent.
    label, longest_back_off, threads = "ask_for_writes", 300, 2

    def perform(self, remote: Remote) -> bool | None:
        return remote.cloud.has_written(self.subject)


class FindUnansweredStart(Read[bool]):
    # A new leader asks this of every moved guest at once. More threads would starve its loop of its lease.
    label, longest_back_off, threads = "find_unanswered_start", 30, 2

    def perform(self, remote: Remote) -> bool:
        return remote.cloud.had_unanswered_start(self.subject)


class FindUnendedRebuilds(Read[frozenset[str]]):
    label = "find_unended_rebuilds"

    def perform(self, remote: Remote) -> frozenset[str]:
        return remote.cloud.unended_rebuilds(self.subject)


class ReadVolumes(Read[Mapping[str, str]]):
    label, longest_back_off = "read_volumes", 30

    def perform(self, remote: Remote) -> Mapping[str, str]:
        return remote.cloud.volume_backends(self.subject)


class ReadBlocklist(Read[Blocklist]):
    label = "read_blocklist"

    def perform(self, remote: Remote) -> Blocklist:
        return ceph_of(remote).blocklist()


class Peek(Read[Queue]):
    label, longest_back_off = "peek", 30

    def perform(self, remote: Remote) -> Queue:
        return broker_of(remote).peek(self.subject)


@dataclass(frozen=True)
class Probe(Read[Probing]):
    device: str
    label = "probe"

    def perform(self, remote: Remote) -> Probing:
        return remote.fencer.probe(self.device)


@dataclass(frozen=True)
class ReadPower(Read[PowerReading]):
    device: str
    label, longest_back_off, threads = "read_power", 30, 64

    def perform(self, remote: Remote) -> PowerReading:
        return remote.fencer.status(self.device)

    def fell_short(self, value: PowerReading) -> bool:
        return value.power is Power.UNKNOWN


@dataclass(frozen=True)
class Survey(Read[tuple[PowerReading, ...]]):
    device: str
    label, longest_back_off, threads = "survey", 600, 8

    def perform(self, remote: Remote) -> tuple[PowerReading, ...]:
        return remote.fencer.survey(self.device)

    def fell_short(self, value: tuple[PowerReading, ...]) -> bool:
        return any(reading.power is not Power.ON for reading in value)
