from dataclasses import replace

from hacontroller.core.calls.reads import ListReopening
from hacontroller.core.model.facts import (
    ServiceSettings,
)
from hacontroller.core.model.host import Maintenance, Phase, Readmission
from hacontroller.core.model.states import GuestState, HostState
from hacontroller.core.safety import enable
from hacontroller.core.safety.enable import Enable
from tests.safety.cast import (
    DISABLED,
    FAILED,
    GUEST,
    HEALTHY,
    HOST,
    IN_MAINTENANCE,
    NOVA_NEVER_READ,
    NOVA_READ_9_S_AGO,
    OPEN_EVACUATIONS,
    PAUSE_UNREADABLE,
    PAUSED,
    RETURNING,
    SERVICE,
    STORAGE_FENCING_IS_OFF,
    STORAGE_IS_LOST,
    WITH_CEPH,
    WITH_GUEST,
    another_guest,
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
    evacuation,
    host,
    leader,
    nova,
    policy,
    reporting,
)
from tests.safety.table import BEFORE_THE_RULES, OPENS, Column, Table, row
from tests.safety.tables.power_on import MANUAL, QUARANTINE, READMIT, RECORDS_LOST, STALE_REQUEST

SPARE = service_is(ServiceSettings(False, True, "spare")), called(OPEN_EVACUATIONS, {3: ()})
OLD_MARK = ServiceSettings(False, True, "hacontroller: it fails rebuilds: no space left")
STORAGE_MARK = ServiceSettings(False, True, "hacontroller: lost storage ceph")
MAINTENANCE_MARK = ServiceSettings(False, True, "hacontroller: maintenance: new DIMM")
AFTER_MAINTENANCE = SPARE, service_is(MAINTENANCE_MARK), host(disabled_for_maintenance=True)
UNTAKEN = Maintenance("alice", disables_service=True)
TAKEN = replace(UNTAKEN, counted_at=ago(3))
ASKED = host(state=HostState.MAINTENANCE, maintenance=TAKEN), IN_MAINTENANCE
REOPENING = ListReopening(HOST, SERVICE)
NONE_IS_OPEN = called(OPEN_EVACUATIONS, {3: ()}), called(REOPENING, {3: frozenset()})
SETTLING = NONE_IS_OPEN, policy(settle_seconds=60), host(phase=Phase.SETTLE)
BOOT_ID = RETURNING.host.beats[min(RETURNING.host.beats)]
TIDYING = called(OPEN_EVACUATIONS, {3: ()}), host(readmission=Readmission(Phase.TIDY, ago(60), 0, BOOT_ID))

