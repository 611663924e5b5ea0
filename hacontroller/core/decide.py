"""One round of decisions."""

from collections.abc import Callable

from hacontroller.core import (
    barring,
    devices,
    dispatch,
    guests,
    hosts,
    incidents,
    mending,
    recall,
    staying,
    steering,
    storm,
    tracking,
    upkeep,
)
from hacontroller.core.world import Steps, World

# Each phase sees what the ones before it wrote, and writes no record twice.
PHASES: tuple[Callable[[World], Steps], ...] = (
    upkeep.attend,
    storm.work_the_brake,
    hosts.watch_hosts,
    tracking.track_guests,
    guests.follow_incidents,
    incidents.run_incidents,
    barring.bar_doubtful_hosts,
    steering.steer,
    dispatch.wake_waiting_guests,
    dispatch.send_guests,
    recall.recall_requests,
    mending.mend_guests,
    staying.start_guests_in_place,
    devices.check_in_turn,
    hosts.note_aggregates,
    upkeep.post_notices,
    upkeep.prune,
)
