from dataclasses import replace

from hacontroller.core.calls.reads import (
    FindUnansweredStart,
    ListConsumers,
    ListGuests,
    Peek,
    ReadHistory,
    ReadProgress,
    ReadTrace,
)
from hacontroller.core.calls.writes import Recall, Unblock
from hacontroller.core.model.evacuation import Attempt, Setback
from hacontroller.core.model.facts import (
    DISK_NOT_SEEN,
    MUDDLED,
    Message,
    Migration,
    Queue,
    Request,
    Stage,
    Trace,
)
from hacontroller.core.model.host import Fencing, Phase, Readmission, Verb
from hacontroller.core.model.policy import Readmit, Storage
from hacontroller.core.model.states import GuestState, HostState
from hacontroller.core.safety import power_on
from hacontroller.core.safety.power_on import Boot
from tests.safety.cast import (
    ADDRESSES,
    AFTER_A_GAP,
    AGGREGATES,
    CANCELLED,
    CEPH_FAILS,
    DISABLED,
    FAILED,
    FENCED,
    FORCED_DOWN,
    GUEST,
    HEALTHY,
    HOST,
    IN_MAINTENANCE,
    INCIDENT_UNREADABLE,
    INCOMING,
    MARKED_EARLIER,
    MUTE,
    NAMESAKE,
    NOVA_FAILS,
    NOVA_NEVER_READ,
    NOVA_READ_9_S_AGO,
    OFF,
    ON,
    ONLY_CUT_OFF,
    OPEN_EVACUATIONS,
    OPEN_INCIDENT,
    OTHER,
    OTHER_IS_CUT_OFF,
    OTHER_IS_FENCED,
    OTHER_LOST_ITS_STORAGE,
    PAUSE_UNREADABLE,
    PAUSED,
    POWER,
    SERVICE,
    STORAGE_FENCING_IS_OFF,
    WEB,
    WITH_CEPH,
    WITH_GUEST,
    another_guest,
    blocklisted,
    ceph_lists,
    left_with,
    long_dead,
    ordered,
    service_is,
    subject,
)
from tests.safety.scene import (
    ENABLED,
    ago,
    called,
    evacuation,
    host,
    leader,
    nova,
    other,
    policy,
    scene,
)
from tests.safety.table import OPENS, Column, Table, never_alone, row

QUEUE, HISTORY = Peek(HOST), ReadHistory("db-1")
EMPTY = Queue((), consumers=0)
REBUILD = Queue((Message("message-1", "rebuild_instance", "db-1", "req-0"),), consumers=0)
CONFIRM = Queue((Message("message-1", "confirm_resize", "db-1", "req-0"),), consumers=0)
UNSHELVE = Queue((Message("message-1", "unshelve_instance", "db-1", "req-2"),), consumers=0)
REVERT = Queue((Message("message-1", "finish_revert_resize", "db-1", "req-2"),), consumers=0)
ROLLBACK = Queue((Message("message-1", "rollback_live_migration_at_destination", "db-1", "req-2"),), 0)
HOLDS_A_REBUILD = called(QUEUE, {3: REBUILD})
MOVED_ON = Trace((Request("req-1", Stage.FINISHED, OTHER),), frozenset({OTHER}), replace(WEB, host=OTHER))
BEING_UNSHELVED = replace(MOVED_ON, guest=replace(WEB, host="", task_state="unshelving"))
REVERTING = replace(MOVED_ON, guest=replace(WEB, host=OTHER, task_state="resize_reverting"))
RESIZED = replace(MOVED_ON, guest=replace(WEB, host=OTHER, vm_state="resized"))
STILL_HERE, DELETED = Trace((), frozenset({HOST}), WEB), Trace((), frozenset(), None)
IS_ABSENT = host(absence=FENCED.host.record.absence)
STALE_REQUEST = IS_ABSENT, another_guest(GuestState.DONE, "compute3", left_with(HOST))
READMIT, PURGED = ordered(Verb.READMIT), ordered(Verb.READMIT, queue_purged=True)
GUEST_HAS_LEFT = OPEN_INCIDENT, WITH_GUEST, evacuation(state=GuestState.DONE, destination=OTHER)
NONE_CAME_BACK = long_dead(), called(ListGuests(HOST, SERVICE), {3: ()})
UNCHECKED, FIND_START = (GUEST_HAS_LEFT, leader(can_recall=False)), FindUnansweredStart(GUEST)
GUESTS, TRACE = ListGuests(HOST, SERVICE), ReadTrace(GUEST, ())
OTHERS_GUESTS = ListGuests(OTHER, SERVICE)
LEFT_THERE = WITH_GUEST, evacuation(state=GuestState.SKIPPED)
UNLISTED = LEFT_THERE, called(GUESTS, {3: ()})
IN_ERROR = LEFT_THERE, called(GUESTS, {3: (replace(WEB, vm_state="error"),)})
CONSUMERS, PROGRESS = ListConsumers(HOST, SERVICE), ReadProgress(HOST)
NOTHING_IS_LEFT = (
    called(GUESTS, {3: ()}),
    called(INCOMING, {3: frozenset()}),
    called(QUEUE, {3: EMPTY}),
    called(PROGRESS, {3: {}}),
    called(OPEN_EVACUATIONS, {3: ()}),
    called(CONSUMERS, {3: frozenset()}),
)
HOLDS_CAPACITY = leader(can_recall=False), called(CONSUMERS, {3: frozenset({"db-1"})})
OVERTAKEN = replace(MOVED_ON, requests=(Request("req-0", Stage.SCHEDULED), *MOVED_ON.requests))
NO_URL, ONE_WAS_MOVED = leader(can_recall=False), called(OPEN_EVACUATIONS, {3: (GUEST,)})
IN_AN_EARLIER_INCIDENT = (
    scene(records=(replace(FENCED.incident, id="incident-0"),)),
    WITH_GUEST,
    evacuation(incident="incident-0", state=GuestState.DONE, destination=OTHER),
)
STILL_LISTED = WITH_CEPH, blocklisted(), ceph_lists(ADDRESSES)
OTHER_HOLDS_A_REBUILD = another_guest(GuestState.WAITING, HOST, left_with(OTHER))
DISK_REFUSED = Request("req-1", Stage.FAILED, OTHER, DISK_NOT_SEEN, failed_before_start=True)
RECORDS_LOST = host(service_before=None)
MANUAL, QUARANTINE = policy(readmit_mode=Readmit.MANUAL), host(quarantine="it failed twice")


