"""Keeps a record for each crash that an agent claims, and for no longer than it is of use."""

from collections import Counter
from dataclasses import replace

from hacontroller.core.model.claims import Crash, CrashKind
from hacontroller.core.model.reasons import Reason
from hacontroller.core.model.restart import Restart, restart_key
from hacontroller.core.model.states import RestartState
from hacontroller.core.safety import crashed
from hacontroller.core.world import Step, Steps, World

_MOST_RECORDS = 1000  # of one host, whose agent may name any number of guests in turn
_DAY = 86400
_WHAT_HAPPENED = {
    CrashKind.KILLED: "the guest's process was killed",
    CrashKind.PANICKED: "the guest's kernel panicked",
    CrashKind.WATCHDOG: "the guest's watchdog fired",
}


def notice_crashes(world: World) -> Steps:
    claimed = world.evidence.crashes if world.policy.restart_crashed else {}
    counts = Counter(restart.host for restart in world.records.restarts.values()) if claimed else Counter()
    for host, crashes in claimed.items():
        for crash in crashes:
            is_new = not world.records.has(restart_key(host, crash.guest))
            counts[host] += is_new
            if not is_new or counts[host] <= _MOST_RECORDS:
                yield from _notice(world, host, crash)
    if world.evidence.news is None:
        yield from (
            Step(deletes=(each.key,)) for each in world.records.restarts.values() if _is_old(world, each)
        )


def _notice(world: World, host: str, crash: Crash) -> Steps:
    key = restart_key(host, crash.guest)
    known = world.records.restarts.get(key)
    reason = Reason("crashed", f"The agent of {host} says that {_WHAT_HAPPENED[crash.kind]}.")
    if not world.records.has(key):
        new = Restart(host=host, guest=crash.guest, crash=crash.id, kind=crash.kind, noticed_at=world.now)
        yield world.move(new, RestartState.CRASHED, reason)
    elif known and known.crash != crash.id and known.state is not RestartState.FAILED:
        # A guest that we gave up keeps its alert until it runs, whatever its agent says next.
        again = replace(known, crash=crash.id, kind=crash.kind, noticed_at=world.now, is_sent=False)
        yield world.move(again, RestartState.CRASHED, reason)


def _is_old(world: World, restart: Restart) -> bool:
    """It counts the restarts of an hour, and keeps one crash from being noticed twice."""
    seconds = max(crashed.HOUR, world.policy.keep_days * _DAY) if restart.is_confirmed else crashed.HOUR
    is_over = not (restart.is_open or restart.alert) and world.now - restart.since > seconds
    return is_over and not crashed.is_claimed(world, restart)
