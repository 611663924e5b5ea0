from dataclasses import replace

from hacontroller.core.calls.reads import AskHypervisor, ListOpenEvacuations
from hacontroller.core.calls.writes import HardReboot, MarkDown, ResetState, Start, Stop
from hacontroller.core.crashes import restarting
from hacontroller.core.model.claims import Claims, Crash, CrashKind
from hacontroller.core.model.facts import ServiceSettings, Stage
from hacontroller.core.model.host import Phase, Readmission
from hacontroller.core.model.records import Brake
from hacontroller.core.model.restart import CrashBrake, Restart
from hacontroller.core.model.states import BrakeState, GuestState, HostState
from hacontroller.core.safety import start
from hacontroller.core.safety.start import How, Purpose
from tests.safety.cast import (
    AFTER_A_GAP,
    ALLOCATED_ELSEWHERE,
    CANCELLED,
    CEPH_FAILS,
    CLAIMED,
    FAILED,
    FENCED,
    FORCED_DOWN,
    GUEST,
    HEALTHY,
    HOST,
    IN_MAINTENANCE,
    INCIDENT,
    LVM_POOL,
    MIGRATING,
    NOVA_NEVER_READ,
    OFF,
    ON,
    ONLY_CUT_OFF,
    OPEN_EVACUATIONS,
    OPEN_INCIDENT,
    OTHER,
    OTHER_IS_CUT_OFF,
    OTHER_IS_FENCED,
    OTHERS_OFF_IS_OLD,
    OTHERS_POWER,
    OVERTAKEN,
    PAUSE_UNREADABLE,
    PAUSED,
    POWER,
    RETURNING,
    SERVICE,
    STORAGE_IS_LOST,
    VOLUMES,
    WITH_GUEST,
    another_guest,
    blocklisted,
    key_went,
    left_with,
    rebuilt_elsewhere,
    requested,
    service_is,
    traced,
    volumes_on,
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
    other,
    policy,
    reporting,
    restart,
    scene,
    trace,
)
from tests.safety.table import OPENS, Column, Table, never_alone, never_objects, row

USUAL_WAY = {
    Purpose.IN_PLACE: How.HARD_REBOOT,
    Purpose.LANDED: How.START,
    Purpose.REPAIR: How.RESET_TO_ACTIVE,
    Purpose.PREPARE: How.RESET_TO_ERROR,
    Purpose.CRASHED: How.HARD_REBOOT,
}
# The guest came from another host, and is on this one now.
RECOVERED = HEALTHY.but(OPEN_INCIDENT, host(incident=None), WITH_GUEST, evacuation(source="compute3"))
OLD_REQUEST = OTHER_IS_FENCED, evacuation(abandoned=(left_with(OTHER),))
MARKED_UP = ServiceSettings(False, True, "hacontroller: incident incident-1 (returning)")
STAYING = RETURNING.but(WITH_GUEST, called(OPEN_EVACUATIONS, {3: ()}), service_is(MARKED_UP))
NO_AGENT = host(state=HostState.UNWATCHED, beats={LONG_AGO: None})
TIMED_OUT = called(ResetState(GUEST, to_active=True), {26: FAILED})
CRASH, RUNS = Crash(GUEST, "crash-1", CrashKind.KILLED), AskHypervisor(GUEST)
CRASH_IS_ON_RECORD = scene(
    restart=Restart(host=HOST, guest=GUEST, crash=CRASH.id, kind=CRASH.kind, noticed_at=ago(150))
)


def claims(*crashes, boot_id="boot-1", watches_guests=True, of=host):
    return of(claims={LONG_AGO: Claims(boot_id, crashes=crashes, watches_guests=watches_guests)})


def restarted(*times, for_this_crash=False):
    return restart(sent_at=tuple(map(ago, times)), is_sent=for_this_crash)


def crash_brake(*hosts, state=BrakeState.ENGAGED, more_hosts=0):
    return scene(records=(CrashBrake(state=state, hosts=hosts, more_hosts=more_hosts),))


def may_start(world, scene, why):
    guest = traced(scene)
    if why is Purpose.CRASHED:
        view = restarting._as_evacuation(world, scene.restart)
        guest = replace(guest, evacuation=view, restart=scene.restart)
    return start.may_start(world, guest, why, USUAL_WAY[why])


CRASHED = RECOVERED.but(
    evacuation(state=GuestState.DONE),
    policy(restart_crashed=True),
    claims(CRASH),
    CRASH_IS_ON_RECORD,
    called(RUNS, {1: False}),
)

