"""The cloud as it is now, set out as the world that the controller's own decisions take."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from hacontroller.core.calls.call import CLOUD, Answer, Call, Failure
from hacontroller.core.calls.reads import (
    ReadAggregates,
    ReadGroups,
    ReadImage,
    ReadServices,
    ReadTrace,
    ReadVolumes,
)
from hacontroller.core.evidence.evidence import Evidence
from hacontroller.core.evidence.observations import Contact, Observations
from hacontroller.core.hosts import storage
from hacontroller.core.model.claims import Claims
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
from hacontroller.core.model.names import match_names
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
    volumes: Mapping[str, Mapping[str, str] | Exception]  # by guest, and only with storage fencing on

    def with_claims(self, by_host: Mapping[str, Claims]) -> "Outlook":
        """As if the agents of these hosts, which beat, claimed this instead."""
        hosts = {*self.records.hosts, *(service.host for service in self.service_list.services)}
        agents = match_names(self.roster.beating, hosts).spelling_of
        claims = {**self.roster.claims, **{agents[host]: claims for host, claims in by_host.items()}}
        return replace(self, roster=replace(self.roster, claims=claims))

    def world(self, supposed: Iterable[tuple[Call[Any], Any]] = ()) -> World:
        """It has its own copy of the records. `supposed` has more readings, each with its answer."""
        seen = Observations(self.policy, self.levels, False, self.now)
        seen.contact = Contact(0, 0)  # as for a controller that has long been running
        seen.take(self._answer(ReadServices(CLOUD), self.service_list))
        seen.take_roster(self.roster, self.records.hosts, self.now)
        for call, value in (*self._readings(), *supposed):
            failed = isinstance(value, Exception)
            seen.take(Failure(call, self.now, self.now, value) if failed else self._answer(call, value))
        world = World(self.now, "plan", self.policy, self._records(seen), Evidence(self.now, seen))
        for name in world.evidence.claims.keys() & world.records.hosts.keys():  # as a controller would note
            host = world.records.hosts[name]
            world.records.put(replace(host, storage=storage.observed(world, host)))
        return world

    def _readings(self) -> Iterator[tuple[Call[Any], Any]]:
        yield ReadAggregates(CLOUD), self.aggregates
        yield ReadGroups(CLOUD), self.groups
        yield from ((ReadTrace(guest_id, ()), trace) for guest_id, trace in self.traces.items())
        yield from ((ReadImage(image_id), image) for image_id, image in self.images.items())
        yield from ((ReadVolumes(guest_id), backends) for guest_id, backends in self.volumes.items())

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