ENABLE = Table(
    "ENABLE",
    enable.ENABLE,
    lambda world, scene, why: enable.may_enable(world, subject(world, scene), why),
    {
        "B": Column(Enable.READMISSION, RETURNING.but(SETTLING)),  # it is Back
        "S": Column(Enable.SPARE, HEALTHY.but(SPARE)),
        "M": Column(Enable.MAINTENANCE, HEALTHY.but(AFTER_MAINTENANCE)),
        "U": Column(Enable.MARK_UP, RETURNING.but(TIDYING)),
    },
    {
        BEFORE_THE_RULES: [
            row("B S M U", "nova-unread", "The list was never read.", NOVA_NEVER_READ),
            row("B S M U", "nova-unread", "The list is 9 s old.", NOVA_READ_9_S_AGO),
            row("B S M U", "nova-unread", "Its cell is down.", service_is(None)),
        ],
        "has_settled": [
            row("B . - -", "settling", "It has beaten for 59 s of 60.", came_on(59)),
            row(
                "B . - -",
                "settling",
                "It began to settle 59 s ago.",
                host(readmission=Readmission(Phase.SETTLE, ago(59))),
            ),
            row("B . - -", "settling", "We have watched for 59 s.", leader(gap_ended=59)),
            row("B . - -", "settling", "It is not being readmitted.", host(readmission=None)),
            row("B - - -", "settling", "Its agent has stopped.", key_went(3)),
            row("B - - -", "settling", "It does not report to Nova.", host(reports=reporting(until=106))),
        ],
        "was_set_aside": [
            row(". S - -", "not-healthy", "An operator disabled it for repairs.", service_is(DISABLED)),
            row(". S - -", "not-healthy", "Spares are turned off.", policy(spare_reason="")),
            row(". . - -", OPENS, "The first release disabled it.", service_is(OLD_MARK)),
            row(". . - -", OPENS, "We disabled it while its storage was lost.", service_is(STORAGE_MARK)),
        ],
        "is_healthy": [
            row(". S - -", "not-healthy", "Its report is late.", host(reports=reporting(until=20))),
            row(
                ". S - -",
                "not-healthy",
                "Nova has it down.",
                service_is(ServiceSettings(True, True, "spare")),
            ),
            row("- S - -", "not-healthy", "It is suspect.", host(state=HostState.SUSPECT)),
            row(
                "- . - -", OPENS, "It has no agent.", host(state=HostState.UNWATCHED, beats={LONG_AGO: None})
            ),
        ],
        "we_disabled_it_for_maintenance": [
            row(". - M -", "still-disabled", "An operator has disabled it since.", service_is(DISABLED)),
            row("- . M -", "still-disabled", "It is a spare.", SPARE),
            row(
                ". . M -", "still-disabled", "Our record of it is lost.", host(disabled_for_maintenance=False)
            ),
        ],
        "is_back_in_service": [
            row("- . M -", "not-healthy", "It is readmitted, and has no heartbeat.", key_went(3)),
            row("- . M -", "not-healthy", "It has rebooted.", host(boot_id="an earlier boot")),
            row("- - M -", "not-healthy", "It is suspect.", host(state=HostState.SUSPECT)),
            row("- . M -", "not-healthy", "It is retired.", host(state=HostState.UNWATCHED, forgotten=True)),
            row(
                "- . . -", OPENS, "It has no agent.", host(state=HostState.UNWATCHED, beats={LONG_AGO: None})
            ),
        ],
        "reports_now": [
            row(". - M -", "not-healthy", "Its report is late.", host(reports=reporting(until=20))),
            row(
                "- - M -",
                "not-healthy",
                "Someone has forced it down.",
                service_is(replace(MAINTENANCE_MARK, forced_down=True)),
            ),
        ],
        "readmission_is_wanted": [
            row("B . . .", "quarantined", "It is to be quarantined.", QUARANTINE),
            row("B . . .", "readmit-needed", "Readmission is manual.", MANUAL),
            row(". . . .", OPENS, "Readmission is manual, and ordered.", MANUAL, READMIT),
            row("B . . .", "readmit-needed", "Its earlier settings are unknown.", RECORDS_LOST),
        ],
        "is_checking_its_guests": [
            row("- - - U", "not-healthy", "Its nova-compute has not reported.", host(phase=Phase.BOOT)),
            row("- - - U", "not-healthy", "It is not being readmitted.", host(readmission=None)),
            row("- - - U", "not-healthy", "It has gone silent.", key_went(3)),
            row(
                "- - - U",
                "not-healthy",
                "It has booted again.",
                host(readmission=Readmission(Phase.TIDY, ago(60), boot_id="an earlier boot")),
            ),
        ],
        "no_stale_request_is_recorded": [
            row(
                ". - - U",
                "stale-request",
                "Its queue held an old request.",
                STALE_REQUEST,
            ),
        ],
        "has_its_storage": [
            row("B S M .", "storage-lost", "It cannot reach its storage.", STORAGE_IS_LOST),
            row(
                "B S - .",
                "storage-lost",
                "We disabled it for that.",
                STORAGE_IS_LOST,
                service_is(STORAGE_MARK),
            ),
        ],
        "is_not_blocklisted": [
            row("B S M U", "blocklisted", "An entry is on its record.", WITH_CEPH, blocklisted()),
            row(
                "B S M U",
                "blocklisted",
                "Storage fencing is off since.",
                blocklisted(),
                STORAGE_FENCING_IS_OFF,
            ),
        ],
        "not_in_maintenance": [
            row("B S M .", "maintenance", "It is in maintenance.", IN_MAINTENANCE),
        ],
        "not_paused": [
            row("B S M U", "paused", "Recovery is paused.", PAUSED),
            row("B S M U", "paused", "The pause cannot be read.", PAUSE_UNREADABLE),
        ],
        "no_unrecorded_rebuild_may_reopen_one": [
            row(
                "B . . .",
                "guests-moving",
                "An admin has sent a guest on, which was evacuated from it twice.",
                called(REOPENING, {3: frozenset({GUEST})}),
            ),
            row(
                "B . . .",
                "evacuations-unread",
                "That was read 16 s ago.",
                called(REOPENING, {16: frozenset()}),
            ),
        ],
        "service_was_read_last": [
            row("- . M -", "nova-unread", "The list is older than the evacuations.", nova(last_read=4)),
        ],
        "no_guest_is_still_leaving": [
            row(
                "B S M .",
                "guests-moving",
                "A guest of its is being rebuilt.",
                another_guest(GuestState.REBUILDING, HOST),
            ),
            row(
                "B - - .",
                "guests-moving",
                "One that has left it is being rebuilt from its next host.",
                WITH_GUEST,
                evacuation(state=GuestState.DONE, destination="compute3"),
                another_guest(GuestState.REBUILDING, "compute3", guest=GUEST),
            ),
            row(
                ". . . .", OPENS, "Another host's guest is.", another_guest(GuestState.REBUILDING, "compute3")
            ),
        ],
        "is_source_of_no_open_evacuation": [
            row("B S M U", "evacuations-open", "Nova has one open.", called(OPEN_EVACUATIONS, {3: (GUEST,)})),
            row(
                "B S M U",
                "evacuations-unread",
                "They were never read.",
                called(OPEN_EVACUATIONS, {3: FAILED}),
            ),
            row("B S M U", "evacuations-unread", "The list is 16 s old.", called(OPEN_EVACUATIONS, {16: ()})),
            row(
                "B S M -",
                "evacuations-unread",
                "The list is from before it began to settle.",
                policy(settle_seconds=0),
                host(readmission=Readmission(Phase.SETTLE, ago(2))),
            ),
        ],
    },
)

