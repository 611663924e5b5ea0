"""What an order would let happen, as lines for the question before it."""

from collections import Counter
from collections.abc import Iterable

from hacontroller.core.model.host import Host
from hacontroller.core.model.index import Records
from hacontroller.core.model.states import SILENT, HostState

_OR_CUT_OFF = " With storage fencing on, a host that cannot be powered off is cut off from Ceph."


def line_of(host: Host) -> str:
    marks = {", may still run": host.is_cut_off, ", has lost its storage": host.storage.lost}
    return f"{host.name}  {host.state.value}{''.join(mark for mark, applies in marks.items() if applies)}"


def awaiting_a_power_off(records: Records) -> list[Host]:
    """A host that has lost its storage is among them, since the commands do not read that setting."""
    troubled = (host for host in records.troubled_hosts.values() if host.state in SILENT or host.is_cut_off)
    bereft = (host for host in records.hosts_without_storage.values() if host.state is HostState.UP)
    return sorted([*troubled, *bereft], key=lambda host: host.name)


def or_cut_off(hosts: Iterable[Host]) -> str:
    """Nothing, for a cloud that has no use for storage fencing."""
    return _OR_CUT_OFF if any(host.storage.addresses for host in hosts) else ""


def crashed_guests(records: Records, hosts: Iterable[str] | None = None) -> dict[str, str]:
    """By host: the named ones, or else each that has a crashed guest."""
    counts = Counter(restart.host for restart in records.open_restarts.values())
    return {
        name: f"{name}  {counts[name]} crashed guest{'' if counts[name] == 1 else 's'}"
        for name in sorted(counts if hosts is None else hosts)
    }
