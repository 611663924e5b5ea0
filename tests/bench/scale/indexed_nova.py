"""The simulated Nova, with indexes where it would go through every guest of the cloud."""

from collections import defaultdict

from hacontroller.sim.nova import SimNova
from hacontroller.sim.timeline import EPOCH


class IndexedNova(SimNova):
    def __init__(self, timeline, machines, onlooker, dice):
        super().__init__(timeline, machines, onlooker, dice)
        self.migrations_from = defaultdict(list)  # host -> (number, row), oldest first
        self._free = {name: machine.capacity for name, machine in machines.items()}
        self._ever_on = defaultdict(dict)  # host -> the guests that were booted on it or sent to it

    def boot(self, host, name):
        guest = super().boot(host, name)
        guest.allocated_on = _Allocations(self._free)
        guest.allocated_on.add(host)
        self._ever_on[host][guest.id] = guest
        return guest

    def cast(self, host, method, guest, request=None):
        self._ever_on[host][guest.id] = guest
        super().cast(host, method, guest, request)

    def evacuate(self, guest_id, landing, host=None):
        request_id = super().evacuate(guest_id, landing, host)
        row = self.migrations[-1]
        self.migrations_from[row.source].append((len(self.migrations), row))
        return request_id

    def free_places(self):
        return dict(self._free)

    def add_capacity(self, host, places):
        self.computes[host].machine.capacity += places
        self._free[host] += places

    def guests_on(self, host):
        return tuple(g.as_fact() for g in self._ever_on[host].values() if g.host == host and not g.is_deleted)

    def changed_since(self, moment):
        """Those that were sent or have landed since then."""
        guests = (row.guest for row in self.migrations)
        return [g for g in guests if max(g.requests[-1].sent_at, (g.updated_at or 0) - EPOCH) >= moment]

    def consumers_on(self, host):
        return [guest.id for guest in self._ever_on[host].values() if host in guest.allocated_on]


class _Allocations(set):
    """The hosts that hold capacity for a guest. The scheduler changes it in place, so it keeps the count."""

    __slots__ = ("_free",)

    def __init__(self, free):
        self._free = free

    def add(self, host):
        self._free[host] -= host not in self
        super().add(host)

    def discard(self, host):
        self._free[host] += host in self
        super().discard(host)

    def update(self, hosts):
        for host in hosts:
            self.add(host)
