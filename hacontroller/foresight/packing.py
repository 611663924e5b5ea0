"""A guess at Nova's scheduler: each guest goes to the emptiest host that has capacity for it."""

from bisect import insort
from collections.abc import Container, Iterable, Mapping

from hacontroller.core.model.facts import Resources
from hacontroller.core.placement.capacity import times_it_fits


class Packing:
    def __init__(self, free: Mapping[str, Resources], hosts: Iterable[str] = ()) -> None:
        self.free = dict(free)
        self._emptiest_first = sorted((host for host in hosts if host in free), key=self._fullness)

    def without(self, hosts: Iterable[str]) -> "Packing":
        """A copy, which spares an audit from sorting the cloud again for each host."""
        copy = Packing(self.free)
        copy._emptiest_first = list(self._emptiest_first)
        for host in hosts:
            if host in copy._emptiest_first:
                copy._emptiest_first.remove(host)
        return copy

    def add(self, host: str) -> None:
        insort(self._emptiest_first, host, key=self._fullness)

    def fits(self, needs: Resources, host: str) -> bool:
        return host in self.free and times_it_fits(needs, self.free[host]) > 0

    def place(self, needs: Resources, avoiding: Container[str] = ()) -> str | None:
        host = next((h for h in self._emptiest_first if h not in avoiding and self.fits(needs, h)), None)
        if host is not None:
            self._emptiest_first.remove(host)
            self.free[host] = {name: left - needs.get(name, 0) for name, left in self.free[host].items()}
            self.add(host)
        return host

    def _fullness(self, host: str) -> tuple[int, int]:
        return -self.free[host].get("MEMORY_MB", 0), -self.free[host].get("VCPU", 0)
