"""Nova's compute services and their hypervisors, and the one spelling of each host."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from hacontroller.adapters.openstack import calls, replies
from hacontroller.adapters.openstack.cells import Cells
from hacontroller.adapters.openstack.errors import DatabaseDown
from hacontroller.adapters.openstack.hosts import HypervisorTable, Spellings
from hacontroller.adapters.openstack.paging import HYPERVISORS, pages
from hacontroller.adapters.openstack.replies import Hypervisor
from hacontroller.adapters.openstack.session import OpenStackSession
from hacontroller.core.model.facts import Service, ServiceList
from hacontroller.core.model.names import match_names
from hacontroller.errors import Unavailable


class Directory:
    def __init__(self, session: OpenStackSession, cells: Cells, wait_seconds: float) -> None:
        self._session = session
        self._cells = cells
        self._hypervisors = HypervisorTable(self._list_hypervisors, wait_seconds)
        self._namesakes = HypervisorTable(self._match_providers, wait_seconds)
        self._spellings: Spellings | None = None
        self._listed: Mapping[str, Service] = {}

    def service_list(self) -> ServiceList:
        service_list = self._list_services()
        hypervisors, all_listed = self._look_up([service.id for service in service_list.services])

        def is_one_machine(service: Service) -> bool:
            """Among the namesakes, a service with no provider of its name may be Ironic's or VMware's."""
            return hypervisors[service.id].is_one_machine if service.id in hypervisors else all_listed

        return replace(service_list, services=tuple(filter(is_one_machine, service_list.services)))

    def names(self) -> Spellings:
        return self._spellings or Spellings(service.host for service in self._list_services().services)

    def spelt(self, host: str) -> str:
        return self.names().of(host)

    def service(self, host: str) -> Service:
        """Raises while the host's cell is down, which Nova's other lists pass over in silence."""
        self._cells.require_none_hung("a single service")
        call = calls.service_on(host)
        found = self._session.read(
            call, lambda reply: replies.service_list(reply.body, reply.headers["Date"])
        )
        return _record_of(host, {service.host: service for service in found.services})

    def identify(self, host: str) -> Service:
        """For its id alone, so the last list will do while a cell hangs."""
        return _record_of(host, self._listed) if self._cells.one_hangs else self.service(host)

    def provider_of(self, service: Service) -> str | None:
        hypervisor = self._look_up([service.id])[0].get(service.id)
        return hypervisor.id if hypervisor else None

    def hosts_of(self, providers: Collection[str]) -> Mapping[str, str]:
        """Leaves out a provider that is no hypervisor of Nova's."""
        return {uuid: self.spelt(row.host) for uuid, row in self._look_up(providers)[0].items()}

    def _look_up(self, uuids: Collection[str]) -> tuple[Mapping[str, Hypervisor], bool]:
        """Also says whether Nova's own list of hypervisors could be used, which takes every cell."""
        if self._cells.all_answer:
            try:
                return self._hypervisors.look_up(uuids), True
            except DatabaseDown:  # the cell has no hosts, or has only just gone down
                self.names()
        known = self._hypervisors.known(uuids)
        return {**self._namesakes.look_up(set(uuids) - known.keys()), **known}, False

    def _list_services(self) -> ServiceList:
        service_list = self._cells.list_services()
        self._listed = {service.host: service for service in service_list.services}
        self._spellings = Spellings(self._listed)
        return service_list

    def _list_hypervisors(self) -> Iterator[Hypervisor]:
        for page in pages(self._session, calls.hypervisors(), HYPERVISORS, replies.hypervisor):
            yield from page

    def _match_providers(self) -> Iterator[Hypervisor]:
        """Pairs services with providers by name, as agents and fence devices are. A doubt is refused."""
        providers = dict(self._session.read(calls.providers(), lambda r: replies.root_providers(r.body)))
        services = self._listed
        pairs = match_names(providers, {*services, *self._cells.hosts_out_of_reach}).spelling_of
        for host in pairs.keys() & services.keys():
            yield Hypervisor(providers[pairs[host]], services[host].id, host, is_one_machine=True)


def _record_of(host: str, services: Mapping[str, Service]) -> Service:
    if host not in services:
        raise Unavailable(f"Nova has no full record of {host}, so what it lists of that host may be partial")
    return services[host]
