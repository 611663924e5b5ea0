"""The capacity of each host and who holds it, by service host where Placement knows only providers."""

from collections.abc import Mapping
from dataclasses import dataclass

from hacontroller.adapters.openstack import calls
from hacontroller.adapters.openstack.directory import Directory
from hacontroller.adapters.openstack.replies import Row, expect, rows
from hacontroller.adapters.openstack.session import OpenStackSession
from hacontroller.core.calls.ports import LastCheck
from hacontroller.core.model.facts import Resources, Room, Service
from hacontroller.errors import NotSent, Unavailable

COMPUTE_RESOURCES = frozenset({"VCPU", "PCPU", "MEMORY_MB"})
_SHARED_STORAGE = {"DISK_GB"}
_MOST_CHILDREN = 4  # each costs a call, and a host may have one for each PCI device
EXCLUDED = "COMPUTE_STATUS_DISABLED"  # the scheduler asks only for providers without this trait


@dataclass(frozen=True)
class _Holding:
    shares: Mapping[str, Resources]  # by provider
    consumer: calls.Consumer | None  # Placement forgets a consumer that holds nothing


class Placement:
    def __init__(self, session: OpenStackSession, directory: Directory) -> None:
        self._session = session
        self._directory = directory

    def shares(self, guest_id: str) -> Mapping[str, Resources]:
        """What the guest holds on each host. On a child provider, such as a GPU, that is `CLASS@UUID`."""
        holding = self._holding(guest_id)
        hosts = self._hosts_in(holding)
        others = {
            uuid: share
            for uuid, share in holding.shares.items()
            if uuid not in hosts and share.keys() != _SHARED_STORAGE
        }
        shares = {host: dict(holding.shares[root]) for root, host in hosts.items()}
        for root, host in hosts.items() if others else ():
            for child in filter(others.__contains__, self._tree(root)):
                shares[host] |= {f"{name}@{child}": amount for name, amount in others[child].items()}
        return shares

    def capacity(self) -> Room:
        free, excluded = self._session.read(calls.candidates(), lambda reply: _room_by_provider(reply.body))
        hosts = self._directory.hosts_of(free)
        return Room(
            {host: free[uuid] for uuid, host in hosts.items()},
            frozenset(hosts[uuid] for uuid in excluded if uuid in hosts),
        )

    def allocations_on(self, service: Service) -> Mapping[str, Resources]:
        root = self._directory.provider_of(service)
        children = [uuid for uuid in self._tree(root) if uuid != root] if root else []
        if root is None or len(children) > _MOST_CHILDREN:
            return {}
        held = {consumer: dict(share) for consumer, share in self._allocations(root).items()}
        for child in children:
            for consumer, share in self._allocations(child).items():
                if consumer in held:
                    held[consumer] |= {f"{name}@{child}": amount for name, amount in share.items()}
        return held

    def consumers_on(self, service: Service) -> frozenset[str]:
        provider = self._directory.provider_of(service)
        return frozenset(self._allocations(provider) if provider else ())

    def set_allocation(self, guest_id: str, host: str, resources: Resources, last_check: LastCheck) -> None:
        try:
            holding = self._holding(guest_id)
            shares = self._with(holding, host, resources) if resources else self._without(holding, host)
            if shares == holding.shares:
                return
            consumer = holding.consumer or self._new_consumer(guest_id)
        except NotSent:
            raise
        except Unavailable as error:  # only reads so far
            raise NotSent(str(error)) from None
        self._session.write(calls.set_allocations(guest_id, shares, consumer), last_check)

    def set_excluded(self, service: Service, excluded: bool, last_check: LastCheck) -> None:
        provider = self._directory.provider_of(service)
        if provider is None:
            raise NotSent(f"Nova lists no hypervisor for {service.host}")
        held, generation = self._session.read(calls.traits(provider), lambda reply: _traits(reply.body))
        wanted = held | {EXCLUDED} if excluded else held - {EXCLUDED}
        if wanted != held:
            self._session.write(calls.set_traits(provider, wanted, generation), last_check)

    def _allocations(self, provider: str) -> Mapping[str, Resources]:
        return self._session.read(calls.allocations_on(provider), lambda reply: _shares(reply.body))

    def _holding(self, guest_id: str) -> _Holding:
        return self._session.read(calls.allocations(guest_id), lambda reply: _holding(reply.body))

    def _hosts_in(self, holding: _Holding) -> Mapping[str, str]:
        """Not shared storage, or a host's NICs and GPUs. A provider with no known host goes by its uuid."""
        uuids = [uuid for uuid, share in holding.shares.items() if COMPUTE_RESOURCES & share.keys()]
        named = self._directory.hosts_of(uuids)
        return {uuid: named.get(uuid, uuid) for uuid in uuids}

    def _with(self, holding: _Holding, host: str, resources: Resources) -> Mapping[str, Resources]:
        provider = self._directory.provider_of(self._directory.identify(host))
        if provider is None:
            raise NotSent(f"Nova lists no hypervisor for {host}, so no capacity can be held there")
        added: dict[str, dict[str, int]] = {}
        for key, amount in resources.items():
            name, _, child = key.partition("@")
            added.setdefault(child or provider, {})[name] = amount
        return {**holding.shares, **added}

    def _without(self, holding: _Holding, host: str) -> Mapping[str, Resources]:
        hosts = self._hosts_in(holding)
        freed = {uuid for uuid, name in hosts.items() if name == host}
        if holding.shares.keys() - hosts.keys():  # some may be that host's children
            freed |= {member for root in freed for member in self._tree(root)}
        return {uuid: share for uuid, share in holding.shares.items() if uuid not in freed}

    def _tree(self, root: str) -> list[str]:
        return self._session.read(
            calls.provider_tree(root),
            lambda reply: [expect(str, row["uuid"]) for row in rows(reply.body, "resource_providers")],
        )

    def _new_consumer(self, guest_id: str) -> calls.Consumer:
        return self._session.read(calls.server(guest_id), lambda reply: _owner(reply.body["server"]))


def _shares(body: Row) -> Mapping[str, Resources]:
    """By provider for one consumer, or by consumer for one provider."""
    return {uuid: _amounts(held["resources"]) for uuid, held in expect(dict, body["allocations"]).items()}


def _holding(body: Row) -> _Holding:
    shares = _shares(body)
    if not shares:
        return _Holding({}, None)
    owner = expect(str, body["project_id"]), expect(str, body["user_id"])
    return _Holding(shares, calls.Consumer(*owner, expect(int, body["consumer_generation"])))


def _traits(body: Row) -> tuple[frozenset[str], int]:
    names = frozenset(expect(str, name) for name in expect(list, body["traits"]))
    return names, expect(int, body["resource_provider_generation"])


def _amounts(resources: Row) -> Resources:
    return {name: expect(int, amount) for name, amount in resources.items()}


def _owner(server: Row) -> calls.Consumer:
    return calls.Consumer(expect(str, server["tenant_id"]), expect(str, server["user_id"]), generation=None)


def _room_by_provider(body: Row) -> tuple[Mapping[str, Resources], list[str]]:
    """What is free on each, and those that are excluded."""
    summaries = body["provider_summaries"].items()
    free = {
        uuid: _amounts({name: row["capacity"] - row["used"] for name, row in summary["resources"].items()})
        for uuid, summary in summaries
    }
    return free, [uuid for uuid, summary in summaries if EXCLUDED in summary["traits"]]
