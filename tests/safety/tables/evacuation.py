from hacontroller.core.calls.writes import Evacuate, HardReboot, MarkDown, SetAllocation, Start
from hacontroller.core.model.facts import Aggregate, Disks, Migration, Request, Stage
from hacontroller.core.model.policy import Storage
from hacontroller.core.model.records import Event
from hacontroller.core.model.states import GuestState, HostState
from hacontroller.core.safety import evacuation as gates
from hacontroller.core.safety.cut_off import prove_cut_off
from hacontroller.core.safety.off_proof import prove_off
from hacontroller.core.world import Wait
from hacontroller.errors import NotSent, Refused
from tests.safety.cast import (
    ADDRESSES,
    AFTER_A_GAP,
    AGGREGATES,
    ALLOCATED_ELSEWHERE,
    CANCELLED,
    CEPH_FAILS,
    CEPH_POOL,
    CLAIMED,
    CUT_OFF,
    FAILED,
    FENCED,
    GUEST,
    HOST,
    IS_REBUILDING,
    LATE_FAILURE_THEN_NO_HOST,
    LVM_POOL,
    MARKED,
    MARKED_EARLIER,
    MIGRATING,
    NOVA_READ_9_S_AGO,
    OFF,
    OTHER,
    OTHER_IS_CUT_OFF,
    OTHER_IS_FENCED,
    OTHERS_OFF_IS_OLD,
    OVERTAKEN,
    PAUSE_UNREADABLE,
    PAUSED,
    POWER,
    SERVICE,
    VOLUMES,
    WITH_GUEST,
    another_guest,
    blocklisted,
    came_on,
    ceph_lists,
    left_with,
    long_dead,
    rebuilt_elsewhere,
    requested,
    service_is,
    subject,
    traced,
    volumes_on,
)
from tests.safety.scene import (
    ENABLED,
    LONG_AGO,
    RUNNING,
    ago,
    called,
    evacuation,
    host,
    incident,
    leader,
    nova,
    other,
    policy,
    scene,
    trace,
)
from tests.safety.table import BEFORE_THE_RULES, OPENS, Column, Table, row


def proof_for(world, source):
    return prove_cut_off(world, source) if source.is_cut_off else prove_off(world, source)


def mark_down(world, scene, _):
    proof = proof_for(world, subject(world, scene))
    return proof if isinstance(proof, Wait) else gates.may_mark_down(world, proof)


def evacuate(world, scene, _):
    proof = proof_for(world, subject(world, scene))
    return proof if isinstance(proof, Wait) else gates.may_evacuate(world, proof, traced(scene))


def storage_override(word, hosts=(HOST,)):
    metadata = {"hacontroller:ephemeral_storage": word}
    return called(AGGREGATES, {5: (Aggregate("rack-1", frozenset(hosts), metadata),)})


def left_with_other(times):
    return OTHER_IS_FENCED, evacuation(abandoned=tuple(left_with(OTHER, f"req-{n}") for n in range(times)))


OUR_MARK = MarkDown(HOST, SERVICE, MARKED.disabled_reason)
UNMARKED, LOCAL = host(service={LONG_AGO: ENABLED}), policy(ephemeral_storage=Storage.LOCAL)
NOT_ON_CEPH = host(ephemeral_disks_on_ceph=False)
GUESTS = {
    "E": Column(None, FENCED.but(WITH_GUEST)),  # a guest with an Ephemeral disk
    "V": Column(None, FENCED.but(WITH_GUEST, trace(has_ephemeral_disk=False))),  # one with only Volumes
    "C": Column(None, CUT_OFF.but(WITH_GUEST)),  # one with both on Ceph, whose source is only Cut off
}

SWAP_ALONE = trace(has_ephemeral_disk=False, has_swap=True), host(ephemeral_disks_on_ceph=False)
BOTH_LONG_OFF = OTHER_IS_FENCED, long_dead(), long_dead(other)
OPEN_MIGRATION = trace(migration=Migration("running", OTHER))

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

