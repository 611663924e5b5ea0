from tests.safety.tables import (
    blocklist,
    cut_off,
    enable,
    ended,
    evacuation,
    off_proof,
    power_off,
    power_on,
    start,
)

TABLES = (
    off_proof.PROVE_OFF,
    cut_off.PROVE_CUT_OFF,
    power_off.CUT_POWER,
    blocklist.BLOCK,
    blocklist.UNBLOCK,
    power_on.POWER_ON,
    enable.ENABLE,
    enable.DISABLE,
    evacuation.MARK_DOWN,
    evacuation.EVACUATE_FROM,
    evacuation.EVACUATE,
    ended.PROVE_ENDED,
    start.START,
    start.DELETE,
    start.TIDY,
)