def failed_with(error):
    setbacks = (Setback(OTHER, error, 1, ago(70)),)
    return WITH_GUEST, evacuation(state=GuestState.FAILED, setbacks=setbacks), called(GUESTS, {3: (WEB,)})


def off_to_restart(since):
    return host(readmission=Readmission(Phase.POWER_ON, ago(since), restarts=1, revision=50))


def migrating_here(task="migrating", to=HOST):
    guest = replace(WEB, id="db-1", host=OTHER, task_state=task)
    seen = Trace((), frozenset({to}), guest, migration=Migration("running", to))
    return OTHER_IS_FENCED, another_guest(GuestState.PENDING, OTHER), called(ReadTrace("db-1", ()), {9: seen})


WAS_SENT_ONE = another_guest(GuestState.DONE, "compute3", left_with(HOST, queued=False))
LONG_FENCED = long_dead()

# fmt: off
POWER_ON = Table(
    "POWER_ON",
    power_on.POWER_ON,
    lambda world, scene, why: power_on.may_power_on(world, subject(world, scene), why),
    {
        "B": Column(Boot.READMISSION, FENCED.but(NOTHING_IS_LEFT)),  # it is brought Back
        "R": Column(Boot.RESTART, FENCED.but(host(state=HostState.RETURNING), off_to_restart(5))),
        "P": Column(Boot.PACEMAKER, HEALTHY.but(host(state=HostState.UNWATCHED), NOVA_NEVER_READ)),
    },
    {
        "no_guest_is_moving": [
            row("B . .", "guests-moving", "A guest of its is being sent.",
                another_guest(GuestState.SENT, HOST)),
            row("B . .", "guests-moving", "A guest of its is stalled.",
                another_guest(GuestState.STALLED, HOST)),
            row("B . .", "guests-moving", "A guest that it once had a request for is moving.",
                another_guest(GuestState.REBUILDING, "compute3", left_with(HOST, queued=False))),
            row("B . .", "guests-moving", "A guest of its may run where it was being migrated to.",
                WITH_GUEST, evacuation(state=GuestState.HELD, code="migrating")),
            row("B . .", "guests-moving", "One that has not had its turn is listed as migrating.",
                WITH_GUEST, called(GUESTS, {3: (replace(WEB, task_state="migrating"),)})),
            row(". . .", OPENS, "Another host's guest is moving.",
                another_guest(GuestState.SENT, "compute3")),
            row(". . .", OPENS, "A host that is proven off holds a rebuild of a guest of its.",
                OTHER_HOLDS_A_REBUILD, OTHER_IS_FENCED),
            row("B . .", "guests-moving", "That host is only cut off from Ceph.",
                OTHER_HOLDS_A_REBUILD, OTHER_IS_CUT_OFF),
        ],
        "no_guest_is_about_to_leave": [
            row("B . .", "guests-moving", "A guest waits for its turn.",
                LEFT_THERE, evacuation(state=GuestState.PENDING), called(GUESTS, {3: (WEB,)})),
            row("B . .", "guests-moving", "A guest is held.",
                LEFT_THERE, evacuation(state=GuestState.HELD), called(GUESTS, {3: (WEB,)})),
        ],
        "not_cancelled": [
            row("B R .", "cancelled", "Its incident is cancelled.", CANCELLED),
            row("B R .", "record-unreadable", "Its incident cannot be read.", INCIDENT_UNREADABLE),
        ],
        "queue_is_clean": [
            row("B . .", "queue-unread", "The queue was never read.", called(QUEUE, {})),
            row("B . .", "queue-unread", "The last read failed.", called(QUEUE, {6: EMPTY, 3: FAILED})),
            row(". . .", OPENS, "It cannot be read, but was purged.", called(QUEUE, {3: FAILED}), PURGED),
            row("B . .", "queue-unread", "It was read before the fencing.", called(QUEUE, {95: EMPTY})),
            row("B . .", "queue-unread", "It was read while the host was only cut off.",
                called(QUEUE, {25: EMPTY}), host(fencing=Fencing(ago(22)))),
            row("B . .", "queue-unread", "It was read before a recall.", called(Recall(HOST, ()), {2: ()})),
            row("B . .", "queue-unread", "It was read before the last guest left.",
                GUEST_HAS_LEFT, evacuation(since=ago(2))),
            row("B . .", "guest-unread", "The guest was read before the last guest left.", GUEST_HAS_LEFT,
                HOLDS_A_REBUILD, evacuation(since=ago(10)), called(HISTORY, {11: STILL_HERE})),
            row(". . .", OPENS, "There is no transport_url.", called(QUEUE, {}), NO_URL),
            row("B . .", "still-connected", "It has a consumer.", called(QUEUE, {3: Queue((), consumers=1)})),
            row("B . .", "recalling", "It holds a rebuild of a guest that has moved on.",
                HOLDS_A_REBUILD, called(HISTORY, {2: MOVED_ON})),
            row("B . .", "recalling", "The same, though it is said to be purged.",
                HOLDS_A_REBUILD, called(HISTORY, {2: MOVED_ON}), PURGED),
            row("B . .", "recalling", "The same, by a look that is 40 s old.",
                called(QUEUE, {40: REBUILD}), called(HISTORY, {2: MOVED_ON})),
            row("B . .", "recalling", "The guest is deleted.",
                HOLDS_A_REBUILD, called(HISTORY, {2: DELETED})),
            row("B . .", "recalling", "The guest waits to be sent from another host.",
                HOLDS_A_REBUILD, another_guest(GuestState.WAITING, "compute3")),
            row("B . .", "guest-unread", "The guest was never read.", HOLDS_A_REBUILD),
            row("B . .", "guest-unread", "The guest was read 61 s ago.",
                HOLDS_A_REBUILD, called(HISTORY, {61: STILL_HERE})),
            row(". . .", OPENS, "The guest is still here.",
                HOLDS_A_REBUILD, called(HISTORY, {60: STILL_HERE})),
            row(". . .", OPENS, "It holds an unshelve, for which its guest still waits.",
                called(QUEUE, {3: UNSHELVE}), called(HISTORY, {2: BEING_UNSHELVED})),
            row("B . .", "recalling", "That guest has since been put on another host.",
                called(QUEUE, {3: UNSHELVE}), called(HISTORY, {2: MOVED_ON})),
            row(". . .", OPENS, "A guest waits for it to finish the revert of a resize.",
                called(QUEUE, {3: REVERT}), called(HISTORY, {2: REVERTING})),
            row("B . .", "recalling", "That guest has been evacuated instead.",
                called(QUEUE, {3: REVERT}), called(HISTORY, {2: MOVED_ON})),
            row("B . .", "recalling", "It holds the rollback of a migration, and the guest is elsewhere.",
                called(QUEUE, {3: ROLLBACK}), called(HISTORY, {2: replace(MOVED_ON, requests=())})),
            row(". . .", OPENS, "It holds its half of a resize.",
                called(QUEUE, {3: CONFIRM}), called(HISTORY, {2: RESIZED})),
            row("B . .", "recalling", "That guest has been evacuated since, and may be resized again.",
                called(QUEUE, {3: CONFIRM}), called(HISTORY, {2: MOVED_ON})),
            never_alone("B", "queue_was_just_read asks the same of a newer look."),
        ],
        "no_stale_request_is_recorded": [
            row("B . .", "stale-request", "A request was left with it.", STALE_REQUEST),
            row("B . .", "stale-request", "The same, with no transport_url.",
                STALE_REQUEST, NO_URL),
        ],
        "queue_is_accounted_for": [
            row("B . .", "stale-request", "The records were lost, and there is no transport_url.",
                RECORDS_LOST, NO_URL, READMIT, NONE_CAME_BACK),
            row(". . .", OPENS, "The queue was purged.", RECORDS_LOST, NO_URL, PURGED, NONE_CAME_BACK),
            row(". . .", OPENS, "The queue can be read.", RECORDS_LOST, READMIT, NONE_CAME_BACK),
            row("B . .", "stale-request", "RabbitMQ has no such queue, which a wrong URL would show too.",
                RECORDS_LOST, READMIT, called(QUEUE, {3: replace(EMPTY, exists=False)})),
        ],
        "no_start_is_hidden": [
            row("B . .", "guest-unread", "It left in an earlier incident, and its actions were never read.",
                NO_URL, ONE_WAS_MOVED, IN_AN_EARLIER_INCIDENT),
            row("B . .", "guest-unread", "The queue cannot be read, and a guest's actions were not.",
                UNCHECKED),
            row("B . .", "guest-unread", "They were read before the guest left.",
                UNCHECKED, called(FIND_START, {61: False})),
            row("B . .", "guest-unread", "They show a start that is not on record yet.",
                UNCHECKED, called(FIND_START, {5: True})),
            row(". . .", OPENS, "They show none.", UNCHECKED, called(FIND_START, {5: False}),
                NONE_CAME_BACK),
            row("B . .", "guest-unread", "The queue fails to be read, and its purge covers no later start.",
                GUEST_HAS_LEFT, called(QUEUE, {3: FAILED}), PURGED, NONE_CAME_BACK),
            row(". . .", OPENS, "The queue can be read instead.", GUEST_HAS_LEFT,
                NONE_CAME_BACK),
        ],
        "it_was_just_restarted": [
            row(". R .", "power-on-fails", "It went off 46 s ago.", off_to_restart(46)),
            row(". . .", OPENS, "It went off 45 s ago.", off_to_restart(45)),
            row(". R .", "power-on-fails", "Another leader's clock was far ahead.", off_to_restart(-46)),
            row("- R .", "power-on-fails", "It began before a gap, so it may be from a snapshot.",
                AFTER_A_GAP),
            row(". R .", "power-on-fails", "No restart is on record.", host(readmission=None)),
        ],
        "readmission_is_wanted": [
            row("B R .", "quarantined", "It is to be quarantined.", QUARANTINE),
            row("B R .", "readmit-needed", "Readmission is manual.", MANUAL),
            row("B R .", "readmit-needed", "No leader has taken the order.",
                MANUAL, ordered(Verb.READMIT, taken=None)),
            row(". . .", OPENS, "Readmission is manual, and ordered.", MANUAL, READMIT),
            row("B R .", "readmit-needed", "Its earlier settings are unknown.", RECORDS_LOST),
        ],
        "not_in_maintenance": [
            row("B R P", "maintenance", "It is in maintenance.", IN_MAINTENANCE),
        ],
        "nobody_is_working_on_it": [
            row("B R .", "readmit-needed", "It is to be kept off.", host(keep_off="it was found off")),
            row("B R .", "readmit-needed", "A person confirmed it off.", host(confirmed_by="alice")),
            row("B R .", "readmit-needed", "An operator had disabled it.", host(service_before=DISABLED)),
            row(". . .", OPENS, "That person has readmitted it.", host(confirmed_by="alice"), READMIT),
        ],
        "not_paused": [
            row("B R P", "paused", "Recovery is paused.", PAUSED),
            row("B R P", "paused", "The pause cannot be read.", PAUSE_UNREADABLE),
        ],
        "recovery_does_not_hold_it": [
            row("- - P", "shut-down", "It was shut down cleanly.", host(state=HostState.DEPARTED)),
            row("- - P", "shut-down", "It was retired.", host(forgotten=True)),
            row("- - P", "recovering", "It is on record as up.", host(state=HostState.UP)),
            row(". - P", "recovering", "It is fenced.", host(state=HostState.FENCED)),
            row("- . P", "recovering", "It is returning.", host(state=HostState.RETURNING)),
        ],
        "has_a_device": [
            row("B R P", "no-device", "It is not in the devices file.", host(levels=None)),
            row("B R P", "no-device", "Its entry fits another host too.", NAMESAKE),
        ],
        "device_is_its_own": [
            row("B R P", "wrong-device", "A level read off while the host was alive.",
                host(wrong_levels=("outlet",))),
        ],
        "device_works": [
            row("B . .", "device-unread", "The device is mute.", called(POWER, {4: MUTE})),
            row("B . .", "device-unread", "It last read off 16 s ago.", called(POWER, {16: OFF})),
            row(". . .", OPENS, "It last read off 15 s ago.", called(POWER, {15: OFF})),
            row("B . .", "device-unread", "It has gone mute since.", called(POWER, {9: OFF, 4: MUTE})),
            row("B . .", "device-unread", "It is only cut off from Ceph.", ONLY_CUT_OFF),
            row("B . .", "device-unread", "The same, and it reads on.", ONLY_CUT_OFF, called(POWER, {1: ON})),
        ],
        "blocklist_is_lifted_if_it_can_be": [
            row("B . .", "blocklisted", "Ceph still turns it away.", STILL_LISTED),
            row("B . .", "blocklisted", "Ceph shows no entry, but one may yet land.",
                WITH_CEPH, blocklisted(5)),
            row(". . .", OPENS, "Ceph does not answer.", STILL_LISTED, CEPH_FAILS),
            row(". . .", OPENS, "Ceph does not lift the entries.",
                STILL_LISTED, called(Unblock(HOST, ADDRESSES), {5: FAILED})),
            row(". . .", OPENS, "Storage fencing has been turned off.", STILL_LISTED, STORAGE_FENCING_IS_OFF),
            row(". . -", OPENS, "It is no longer on record as fenced, so only a boot can lift them.",
                STILL_LISTED, host(state=HostState.RETURNING)),
        ],
        "guests_records_are_readable": [
            row("B . .", "record-unreadable", "A guest's record cannot be read.",
                scene(unreadable=("evacuations/incident-2/db-1",))),
        ],
        "readings_follow_any_lost_call": [
            row("B - .", "after-a-gap", "We were out of touch 20 s ago.", AFTER_A_GAP),
            row("B - .", "after-a-gap", "That was 50 s ago.", AFTER_A_GAP, leader(gap_ended=50)),
            row(". - .", OPENS, "That was 57 s ago.", AFTER_A_GAP, leader(gap_ended=57)),
            row("B - .", "after-a-gap", "That was 57 s ago, but Nova has failed since.",
                AFTER_A_GAP, leader(gap_ended=57), nova(failed=(10,))),
        ],
        "nova_lists_it": [
            row("B R .", "nova-unread", "The list was never read.", NOVA_NEVER_READ),
            row("B R .", "nova-unread", "The list is 9 s old.", NOVA_READ_9_S_AGO),
            row("B R .", "nova-unread", "The last read failed.", NOVA_FAILS),
            row("B R .", "not-in-nova", "Its cell is down.", service_is(None)),
        ],
        "nova_shows_our_mark": [
            row("B R .", "mark-missing", "Someone has marked it up.", service_is(ENABLED)),
            row("B R .", "mark-missing", "Someone else has forced it down.", service_is(FORCED_DOWN)),
            row("B R .", "mark-missing", "The mark is another incident's.", service_is(MARKED_EARLIER)),
        ],
        "nobody_else_moves_a_guest": [
            row(". . .", OPENS, "The guest that we left is there, and at rest.",
                LEFT_THERE, called(GUESTS, {8: (WEB,)})),
            row("B . .", "guests-unread", "That list is 9 s old.", LEFT_THERE, called(GUESTS, {9: (WEB,)})),
            row("B . .", "guests-unread", "Its guests were never listed.", LEFT_THERE, called(GUESTS, {})),
            row("B . .", "guest-unread", "The guest is not listed, and was not read.", UNLISTED),
            row("B . .", "moved-already", "It is on another host.", UNLISTED, called(TRACE, {2: MOVED_ON})),
            row("B . .", "stale-request", "It was moved and shelved, and the queue cannot be read.",
                UNLISTED, NO_URL, called(TRACE, {2: BEING_UNSHELVED})),
            row(". . .", OPENS, "The same, but the queue is purged.",
                UNLISTED, NO_URL, PURGED, called(TRACE, {2: BEING_UNSHELVED})),
            row("B . .", "rebuilt-elsewhere", "It was moved, and Nova has put its host back.",
                IN_ERROR, called(TRACE, {2: replace(MOVED_ON, guest=WEB)})),
            row(". . .", OPENS, "It is deleted.", UNLISTED, called(TRACE, {15: DELETED})),
            row("B . .", "guest-unread", "That reading is 16 s old.", UNLISTED, called(TRACE, {16: DELETED})),
            row("B . .", "moved-already", "It has a task, and an admin's request is queued.",
                LEFT_THERE, called(GUESTS, {3: (replace(WEB, task_state="rebuilding"),)}),
                called(TRACE, {2: replace(STILL_HERE, requests=(Request("req-1", Stage.QUEUED, None),))})),
            row("B . .", "moved-already", "It is in ERROR, and an admin's request failed late.", IN_ERROR,
                called(TRACE, {2: replace(STILL_HERE, requests=(Request("req-1", Stage.FAILED, OTHER),))})),
            row("B . .", "moved-already", "The same, and the admin has reset it to active.",
                LEFT_THERE, called(GUESTS, {3: (WEB,)}), called(PROGRESS, {3: {GUEST: MUDDLED}}),
                called(TRACE, {2: replace(STILL_HERE, requests=(Request("req-1", Stage.FAILED, OTHER),))})),
            row("B . .", "guest-unread", "It is at rest, and the host's evacuations were read 16 s ago.",
                LEFT_THERE, called(GUESTS, {3: (WEB,)}), called(PROGRESS, {16: {}})),
            row("B . .", "moved-already", "A host refused its disk to an admin, which is not on record.",
                IN_ERROR, called(TRACE, {2: replace(STILL_HERE, requests=(DISK_REFUSED,))})),
            row(". . .", OPENS, "That is on record.", IN_ERROR, evacuation(disk_was_unseen=True),
                called(TRACE, {2: replace(STILL_HERE, requests=(DISK_REFUSED,))})),
            row(". . .", OPENS, "It is in ERROR, with no request.", IN_ERROR, called(TRACE, {2: STILL_HERE})),
        ],
        "moved_guests_are_on_record": [
            row("B . .", "moved-already", "There is no transport_url, and a guest with no record was moved.",
                NO_URL, ONE_WAS_MOVED, NONE_CAME_BACK),
            row("B . .", "moved-already", "The queue fails to be read, and its purge covers no such guest.",
                called(QUEUE, {3: FAILED}), PURGED, ONE_WAS_MOVED),
            row(". . .", OPENS, "The queue can be read instead.", ONE_WAS_MOVED, NONE_CAME_BACK),
            row(". . .", OPENS, "The guest has a record.",
                UNCHECKED, called(FIND_START, {5: False}), ONE_WAS_MOVED, NONE_CAME_BACK),
            row(". . .", OPENS, "Its record is of an earlier incident in this absence.",
                NONE_CAME_BACK,
                NO_URL, ONE_WAS_MOVED, IN_AN_EARLIER_INCIDENT, called(FIND_START, {5: False})),
            row("B . .", "moved-already", "Its record is from before this absence.",
                NO_URL, ONE_WAS_MOVED, IN_AN_EARLIER_INCIDENT, evacuation(since=ago(91))),
            row("B . .", "evacuations-unread", "The evacuations were never listed.",
                NO_URL, called(OPEN_EVACUATIONS, {})),
            row("B . .", "evacuations-unread", "That list is 16 s old.",
                NO_URL, called(OPEN_EVACUATIONS, {16: ()})),
            row(". . .", OPENS, "That list is 15 s old.", NO_URL, called(OPEN_EVACUATIONS, {15: ()})),
            row("B . .", "evacuations-unread", "That list is from before the fencing.",
                NO_URL, host(fencing=Fencing(ago(2)))),
        ],
        "no_request_was_overtaken": [
            row("B . .", "stale-request", "It holds capacity for a guest whose request no host began.",
                HOLDS_CAPACITY, called(HISTORY, {2: OVERTAKEN})),
            row(". . .", OPENS, "The same, and the queue was purged.",
                HOLDS_CAPACITY, called(HISTORY, {2: OVERTAKEN}), PURGED),
            row(". . .", OPENS, "The same, and that request is on record as gone.",
                HOLDS_CAPACITY, called(HISTORY, {2: OVERTAKEN}),
                WAS_SENT_ONE, LONG_FENCED, called(GUESTS, {3: ()})),
            row(". . .", OPENS, "The same, but the queue can be read instead.",
                HOLDS_CAPACITY, called(HISTORY, {2: OVERTAKEN}), leader(can_recall=True)),
            row(". . .", OPENS, "Each request of that guest was begun.",
                HOLDS_CAPACITY, called(HISTORY, {60: MOVED_ON})),
            row("B . .", "guest-unread", "That reading is 61 s old.",
                HOLDS_CAPACITY, called(HISTORY, {61: MOVED_ON})),
            row(". . .", OPENS, "That guest is deleted.",
                HOLDS_CAPACITY, called(HISTORY, {2: replace(OVERTAKEN, guest=None)})),
            row("B . .", "allocations-unread", "Its allocations were never listed.",
                NO_URL, called(CONSUMERS, {})),
            row("B . .", "allocations-unread", "That list is 16 s old.",
                NO_URL, called(CONSUMERS, {16: frozenset()})),
        ],
        "destinations_see_the_storage": [
            row("B R .", "destination-lost-storage", "A host that took a guest has lost its storage.",
                OTHER_LOST_ITS_STORAGE, called(PROGRESS, {3: {GUEST: Migration("done", OTHER)}})),
            row("B R .", "destination-lost-storage", "That host is off now, and had only begun.",
                OTHER_IS_FENCED, OTHER_LOST_ITS_STORAGE,
                called(PROGRESS, {3: {GUEST: Migration("pre-migrating", OTHER)}})),
            row("B R .", "evacuations-unread", "That list is from before an attempt that has failed.",
                OTHER_LOST_ITS_STORAGE, called(PROGRESS, {3: {}}), failed_with("Lost"),
                evacuation(since=ago(2))),
            row("B R .", "destination-lost-storage", "An older evacuation is open too, to an unknown host.",
                OTHER_LOST_ITS_STORAGE, called(PROGRESS, {3: {GUEST: MUDDLED}})),
            row("B R .", "evacuations-unread", "The evacuations were read 16 s ago.",
                OTHER_LOST_ITS_STORAGE, called(PROGRESS, {16: {}})),
            row("B R .", "record-unreadable", "The record of a host that took a guest cannot be read.",
                other(on_record=False), scene(unreadable=(f"hosts/{OTHER}",)),
                called(PROGRESS, {3: {GUEST: Migration("done", OTHER)}})),
            row(". . .", OPENS, "The disks are on Ceph, about which Nova asks no other host.",
                OTHER_LOST_ITS_STORAGE, host(ephemeral_disks_on_ceph=True),
                called(PROGRESS, {3: {GUEST: Migration("done", OTHER)}})),
            row(". . .", OPENS, "The evacuation to that host is closed.",
                OTHER_LOST_ITS_STORAGE, called(PROGRESS, {3: {GUEST: Migration("failed", OTHER)}})),
            row("B R .", "destination-lost-storage", "Its guest went elsewhere, and may have moved on.",
                OTHER_LOST_ITS_STORAGE, called(PROGRESS, {3: {GUEST: Migration("done", "compute3")}})),
            row(". . .", OPENS, "Its guest went elsewhere, and that host is fenced without it.",
                OTHER_IS_FENCED, long_dead(other), OTHER_LOST_ITS_STORAGE, called(OTHERS_GUESTS, {5: ()}),
                called(PROGRESS, {3: {GUEST: Migration("done", "compute3")}})),
            row("B R .", "destination-lost-storage", "That list is from when a guest could still arrive.",
                OTHER_IS_FENCED, long_dead(other), OTHER_LOST_ITS_STORAGE, called(OTHERS_GUESTS, {50: ()}),
                called(PROGRESS, {3: {GUEST: Migration("done", "compute3")}})),
            row("B R .", "destination-lost-storage", "The guest has moved on to that fenced host.",
                OTHER_IS_FENCED, long_dead(other), OTHER_LOST_ITS_STORAGE, called(OTHERS_GUESTS, {5: (WEB,)}),
                called(PROGRESS, {3: {GUEST: Migration("done", "compute3")}})),
            row(". . .", OPENS, "The operator has given its disks up.",
                OTHER_LOST_ITS_STORAGE, policy(ephemeral_storage=Storage.REBUILD),
                called(PROGRESS, {3: {GUEST: Migration("done", OTHER)}})),
        ],
        "no_disk_would_be_destroyed": [
            row("B . .", "disk-at-risk", "A host did not see the disk of a guest with an open evacuation.",
                failed_with(DISK_NOT_SEEN), ONE_WAS_MOVED),
            row(". . .", OPENS, "The same, and an operator has answered that alert.",
                failed_with(DISK_NOT_SEEN), ONE_WAS_MOVED, evacuation(disk_copied=True)),
            row("B . .", "disk-at-risk", "The same, but the answer was about another guest.",
                failed_with(DISK_NOT_SEEN), ONE_WAS_MOVED, ordered(Verb.READMIT, disks_copied=True)),
            row("B . .", "disk-at-risk", "The same, but the guest was sent again after that answer.",
                failed_with(DISK_NOT_SEEN), ONE_WAS_MOVED, evacuation(disk_copied=True),
                evacuation(attempt=Attempt(ago(9), (HOST,), lands_running=True))),
            row("B . .", "disk-at-risk", "The same, but it was readmitted before that alert.",
                failed_with(DISK_NOT_SEEN), ONE_WAS_MOVED, READMIT),
            row("B . .", "disk-at-risk", "The same, and a retry has cleared the setbacks.",
                failed_with("NoSpace"), evacuation(disk_was_unseen=True), ONE_WAS_MOVED),
            row("B . .", "disk-at-risk", "No refusal is on record, but the records of its absence were lost.",
                failed_with("NoSpace"), ONE_WAS_MOVED, host(service_before=None), READMIT),
            row("B . .", "disk-at-risk", "No refusal is on record, but disks are local.",
                failed_with("NoSpace"), ONE_WAS_MOVED, policy(ephemeral_storage=Storage.LOCAL)),
            row(". . .", OPENS, "The same, but that guest has only volumes.",
                failed_with("NoSpace"), ONE_WAS_MOVED, policy(ephemeral_storage=Storage.LOCAL),
                called(GUESTS, {3: (replace(WEB, has_ephemeral_disk=False),)})),
            row("B . .", "aggregates-unread", "An evacuation is open, and the aggregates are 31 s old.",
                failed_with("NoSpace"), ONE_WAS_MOVED, called(AGGREGATES, {31: ()})),
            row(". . .", OPENS, "They are as old, and no evacuation is open.",
                failed_with("NoSpace"), called(AGGREGATES, {31: ()})),
            row("B . .", "evacuations-unread", "The evacuations were read before its last attempt ended.",
                failed_with(DISK_NOT_SEEN), evacuation(since=ago(2))),
            row(". . .", OPENS, "That guest has since landed on a host that sees its disk.",
                failed_with(DISK_NOT_SEEN), ONE_WAS_MOVED,
                evacuation(state=GuestState.DONE, destination=OTHER), NONE_CAME_BACK),
            row(". . .", OPENS, "That guest has no open evacuation.", failed_with(DISK_NOT_SEEN)),
            row(". . .", OPENS, "Its rebuild failed in another way.", failed_with("NoSpace"), ONE_WAS_MOVED),
            row("B . .", "evacuations-unread", "A disk was not seen, and the evacuations are 16 s old.",
                failed_with(DISK_NOT_SEEN), called(OPEN_EVACUATIONS, {16: ()})),
        ],
        "no_guest_may_arrive": [
            row("B . .", "guests-moving", "It was fenced 90 s ago, as it rebuilt a guest.", WAS_SENT_ONE),
            row("B . .", "guests-moving", "It was fenced 90 s ago, and a guest has left.", GUEST_HAS_LEFT),
            row("B . .", "guests-moving", "It died as a guest was live-migrated to it.",
                called(INCOMING, {60: frozenset({GUEST})})),
            row("B . .", "guests-moving", "Its live migrations are unknown.", called(INCOMING, {3: FAILED})),
            row(". . .", OPENS, "The same, but any arrival would have shown by now.",
                called(INCOMING, {3: FAILED}), LONG_FENCED, called(GUESTS, {3: ()})),
            row("B . .", "guests-moving", "Nova shows that a guest with no record has left.", ONE_WAS_MOVED),
            row("B . .", "guests-moving", "Its evacuations are unknown.", called(OPEN_EVACUATIONS, {})),
            row("B . .", "guests-moving", "Its records were lost.", RECORDS_LOST, READMIT),
        ],
        "its_guests_have_records": [
            row("B . .", "guests-unread", "Its guests were never listed.", called(GUESTS, {})),
            row("B . .", "guest-unrecorded", "One of them has no record.", called(GUESTS, {3: (WEB,)})),
            row("B . .", "guest-unrecorded", "The migration's source has put a guest back that had left.",
                called(INCOMING, {60: frozenset({GUEST})}), LONG_FENCED, GUEST_HAS_LEFT,
                called(GUESTS, {3: (WEB,)})),
            row("B . .", "guests-unread", "That was 130 s ago, and its list is 20 s old.",
                WAS_SENT_ONE, LONG_FENCED, called(GUESTS, {20: ()})),
            row(". . .", OPENS, "A later list shows no guest.",
                WAS_SENT_ONE, LONG_FENCED, called(GUESTS, {3: ()})),
            row("B . .", "guest-unrecorded", "It shows that guest, which has no record here yet.",
                WAS_SENT_ONE, LONG_FENCED, called(GUESTS, {3: (replace(WEB, id="db-1"),)})),
        ],
        "no_migration_waits_for_it": [
            row("B . .", "guests-moving", "A guest of a fenced host was migrating to it.", migrating_here()),
            row(". . .", OPENS, "That guest's resize has touched its disk, so waiting would not help.",
                migrating_here("resize_migrating")),
            row(". . .", OPENS, "Its source is only cut off.", migrating_here(), OTHER_IS_CUT_OFF),
            row(". . .", OPENS, "It was migrating to another host.", migrating_here(to="compute3")),
        ],
        "queue_was_just_read": [
            row("B . .", "queue-unread", "The last look is 31 s old.", called(QUEUE, {31: EMPTY})),
            row(". . .", OPENS, "The last look is 30 s old.", called(QUEUE, {30: EMPTY})),
        ],
    },
)
