from hacontroller.core.model.states import HostState
from hacontroller.core.safety import evacuation as gates
from hacontroller.core.world import Wait
from tests.safety.cast import (
    ADDRESSES,
    CANCELLED,
    CUT_OFF,
    FENCED,
    NOVA_READ_9_S_AGO,
    OFF,
    PAUSE_UNREADABLE,
    PAUSED,
    POWER,
    ceph_lists,
    subject,
)
from tests.safety.scene import (
    called,
    host,
    scene,
)
from tests.safety.table import BEFORE_THE_RULES, Column, Table, row
from tests.safety.tables.evacuation import UNMARKED, proof_for


def mark_down(world, scene, _):
    proof = proof_for(world, subject(world, scene))
    return proof if isinstance(proof, Wait) else gates.may_mark_down(world, proof)


# fmt: off
MARK_DOWN = Table(
    "MARK_DOWN",
    gates.MARK_DOWN,
    mark_down,
    {"M": Column(None, FENCED.but(UNMARKED)), "C": Column(None, CUT_OFF.but(UNMARKED))},
    {
        BEFORE_THE_RULES: [
            row("M -", "power-unread", "The proof is too old.", called(POWER, {19: OFF, 16: OFF})),
            row("M C", "nova-unread", "The list is 9 s old.", NOVA_READ_9_S_AGO),
            row(". C", "ceph-unread", "Ceph's blocklist is 16 s old.", ceph_lists(ADDRESSES, read=16)),
            row(". C", "blocklist-awaited", "An OSD does not know of the entries.",
                ceph_lists(ADDRESSES, ())),
        ],
        "is_on_record_as_fenced": [
            row("M C", "not-fenced", "It is off, but not on record as off.", host(state=HostState.FENCING)),
            row("M C", "not-fenced", "Its incident is not on record.", scene(incident=None)),
        ],
        "not_paused": [
            row("M C", "paused", "Recovery is paused.", PAUSED),
            row("M C", "paused", "The pause cannot be read.", PAUSE_UNREADABLE),
        ],
        "not_cancelled": [
            row("M C", "cancelled", "Its incident is cancelled.", CANCELLED),
        ],
    },
)
