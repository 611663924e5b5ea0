from hacontroller.core.calls.reads import ListOpenEvacuations
from hacontroller.core.calls.writes import Delete, Evacuate, ResetState, Start, Stop
from hacontroller.core.model.facts import Stage
from hacontroller.core.model.host import Phase, Readmission
from hacontroller.core.model.states import GuestState, HostState
from hacontroller.core.safety import start
from hacontroller.core.safety.start import How, Purpose
from hacontroller.errors import NotSent
from tests.safety.cast import (
    AFTER_A_GAP,
    ALLOCATED_ELSEWHERE,
    CANCELLED,
    CLAIMED,
    FAILED,
    FENCED,
    GUEST,
    HEALTHY,
    HOST,
    MIGRATING,
    NOVA_NEVER_READ,
    OFF,
    ON,
    OPEN_EVACUATIONS,
    OPEN_INCIDENT,
    OTHER,
    OTHER_IS_FENCED,
    OTHERS_OFF_IS_OLD,
    OTHERS_POWER,
    OVERTAKEN,
    PAUSE_UNREADABLE,
    PAUSED,
    POWER,
    RETURNING,
    SERVICE,
    WITH_GUEST,
    key_went,
    left_with,
    requested,
    traced,
)
from tests.safety.scene import (
    LONG_AGO,
    RUNNING,
    ago,
    called,
    evacuation,
    host,
    leader,
    nova,
    reporting,
    scene,
    trace,
)
from tests.safety.table import OPENS, Column, Table, never_alone, row

USUAL_WAY = {
    Purpose.IN_PLACE: How.HARD_REBOOT,
    Purpose.LANDED: How.START,
    Purpose.REPAIR: How.RESET_TO_ACTIVE,
    Purpose.PREPARE: How.RESET_TO_ERROR,
}
# The guest came from another host, and is on this one now.
RECOVERED = HEALTHY.but(OPEN_INCIDENT, host(incident=None), WITH_GUEST, evacuation(source="compute3"))
OLD_REQUEST = OTHER_IS_FENCED, evacuation(abandoned=(left_with(OTHER),))
NO_AGENT = host(state=HostState.UNWATCHED, beats={LONG_AGO: None})
TIMED_OUT = called(ResetState(GUEST, to_active=True), {26: FAILED})

