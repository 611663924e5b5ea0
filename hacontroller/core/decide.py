"""One round of decisions."""

from collections.abc import Callable, Mapping

from hacontroller.core import upkeep
from hacontroller.core.crashes import brake, noticing, restarting
from hacontroller.core.guests import (
    dispatch,
    first_write,
    following,
    in_place,
    left_behind,
    recall,
    repair,
    tracking,
)
from hacontroller.core.hosts import blocklisting, devices, incidents, orders, storm, watch
from hacontroller.core.model.records import BRAKE_KEY, CRASH_BRAKE_KEY
from hacontroller.core.placement import exclusion, spares
from hacontroller.core.world import Bug, Step, Steps, World

# Each phase sees what the ones before it wrote.
PHASES: Mapping[str, Callable[[World], Steps]] = {
    "deadlines": upkeep.attend,
    "orders": orders.take_orders,
    BRAKE_KEY: storm.work_the_brake,
    "watching hosts": watch.watch_hosts,
    "tracking": tracking.track_guests,
    "cancels and retries": following.follow_incidents,
    "running incidents": incidents.run_incidents,
    "the blocklist": blocklisting.keep_the_blocklist,
    "waiting guests": dispatch.wake_waiting_guests,
    "exclusions": exclusion.exclude_hosts,
    "spares": spares.enable_spares,
    "sending": dispatch.send_guests,
    "recalls": recall.recall_requests,
    "repairs": repair.repair_guests,
    "starts in place": in_place.start_guests_in_place,
    "noticing crashes": noticing.notice_crashes,
    CRASH_BRAKE_KEY: brake.work_the_brake,
    "restarts": restarting.restart_guests,
    "guests left behind": left_behind.clear_alerts,
    "first writes": first_write.check_writes,
    "device checks": devices.check_in_turn,
    "aggregates": watch.note_aggregates,
    "posting notices": upkeep.post_notices,
    "pruning": upkeep.prune,
}


def decide(world: World, phase: str) -> list[Step]:
    """An exception about one record is confined to it by `World.each`. Any other is confined to its phase."""
    if world.evidence.bugs and world.evidence.is_backing_off(phase):
        return []
    try:
        return list(PHASES[phase](world))
    except Exception as error:
        return [Step(bug=Bug(phase, error))]