EVACUATE_FROM = Table(
    "EVACUATE_FROM",
    gates.EVACUATE_FROM,
    evacuate,
    GUESTS,
    {
        BEFORE_THE_RULES: [
            row("E V -", "power-unread", "The proof is too old.", called(POWER, {19: OFF, 16: OFF})),
            row("E V -", "nova-unread", "The list is 9 s old.", NOVA_READ_9_S_AGO),
            row("- - C", "marking-down", "The list that shows our mark is 9 s old.", NOVA_READ_9_S_AGO),
            row(". . C", "ceph-unread", "Ceph does not answer.", CEPH_FAILS),
            row(". . C", "blocklist-awaited", "Someone has removed the entries.", ceph_lists(())),
        ],
        "is_on_record_as_fenced": [
            row("E V C", "not-fenced", "It is off, but on record as returning.",
                host(state=HostState.RETURNING)),
            row("E V C", "not-fenced", "Its incident is not on record.", scene(incident=None)),
        ],
        "not_paused": [
            row("E V C", "paused", "Recovery is paused.", PAUSED),
            row("E V C", "paused", "The pause cannot be read.", PAUSE_UNREADABLE),
        ],
        "not_cancelled": [
            row("E V C", "cancelled", "Its incident is cancelled.", CANCELLED),
        ],
        "nova_has_it_down": [
            row("E V C", "marking-down", "It is not marked down.", UNMARKED),
            row("E V C", "marking-down", "The mark is another incident's.", service_is(MARKED_EARLIER)),
            row("E V C", "mark-refused", "Nova refuses the mark.", UNMARKED, called(OUR_MARK, {0.5: FAILED})),
            row(". . .", OPENS, "Nova accepted it after the list.",
                UNMARKED, called(OUR_MARK, {0.5: None}), scene(traced=0.1)),
            row("E V C", "marking-down", "Nova accepted it, but a later list lacks it.",
                UNMARKED, called(OUR_MARK, {3: None})),
        ],
        "journal_is_complete": [
            row("E V -", "after-a-gap", "We were out of touch 20 s ago.", AFTER_A_GAP),
            row(". . -", OPENS, "That was 27 s ago.", AFTER_A_GAP, leader(gap_ended=27)),
            row(". . -", OPENS, "That was before the incident.", leader(gap_ended=20)),
            row("E V -", "after-a-gap", "That was before the incident, but Nova bore our mark already.",
                leader(gap_ended=20), incident(resumed=True)),
            row("E V -", "after-a-gap", "etcd was restored to an earlier revision.",
                leader(gap_ended=20, revision=40)),
        ],
        "aggregates_are_known": [
            row("E V C", "aggregates-unread", "They were never read.", called(AGGREGATES, {5: FAILED})),
            row("E V C", "aggregates-unread", "They are 31 s old.", called(AGGREGATES, {31: ()})),
        ],
        "storage_locks_have_lapsed": [
            row("E V C", "storage-locks", "90 s of 91 have passed.", policy(post_fence_seconds=91)),
            row(". . .", OPENS, "90 s of 90 have passed.", policy(post_fence_seconds=90)),
            row("E V C", "storage-locks", "We have seen only 50 s of them pass.",
                policy(post_fence_seconds=90), leader(gap_ended=50)),
        ],
    },
)

