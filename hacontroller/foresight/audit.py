"""The loss of each host in turn: who would not come back, and whose disk could be left behind."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from hacontroller.core.model import selection
from hacontroller.core.model.facts import Aggregate, Landing
from hacontroller.core.model.margins import ANY_AGE
from hacontroller.core.model.policy import Policy, Storage
from hacontroller.core.safety import signs
from hacontroller.core.safety.evacuation import landing_for
from hacontroller.foresight.forecast import Fate, Forecaster, Outcome

# A host's kind of storage, and the aggregates that declare it.
Pool = tuple[Storage, frozenset[str]]


@dataclass(frozen=True)
class Loss:
    host: str
    obstacle: str | None
    fates: list[Fate]
    without_capacity: int
    other_storage: list[str]  # the usable hosts that are not declared to share its disks
    exposed: list[Fate]  # the guests that need their disk, and could be sent to one of those


def audit(forecaster: Forecaster) -> list[Loss]:
    hosts = sorted(forecaster.outlook.guests)
    pools = {host: _pool(forecaster, host) for host in {*hosts, *forecaster.usable}}
    strangers = {
        pool: sorted(h for h in forecaster.usable if pools[h] != pool) for pool in set(pools.values())
    }
    return [_loss(forecaster, host, pools[host], strangers) for host in hosts]


def _loss(forecaster: Forecaster, host: str, pool: Pool, strangers: Mapping[Pool, list[str]]) -> Loss:
    """Capacity and storage are weighed even for a host that would not be fenced: a person may do that."""
    obstacle, fenced = forecaster.obstacle(host), forecaster.once_fenced([host])
    fates = forecaster.fates([host]) if obstacle else fenced
    without_capacity = sum(fate.outcome is Outcome.WAITS for fate in fenced)
    sent = [fate for fate in fenced if fate.outcome in (Outcome.MOVES, Outcome.WAITS)]
    exposed = [f for f in sent if strangers[pool] and landing_for(f.guest, pool[0]) is Landing.DISK_CHECKED]
    return Loss(host, obstacle, fates, without_capacity, strangers[pool], exposed)


def _pool(forecaster: Forecaster, host: str) -> Pool:
    """Two aggregates that each declare shared storage are taken to have one each."""
    world = forecaster.world
    declaring = (
        a.name for a in signs.aggregates_of(world, host, ANY_AGE) or () if _declares_storage(world.policy, a)
    )
    return forecaster.storage_of(host), frozenset(declaring)


def _declares_storage(policy: Policy, aggregate: Aggregate) -> bool:
    """Then the configured default makes no difference to it."""
    defaults = (replace(policy, ephemeral_storage=storage) for storage in Storage)
    return len({selection.storage_of(default, [aggregate]) for default in defaults}) == 1
