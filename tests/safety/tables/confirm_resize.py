from hacontroller.core.model.policy import Storage
from hacontroller.core.safety import start
from hacontroller.core.safety.start import Purpose
from tests.safety.cast import (
    AGGREGATES,
    FENCED,
    PAUSED,
    WITH_GUEST,
)
from tests.safety.scene import (
    called,
    policy,
    trace,
)
from tests.safety.table import BEFORE_THE_RULES, OPENS, Column, Table, row
from tests.safety.tables.start import STAYING, may_start

RESIZED = trace(vm_state="resized", has_ephemeral_disk=True)

# fmt: off
CONFIRM_RESIZE = Table(
    "CONFIRM_RESIZE",
    start.CONFIRM_RESIZE,
    lambda world, scene, _: may_start(
        world, scene, Purpose.IN_PLACE if scene.host.record.readmission else Purpose.PREPARE
    ),
    {"I": Column(None, STAYING.but(RESIZED)), "P": Column(None, FENCED.but(WITH_GUEST, RESIZED))},
    {
        BEFORE_THE_RULES: [row("I P", "paused", "START objects.", PAUSED)],
        "old_copy_is_not_needed": [
            row("I P", "resize-unconfirmed", "Its disk is local.", policy(ephemeral_storage=Storage.LOCAL)),
            row(". .", OPENS, "Disks are local, but it has only volumes.",
                policy(ephemeral_storage=Storage.LOCAL), trace(has_ephemeral_disk=False)),
            row(". .", OPENS, "The operator gives disks up.", policy(ephemeral_storage=Storage.REBUILD)),
            row("I -", "aggregates-unread", "The aggregates were never read.", called(AGGREGATES, {})),
        ],
    },
)
