"""Nova's compute services and their hypervisors, and the one spelling of each host."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from hacontroller.adapters.openstack import calls, replies
from hacontroller.adapters.openstack.hosts import HypervisorTable, Spellings
from hacontroller.adapters.openstack.paging import HYPERVISORS, pages
from hacontroller.adapters.openstack.session import Call, OpenStackSession
from hacontroller.core.model.facts import Service, ServiceList
from hacontroller.errors import Unavailable


class Directory:
    def __init__(self, session: OpenStackSession, wait_seconds: float) -> None:
        self._session = session
        self._hypervisors = HypervisorTable(self._list_hypervisors, wait_seconds)
        self._spellings: Spellings | None = None

    def service_list(self) -> ServiceList:
        service_list = self._list_services()
        hypervisors = self._hypervisors.look_up([service.id for service in service_list.services])
        clusters = {service_id for service_id, row in hypervisors.items() if not row.is_one_machine}
        return replace(service_list, services=tuple(s for s in service_list.services if s.id not in clusters))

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

    def _list_services(self) -> ServiceList:
        service_list = self._read_services(calls.services())
        self._spellings = Spellings(service.host for service in service_list.services)
        return service_list

    def _read_services(self, call: Call) -> ServiceList:
        return self._session.read(call, lambda reply: replies.service_list(reply.body, reply.headers["Date"]))

    def _list_hypervisors(self) -> Iterator[replies.Hypervisor]:
        for page in pages(self._session, calls.hypervisors(), HYPERVISORS, replies.hypervisor):
            yield from page
