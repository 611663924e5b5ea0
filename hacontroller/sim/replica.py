"""Nova's and Placement's databases as they were a moment ago."""

from dataclasses import replace

from hacontroller.core.model.facts import Guest, Request, Resources, ServiceList, Stage, Trace
from hacontroller.sim.nova import SimNova

COPY_SECONDS = 0.95  # two copies are kept, so no answer is more than 2 s old


class Replica:
    def __init__(self, nova: SimNova) -> None:
        self.room = nova.room()
        self.evacuated_or_resized = nova.evacuated_or_resized()
        self.open_evacuations = {host: nova.open_evacuations_from(host) for host in nova.services}
        self.latest_evacuations = {host: nova.latest_evacuations_from(host) for host in nova.services}
        self.traces = {guest: nova.trace(guest, ()) for guest in nova.guests}
        self._services = nova.service_list().services

    def service_list(self, current: ServiceList) -> ServiceList:
        """The time is the API's own, and is never old."""
        return replace(current, services=self._services)

    def guests_on(self, host: str) -> tuple[Guest, ...]:
        return tuple(t.guest for t in self.traces.values() if t.guest and t.guest.host == host)

    def allocations_on(self, host: str) -> dict[str, Resources]:
        return {guest: trace.needs for guest, trace in self.traces.items() if host in trace.allocated_on}

    def trace(self, guest_id: str, current: Trace) -> Trace:
        """A request that Nova has accepted is always listed, though its events may lag."""
        old = self.traces[guest_id]
        known = {request.id: request for request in old.requests}
        requests = (known.get(new.id) or Request(new.id, Stage.QUEUED) for new in current.requests)
        return replace(old, requests=tuple(requests))
