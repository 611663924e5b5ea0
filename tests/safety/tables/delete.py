from hacontroller.core.calls.writes import Delete, Evacuate
from hacontroller.core.safety import start
from tests.safety.cast import (
    ALLOCATED_ELSEWHERE,
    CEPH_FAILS,
    FENCED,
    GUEST,
    LVM_POOL,
    ON,
    ONLY_CUT_OFF,
    OTHER,
    PAUSE_UNREADABLE,
    PAUSED,
    POWER,
    VOLUMES,
    WITH_GUEST,
    traced,
    volumes_on,
)
from tests.safety.scene import (
    RUNNING,
    called,
    host,
    scene,
    trace,
)
from tests.safety.table import OPENS, Column, Table, row
from tests.safety.tables.start import TIMED_OUT

# fmt: off
DELETE = Table(
    "DELETE",
    start.DELETE,
    lambda world, scene, _: start.may_delete(world, traced(scene)),
    {"D": Column(None, FENCED.but(WITH_GUEST, trace(task_state="deleting")))},
    {
        "trace_is_fresh": [
            row("D", "guest-unread", "The trace is 4 s old.", scene(traced=4)),
            row("D", "guest-unread", "It is from before our last delete.",
                called(Delete(GUEST), {0.5: None})),
        ],
        "its_owner_is_deleting_it": [
            row("D", "not-deleting", "Nobody is deleting it.", trace(task_state=None)),
            row("D", "not-deleting", "Its owner could still restore it.", trace(task_state="soft-deleting")),
        ],
        "is_still_on_its_source": [
            row("D", "moved-already", "It is on another host.", trace(host=OTHER), ALLOCATED_ELSEWHERE),
        ],
        "its_host_may_be_evacuated": [
            row("D", "paused", "Recovery is paused.", PAUSED),
            row("D", "paused", "The pause cannot be read.", PAUSE_UNREADABLE),
            row("D", "shows-life", "Its host reads on.", called(POWER, {1: ON})),
            row("D", "not-fenced", "Its host has no record.", host(on_record=False)),
            row("D", "ceph-unread", "Its host is only cut off, and Ceph does not answer.",
                ONLY_CUT_OFF, CEPH_FAILS),
        ],
        "no_old_copy_can_write": [
            row(".", OPENS, "Its host is only cut off, and its disks are all on Ceph.", ONLY_CUT_OFF),
            row("D", "not-on-ceph", "Its old copy could write to a volume that Nova would free.",
                ONLY_CUT_OFF, volumes_on(LVM_POOL)),
            row("D", "volumes-unread", "Its volumes were never read.", ONLY_CUT_OFF, called(VOLUMES, {})),
            row(".", OPENS, "Its volume is elsewhere, but its host is off.",
                volumes_on(LVM_POOL)),
        ],
        "was_not_being_migrated": [
            row("D", "was-migrating", "The delete came in the middle of a migration, which may have ended.",
                trace(allocated_on=frozenset({OTHER}))),
        ],
        "no_call_may_land": [
            row("D", "call-may-land", "An evacuation is running.",
                called(Evacuate(GUEST, None), {3: RUNNING})),
            row("D", "call-may-land", "A reset timed out 26 s ago.", TIMED_OUT),
        ],
    },
)
