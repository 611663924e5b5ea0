from hacontroller.core.calls.reads import FindUnendedRebuilds, Peek, ReadTrace
from hacontroller.core.calls.writes import Evacuate, Recall
from hacontroller.core.model.evacuation import Attempt
from hacontroller.core.model.facts import Message, Queue, Request, Stage, Trace
from hacontroller.core.model.host import Fencing
from hacontroller.core.model.records import Event
from hacontroller.core.model.states import GuestState, HostState
from hacontroller.core.safety import ended
from tests.safety.cast import (
    CLAIMED,
    FAILED,
    FENCED,
    GUEST,
    HOST,
    INCOMING,
    IS_REBUILDING,
    LATE_FAILURE_THEN_NO_HOST,
    MUTE,
    NOVA_NEVER_READ,
    NOVA_READ_9_S_AGO,
    OFF,
    ON,
    OTHER,
    OTHER_IS_CUT_OFF,
    OTHER_IS_FENCED,
    OTHERS_OFF_IS_OLD,
    OTHERS_POWER,
    WITH_GUEST,
    blocklisted,
    came_on,
    died,
    long_dead,
    requested,
    traced,
)
from tests.safety.scene import (
    ENABLED,
    LONG_AGO,
    RUNNING,
    TIMED_OUT,
    ago,
    called,
    evacuation,
    leader,
    nova,
    other,
    policy,
    scene,
    trace,
)
from tests.safety.table import OPENS, Column, Table, row


def sent(when):
    return evacuation(state=GuestState.SENT, since=ago(when), attempt=Attempt(ago(when), (HOST,), True))


def after_one_that_is(stage, **details):
    earlier = Request("req-0", stage, **details)
    return lambda before: before.but(trace(requests=(earlier, *before.trace.requests)))


def seen_queued(when, request="req-1"):
    return called(ReadTrace(GUEST, ()), {when: Trace((Request(request, Stage.QUEUED),), frozenset(), None)})


def giving_up(since):
    return evacuation(code="giving-up", history=(Event(ago(since), "sent", "", "giving-up"),))


OUR_CALL, QUEUE = Evacuate(GUEST, None), Peek(OTHER)
MESSAGE = Message("message-1", "rebuild_instance", GUEST, "req-1")
UNENDED = FindUnendedRebuilds(GUEST)
NONE_INCOMING = called(INCOMING, {3: frozenset()}), called(UNENDED, {3: frozenset({OTHER})})
RECALL = Recall(OTHER, (MESSAGE,))
SENT = FENCED.but(WITH_GUEST, sent(150), called(OUR_CALL, {149: "req-1"}), IS_REBUILDING, NONE_INCOMING)
NO_TASK, SPAWNING = trace(task_state=None), trace(task_state="rebuild_spawning")
SCHEDULED = requested(Stage.SCHEDULED), CLAIMED
BEGUN = requested(Stage.REBUILDING, OTHER), CLAIMED, evacuation(destination=OTHER, begun_by_boot="boot-1")
FAILED_EARLY = requested(Stage.FAILED, OTHER, failed_before_start=True)
NO_VALID_HOST = requested(Stage.UNSCHEDULED, error="NoValidHost")
LATE_CLAIM = (
    requested(Stage.SCHEDULED),
    OTHER_IS_FENCED,
    evacuation(allocated_before=(HOST, "compute3")),
    called(OUR_CALL, {149: "req-1"}),
    trace(allocated_on=frozenset({HOST, OTHER, "compute3"})),
)
EMPTY = Queue((), consumers=1)

