"""What fence_hacontroller tells Pacemaker, judged from the journal alone."""

from collections import Counter
from collections.abc import Collection, Mapping

from hacontroller.core.evidence.evidence import Evidence
from hacontroller.core.evidence.observations import Observations
from hacontroller.core.model.facts import Power, Roster
from hacontroller.core.model.host import Host
from hacontroller.core.model.index import Records
from hacontroller.core.model.names import short_name
from hacontroller.core.model.policy import Policy
from hacontroller.core.model.states import HostState
from hacontroller.core.safety import holds
from hacontroller.core.world import Wait, World


def world_of(records: Records, policy: Policy, levels: Mapping[str, tuple[str, ...]], now: float) -> World:
    """One in which nothing has been observed, so that a gate which needs any evidence stays shut."""
    seen = Observations(policy, levels, False, now)
    seen.take_roster(Roster({}, {}), records.hosts, now)
    return World(now, "Pacemaker", policy, records, Evidence(now, seen))


def why_guests_wait(world: World, host: Host) -> Wait | None:
    return (
        holds.not_cancelled(world, host)
        or holds.not_in_maintenance(world, host)
        or holds.not_paused(world, host)
    )


def power_without_a_device(host: Host, beats: bool) -> Power:
    if beats:
        return Power.ON
    return Power.OFF if host.state is HostState.FENCED else Power.UNKNOWN


def node_names(entries: Collection[str]) -> dict[str, str]:
    """The names that Pacemaker may know the hosts by, each with its entry: whole, and short if unique."""
    counts = Counter(map(short_name, entries))
    short = {short_name(entry): entry for entry in entries if counts[short_name(entry)] == 1}
    return dict(sorted(({entry.casefold(): entry for entry in entries} | short).items()))
