"""The cloud as it is now, set out as the world that the controller's own decisions take."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from hacontroller.core.calls.call import CLOUD, Answer, Call, Failure
from hacontroller.core.calls.reads import ReadAggregates, ReadGroups, ReadImage, ReadServices, ReadTrace
from hacontroller.core.evidence.evidence import Evidence
from hacontroller.core.evidence.observations import Observations
from hacontroller.core.model.facts import (
    Aggregate,
    Guest,
    Image,
    Resources,
    Roster,
    ServerGroup,
    ServiceList,
    Trace,
)
from hacontroller.core.model.host import Host
from hacontroller.core.model.index import Records
from hacontroller.core.model.policy import Policy
from hacontroller.core.model.states import HostState
from hacontroller.core.world import World


@dataclass(frozen=True)
class Outlook:
    now: float
    policy: Policy
    records: Records
    leader: str | None
    roster: Roster
    levels: Mapping[str, tuple[str, ...]]
    service_list: ServiceList
    aggregates: tuple[Aggregate, ...]
    groups: tuple[ServerGroup, ...]
    capacity: Mapping[str, Resources]
    guests: Mapping[str, tuple[Guest, ...]]  # of the hosts in question, in Nova's order
    traces: Mapping[str, Trace]  # of those guests, and of the others in their anti-affinity groups
    images: Mapping[str, Image | Exception | None]

    def world(self) -> World:
        """It has its own copy of the records."""
        seen = Observations(self.policy, self.levels, False, self.now)
        seen.take(self._answer(ReadServices(CLOUD), self.service_list))
        seen.take_roster(self.roster, self.records.hosts, self.now)
        for call, value in self._readings():
            failed = isinstance(value, Exception)
            seen.take(Failure(call, self.now, self.now, value) if failed else self._answer(call, value))
        return World(self.now, "plan", self.policy, self._records(seen), Evidence(self.now, seen))

    def _readings(self) -> Iterator[tuple[Call[Any], Any]]:
        yield ReadAggregates(CLOUD), self.aggregates
        yield ReadGroups(CLOUD), self.groups
        yield from ((ReadTrace(guest_id, ()), trace) for guest_id, trace in self.traces.items())
        yield from ((ReadImage(image_id), image) for image_id, image in self.images.items())

    def _answer(self, call: Call[Any], value: object) -> Answer[Any]:
        return Answer(call, self.now, self.now, value)

    def _records(self, seen: Observations) -> Records:
        """A controller watches each host whose agent beats, even if none has run yet."""
        records = Records()
        for record in self.records.by_key.values():
            records.put(record)
        records.unreadable.update(self.records.unreadable)
        for name in seen.reports.services:
            host = records.hosts.get(name, Host(name=name))
            newly_seen = host.state is HostState.UNWATCHED and name in seen.beating
            if host.key not in records.unreadable:
                records.put(replace(host, state=HostState.UP) if newly_seen else host)
        return records
