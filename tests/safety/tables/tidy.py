from hacontroller.core.calls.writes import Start, Stop
from hacontroller.core.safety import start
from hacontroller.errors import NotSent
from tests.safety.cast import (
    FAILED,
    GUEST,
    NOVA_NEVER_READ,
    PAUSE_UNREADABLE,
    PAUSED,
)
from tests.safety.scene import (
    RUNNING,
    called,
)
from tests.safety.table import OPENS, Column, Table, row
from tests.safety.tables.start import RECOVERED, TIMED_OUT

# fmt: off
TIDY = Table(
    "TIDY",
    start.TIDY,
    lambda world, scene, _: start.may_tidy(world, Stop(GUEST)),
    {"T": Column(None, RECOVERED)},
    {
        "not_paused": [
            row("T", "paused", "Recovery is paused.", PAUSED),
            row("T", "paused", "The pause cannot be read.", PAUSE_UNREADABLE),
        ],
        "nothing_else_may_land": [
            row("T", "call-may-land", "A start is running.", called(Start(GUEST), {3: RUNNING})),
            row("T", "call-may-land", "A reset timed out 26 s ago.", TIMED_OUT),
            row("T", "call-may-land", "One timed out long ago, but Nova's list was never read.",
                called(Start(GUEST), {150: FAILED}), NOVA_NEVER_READ),
            row(".", OPENS, "A start was not sent.", called(Start(GUEST), {5: NotSent("no token")})),
            row(".", OPENS, "Another guest's start is running.", called(Start("db-1"), {3: RUNNING})),
        ],
    },
)
