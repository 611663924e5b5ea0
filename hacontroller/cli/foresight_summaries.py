"""What `check`, `plan` and `audit` found. These fields are public: `--json` prints them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

from hacontroller.cli import other_failures
from hacontroller.cli.summaries import Summary
from hacontroller.core.guests import records as guests
from hacontroller.core.safety import holds
from hacontroller.foresight import audit as audits
from hacontroller.foresight import findings
from hacontroller.foresight.forecast import Fate, Forecaster, Outcome

UNKNOWNS = (
    "Capacity is computed from Placement's totals. The scheduler's filters (zones, aggregates, traits, "
    "NUMA, PCI) may refuse a host that has capacity.",
    "Manila shares, accelerator ports and encrypted volumes show only when Nova is asked to evacuate.",
    "Storage is assumed to be as the settings declare it. `hacontroller check` shows whether the fence "
    "devices answer.",
)
_CEPH_UNKNOWN = "Ceph is assumed to answer. `hacontroller check` shows whether it does."


def check(found: Sequence[findings.Finding]) -> Summary:
    rows = [asdict(finding) | {"level": finding.level.value} for finding in found]
    return {"worst": findings.worst(found).value, "findings": rows}


def plan(forecaster: Forecaster) -> Summary:
    dead = list(forecaster.outlook.guests)
    fates = forecaster.fates(dead)
    return {
        "hosts": [{"name": name, "obstacle": forecaster.obstacle(name)} for name in dead],
        "notices": _notices(forecaster),
        "brake": forecaster.brake(dead),
        "guest_counts": dict(Counter(fate.outcome.value for fate in fates)),
        "guests": [_guest(fate) for fate in fates],
        **other_failures.summary(forecaster, fates),
        "unknowns": _unknowns(forecaster),
    }


def audit(forecaster: Forecaster) -> Summary:
    losses = audits.audit(forecaster)
    fates = [fate for loss in losses for fate in loss.fates]
    hosts = [_host(loss) for loss in losses]
    return {
        "notices": _notices(forecaster),
        "guest_count": len(fates),
        "not_coming_back": [_guest(fate) for fate in fates if fate.outcome is not Outcome.MOVES],
        "losing_disks": [_guest(fate) for fate in fates if fate.loses_disk],
        "other_storage": [_exposure(loss) for loss in losses if loss.exposed],
        "room_to_lose_any_host": not any(host["without_room"] for host in hosts),
        "hosts": hosts,
        **other_failures.summary(forecaster, fates),
        "unknowns": _unknowns(forecaster),
    }


def _unknowns(forecaster: Forecaster) -> list[str]:
    return [*UNKNOWNS, _CEPH_UNKNOWN] if forecaster.outlook.policy.storage_fencing else list(UNKNOWNS)


def _notices(forecaster: Forecaster) -> list[str]:
    notices = (
        [] if forecaster.outlook.leader else ["no controller is running, so nothing happens until one starts"]
    )
    paused = holds.not_paused(forecaster.world, None)
    return notices + ([paused.message] if paused else [])


def _host(loss: audits.Loss) -> Summary:
    return {
        "name": loss.host,
        "obstacle": loss.obstacle,
        "guests": len(loss.fates),
        "without_room": loss.without_capacity,
    }


def _exposure(loss: audits.Loss) -> Summary:
    exposed = [{"id": fate.guest.id, "name": fate.guest.name} for fate in loss.exposed]
    return {"host": loss.host, "guests": exposed, "destinations": loss.other_storage}


def _guest(fate: Fate) -> Summary:
    return {
        "id": fate.guest.id,
        "name": fate.guest.name,
        "source": fate.guest.host,
        "outcome": fate.outcome.value,
        "reason": fate.reason,
        "wanted": guests.state_name(fate.wants_running),
        "turn": fate.turn,
        "loses_disk": fate.loses_disk,
        "may_swap": fate.may_swap,
    }
