"""Nova's compute services and their hypervisors, and the one spelling of each host."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from hacontroller.adapters import nova_calls as calls
from hacontroller.adapters import nova_replies as replies
from hacontroller.adapters.nova_hosts import HypervisorTable, Spellings
from hacontroller.adapters.nova_paging import HYPERVISORS, pages
from hacontroller.adapters.openstack_session import Call, OpenStackSession
from hacontroller.core.facts import Census, Service
from hacontroller.errors import Unavailable


class Directory:
    def __init__(self, session: OpenStackSession, wait_seconds: float) -> None:
        self._session = session
        self._hypervisors = HypervisorTable(self._list_hypervisors, wait_seconds)
        self._spellings: Spellings | None = None

    def census(self) -> Census:
        census = self._list_services()
        hypervisors = self._hypervisors.look_up([service.id for service in census.services])
        clusters = {service_id for service_id, row in hypervisors.items() if not row.is_one_machine}
        return replace(census, services=tuple(s for s in census.services if s.id not in clusters))

    def names(self) -> Spellings:
        return self._spellings or Spellings(service.host for service in self._list_services().services)

    def spelt(self, host: str) -> str:
        return self.names().of(host)

    def service(self, host: str) -> Service:
        """Raises while the host's cell is down, which Nova's other lists pass over in silence."""
        for service in self._read_services(calls.service_on(host)).services:
            if service.host == host:
                return service
        raise Unavailable(f"Nova has no full record of {host}, so what it lists of that host may be partial")

    def provider_of(self, service: Service) -> str | None:
        hypervisor = self._hypervisors.look_up([service.id]).get(service.id)
        return hypervisor.id if hypervisor else None

    def hosts_of(self, providers: Collection[str]) -> Mapping[str, str]:
        """Leaves out a provider that is no hypervisor of Nova's."""
        return {uuid: self.spelt(row.host) for uuid, row in self._hypervisors.look_up(providers).items()}

    def _list_services(self) -> Census:
        census = self._read_services(calls.services())
        self._spellings = Spellings(service.host for service in census.services)
        return census

    def _read_services(self, call: Call) -> Census:
        return self._session.read(call, lambda reply: replies.census(reply.body, reply.headers["Date"]))

    def _list_hypervisors(self) -> Iterator[replies.Hypervisor]:
        for page in pages(self._session, calls.hypervisors(), HYPERVISORS, replies.hypervisor):
            yield from page
