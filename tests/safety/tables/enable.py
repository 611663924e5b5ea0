from hacontroller.core.model.facts import (
    ServiceSettings,
)
from hacontroller.core.model.host import Phase, Readmission
from hacontroller.core.model.states import HostState
from hacontroller.core.safety import enable
from hacontroller.core.safety.enable import Enable
from tests.safety.cast import (
    DISABLED,
    FAILED,
    GUEST,
    HEALTHY,
    IN_MAINTENANCE,
    NOVA_NEVER_READ,
    NOVA_READ_9_S_AGO,
    OPEN_EVACUATIONS,
    PAUSE_UNREADABLE,
    PAUSED,
    RETURNING,
    STORAGE_FENCING_IS_OFF,
    STORAGE_IS_LOST,
    WITH_CEPH,
    blocklisted,
    came_on,
    key_went,
    service_is,
    subject,
)
from tests.safety.scene import (
    LONG_AGO,
    ago,
    called,
    host,
    leader,
    policy,
    reporting,
)
from tests.safety.table import BEFORE_THE_RULES, OPENS, Column, Table, row
from tests.safety.tables.power_on import MANUAL, QUARANTINE, READMIT, RECORDS_LOST

SPARE = service_is(ServiceSettings(False, True, "spare")), called(OPEN_EVACUATIONS, {3: ()})
OLD_MARK = ServiceSettings(False, True, "hacontroller: it fails rebuilds: no space left")
STORAGE_MARK = ServiceSettings(False, True, "hacontroller: lost storage ceph")
SETTLING = called(OPEN_EVACUATIONS, {3: ()}), policy(settle_seconds=60), host(phase=Phase.SETTLE)

ENABLE = Table(
    "ENABLE",
    enable.ENABLE,
    lambda world, scene, why: enable.may_enable(world, subject(world, scene), why),
    {
        "B": Column(Enable.READMISSION, RETURNING.but(SETTLING)),  # it is Back
        "S": Column(Enable.SPARE, HEALTHY.but(SPARE)),
    },
    {
        BEFORE_THE_RULES: [
            row("B S", "nova-unread", "The list was never read.", NOVA_NEVER_READ),
            row("B S", "nova-unread", "The list is 9 s old.", NOVA_READ_9_S_AGO),
            row("B S", "nova-unread", "Its cell is down.", service_is(None)),
        ],
        "has_settled": [
            row("B .", "settling", "It has beaten for 59 s of 60.", came_on(59)),
            row(
                "B .",
                "settling",
                "It began to settle 59 s ago.",
                host(readmission=Readmission(Phase.SETTLE, ago(59))),
            ),
            row("B .", "settling", "We have watched for 59 s.", leader(gap_ended=59)),
            row("B .", "settling", "It is not being readmitted.", host(readmission=None)),
            row("B -", "settling", "Its agent has stopped.", key_went(3)),
            row("B -", "settling", "It does not report to Nova.", host(reports=reporting(until=106))),
        ],
        "was_set_aside": [
            row(". S", "not-healthy", "An operator disabled it for repairs.", service_is(DISABLED)),
            row(". S", "not-healthy", "Spares are turned off.", policy(spare_reason="")),
            row(". .", OPENS, "The first release disabled it.", service_is(OLD_MARK)),
            row(". .", OPENS, "We disabled it while its storage was lost.", service_is(STORAGE_MARK)),
        ],
        "is_healthy": [
            row(". S", "not-healthy", "Its report is late.", host(reports=reporting(until=20))),
            row(". S", "not-healthy", "Nova has it down.", service_is(ServiceSettings(True, True, "spare"))),
            row("- S", "not-healthy", "It is suspect.", host(state=HostState.SUSPECT)),
            row("- .", OPENS, "It has no agent.", host(state=HostState.UNWATCHED, beats={LONG_AGO: None})),
        ],
        "readmission_is_wanted": [
            row("B .", "quarantined", "It is to be quarantined.", QUARANTINE),
            row("B .", "readmit-needed", "Readmission is manual.", MANUAL),
            row(". .", OPENS, "Readmission is manual, and ordered.", MANUAL, READMIT),
            row("B .", "readmit-needed", "Its earlier settings are unknown.", RECORDS_LOST),
        ],
        "has_its_storage": [
            row("B S", "storage-lost", "It cannot reach its storage.", STORAGE_IS_LOST),
            row("B S", "storage-lost", "We disabled it for that.", STORAGE_IS_LOST, service_is(STORAGE_MARK)),
        ],
        "is_not_blocklisted": [
            row("B S", "blocklisted", "An entry is on its record.", WITH_CEPH, blocklisted()),
            row("B S", "blocklisted", "Storage fencing is off since.", blocklisted(), STORAGE_FENCING_IS_OFF),
        ],
        "not_in_maintenance": [
            row("B S", "maintenance", "It is in maintenance.", IN_MAINTENANCE),
        ],
        "not_paused": [
            row("B S", "paused", "Recovery is paused.", PAUSED),
            row("B S", "paused", "The pause cannot be read.", PAUSE_UNREADABLE),
        ],
        "is_source_of_no_open_evacuation": [
            row("B S", "evacuations-open", "Nova has one open.", called(OPEN_EVACUATIONS, {3: (GUEST,)})),
            row("B S", "evacuations-unread", "They were never read.", called(OPEN_EVACUATIONS, {3: FAILED})),
            row("B S", "evacuations-unread", "The list is 16 s old.", called(OPEN_EVACUATIONS, {16: ()})),
            row(
                "B S",
                "evacuations-unread",
                "The list is from before it began to settle.",
                policy(settle_seconds=0),
                host(readmission=Readmission(Phase.SETTLE, ago(2))),
            ),
        ],
    },
)
