"""What would follow if a live host alone lost a storage, for long. The gate of a power-off decides."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum

from hacontroller.core.calls.reads import ListGuests
from hacontroller.core.model.claims import Checks, Claims
from hacontroller.core.model.host import Host
from hacontroller.core.model.states import HostState
from hacontroller.core.safety import lost_storage
from hacontroller.core.safety.gate import Gate
from hacontroller.core.safety.power_off import CUT_POWER, Cut
from hacontroller.core.world import Wait
from hacontroller.foresight.forecast import Forecaster

# The loss is taken to last, and what the other hosts see is asked in a world of its own.
_ASKED_APART = (lost_storage.loss_has_lasted, lost_storage.others_have_the_storage)
_ABOUT_THE_HOST = Gate(*(rule for rule in CUT_POWER.rules if rule.condition not in _ASKED_APART))
# The gate's own words for these tell a person what to do during the failure.
_WORDS = {
    "storage-down": "Too few other hosts have passing checks of that storage.",
    "one-storage-check": "The host has fewer than two checks of that storage that have passed.",
}


class Response(Enum):
    FENCED = "fenced"
    ALERT = "alert"
    UNNOTICED = "unnoticed"


@dataclass(frozen=True)
class StorageLoss:
    host: str
    storage: str | None
    response: Response
    reason: str = ""


def losses(forecaster: Forecaster) -> Iterator[StorageLoss]:
    world, judge = forecaster.world, _Judge(forecaster)
    for name in forecaster.outlook.guests:
        host, claims = world.records.hosts.get(name), world.evidence.claims.get(name)
        if host is None:
            yield StorageLoss(name, None, Response.UNNOTICED, "The host's record cannot be read.")
        elif host.state is not HostState.UP:
            yield StorageLoss(name, None, Response.UNNOTICED, f"The host's state is {host.state.value}.")
        elif not (claims and claims.checks):
            yield StorageLoss(
                name, None, Response.UNNOTICED, "The host's agent has no [agent] storage_check."
            )
        else:
            for storage in sorted(claims.checks):
                why = judge.why_not_fenced(replace(host, storage=replace(host.storage, lost=storage)))
                yield StorageLoss(name, storage, Response.ALERT if why else Response.FENCED, why or "")


class _Judge:
    """A world costs as much as the cloud is large, so hosts share them."""

    def __init__(self, forecaster: Forecaster) -> None:
        self._outlook, self._claims = forecaster.outlook, forecaster.world.evidence.claims
        services = (each for each in self._outlook.service_list.services if each.host in self._outlook.guests)
        lists = [(ListGuests(each.host, each), self._outlook.guests[each.host]) for each in services]
        all_fail = {name: _failing(claims, claims.checks) for name, claims in self._claims.items()}
        self._world = self._outlook.with_claims(all_fail).world(lists)
        self._votes: dict[tuple[str, Checks], Wait | None] = {}

    def why_not_fenced(self, host: Host) -> str | None:
        if lost_storage.operator_chose_it(self._world, host):
            return "[fencing] lost_storage_seconds is 0."
        wait = self._vote(host) or _ABOUT_THE_HOST.objection(self._world, host, Cut.STORAGE)
        return _WORDS.get(wait.code, wait.message) if wait else None

    def _vote(self, host: Host) -> Wait | None:
        """It ends the same for every host whose own checks stand the same."""
        storage, claims = host.storage.lost, self._claims[host.name]
        key = storage, claims.checks[storage]
        if key not in self._votes:
            alone = self._outlook.with_claims({host.name: _failing(claims, dict([key]))}).world()
            self._votes[key] = lost_storage.others_have_the_storage(alone, host)
        return self._votes[key]


def _failing(claims: Claims, checks: Mapping[str, Checks]) -> Claims:
    """A check that has yet to pass never counts as one that used to."""
    failed = {
        name: Checks(0, each.passing + each.failing, each.never_passed) for name, each in checks.items()
    }
    return replace(claims, checks={**claims.checks, **failed})
