"""The cloud as it is now, set out as the world that the controller's own decisions take."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from hacontroller.core.calls import (
    CLOUD,
    Answer,
    Call,
    Failure,
    ReadAggregates,
    ReadCensus,
    ReadGroups,
    ReadImage,
    ReadTrace,
)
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
from hacontroller.core.model.index import Records
from hacontroller.core.model.policy import Policy
from hacontroller.core.model.records import Host
from hacontroller.core.model.states import HostState
from hacontroller.core.view import View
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
    room: Mapping[str, Resources]
    guests: Mapping[str, tuple[Guest, ...]]  # of the hosts in question, in Nova's order
    traces: Mapping[str, Trace]  # of those guests, and of the others in their anti-affinity groups
    images: Mapping[str, Image | Exception | None]

    def world(self) -> World:
        """It has its own copy of the records."""
        view = View(self.policy, self.levels, False, self.now)
        view.take(self._answer(ReadCensus(CLOUD), self.service_list))
        view.take_roster(self.roster, self.records.hosts, self.now)
        for call, value in self._readings():
            failed = isinstance(value, Exception)
            view.take(Failure(call, self.now, self.now, value) if failed else self._answer(call, value))
        return World(self.now, "plan", self.policy, self._ledger(view), view)

    def _readings(self) -> Iterator[tuple[Call[Any], Any]]:
        yield ReadAggregates(CLOUD), self.aggregates
        yield ReadGroups(CLOUD), self.groups
        yield from ((ReadTrace(guest_id, ()), trace) for guest_id, trace in self.traces.items())
        yield from ((ReadImage(image_id), image) for image_id, image in self.images.items())

    def _answer(self, call: Call[Any], value: object) -> Answer[Any]:
        return Answer(call, self.now, self.now, value)

    def _ledger(self, view: View) -> Records:
        """A controller watches each host whose agent beats, even if none has run yet."""
        ledger = Records()
        for record in self.records.by_key.values():
            ledger.put(record)
        ledger.unreadable.update(self.records.unreadable)
        for name in view.reports.services:
            host = ledger.hosts.get(name, Host(name=name))
            newly_seen = host.state is HostState.UNWATCHED and name in view.beating
            if host.key not in ledger.unreadable:
                ledger.put(replace(host, state=HostState.UP) if newly_seen else host)
        return ledger