DISABLE = Table(
    "DISABLE",
    enable.DISABLE,
    lambda world, scene, _: enable.may_disable(world, subject(world, scene)),
    {"D": Column(None, HEALTHY.but(ASKED))},
    {
        BEFORE_THE_RULES: [
            row("D", "nova-unread", "The list is 9 s old.", NOVA_READ_9_S_AGO),
            row("D", "nova-unread", "Its cell is down.", service_is(None)),
            row("D", "paused", "Recovery is paused.", PAUSED),
        ],
        "operator_asked_to_disable_it": [
            row(
                "D",
                "maintenance",
                "The order had no --disable.",
                host(maintenance=replace(TAKEN, disables_service=False)),
            ),
            row("D", "maintenance", "An earlier release took the order.", host(maintenance=None)),
            row("D", "maintenance", "It is being fenced by order.", host(state=HostState.FENCING)),
        ],
        "was_read_since_the_order": [
            row("D", "nova-unread", "The list is from before the order.", nova(last_read=4)),
            row("D", "nova-unread", "No leader has taken the order.", host(maintenance=UNTAKEN)),
        ],
        "nobody_has_disabled_it": [
            row("D", "maintenance", "An operator disabled it for repairs.", service_is(DISABLED)),
            row("D", "maintenance", "It is a spare.", SPARE),
        ],
        "reports_now": [
            row("D", "not-healthy", "Its report is late.", host(reports=reporting(until=20))),
            row("D", "not-healthy", "Nova has it down.", service_is(ServiceSettings(True, False, ""))),
        ],
    },
)