# fmt: off
PROVE_ENDED = Table(
    "PROVE_ENDED",
    ended.PROVE_ENDED,
    lambda world, scene, _: ended.prove_ended(world, traced(scene)),
    {
        # The gate has one caller. These are the ways in which a request can end.
        "L": Column(None, SENT.but(NO_TASK, called(OUR_CALL, {140: FAILED}))),  # the call was Lost
        "Q": Column(None, SENT.but(requested(Stage.QUEUED), seen_queued(145))),  # it stayed Queued
        "N": Column(None, SENT.but(NO_VALID_HOST, NO_TASK)),  # No valid host
        "E": Column(None, SENT.but(FAILED_EARLY, NO_TASK)),  # it failed Early
        "F": Column(None, SENT.but(BEGUN, SPAWNING, OTHER_IS_FENCED)),  # its destination is Fenced
        "B": Column(None, SENT.but(BEGUN, SPAWNING, came_on(20, of=other))),  # or has Booted again
        "R": Column(None, SENT.but(SCHEDULED, called(RECALL, {5: {MESSAGE.id}}))),  # it was Recalled
    },
    {
        "call_cannot_arrive": [
            row("L . . . . . .", "no-trace", "Nova accepted the call.", called(OUR_CALL, {140: "req-1"})),
            row("L Q N E F B R", "reply-lost", "It failed 26 s ago.", called(OUR_CALL, {26: FAILED})),
            row(". . . . . . .", OPENS, "It failed 27 s ago.", called(OUR_CALL, {27: FAILED})),
            row("L - - - - - -", "reply-lost", "The same, but the trace was read before it could land.",
                called(OUR_CALL, {27: FAILED}), scene(traced=2)),
            row("L Q . . . . .", "reply-lost", "It was made 145 s ago, and hung.",
                called(OUR_CALL, {115: TIMED_OUT})),
            row(". . . . . . .", OPENS, "It was made 148 s ago.", called(OUR_CALL, {118: TIMED_OUT})),
            row("L - . . - - .", "reply-lost", "The same, but Nova's API was stalled until 130 s ago.",
                called(OUR_CALL, {118: TIMED_OUT}), nova(failed=(130,))),
            row("L - . . - - .", "reply-lost", "A leader that we replaced 100 s ago may have seen it hang.",
                called(OUR_CALL, {}), leader(gap_ended=100)),
            row("L - N E F B R", "reply-lost", "Nova has failed since.",
                called(OUR_CALL, {27: FAILED}), nova(failed=(10,))),
            row("L - N E F - R", "reply-lost", "A leader that we replaced 20 s ago may have made it.",
                called(OUR_CALL, {}), leader(gap_ended=20)),
            row("L - . . - . .", "reply-lost", "Nova's list was never read.", NOVA_NEVER_READ),
        ],
        "no_conductor_can_take_it": [
            row(". Q . . . - .", "not-taken", "It was first seen 120 s ago.", seen_queued(120)),
            row(". Q . . . . .", "not-taken", "Only an earlier one was seen.", seen_queued(145, "req-0")),
            row(". . . . . - .", OPENS, "It was first seen 122 s ago.", seen_queued(122)),
            row(". Q . . . . .", "not-taken", "A conductor is down.", nova(conductors_up=False)),
            row("- Q N E F B R", "not-taken", "The same, and an earlier request is queued.",
                nova(conductors_up=False), after_one_that_is(Stage.QUEUED)),
            row(". Q . . . . .", "not-taken", "Nova failed 100 s ago.", nova(failed=(100,))),
            row(". Q . . - . .", "not-taken", "Nova's list is 9 s old.", NOVA_READ_9_S_AGO),
            row("- Q - - - - -", "not-taken", "The trace is from before the conductors had had their time.",
                scene(traced=40)),
        ],
        "scheduling_has_ended": [
            row("L Q N E F B R", "scheduling", "It is being scheduled.", requested(Stage.SCHEDULING)),
            row("L Q N E F B R", "scheduling", "An earlier request is being scheduled.",
                after_one_that_is(Stage.SCHEDULING)),
            row("- - - - - - R", "scheduling", "Placement shows no destination.",
                trace(allocated_on=frozenset({HOST}))),
            row("- - - - F - -", "scheduling", "Its one other allocation is on a host that was down already.",
                SCHEDULED,
                evacuation(destination=None, allocated_before=(HOST, OTHER), down_before=(OTHER,))),
            row("- - - - . - -", OPENS, "That host was in service, so the scheduler chose it again.",
                SCHEDULED, evacuation(destination=None, allocated_before=(HOST, OTHER))),
        ],
        "allocations_name_the_holder": [
            row("- - - - F - .", "scheduling", "A resize has taken them, and claimed another host.",
                SCHEDULED, trace(evacuated_after_a_move=True, allocated_on=frozenset({OTHER}))),
            row("- - - - F - .", "scheduling", "A failed resize has put back an allocation from before.",
                SCHEDULED, trace(evacuated_after_a_move=True),
                evacuation(attempt=Attempt(ago(60), (HOST, OTHER), True))),
            row("- - - - . - .", OPENS, "It was migrated long ago, so its source has its allocation.",
                SCHEDULED, trace(evacuated_after_a_move=True)),
        ],
        "no_arrival_was_undone": [
            row(". . . . . B .", "rebuilt-elsewhere", "A live migration to its source did not end well.",
                called(INCOMING, {3: frozenset({GUEST})})),
            row("- - - - F - -", "rebuilt-elsewhere", "The same, and its destination had cleared the task.",
                called(INCOMING, {3: frozenset({GUEST})}), NO_TASK, long_dead(other)),
            row(". . . . . . .", OPENS, "That was another guest's.",
                called(INCOMING, {3: frozenset({"db-1"})})),
            row(". . . . . B .", "rebuilt-elsewhere", "Its source died as it rebuilt the guest.",
                called(UNENDED, {3: frozenset({HOST})})),
            row(". . . . . B .", "guest-unread", "Its rebuilds are unknown.", called(UNENDED, {3: FAILED})),
            row(". . . . . B .", "migrations-unread", "Those migrations cannot be read.",
                called(INCOMING, {3: FAILED})),
        ],
        "down_hosts_have_stayed_down": [
            row("- - - - F - -", "scheduling", "A host that was down has been fenced anew since the call.",
                SCHEDULED, evacuation(allocated_before=(HOST, OTHER), down_before=(OTHER,))),
            row("- - - - F - -", "scheduling", "Nothing was gained, and a host that was down is enabled.",
                SCHEDULED, evacuation(allocated_before=(HOST, OTHER, "compute3"), down_before=("compute3",))),
        ],
        "no_holder_can_start_it": [
            row("- - - - F - -", "rebuild-unfinished", "The new allocation is an earlier request's.",
                LATE_CLAIM, after_one_that_is(Stage.REBUILDING, destination=OTHER)),
            row("- - - - F - -", "rebuild-unfinished", "Nova has freed the allocation of a live destination.",
                SCHEDULED, evacuation(destination="compute3", allocated_before=(HOST, OTHER))),
            row("L Q N E - - -", "rebuild-unfinished", "A live host is rebuilding it.", BEGUN),
            row("L Q N E - - -", "may-have-started", "It failed late.", requested(Stage.FAILED, OTHER)),
            row("L Q N E - - -", "rebuild-unfinished", "A late claim may hide a host that had one already.",
                LATE_CLAIM, evacuation(may_be_claimed_late=True)),
            row("L Q N E - - -", "rebuild-unfinished", "So may the late claim of an earlier migration.",
                LATE_CLAIM, trace(evacuated_after_a_move=True)),
            row(". . . . - - -", OPENS, "No scheduler has timed out, so the new allocation is the request's.",
                LATE_CLAIM),
            row("L Q N E - B -", "may-have-started", "It failed late, and a later request found no host.",
                LATE_FAILURE_THEN_NO_HOST, trace(allocated_on=frozenset({HOST}))),
            row("- - - - . . -", OPENS, "It failed late, and that host has been off since.",
                requested(Stage.FAILED, OTHER)),
            row("- - N - - - -", "rebuild-unfinished", "The error may have come after the message left.",
                requested(Stage.UNSCHEDULED, error="MessageDeliveryFailure"), CLAIMED, IS_REBUILDING),
            row("- - N - - - -", "rebuild-unfinished", "The same, and an admin has reset the guest.",
                requested(Stage.UNSCHEDULED, error="MessageDeliveryFailure"), CLAIMED),
            row("- - . - - - -", OPENS, "The scheduler never answered.",
                requested(Stage.UNSCHEDULED, error="MessagingTimeout"), CLAIMED, IS_REBUILDING),
            row("- - - - . B R", "rebuild-unfinished", "There are two requests.",
                after_one_that_is(Stage.SCHEDULED)),
            row("- - - - F - -", "rebuild-unfinished", "The destination is not fenced yet.",
                other(state=HostState.FENCING)),
            row("- - - - F - -", "rebuild-unfinished", "It has no record.", other(on_record=False)),
            row("- - - - F - -", "power-unread", "Its proof is too old.", OTHERS_OFF_IS_OLD),
            row("- - - - F - -", "device-silent", "Its device is mute.", called(OTHERS_POWER, {4: MUTE})),
            row("- - - - F - -", "shows-life", "It reads on.", called(OTHERS_POWER, {1: ON})),
            row("- - - - - B -", "rebuild-unfinished", "The new boot may be an old key, restored.",
                came_on(10, of=other)),
            row("- - - - - B -", "rebuild-unfinished", "It is unknown which boot began the rebuild.",
                evacuation(begun_by_boot="")),
            row("- - - - - B -", "rebuild-unfinished", "The record is an old one, of a request that ended.",
                after_one_that_is(Stage.FINISHED, destination=OTHER)),
            row("- - - - - B -", "rebuild-unfinished", "The new boot began it.",
                evacuation(begun_by_boot="boot-2")),
            row("- - - - - - R", "rebuild-unfinished", "The recall removed nothing.",
                called(RECALL, {5: ()})),
            row("- - - - - - R", "rebuild-unfinished", "The recall failed.", called(RECALL, {5: FAILED})),
            row("- - - - - - R", "rebuild-unfinished", "The rebuild began after all.", BEGUN),
            row("- - - - - - R", "rebuild-unfinished", "It is in no queue, but its host may hold it.",
                called(RECALL, {}), called(QUEUE, {10: EMPTY})),
            row("- - . - - - -", OPENS, "The scheduler never answered this or an earlier request.",
                requested(Stage.UNSCHEDULED, error="MessagingTimeout"), CLAIMED, IS_REBUILDING,
                after_one_that_is(Stage.UNSCHEDULED, error="MessagingTimeout")),
            row("- - N - - - -", "rebuild-unfinished", "An earlier one may have left before its error.",
                requested(Stage.UNSCHEDULED, error="MessagingTimeout"), CLAIMED, IS_REBUILDING,
                after_one_that_is(Stage.UNSCHEDULED, error="MessageDeliveryFailure")),
            row("- - - - F - -", "device-silent", "The destination is only cut off from Ceph.",
                OTHER_IS_CUT_OFF),
            row("- - - - F - -", "device-silent", "The same, and it has not begun.",
                OTHER_IS_CUT_OFF, SCHEDULED),
        ],
        "fenced_holders_are_out_of_the_way": [
            row(". . . . F . .", "storage-locks", "Its locks may stand.", policy(post_fence_seconds=91)),
            row("- - - - . - -", OPENS, "It never began, so it has no locks.",
                policy(post_fence_seconds=91), SCHEDULED),
            row("- - - - F - -", "marking-down", "Nova could still pick it.",
                died(30, of=other), other(service={LONG_AGO: ENABLED}, fencing=Fencing(ago(20)))),
            row("- - - - . - -", OPENS, "Nova itself has it down.", other(service={LONG_AGO: ENABLED})),
        ],
        "no_arrival_may_be_saved": [
            row("- - - - F B -", "arrival-awaited", "It had cleared the task before it went down.", NO_TASK),
            row("- - - - F B -", "arrival-awaited", "Its owner may have set that task again.",
                trace(task_state="rebuilding")),
            row("- - - - F - -", "guest-unread", "The trace that shows it at work is from before it died.",
                scene(traced=2), other(fencing=Fencing(ago(1))), called(OTHERS_POWER, {2.5: OFF, 0.5: OFF})),
            row("- - - - . - -", OPENS, "It was fenced 130 s ago.",
                NO_TASK, long_dead(other)),
            row("- - - - F - -", "arrival-awaited", "It was only cut off then, and confirmed off 30 s ago.",
                NO_TASK, long_dead(other), other(confirmed_at=ago(30))),
            row("- - - - F - -", "arrival-awaited", "It reads off, and is still on record as cut off.",
                NO_TASK, long_dead(other), blocklisted(instead_of_power=True, of=other)),
            row("- - - - F - -", "arrival-awaited", "It had come on again, and went off 100 s ago.",
                NO_TASK, other(fencing=Fencing(ago(122)))),
            row("- - - - F B -", "arrival-awaited", "Its last write timed out, so the request has failed.",
                NO_TASK, requested(Stage.FAILED, OTHER)),
            row("- - - - - . -", OPENS, "Its new boot is 122 s old.",
                NO_TASK, other(beats={LONG_AGO: "boot-1", 180: None, 122: "boot-2"})),
        ],
        "destination_has_let_go": [
            row("- . . E - - .", "giving-up", "The task is not cleared yet.", IS_REBUILDING),
            row("- - - . - - -", OPENS, "The host that would clear it is fenced.",
                IS_REBUILDING, OTHER_IS_FENCED),
            row("- - - E - - -", "giving-up", "It is only cut off.", IS_REBUILDING, OTHER_IS_CUT_OFF),
            row("- - - E - - -", "giving-up", "It has had 119 s to clear it.",
                IS_REBUILDING, giving_up(119)),
            row("- - - . - - -", OPENS, "It has had 120 s.", IS_REBUILDING, giving_up(120)),
        ],
        "no_call_may_land": [
            row("L Q N E F B R", "call-may-land", "The call is running.", called(OUR_CALL, {100: RUNNING})),
        ],
        "trace_is_fresh": [
            row("L Q N E F B R", "guest-unread", "The trace is 4 s old.", scene(traced=4)),
            row("- Q N E F B R", "guest-unread", "It is from before our call's answer.",
                called(OUR_CALL, {0.5: "req-1"})),
        ],
    },
)
