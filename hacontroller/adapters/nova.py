"""The Cloud port, on Nova and Placement. docs/nova.md lists the behaviours that it relies on."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import TypeVar

from hacontroller.adapters import nova_calls as calls
from hacontroller.adapters import nova_events as events
from hacontroller.adapters import nova_replies as replies
from hacontroller.adapters.nova_hosts import HypervisorTable, Spellings
from hacontroller.adapters.nova_paging import ACTIONS, HYPERVISORS, SERVERS, pages
from hacontroller.adapters.openstack_config import load_cloud
from hacontroller.adapters.openstack_errors import Misconfigured
from hacontroller.adapters.openstack_session import Call, OpenStackSession, Timing
from hacontroller.core.facts import Aggregate, Census, Guest, Landing, Request, Service, Trace
from hacontroller.errors import Refused, Unavailable, UserError
from hacontroller.ports import LastCheck

T = TypeVar("T")

DEFAULT_TIMING = Timing()
NO_GUEST = "00000000-0000-0000-0000-000000000000"


class NovaCloud:
    """Safe to share between threads."""

    def __init__(self, cloud: str, timing: Timing = DEFAULT_TIMING) -> None:
        self._cloud = cloud
        self._session = OpenStackSession(load_cloud(cloud), timing)
        self._hypervisors = HypervisorTable(self._list_hypervisors, timing.read_seconds)
        self._spellings: Spellings | None = None

    def verify(self) -> None:
        """Raises UserError for what waiting will not mend, and Unavailable for the rest."""
        try:
            self.census()
            self.aggregates()
            next(pages(self._session, calls.any_server(), SERVERS, replies.guest))
            self._allocated_on(NO_GUEST)
        except Misconfigured as error:
            raise UserError(str(error)) from None
        except Refused as refusal:
            raise UserError(self._advice(refusal)) from None

    def census(self) -> Census:
        census = self._list_services()
        hypervisors = self._hypervisors.look_up([service.id for service in census.services])
        clusters = {service_id for service_id, row in hypervisors.items() if not row.is_one_machine}
        return replace(census, services=tuple(s for s in census.services if s.id not in clusters))

    def aggregates(self) -> tuple[Aggregate, ...]:
        found = self._session.read(calls.aggregates(), lambda reply: replies.aggregates(reply.body))
        return tuple(replace(group, hosts=frozenset(map(self._spelt, group.hosts))) for group in found)

    def guests_on(self, service: Service) -> tuple[Guest, ...]:
        # Nova leaves a down cell out of a filtered list without a word. It may be back by the time
        # we ask for the service, so an empty list is believed only if it is still empty after that.
        return self._checked_guests(service) or self._own(service, self._server_pages(service))

    def trace(self, guest_id: str, known_requests: Collection[str]) -> Trace:
        try:
            requests = _unless_deleted(guest_id, lambda: self._requests(guest_id, known_requests))
            allocated_on = self._allocated_on(guest_id)
            guest = _unless_deleted(guest_id, lambda: self._guest(guest_id))
        except Refused as refusal:
            if refusal.status != 404:
                raise
            raise Unavailable(f"Guest {guest_id} cannot be traced: {refusal}") from None
        if requests is None and guest is not None:
            raise Unavailable(f"Nova shows guest {guest_id} but not its actions")
        return Trace(requests or (), allocated_on, guest)

    def mark_down(self, service: Service, reason: str, last_check: LastCheck) -> None:
        self._session.write(calls.mark_down(service.id, reason), last_check)

    def evacuate(self, guest_id: str, landing: Landing, last_check: LastCheck) -> str:
        headers = self._session.write(calls.evacuate(guest_id, landing), last_check)
        request_id = headers.get("x-compute-request-id") or headers.get("x-openstack-request-id")
        if not request_id:
            raise Unavailable(f"Nova accepted the evacuation of {guest_id} but gave no request id")
        return request_id

    def set_running(self, guest_id: str, running: bool, last_check: LastCheck) -> None:
        self._session.write(calls.set_running(guest_id, running), last_check)

    def _advice(self, refusal: Refused) -> str:
        if refusal.status == 406:
            return f'The cloud "{self._cloud}" is too old: {refusal} Upgrade it to Nova 22 or later.'
        if refusal.status == 403:
            return (
                f'The account of the cloud "{self._cloud}" lacks a right: {refusal} Give it the admin role.'
            )
        return f'The cloud "{self._cloud}" answered {refusal.status}: {refusal} Check its endpoints.'

    def _list_services(self) -> Census:
        census = self._read_services(calls.services())
        self._spellings = Spellings(service.host for service in census.services)
        return census

    def _read_services(self, call: Call) -> Census:
        return self._session.read(call, lambda reply: replies.census(reply.body, reply.headers["Date"]))

    def _list_hypervisors(self) -> Iterator[replies.Hypervisor]:
        for page in pages(self._session, calls.hypervisors(), HYPERVISORS, replies.hypervisor):
            yield from page

    def _names(self) -> Spellings:
        return self._spellings or Spellings(service.host for service in self._list_services().services)

    def _spelt(self, host: str) -> str:
        return self._names().of(host)

    def _checked_guests(self, service: Service) -> tuple[Guest, ...]:
        listed = self._server_pages(service)
        guests = self._own(service, listed)
        # A host is in one cell, so one page that shows any of its guests shows them all.
        if not guests or len(listed) > 1:
            self._require_service(service)
        return guests

    def _server_pages(self, service: Service) -> list[list[Guest]]:
        return list(pages(self._session, calls.servers_on(service.host), SERVERS, replies.guest))

    def _own(self, service: Service, listed: list[list[Guest]]) -> tuple[Guest, ...]:
        """Nova silently drops the host filter for an account that may not use it."""
        names = self._names()
        own = {g.id: g for page in listed for g in page if names.same_host(g.host, service.host)}
        return tuple(replace(guest, host=service.host) for guest in own.values())

    def _require_service(self, service: Service) -> None:
        found = self._read_services(calls.service_on(service.host)).services
        if not any(other.host == service.host for other in found):
            raise Unavailable(f"Nova has no full record of {service.host}, so its guests cannot be listed")

    def _requests(self, guest_id: str, known: Collection[str]) -> tuple[Request, ...]:
        listed = pages(self._session, calls.actions(guest_id), ACTIONS, events.evacuation_id)
        # Nova lists the newest first, and breaks ties by row. Its times are too coarse to sort by.
        newest_first = dict.fromkeys(found for page in listed for found in page if found)
        return tuple(self._request(guest_id, found) for found in reversed(newest_first) if found not in known)

    def _request(self, guest_id: str, request_id: str) -> Request:
        call = calls.action(guest_id, request_id)
        request = self._session.read(call, lambda reply: events.request(reply.body["instanceAction"]))
        return replace(request, destination=request.destination and self._spelt(request.destination))

    def _allocated_on(self, guest_id: str) -> frozenset[str]:
        uuids = self._session.read(calls.allocations(guest_id), lambda r: replies.compute_providers(r.body))
        named = self._hypervisors.look_up(uuids)
        return frozenset(self._spelt(named[uuid].host) if uuid in named else uuid for uuid in uuids)

    def _guest(self, guest_id: str) -> Guest:
        guest = self._session.read(calls.server(guest_id), lambda reply: replies.guest(reply.body["server"]))
        return replace(guest, host=self._spelt(guest.host))


def _unless_deleted(guest_id: str, read: Callable[[], T]) -> T | None:
    """Only a 404 of Nova's own that names the guest means that it is gone."""
    try:
        return read()
    except Refused as refusal:
        if refusal.status == 404 and guest_id in str(refusal):
            return None
        raise