# fmt: off
START = Table(
    "START",
    start.START,
    lambda world, scene, why: start.may_start(world, traced(scene), why, USUAL_WAY[why]),
    {
        "I": Column(Purpose.IN_PLACE, RETURNING.but(WITH_GUEST, called(OPEN_EVACUATIONS, {3: ()}))),
        "L": Column(Purpose.LANDED, RECOVERED.but(trace(vm_state="stopped"))),
        "R": Column(Purpose.REPAIR, RECOVERED.but(trace(vm_state="error"))),
        "P": Column(Purpose.PREPARE, FENCED.but(WITH_GUEST, trace(vm_state="paused"))),
    },
    {
        "not_paused": [
            row("I L R P", "paused", "Recovery is paused.", PAUSED),
            row("I L R P", "paused", "The pause cannot be read.", PAUSE_UNREADABLE),
            row("I L R P", "paused", "Recovery is paused, and the trace is old.", PAUSED, scene(traced=4)),
            never_alone("P", "its_host_may_be_evacuated looks at the pause too."),
        ],
        "trace_is_fresh": [
            row("I L R P", "guest-unread", "The trace is 4 s old.", scene(traced=4)),
            row("I L R P", "guest-unread", "It is from before a gap.", leader(gap_ended=0.5)),
            row("I L R P", "guest-unread", "It is from before our last call.",
                called(Stop(GUEST), {0.5: None})),
        ],
        "is_still_on_its_source": [
            row("I . . P", "moved-already", "Nova has it on another host.",
                trace(host=OTHER), ALLOCATED_ELSEWHERE, called(ListOpenEvacuations(OTHER, SERVICE), {3: ()})),
            row("I - - P", "guest-unread", "Nova has it on no host.", trace(host="")),
        ],
        "no_call_may_land": [
            row("I L R P", "call-may-land", "A start is running.", called(Start(GUEST), {3: RUNNING})),
            row("I L R P", "call-may-land", "A leader that we replaced 20 s ago may have reset it.",
                leader(gap_ended=20), evacuation(state=GuestState.REPAIRING)),
            row("I L R P", "call-may-land", "A reset timed out 26 s ago.", TIMED_OUT),
        ],
        "would_not_be_revived": [
            row("I L R P", "deleting", "Its owner is deleting it.", trace(task_state="deleting")),
            row("I L R P", "shelved", "It is shelved.", trace(vm_state="shelved")),
        ],
        "no_request_is_under_way": [
            row("I L R P", "request-under-way", "A request is scheduled.",
                requested(Stage.SCHEDULED), CLAIMED),
            row("I L R P", "request-under-way", "One failed late on another host.",
                requested(Stage.FAILED, OTHER), trace(vm_state="error")),
            row(". . . .", OPENS, "One brought it to this host.", requested(Stage.FINISHED, HOST)),
        ],
        "is_not_migrating": [
            row("I L R P", "migrating", "It is being migrated.", MIGRATING),
            row("I L R P", "migrating", "Its migration is unknown.", trace(task_state="migrating")),
        ],
        "was_not_being_migrated": [
            row("I . . .", "was-migrating", "Placement has it on another host only.", ALLOCATED_ELSEWHERE),
            row("I . . .", "was-migrating", "The same, and an evacuation once brought it here.",
                ALLOCATED_ELSEWHERE, requested(Stage.FINISHED, HOST)),
            row(". . . .", OPENS, "Placement has it on both hosts.", CLAIMED),
            row(". . . .", OPENS, "Placement has it nowhere.", trace(allocated_on=frozenset())),
            row(". . . .", OPENS, "A request of ours has left that allocation.",
                ALLOCATED_ELSEWHERE, evacuation(known=("req-1",))),
            row(". . . .", OPENS, "Someone else's failed request has left it.",
                ALLOCATED_ELSEWHERE, requested(Stage.FAILED, OTHER, failed_before_start=True)),
        ],
        "no_old_request_may_wake": [
            row(". . . .", OPENS, "A host that is proven off holds one.", OLD_REQUEST),
            row("I . . P", "old-request", "That proof is too old.", OLD_REQUEST, OTHERS_OFF_IS_OLD),
            row("I . . P", "old-request", "That host reads on.", OLD_REQUEST, called(OTHERS_POWER, {1: ON})),
        ],
        "no_overtaken_request_may_wake": [
            row("I . . .", "overtaken", "A host in service may hold one.", OVERTAKEN),
        ],
        "its_host_is_in_service": [
            row("I L R .", "host-not-ready", "Its agent does not beat.", key_went(100)),
            row("I L R .", "host-not-ready", "It is fenced.", host(state=HostState.FENCED, readmission=None)),
            row("I L R -", "host-not-ready", "It is still booting.",
                host(state=HostState.RETURNING, readmission=Readmission(Phase.BOOT, ago(60)))),
            row(". . . -", OPENS, "It has no agent, and reports on time.", NO_AGENT),
            row("I L R -", "host-not-ready", "It has no agent, and its report is late.",
                NO_AGENT, host(reports=reporting(until=20))),
            row("I L R -", "host-not-ready", "It has no agent, and the list is 16 s old.",
                NO_AGENT, nova(last_read=16)),
            row("I L R -", "host-not-ready", "It has no record, and the list was never read.",
                host(on_record=False), NOVA_NEVER_READ),
        ],
        "its_host_may_be_evacuated": [
            row("- - - P", "not-fenced", "Its host is on record as up.", host(state=HostState.UP)),
            row(". . . P", "shows-life", "Its host reads on.", called(POWER, {1: ON})),
            row(". . . P", "power-unread", "The proof is too old.", called(POWER, {19: OFF, 16: OFF})),
            row(". . . P", "cancelled", "Its incident is cancelled.", CANCELLED),
            row("- . . P", "after-a-gap", "We were out of touch 20 s ago.", AFTER_A_GAP),
        ],
        "journal_is_complete": [
            row("I . . -", "after-a-gap", "We were out of touch 20 s ago.", AFTER_A_GAP),
            row("I - - -", "after-a-gap", "The same, and its incident is not on record.",
                leader(gap_ended=20), scene(incident=None)),
        ],
        "nova_compute_would_keep_it": [
            row("I . . .", "evacuations-open", "Nova has an open evacuation of it.",
                called(OPEN_EVACUATIONS, {3: (GUEST,)})),
            row(". . . .", OPENS, "Nova has one of another guest.", called(OPEN_EVACUATIONS, {3: ("db-1",)})),
            row("I . . .", "evacuations-unread", "They were never read.", called(OPEN_EVACUATIONS, {})),
            row("I . . .", "evacuations-unread", "The list is 16 s old.", called(OPEN_EVACUATIONS, {16: ()})),
            row("I . . .", "evacuations-unread", "The list is from before the record changed.",
                evacuation(since=ago(2))),
        ],
    },
)

DELETE = Table(
    "DELETE",
    start.DELETE,
    lambda world, scene, _: start.may_delete(world, traced(scene)),
    {"D": Column(None, FENCED.but(WITH_GUEST, trace(task_state="deleting")))},
    {
        "not_paused": [
            row("D", "paused", "Recovery is paused.", PAUSED),
            row("D", "paused", "The pause cannot be read.", PAUSE_UNREADABLE),
        ],
        "trace_is_fresh": [
            row("D", "guest-unread", "The trace is 4 s old.", scene(traced=4)),
            row("D", "guest-unread", "It is from before our last delete.",
                called(Delete(GUEST), {0.5: None})),
        ],
        "its_owner_is_deleting_it": [
            row("D", "not-deleting", "Nobody is deleting it.", trace(task_state=None)),
            row("D", "not-deleting", "Its owner could still restore it.", trace(task_state="soft-deleting")),
        ],
        "no_call_may_land": [
            row("D", "call-may-land", "An evacuation is running.",
                called(Evacuate(GUEST, None), {3: RUNNING})),
            row("D", "call-may-land", "A reset timed out 26 s ago.", TIMED_OUT),
        ],
    },
)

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
