"""What `plan` and `audit` say of a dead BMC, a crashed guest and lost storage. These fields are public."""

from collections.abc import Sequence

from hacontroller.cli.summaries import Summary
from hacontroller.core.model.facts import Guest
from hacontroller.foresight import crashes, dead_bmc, lost_storage
from hacontroller.foresight.forecast import Fate, Forecaster


def summary(forecaster: Forecaster, fates: Sequence[Fate]) -> Summary:
    policy = forecaster.outlook.policy
    sent = [(f.guest, dead_bmc.why_held(forecaster, f)) for f in fates if dead_bmc.would_be_sent(f)]
    running = crashes.why_not_restarted(forecaster)
    losses = [
        {"name": loss.host, "storage": loss.storage, "outcome": loss.response.value, "reason": loss.reason}
        for loss in lost_storage.losses(forecaster)
    ]
    return {
        "dead_bmc": {"enabled": policy.storage_fencing, "guest_count": len(sent), "held": _left(sent)},
        "crashes": {
            "enabled": policy.restart_crashed,
            "guest_count": len(running),
            "not_restarted": _left(running),
        },
        "lost_storage": {"enabled": bool(policy.lost_storage_seconds), "hosts": losses},
    }


def _left(judged: Sequence[tuple[Guest, str | None]]) -> list[Summary]:
    return [{"id": g.id, "name": g.name, "source": g.host, "reason": why} for g, why in judged if why]