EVACUATE = Table(
    "EVACUATE",
    gates.EVACUATE,
    evacuate,
    GUESTS,
    {
        "trace_is_fresh": [
            row("E V C", "guest-unread", "The trace is 4 s old.", scene(traced=4)),
            row(". . .", OPENS, "It is 3 s old.", scene(traced=3)),
            row("E V C", "guest-unread", "It is from before the record changed.", evacuation(since=ago(0.5))),
            row("E V C", "guest-unread", "It is from before our last evacuation.",
                called(Evacuate(GUEST, None), {0.5: "req-1"})),
            row("E V C", "guest-unread", "It is from before Nova answered our mark.",
                called(OUR_MARK, {0.5: None})),
            row("E V C", "guest-unread", "That answer was lost, and it is from before a list showed it.",
                called(OUR_MARK, {3: FAILED}), host(service={LONG_AGO: ENABLED, 2: MARKED}), scene(traced=2)),
            row("E V -", "guest-unread", "It is from before a call that etcd has lost must have landed.",
                AFTER_A_GAP, leader(gap_ended=27), scene(traced=2.5)),
            row("E V -", "guest-unread", "The same, where a stall of Nova's API has put that off.",
                AFTER_A_GAP, leader(gap_ended=40), nova(failed=(22,)), scene(traced=2.5)),
            row("E V C", "guest-unread", "It is from before we freed its capacity.",
                called(SetAllocation(GUEST, OTHER, {}), {0.5: None})),
        ],
        "is_still_on_its_source": [
            row("E V C", "moved-already", "It is allocated where it has gone.", CLAIMED, trace(host=OTHER)),
            row("E V C", "moved-already", "Nova has it on another host.", trace(host=OTHER)),
            row("E V C", "guest-unread", "Nova has it on no host.", trace(host="")),
            row("E V C", "shelved", "It is offloaded.", trace(vm_state="shelved_offloaded", host="")),
        ],
        "no_request_is_under_way": [
            row("E V C", "request-under-way", "A request is queued.", requested(Stage.QUEUED)),
            row("E V C", "request-under-way", "One is being scheduled.", requested(Stage.SCHEDULING)),
            row("E V C", "request-under-way", "One has been scheduled.", requested(Stage.SCHEDULED), CLAIMED),
            row("E V C", "request-under-way", "One may have left despite an error.",
                requested(Stage.UNSCHEDULED), CLAIMED),
            row("E V C", "request-under-way", "One is rebuilding it.",
                requested(Stage.REBUILDING, OTHER), IS_REBUILDING),
            row("E V C", "request-under-way", "The same, and a migration's rollback has wiped its signs.",
                requested(Stage.REBUILDING, OTHER), trace(evacuated_after_a_move=True)),
            row("E V C", "request-under-way", "One shows no end, so it may have failed late with no record.",
                requested(Stage.REBUILDING, OTHER)),
            row(". . .", OPENS, "That was long ago, and the guest has been started since.",
                requested(Stage.REBUILDING, OTHER), trace(started_since_evacuation=True)),
            row("E V C", "request-under-way", "Its owner has stopped it, perhaps long before.",
                requested(Stage.REBUILDING, OTHER), trace(stopped_by_a_user=True)),
            row("E V C", "request-under-way", "That start has never run.",
                requested(Stage.REBUILDING, OTHER), trace(vm_state="error", started_since_evacuation=True)),
            row("E V C", "request-under-way", "One failed late.",
                requested(Stage.FAILED, OTHER), trace(vm_state="error")),
            row("E V C", "request-under-way", "One failed late, and an admin has reset the guest's state.",
                requested(Stage.FAILED, OTHER)),
            row(". . .", OPENS, "One failed late, and a later one finished.",
                trace(requests=(Request("req-0", Stage.FAILED, OTHER), Request("req-1", Stage.FINISHED)))),
            row("E V C", "request-under-way", "One failed late, and a later one found no host.",
                LATE_FAILURE_THEN_NO_HOST, trace(vm_state="error")),
            row(". . .", OPENS, "One failed early.",
                requested(Stage.FAILED, OTHER, failed_before_start=True), trace(vm_state="error")),
            row(". . .", OPENS, "One is known to have ended.",
                requested(Stage.SCHEDULED), IS_REBUILDING, evacuation(known=("req-1",))),
            row(". . .", OPENS, "One brought it to this host.",
                requested(Stage.REBUILDING, HOST), IS_REBUILDING),
        ],
        "would_not_be_revived": [
            row("E V C", "deleting", "Its owner is deleting it.", trace(task_state="deleting")),
            row("E V C", "shelved", "It is being soft-deleted.", trace(task_state="soft-deleting")),
            row("E V C", "shelved", "It is soft-deleted.", trace(vm_state="soft-delete")),
            row("E V C", "shelved", "It is shelved.", trace(vm_state="shelved")),
            row("E V C", "shelved", "It is being offloaded.", trace(vm_state="shelved_offloaded")),
        ],
        "is_not_migrating": [
            row("E V C", "migrating", "It was being migrated.", MIGRATING),
            row(". . C", "migrating", "Nothing was copied yet, but a live source may go on.",
                MIGRATING, trace(status="preparing")),
            row(". . C", "migrating", "Its destination is proven off, but a live source may choose another.",
                MIGRATING, BOTH_LONG_OFF),
            row("E V C", "migrating", "Its conductor is still choosing a host.",
                MIGRATING, trace(status="accepted"), BOTH_LONG_OFF),
            row("E V C", "migrating", "Its migration is unknown.", trace(task_state="migrating")),
            row("E V C", "migrating", "It was being resized.",
                trace(task_state="resize_prep", migration=Migration("accepted", OTHER))),
            row(". . -", OPENS, "Its resize had not touched the disk, and that destination is proven off.",
                trace(task_state="resize_prep", migration=Migration("pre-migrating", OTHER)),
                BOTH_LONG_OFF),
            row("E V C", "migrating", "A resize on its own host may have moved its disk aside.",
                trace(task_state="resize_migrating", migration=Migration("migrating", HOST))),
            row("E V C", "migrating", "The revert of its resize goes to the migration's source.",
                trace(task_state="resize_reverting", migration=Migration("reverting", HOST))),
            row(". . -", OPENS, "Nothing was copied yet.", MIGRATING, trace(status="preparing")),
            row(". . -", OPENS, "Its destination is proven off.", MIGRATING, BOTH_LONG_OFF),
            row("E V C", "migrating", "Both were fenced 90 s ago, so Nova may still save the move.",
                MIGRATING, OTHER_IS_FENCED),
            row("E V C", "migrating", "That proof is too old.",
                MIGRATING, BOTH_LONG_OFF, OTHERS_OFF_IS_OLD),
            row("E V C", "migrating", "Its destination is only cut off from Ceph.",
                MIGRATING, OTHER_IS_CUT_OFF),
        ],
        "was_not_being_migrated": [
            row("E V C", "was-migrating", "Placement has it on another host only.", ALLOCATED_ELSEWHERE),
            row("E V C", "was-migrating", "It was held as migrating, and anything may have cleared its task.",
                ALLOCATED_ELSEWHERE, evacuation(history=(Event(0, "held", "", "migrating"),))),
            row(". . -", OPENS, "It still has its task, and nothing was copied yet.",
                ALLOCATED_ELSEWHERE, MIGRATING, trace(status="preparing")),
            row(". . .", OPENS, "A request of ours has left that allocation.",
                ALLOCATED_ELSEWHERE, evacuation(known=("req-1",))),
            row("E V C", "was-migrating", "It has been migrated since that request.",
                ALLOCATED_ELSEWHERE, evacuation(known=("req-1",)), trace(migrated_since_evacuation=True)),
            row("E V C", "was-migrating", "A request that found no host explains nothing.",
                ALLOCATED_ELSEWHERE, requested(Stage.UNSCHEDULED, error="NoValidHost")),
            row("E V C", "was-migrating", "A request took the task of a migration that is still open.",
                ALLOCATED_ELSEWHERE, evacuation(known=("req-1",)), OPEN_MIGRATION),
            row("E V C", "was-migrating", "A boot closed that migration, and no request explains the host.",
                ALLOCATED_ELSEWHERE, evacuation(known=("req-1",)), trace(evacuated_after_a_move=True)),
            row(". . .", OPENS, "One of ours was left with that host.",
                ALLOCATED_ELSEWHERE, trace(evacuated_after_a_move=True),
                evacuation(known=("req-1",), abandoned=(left_with(OTHER, queued=False),))),
            row(". . C", "was-migrating", "That migration had copied nothing, but a live source may go on.",
                ALLOCATED_ELSEWHERE, evacuation(known=("req-1",)), OPEN_MIGRATION, trace(status="queued")),
            row(". . C", "was-migrating", "Its destination is proven off, but a live source may go on.",
                ALLOCATED_ELSEWHERE, evacuation(known=("req-1",)), OPEN_MIGRATION, BOTH_LONG_OFF),
            row(". . .", OPENS, "It went to a host that has no allocation, so someone has cleared it up.",
                ALLOCATED_ELSEWHERE, evacuation(known=("req-1",)),
                trace(migration=Migration("running", "compute3"))),
        ],
        "was_not_rebuilt_elsewhere": [
            row("E V C", "rebuilt-elsewhere", "Its host's last write landed after the next rebuild.",
                rebuilt_elsewhere()),
            row("E V C", "rebuilt-elsewhere", "The same, and only its record shows that host's request.",
                requested(Stage.FINISHED, OTHER), evacuation(abandoned=(left_with(HOST, queued=False),))),
            row("E V C", "rebuilt-elsewhere", "That write had timed out, so its request has failed.",
                rebuilt_elsewhere(Stage.FAILED)),
            row("E V C", "rebuilt-elsewhere", "A migration was asked for since, and has failed.",
                rebuilt_elsewhere(), trace(migrated_since_evacuation=True), CLAIMED),
            row("E V C", "rebuilt-elsewhere", "That migration has only just begun, and holds its allocation.",
                rebuilt_elsewhere(), trace(migrated_since_evacuation=True, allocated_on=frozenset())),
            row(". . .", OPENS, "It has been migrated back since.",
                rebuilt_elsewhere(), trace(migrated_since_evacuation=True)),
            row("E V C", "rebuilt-elsewhere", "It had arrived elsewhere, and a later request found no host.",
                evacuation(had_left_for=OTHER), requested(Stage.UNSCHEDULED, error="NoValidHost")),
            row("E V C", "rebuilt-elsewhere", "It had arrived elsewhere, and a resize has been rolled back.",
                evacuation(had_left_for=OTHER), rebuilt_elsewhere(), trace(migrated_since_evacuation=True)),
            row(". . .", OPENS, "It had arrived elsewhere, and a later request brought it back.",
                evacuation(had_left_for=OTHER), requested(Stage.REBUILDING, HOST)),
            row("E V C", "rebuilt-elsewhere", "The source of a migration to its host put it back there.",
                requested(Stage.FINISHED, OTHER)),
        ],
        "no_old_request_may_wake": [
            row(". . .", OPENS, "A host that is proven off holds one.", left_with_other(1)),
            row("E V C", "old-request", "That proof is too old.", left_with_other(1), OTHERS_OFF_IS_OLD),
            row("E V C", "old-request", "That host's record cannot be read.",
                left_with_other(1), other(on_record=False), scene(unreadable=(f"hosts/{OTHER}",))),
            row("E V C", "old-request", "That host is returning.",
                left_with_other(1), other(state=HostState.RETURNING)),
            row("E V C", "old-request", "It is from an earlier incident of the guest.",
                OTHER_IS_FENCED, OTHERS_OFF_IS_OLD,
                another_guest(GuestState.DONE, "compute3", left_with(OTHER), guest=GUEST)),
            row(". . .", OPENS, "That host has been in service since.",
                evacuation(abandoned=(left_with(OTHER),))),
            row("E V C", "old-request", "Its holder is only cut off from Ceph.",
                left_with_other(1), OTHER_IS_CUT_OFF),
        ],
        "no_overtaken_request_may_wake": [
            row("E V C", "overtaken", "A host in service has its allocation, and never began.", OVERTAKEN),
            row(". . .", OPENS, "That host is fenced.", OVERTAKEN, OTHER_IS_FENCED),
            row("E V C", "overtaken", "It is only cut off from Ceph.", OVERTAKEN, OTHER_IS_CUT_OFF),
            row("E V C", "overtaken", "It was fenced, and has booted.",
                OVERTAKEN, OTHER_IS_FENCED, came_on(5, of=other)),
            row(". . .", OPENS, "That allocation is gone.", OVERTAKEN, trace(allocated_on=frozenset({HOST}))),
            row(". . .", OPENS, "That request has ended.", OVERTAKEN, evacuation(known=("req-0",))),
        ],
        "record_has_space": [
            row("E V C", "too-many-requests", "32 old requests are queued.", left_with_other(32)),
            row(". . .", OPENS, "31 are.", left_with_other(31)),
        ],
        "disk_may_move": [
            row("E . C", "disk-is-local", "Storage is local.", LOCAL),
            row("E . C", "disk-is-local", "Its aggregate says local.", storage_override("local")),
            row("E . C", "disk-is-local", "Its aggregate has a misspelt word.", storage_override("shraed")),
            row(". . .", OPENS, "Its aggregate allows a rebuild.", LOCAL, storage_override("rebuild")),
            row("E . C", "disk-is-local", "Only another host's aggregate does.",
                LOCAL, storage_override("rebuild", hosts=[OTHER])),
        ],
        "no_disk_may_be_missing": [
            row("E . C", "resize-failed", "Its resize failed, and its owner has stopped it since.",
                trace(disks=Disks.WHOLE_IF_STARTED, vm_state="stopped")),
            row("E . C", "resize-failed", "Its resize left it in ERROR.",
                trace(disks=Disks.WHOLE_IF_STARTED, vm_state="error")),
            row(". . .", OPENS, "It was started after that resize.", trace(disks=Disks.WHOLE_IF_STARTED)),
            row("E . C", "resize-failed", "It is active only by a rescue.", trace(disks=Disks.IN_DOUBT)),
            row(". . .", OPENS, "It has volumes alone.",
                trace(disks=Disks.IN_DOUBT, has_ephemeral_disk=False)),
            row(". . .", OPENS, "The operator gives its disks up.",
                trace(disks=Disks.IN_DOUBT), storage_override("rebuild")),
        ],
        "no_old_copy_can_write": [
            row(". . C", "not-on-ceph", "Its swap disk is not known to be on Ceph.", SWAP_ALONE),
            row(". . C", "not-on-ceph", "Nor is its rescue disk.",
                trace(has_ephemeral_disk=False, vm_state="rescued"), NOT_ON_CEPH),
            row(". . C", "not-on-ceph", "Its owner is shelving it.", trace(task_state="shelving")),
            row(". . .", OPENS, "Its swap disk is on Ceph.", SWAP_ALONE, host(ephemeral_disks_on_ceph=True)),
            row(". . C", "not-on-ceph", "Its host's ephemeral disks are not known to be on Ceph.",
                NOT_ON_CEPH),
            row(". . C", "not-on-ceph", "The same, and the operator allows a rebuild.",
                NOT_ON_CEPH, policy(ephemeral_storage=Storage.REBUILD)),
            row(". . .", OPENS, "The same, but it has no such disk.",
                NOT_ON_CEPH, trace(has_ephemeral_disk=False)),
            row(". . C", "not-on-ceph", "Its volume is on other storage.", volumes_on(LVM_POOL)),
            row(". . C", "not-on-ceph", "Only its second volume is.",
                volumes_on(CEPH_POOL, LVM_POOL)),
            row(". . C", "not-on-ceph", "Cinder hides a volume's backend, and the pattern fits any.",
                volumes_on(""), policy(ceph_volume_backends=("*",))),
            row(". . C", "not-on-ceph", "No backend is listed as Ceph's.", policy(ceph_volume_backends=())),
            row(". . .", OPENS, "The same, but it has no volumes.",
                policy(ceph_volume_backends=()), volumes_on()),
            row(". . .", OPENS, "Each volume fits another pattern.",
                policy(ceph_volume_backends=("*#volumes", "*#ssd")),
                volumes_on(CEPH_POOL, "cinder@ceph#ssd")),
            row(". . C", "volumes-unread", "Its volumes were never read.", called(VOLUMES, {2: FAILED})),
            row(". . C", "volumes-unread", "They are 16 s old.", volumes_on(CEPH_POOL, read=16)),
            row(". . C", "volumes-unread", "Another has taken the place of its volume since.",
                volumes_on(CEPH_POOL, read=10), trace(volume_ids=frozenset({"another"}))),
            row(". . .", OPENS, "They are 15 s old.", volumes_on(CEPH_POOL, read=15)),
            row(". . -", OPENS, "Its volume is elsewhere, but its host is off as well as blocklisted.",
                blocklisted(), volumes_on(LVM_POOL)),
        ],
        "no_call_may_land": [
            row("E V C", "call-may-land", "A start is running.", called(Start(GUEST), {3: RUNNING})),
            row("E V C", "call-may-land", "An evacuation is running.",
                called(Evacuate(GUEST, None), {3: RUNNING})),
            row("E V -", "call-may-land", "A leader that we replaced 20 s ago may have reset it.",
                leader(gap_ended=20), evacuation(reset_from="paused")),
            row("E V C", "call-may-land", "A reboot timed out 26 s ago.",
                called(HardReboot(GUEST), {26: FAILED})),
            row(". . .", OPENS, "That was 27 s ago.", called(HardReboot(GUEST), {27: FAILED})),
            row("E V C", "call-may-land", "That was 27 s ago, but Nova has failed since.",
                called(HardReboot(GUEST), {27: FAILED}), nova(failed=(10,))),
            row(". . .", OPENS, "A start was not sent.", called(Start(GUEST), {5: NotSent("no token")})),
            row(". . .", OPENS, "A start was refused.",
                called(Start(GUEST), {5: Refused(409, "it is locked")})),
        ],
    },
)