# fmt: off
START = Table(
    "START",
    start.START,
    may_start,
    {
        "I": Column(Purpose.IN_PLACE, STAYING),
        "L": Column(Purpose.LANDED, RECOVERED.but(trace(vm_state="stopped"))),
        "R": Column(Purpose.REPAIR, RECOVERED.but(trace(vm_state="error"))),
        "P": Column(Purpose.PREPARE, FENCED.but(WITH_GUEST, trace(vm_state="paused"))),
        "C": Column(Purpose.CRASHED, CRASHED),
    },
    {
        "not_paused": [
            row("I L R P C", "paused", "Recovery is paused.", PAUSED),
            row("I L R P C", "paused", "The pause cannot be read.", PAUSE_UNREADABLE),
            row("I L R P C", "paused", "Recovery is paused, and the trace is old.", PAUSED, scene(traced=4)),
            never_alone("P", "its_host_may_be_evacuated looks at the pause too."),
        ],
        "trace_is_fresh": [
            row("I L R P C", "guest-unread", "The trace is 4 s old.", scene(traced=4)),
            row("I L R P C", "guest-unread", "It is from before a gap.", leader(gap_ended=0.5)),
            row("I L R P C", "guest-unread", "It is from before our last call.",
                called(Stop(GUEST), {0.5: None})),
            row(". . . . C", "guest-unread", "It is from before a crash was noticed.",
                CRASH_IS_ON_RECORD, restart(noticed_at=ago(0.75)), called(RUNS, {0.25: False})),
        ],
        "nobody_else_has_it_in_hand": [
            row(". . . . C", "guest-busy", "It is part of an incident.",
                another_guest(GuestState.WAITING, "compute3", guest=GUEST)),
            row(". . . . .", OPENS, "Another guest is.", another_guest(GuestState.WAITING, "compute3")),
            row(". . . . C", "guest-busy", "Its record in an incident cannot be read.",
                scene(unreadable=(f"evacuations/incident-2/{GUEST}",))),
            row(". . . . C", "guest-busy", "Its owner is stopping it.", trace(task_state="powering-off")),
            row(". . . . C", "guest-busy", "Its owner is rebooting it.", trace(task_state="rebooting_hard")),
            row("- - - - C", "guest-busy", "Its owner is deleting it.", trace(task_state="deleting")),
            row("- - - - C", "guest-busy", "It is being migrated.", MIGRATING),
            row("- - - . C", "guest-busy", "Its migration has copied nothing yet.",
                MIGRATING, trace(status="preparing")),
        ],
        "is_still_on_its_source": [
            row("I . . P C", "moved-already", "Nova has it on another host.",
                trace(host=OTHER), ALLOCATED_ELSEWHERE, called(ListOpenEvacuations(OTHER, SERVICE), {3: ()})),
            row("I - - P C", "guest-unread", "Nova has it on no host.", trace(host="")),
            row("- - - - C", "moved-already", "An agent claims the crash of another host's guest.",
                trace(host=OTHER), ALLOCATED_ELSEWHERE),
        ],
        "no_call_may_land": [
            row("I L R P C", "call-may-land", "A start is running.", called(Start(GUEST), {3: RUNNING})),
            row("I L R P -", "call-may-land", "A leader that we replaced 20 s ago may have reset it.",
                leader(gap_ended=20), evacuation(state=GuestState.REPAIRING)),
            row("I L R P C", "call-may-land", "A reset timed out 26 s ago.", TIMED_OUT),
        ],
        "would_not_be_revived": [
            row("I L R P -", "deleting", "Its owner is deleting it.", trace(task_state="deleting")),
            row("I L R P C", "shelved", "It is shelved.", trace(vm_state="shelved")),
            never_alone("C", "No such guest is free of a task, and active or stopped."),
        ],
        "no_request_is_under_way": [
            row("I L R P C", "request-under-way", "A request is scheduled.",
                requested(Stage.SCHEDULED), CLAIMED),
            row("I L R P C", "request-under-way", "One failed late on another host.",
                requested(Stage.FAILED, OTHER), trace(vm_state="error")),
            row(". . . . .", OPENS, "One brought it to this host.", requested(Stage.FINISHED, HOST)),
        ],
        "is_not_migrating": [
            row("I L R P -", "migrating", "It is being migrated.", MIGRATING),
            row("- - - P -", "migrating", "A reset would clear the task of a migration that may go on.",
                ONLY_CUT_OFF, MIGRATING, trace(status="preparing")),
            row("I L R . -", "migrating", "Nothing was copied yet, but a host in service goes on with it.",
                MIGRATING, trace(status="preparing")),
            row("I L R P -", "migrating", "Its migration is unknown.", trace(task_state="migrating")),
            row("I L R P -", "migrating", "Its destination is only cut off from Ceph.",
                MIGRATING, OTHER_IS_CUT_OFF),
            never_objects("C", "A migration is a task, and nobody_else_has_it_in_hand allows none."),
        ],
        "was_not_being_migrated": [
            row("I . . . C", "was-migrating", "Placement has it on another host only.", ALLOCATED_ELSEWHERE),
            row("I . . . C", "was-migrating", "The same, and an evacuation once brought it here.",
                ALLOCATED_ELSEWHERE, requested(Stage.FINISHED, HOST)),
            row(". . . . .", OPENS, "Placement has it on both hosts.", CLAIMED),
            row(". . . . .", OPENS, "Placement has it nowhere.", trace(allocated_on=frozenset())),
            row(". . . . .", OPENS, "A request of ours has left that allocation.",
                ALLOCATED_ELSEWHERE, evacuation(known=("req-1",))),
            row(". . . . .", OPENS, "Someone else's failed request has left it.",
                ALLOCATED_ELSEWHERE, requested(Stage.FAILED, OTHER, failed_before_start=True)),
        ],
        "was_not_migrated_since": [
            row("- L R . -", "was-migrating", "A later migration has left its allocation on another host.",
                trace(allocated_on=frozenset({"compute3"}), migrated_since_evacuation=True)),
            row("- . . . -", OPENS, "Nothing has migrated it.", trace(allocated_on=frozenset({"compute3"}))),
        ],
        "was_not_rebuilt_elsewhere": [
            row("I L R P C", "rebuilt-elsewhere", "Its host's last write landed after the next rebuild.",
                rebuilt_elsewhere()),
        ],
        "no_old_request_may_wake": [
            row(". . . . .", OPENS, "A host that is proven off holds one.", OLD_REQUEST),
            row("I . . P .", "old-request", "That proof is too old.", OLD_REQUEST, OTHERS_OFF_IS_OLD),
            row("I . . P .", "old-request", "That host reads on.",
                OLD_REQUEST, called(OTHERS_POWER, {1: ON})),
            row("I . . P .", "old-request", "That host is only cut off from Ceph.",
                OLD_REQUEST, OTHER_IS_CUT_OFF),
        ],
        "no_overtaken_request_may_wake": [
            row("I . . . .", "overtaken", "A host in service may hold one.", OVERTAKEN),
        ],
        "its_host_is_in_service": [
            row("I L R . C", "host-not-ready", "Its agent does not beat.", key_went(100)),
            row("I L R . C", "host-not-ready", "It is fenced.",
                host(state=HostState.FENCED, readmission=None)),
            row("I L R - C", "host-not-ready", "It is still booting.",
                host(state=HostState.RETURNING, readmission=Readmission(Phase.BOOT, ago(60)))),
            row("I L R - C", "record-unreadable", "Its record cannot be read, and it reports on time.",
                host(on_record=False), scene(unreadable=(f"hosts/{HOST}",))),
            row(". . . - -", OPENS, "It has no agent, and reports on time.", NO_AGENT),
            row("I L R - C", "host-not-ready", "It has no agent, and its report is late.",
                NO_AGENT, host(reports=reporting(until=20))),
            row("I L R - C", "host-not-ready", "It has no agent, and the list is 16 s old.",
                NO_AGENT, nova(last_read=16)),
            row("I L R - C", "host-not-ready", "It has no record, and the list was never read.",
                host(on_record=False), NOVA_NEVER_READ),
        ],
        "its_host_may_use_ceph": [
            row("I . . . C", "blocklisted", "Its host is on Ceph's blocklist.", blocklisted()),
        ],
        "its_host_may_be_evacuated": [
            row("- - - P .", "not-fenced", "Its host is on record as up.", host(state=HostState.UP)),
            row(". . . P .", "shows-life", "Its host reads on.", called(POWER, {1: ON})),
            row(". . . P .", "power-unread", "The proof is too old.", called(POWER, {19: OFF, 16: OFF})),
            row(". . . P .", "cancelled", "Its incident is cancelled.", CANCELLED),
            row("- . . P .", "after-a-gap", "We were out of touch 20 s ago.", AFTER_A_GAP),
            row("- - - P -", "not-fenced", "Its host has no record.", host(on_record=False)),
            row("- - - . -", OPENS, "Its host is cut off from Ceph.", ONLY_CUT_OFF),
            row("- - - P -", "ceph-unread", "The same, but Ceph does not answer.", ONLY_CUT_OFF, CEPH_FAILS),
            row("- - - P -", "not-fenced", "It is being cut off, and is not on record as fenced.",
                ONLY_CUT_OFF, host(state=HostState.FENCING)),
        ],
        "no_old_copy_can_write": [
            row("- - - P -", "not-on-ceph", "Its host is only cut off, and its volume is on other storage.",
                ONLY_CUT_OFF, volumes_on(LVM_POOL)),
            row("- - - P -", "not-on-ceph", "Its ephemeral disk is not known to be on Ceph.",
                ONLY_CUT_OFF, host(ephemeral_disks_on_ceph=False)),
            row("- - - P -", "volumes-unread", "Its volumes were never read.",
                ONLY_CUT_OFF, called(VOLUMES, {})),
        ],
        "journal_is_complete": [
            row("I . . - .", "after-a-gap", "We were out of touch 20 s ago.", AFTER_A_GAP),
            row("I - - - .", "after-a-gap", "The same, and its incident is not on record.",
                leader(gap_ended=20), scene(incident=None)),
        ],
        "nova_compute_would_keep_it": [
            row("I . . . .", "evacuations-open", "Nova has an open evacuation of it.",
                called(OPEN_EVACUATIONS, {3: (GUEST,)})),
            row(". . . . .", OPENS, "Nova has one of another guest.",
                called(OPEN_EVACUATIONS, {3: ("db-1",)})),
            row("I . . . .", "evacuations-unread", "They were never read.", called(OPEN_EVACUATIONS, {})),
            row("I . . . .", "evacuations-unread", "The list is 16 s old.",
                called(OPEN_EVACUATIONS, {16: ()})),
            row("I . . . .", "evacuations-unread", "The list is from before the record changed.",
                evacuation(since=ago(2))),
        ],
        "its_host_is_marked_up": [
            row("I . . - -", "marking-up", "Its host is still forced down.",
                service_is(replace(MARKED_UP, forced_down=True))),
            row("I . . - -", "nova-unread", "Nova's list was never read.", NOVA_NEVER_READ),
            row("I - - - -", "marking-up", "We have marked it down since that list.", nova(last_read=3),
                called(MarkDown(HOST, SERVICE, f"hacontroller: incident {INCIDENT}"), {2: None})),
            row(". - - - -", OPENS, "An operator had forced it down before it failed.",
                service_is(FORCED_DOWN), host(service_before=FORCED_DOWN)),
        ],
        "its_owner_wants_it_running": [
            row(". . . . C", "as-asked", "Its owner has stopped it.",
                trace(vm_state="stopped", stopped_by_a_user=True)),
            row(". . . . C", "not-restarted", "It is stopped, and Nova does not say by whom.",
                trace(vm_state="stopped")),
            row(". . . . .", OPENS, "Nova itself has just recorded it as stopped.",
                trace(vm_state="stopped", stopped_by_nova_age=0)),
            row("- - - - .", OPENS, "It is still stopped after a start of ours.",
                trace(vm_state="stopped"), restarted(60, for_this_crash=True)),
            row("- - - - C", "as-asked", "Its owner has stopped it since that start.",
                trace(vm_state="stopped", stopped_by_a_user=True), restarted(60, for_this_crash=True)),
            row("- - - - C", "as-asked", "It should be stopped, and crashed before its evacuation ended.",
                evacuation(wants_running=False, since=ago(60), destination=HOST)),
            row("- - - - .", OPENS, "The same, but its owner had started it.",
                evacuation(wants_running=False, since=ago(60), destination=HOST),
                trace(started_since_evacuation=True)),
            row("- - - - .", OPENS, "It was evacuated as stopped before it crashed.",
                evacuation(wants_running=False, since=ago(180), destination=HOST)),
            row(". . . . C", "as-asked", "It is paused.", trace(vm_state="paused")),
            row(". . . . C", "as-asked", "It is suspended.", trace(vm_state="suspended")),
            row(". . . . C", "not-restarted", "It is in ERROR.", trace(vm_state="error")),
            row(". . . . C", "not-restarted", "It is in rescue.", trace(vm_state="rescued")),
            row(". . . . C", "not-restarted", "Its resize is not confirmed.", trace(vm_state="resized")),
        ],
        "restarts_are_on": [
            row(". . . . C", "not-restarted", "Restarts are off.", policy(restart_crashed=False)),
        ],
        "its_agent_claims_the_crash": [
            row(". . . . C", "crash-unclaimed", "It has shut itself down.",
                claims(), trace(vm_state="stopped", stopped_by_nova_age=5)),
            row(". . . . C", "crash-unwatched", "Its claims name no boot.", claims(CRASH, boot_id="")),
            row(". . . . C", "crash-unwatched", "The agent makes no claims.", host(claims={LONG_AGO: None})),
            row(". . . . C", "crash-unwatched", "libvirt no longer answers the agent.",
                claims(CRASH, watches_guests=False)),
            row(". . . . C", "crash-unclaimed", "The claim is about another guest.",
                claims(replace(CRASH, guest="db-1"))),
            row(". . . . C", "crash-unclaimed", "It is about another crash.",
                claims(replace(CRASH, id="crash-2"))),
            row(". . . . C", "crash-unwatched", "It is from an earlier boot.",
                claims(CRASH, boot_id="boot-0")),
            row(". . . . C", "crash-unclaimed", "It is another host's.", claims(), claims(CRASH, of=other)),
            row(". . . - C", "crash-unwatched", "The host has no agent any more.", NO_AGENT),
            row("- - - - C", "after-a-gap", "A gap ended 9 s ago, so the claim may be an old one, restored.",
                leader(gap_ended=9)),
            row("- - - - .", OPENS, "That was 10 s ago.", leader(gap_ended=10)),
        ],
        "nova_sees_that_it_is_down": [
            row(". . . . C", "guest-runs", "The hypervisor says that it runs.", called(RUNS, {1: True})),
            row(". . . . C", "hypervisor-unread", "The hypervisor never answered.",
                called(RUNS, {1: FAILED})),
            row(". . . . C", "hypervisor-unread", "Its answer is 6 s old.", called(RUNS, {6: False})),
            row(". . . . .", OPENS, "Its answer is 5 s old.", called(RUNS, {5: False})),
            row("- - - - C", "hypervisor-unread", "Its answer is from before the crash was noticed.",
                restart(noticed_at=ago(2)), called(RUNS, {3: False})),
            row("- - - - C", "hypervisor-unread", "Its answer is from before our last intent to restart it.",
                restarted(2), called(RUNS, {3: False})),
            row(". . . . C", "hypervisor-unread", "Its answer is from before Nova took our last call.",
                called(HardReboot(GUEST), {2: None}), called(RUNS, {3: False})),
        ],
        "last_restart_has_had_time": [
            row("- - - - C", "restart-sent", "It was sent 49 s ago.", restarted(49, for_this_crash=True)),
            row("- - - - .", OPENS, "It was sent 50 s ago.", restarted(50, for_this_crash=True)),
            row("- - - - C", "restart-sent", "A leader that we replaced 49 s ago sent it.",
                restarted(100, for_this_crash=True), leader(gap_ended=49)),
            row("- - - - .", OPENS, "The restart of 20 s ago was for an earlier crash.",
                restarted(20), restart(noticed_at=ago(5))),
        ],
        "restarts_are_left": [
            row("- - - - C", "crash-loop", "It has had three within an hour.", restarted(3599, 900, 600)),
            row("- - - - .", OPENS, "The first of them is an hour old.", restarted(3600, 900, 600)),
            row("- - - - C", "crash-loop", "It has had one, and the operator allows one.",
                restarted(600), policy(restarts_per_hour=1)),
            row("- - - - C", "crash-loop", "It has had three from a leader whose clock was ahead.",
                restarted(-100, -200, -300)),
        ],
        "its_host_is_fit": [
            row(". . . . C", "maintenance", "Its host is in maintenance.", IN_MAINTENANCE),
            row(". . . - C", "maintenance", "Only the host's state says so.",
                host(state=HostState.MAINTENANCE)),
            row(". . . . C", "storage-lost", "Its host has lost its storage.", STORAGE_IS_LOST),
        ],
        "crash_brake_is_off": [
            row(". . . . C", "crash-braked", "The brake is on for its host.", crash_brake(HOST)),
            row(". . . . .", OPENS, "It is on for another host.", crash_brake(OTHER)),
            row(". . . . C", "crash-braked", "It is on for more hosts than it can name.",
                crash_brake(OTHER, more_hosts=1)),
            row(". . . . .", OPENS, "It was released.", crash_brake(HOST, state=BrakeState.RELEASED)),
            row(". . . . C", "crash-braked", "It cannot be read.", scene(unreadable=("crash-brake",))),
            row(". . . . C", "crash-braked", "A bug stops the count of crashes.",
                leader(bug_in="crash-brake")),
            row(". . . . .", OPENS, "Only the storm brake is on.",
                scene(records=(Brake(state=BrakeState.ENGAGED, hosts=(HOST,)),))),
        ],
    },
)
