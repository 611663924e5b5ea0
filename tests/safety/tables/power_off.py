from dataclasses import replace

from hacontroller.core.calls.reads import AskHypervisor, ListGuests
from hacontroller.core.model.facts import Probing
from hacontroller.core.model.host import Signal, Verb
from hacontroller.core.model.policy import Readmit
from hacontroller.core.model.records import Brake
from hacontroller.core.model.states import BrakeState, GuestState, HostState
from hacontroller.core.safety import power_off
from hacontroller.core.safety.power_off import Cut
from tests.safety.cast import (
    AGGREGATES,
    ANSWER,
    CANCELLED,
    DISABLED,
    DUMP,
    FAILED,
    FENCED,
    FORCED_DOWN,
    GUEST,
    HEALTHY,
    HOST,
    IN_MAINTENANCE,
    INCIDENT_UNREADABLE,
    MARKED_EARLIER,
    NAMESAKE,
    NO_ANSWER,
    NO_PROBES,
    NOVA_FAILS,
    NOVA_NEVER_READ,
    NOVA_READ_9_S_AGO,
    ON,
    OTHER,
    OTHER_IS_FENCED,
    OTHERS_NOT_HEARD_SINCE,
    OTHERS_WERE_LATE,
    PAUSE_UNREADABLE,
    PAUSED,
    POWER,
    PROBE,
    REPORTED_12_S_AGO,
    RETURNING,
    SERVICE,
    SILENT,
    WEB,
    WITH_GUEST,
    another_guest,
    came_on,
    died,
    key_went,
    left_with,
    ordered,
    service_is,
    subject,
)
from tests.safety.scene import (
    ENABLED,
    LONG_AGO,
    called,
    evacuation,
    host,
    leader,
    nova,
    others,
    policy,
    reporting,
    scene,
)
from tests.safety.table import OPENS, Column, Table, row

GUESTS, RUNS = ListGuests(HOST, SERVICE), AskHypervisor(GUEST)
GUEST_IS_MOVING = WITH_GUEST, evacuation(state=GuestState.SENT)
NOTHING_IS_MOVING = scene(evacuation=None)
UP_BEFORE_WE_LOOKED = came_on(60), leader(gap_ended=50)
BEING_REBUILT = replace(WEB, task_state="rebuilding")
READMIT = ordered(Verb.READMIT)
NOVA_HAS_LONG_FAILED = nova(last_read=50, failed=(45, 25, 5))

# fmt: off
CUT_POWER = Table(
    "CUT_POWER",
    power_off.CUT_POWER,
    lambda world, scene, why: power_off.may_cut_power(world, subject(world, scene), why),
    {
        "F": Column(Cut.FAILURE, SILENT),
        "O": Column(Cut.ORDER, HEALTHY.but(host(state=HostState.SUSPECT), ordered(Verb.EVACUATE))),
        "P": Column(Cut.PACEMAKER, HEALTHY.but(NOVA_NEVER_READ, called(AGGREGATES, {}))),
        "A": Column(Cut.AGAIN, FENCED.but(came_on(5), called(POWER, {1: ON}), GUEST_IS_MOVING)),
        "R": Column(Cut.RESTART, RETURNING.but(called(GUESTS, {5: (WEB,)}), called(RUNS, {3: False}))),
    },
    {
        "has_a_device": [
            row("F O P A R", "no-device", "It is not in the devices file.", host(levels=None)),
            row("F O P A R", "no-device", "Its entry fits another host too.", NAMESAKE),
        ],
        "device_is_its_own": [
            row("F O P A R", "wrong-device", "A level read off while the host was alive.",
                host(wrong_levels=("outlet",))),
        ],
        "order_stands": [
            row(". O . . .", "order-lapsed", "There is no order.", host(order=None)),
            row(". O . . .", "order-lapsed", "No leader has taken it.", ordered(Verb.EVACUATE, taken=None)),
            row(". O . . .", "order-lapsed", "It is 601 s old.", ordered(Verb.EVACUATE, taken=601)),
            row(". . . . .", OPENS, "It is 600 s old.", ordered(Verb.EVACUATE, taken=600)),
            row("- O . . .", "order-lapsed", "It is from the future.", ordered(Verb.EVACUATE, taken=-601)),
            row(". O . . .", "order-lapsed", "It is an order to readmit.", READMIT),
            row(". O . . .", "order-lapsed", "It is Pacemaker's.",
                ordered(Verb.EVACUATE, from_pacemaker=True)),
        ],
        "order_is_for_this_boot": [
            row("- O . - -", "order-lapsed", "The order was there when a gap ended, 4 s ago.",
                leader(gap_ended=4)),
            row("- . . - -", OPENS, "That was 5 s ago.", leader(gap_ended=5)),
            row("- O . . .", "order-lapsed", "The order was there when a gap ended, and is for another boot.",
                leader(gap_ended=80), ordered(Verb.EVACUATE, boot_id="boot-0")),
            row(". . . . .", OPENS, "We took that order ourselves.",
                ordered(Verb.EVACUATE, boot_id="boot-0")),
        ],
        "silence_is_long": [
            row("F . . - .", "no-heartbeat", "Its agent beats.", host(beats={LONG_AGO: "boot-1"})),
            row("F . . . .", "no-heartbeat", "It has been silent for 14 s.", key_went(9)),
            row(". . . . .", OPENS, "It has been silent for 15 s.", key_went(10)),
            row("F . . - .", "no-heartbeat", "We have watched for 14 s.", leader(gap_ended=14)),
        ],
        "was_not_shut_down": [
            row("F . . . .", "shut-down", "It was shut down cleanly.", host(stopped_cleanly=True)),
            row(". . . . .", OPENS, "It ran on after its agent was stopped.",
                host(stopped_cleanly=True, ran_without_agent=True)),
        ],
        "both_signals_count": [
            row("F . . . .", "agent-lost", "Its agent died earlier, and its probes never answered.",
                host(lost=Signal.HEARTBEAT, probes_proven=False)),
            row("F . . . .", "nova-compute-lost", "nova-compute died earlier, and its probes never answered.",
                host(lost=Signal.NOVA, probes_proven=False)),
            row("F . . . .", "agent-lost", "Its agent died earlier, and its probes were removed.",
                host(lost=Signal.HEARTBEAT), called(PROBE, {2: NO_PROBES})),
            row(". . . . .", OPENS, "Proven probes stand in for a signal.", host(lost=Signal.HEARTBEAT)),
        ],
        "probes_were_run": [
            row("F . . . .", "probes-unread", "They were never run.", called(PROBE, {})),
            row("F . . . .", "probes-unread", "They are 16 s old.", called(PROBE, {16: NO_ANSWER})),
            row("F . . . .", "probes-unread", "They are from before its key went.",
                key_went(10), called(PROBE, {11: NO_ANSWER})),
            row("F . . . .", "probes-unread", "The last try failed.",
                called(PROBE, {4: NO_ANSWER, 2: FAILED})),
        ],
        "no_dump_is_running": [
            row("F . . . .", "dumping", "It is writing a dump.", called(PROBE, {2: DUMP})),
            row(". . . . .", OPENS, "The dump fell silent.", called(PROBE, {2: Probing(1, dump_age=25)})),
            row(". . . . .", OPENS, "The dump has had its time.",
                called(PROBE, {2: DUMP}), policy(kdump_max_seconds=100)),
            row("F . . . .", "dump-awaited", "It may yet announce one.", policy(kdump_wait_seconds=120)),
        ],
        "no_probe_answers": [
            row("F . . . .", "probe-answers", "A probe answers.", called(PROBE, {2: ANSWER})),
        ],
        "nova_lists_it": [
            row("F . . - R", "nova-unread", "The list was never read.", NOVA_NEVER_READ),
            row("F . . - R", "nova-unread", "The list is 9 s old.", NOVA_READ_9_S_AGO),
            row("F . . . R", "nova-unread", "The last read failed.", NOVA_FAILS),
            row("F . . . R", "nova-unread", "The list is from before its key went.",
                key_went(5), nova(last_read=6), policy(silence_seconds=10), called(AGGREGATES, {2: ()})),
            row("F . . - R", "not-in-nova", "Its cell is down.", service_is(None)),
        ],
        "report_is_overdue": [
            row("F . . . .", "still-reports", "It reports to Nova.", host(reports=reporting())),
            row("F . . - .", "report-not-due", "It reported 12 s ago.", REPORTED_12_S_AGO),
            row("F . . . .", "report-not-due", "It had reported 13 s before we asked.",
                key_went(10), host(reports=(14.25,))),
            row(". . . . .", OPENS, "It had reported 14 s before we asked.",
                key_went(10), host(reports=(15.25,))),
        ],
        "others_are_heard": [
            row("F . . . .", "nova-hears-nobody", "No live host reports.",
                others(reports=reporting(until=30))),
            row("F . . . .", "nova-hears-nobody", "No other host beats.", key_went(100, of=others)),
            row("F . . . .", "others-awaited", "None has reported since it was due.", OTHERS_NOT_HEARD_SINCE),
        ],
        "nova_has_been_readable": [
            row("F . . . .", "nova-just-back", "A read failed 14 s ago.", nova(failed=(14,))),
            row(". . . . .", OPENS, "A read failed 15 s ago.", nova(failed=(15,))),
        ],
        "reports_are_not_just_slow": [
            row("F . . . .", "reports-slow", "Reports are slow, and Nova has not called it down.",
                OTHERS_WERE_LATE, died(20)),
            row("F . . . .", "reports-slow", "Nova has just called it down.", OTHERS_WERE_LATE, died(70)),
            row(". . . . .", OPENS, "Nova has long called it down.", OTHERS_WERE_LATE),
        ],
        "nova_holds_it_down": [
            row(". . . A -", "in-service", "Someone has marked it up.", service_is(ENABLED)),
            row("- . . . -", OPENS, "Someone else has forced it down.", service_is(FORCED_DOWN)),
            row("- . . A -", "nova-unread", "The list was never read.", NOVA_NEVER_READ),
            row("- . . A -", "nova-unread", "The list is 9 s old.", NOVA_READ_9_S_AGO),
            row("- . . . -", OPENS, "It is 50 s old, and Nova has failed since.", NOVA_HAS_LONG_FAILED),
            row("- . . A -", "nova-unread", "That list is from before a gap.",
                NOVA_HAS_LONG_FAILED, leader(gap_ended=40)),
            row("- . . A -", "in-service", "That list has it up.", NOVA_HAS_LONG_FAILED, service_is(ENABLED)),
            row("- . . A -", "not-in-nova", "Its cell is down.", service_is(None)),
        ],
        "it_could_do_harm": [
            row(". . . A .", "in-service", "No guest is moving.", NOTHING_IS_MOVING),
            row(". . . A .", "in-service", "It holds the only stale request for a guest.",
                NOTHING_IS_MOVING, another_guest(GuestState.DONE, "compute3", left_with(HOST))),
            row(". . . . .", OPENS, "Another host holds one too.", NOTHING_IS_MOVING, OTHER_IS_FENCED,
                another_guest(GuestState.DONE, "compute3", left_with(HOST), left_with(OTHER))),
            row(". . . . .", OPENS, "It holds an owner's request for a guest that has left.",
                NOTHING_IS_MOVING, another_guest(GuestState.DONE, "compute3", left_with(HOST, request=""))),
        ],
        "it_has_only_just_come_on": [
            row("- - . A .", "in-service", "It was up before we looked, and has a guest.",
                UP_BEFORE_WE_LOOKED, called(GUESTS, {5: (WEB,)})),
            row("- . . A .", "in-service", "It came on 121 s ago, and has a guest.",
                host(beats={LONG_AGO: None, 121: "boot-2"}), called(GUESTS, {5: (WEB,)})),
            row("- . . . .", OPENS, "It came on 120 s ago.",
                host(beats={LONG_AGO: None, 120: "boot-2"}), called(GUESTS, {5: (WEB,)})),
            row("- . . A -", "in-service", "It has no agent, reported before we looked, and has a guest.",
                key_went(100), host(reports=reporting()), leader(gap_ended=50), called(GUESTS, {5: (WEB,)})),
            row("- . . . -", OPENS, "It has no agent, last reported before it was fenced, and has a guest.",
                key_went(100), host(reports=reporting(until=106)), called(GUESTS, {5: (WEB,)})),
            row("- - . . .", OPENS, "Its only guest is being rebuilt elsewhere.",
                UP_BEFORE_WE_LOOKED, called(GUESTS, {5: (BEING_REBUILT,)})),
            row("- - . A -", "guests-unread", "Its guests were never listed.", UP_BEFORE_WE_LOOKED),
            row("- - . A -", "guests-unread", "The list of its guests is 16 s old.",
                UP_BEFORE_WE_LOOKED, called(GUESTS, {16: ()})),
        ],
        "nova_shows_our_mark": [
            row(". . . - R", "mark-missing", "Someone has marked it up.", service_is(ENABLED)),
            row(". . . . R", "mark-missing", "Someone else has forced it down.", service_is(FORCED_DOWN)),
            row(". . . . R", "mark-missing", "The mark is another incident's.", service_is(MARKED_EARLIER)),
        ],
        "readmission_is_wanted": [
            row(". . . . R", "quarantined", "It is to be quarantined.", host(quarantine="it failed twice")),
            row(". . . . R", "readmit-needed", "Readmission is manual.", policy(readmit_mode=Readmit.MANUAL)),
            row(". - . . .", OPENS, "It is manual, and ordered.",
                policy(readmit_mode=Readmit.MANUAL), READMIT),
            row(". . . . R", "readmit-needed", "Its earlier settings are unknown.",
                host(service_before=None)),
        ],
        "nobody_is_working_on_it": [
            row(". . . . R", "readmit-needed", "It is to be kept off.", host(keep_off="it was found off")),
            row(". . . . R", "readmit-needed", "A person confirmed it off.", host(confirmed_by="alice")),
            row(". . . . R", "readmit-needed", "An operator had disabled it.", host(service_before=DISABLED)),
        ],
        "restarts_are_left": [
            row("- - - - R", "restarts-used", "This would be the 11th restart.", host(restarts=11)),
            row("- - - - .", OPENS, "This would be the 10th.", host(restarts=10)),
        ],
        "no_guest_runs_on_it": [
            row(". . . . R", "guest-runs", "A guest runs on it.",
                called(GUESTS, {5: (WEB,)}), called(RUNS, {3: True})),
            row(". . . . R", "guests-unread", "Its guests were never listed.", called(GUESTS, {})),
            row(". . . . R", "guests-unread", "The list of them is 16 s old.", called(GUESTS, {16: ()})),
            row(". . . . R", "hypervisor-unread", "The hypervisor never answered.",
                called(RUNS, {3: FAILED})),
            row(". . . . R", "hypervisor-unread", "Its answer is 16 s old.", called(RUNS, {16: False})),
            row("- . . . R", "hypervisor-unread", "Its answer is from before this boot.",
                came_on(2), called(GUESTS, {1: (WEB,)})),
            row("- . . . R", "guests-unread", "The list of its guests is from before this boot.", came_on(4)),
        ],
        "not_in_maintenance": [
            row("F . P A R", "maintenance", "It is in maintenance.", IN_MAINTENANCE),
            row("F . P A R", "maintenance", "Only its state says so.", host(state=HostState.MAINTENANCE)),
        ],
        "not_paused": [
            row("F O P A R", "paused", "Recovery is paused.", PAUSED),
            row("F O P A R", "paused", "The pause cannot be read.", PAUSE_UNREADABLE),
        ],
        "not_cancelled": [
            row("F O P A R", "cancelled", "Its incident is cancelled.", CANCELLED),
            row("F O P A R", "record-unreadable", "Its incident cannot be read.", INCIDENT_UNREADABLE),
        ],
        "brake_is_off": [
            row("F . P . R", "braked", "The brake is on.", scene(records=(Brake(state=BrakeState.ENGAGED),))),
            row(". . . . .", OPENS, "It was released.", scene(records=(Brake(state=BrakeState.RELEASED),))),
            row("F . P . R", "braked", "The brake cannot be read.", scene(unreadable=("brake",))),
            row("F . P . R", "braked", "A bug stops the count of failed hosts.", leader(bug_in="brake")),
        ],
        "aggregates_are_known": [
            row("F . . . .", "aggregates-unread", "They were never read.", called(AGGREGATES, {5: FAILED})),
            row("F . . . .", "aggregates-unread", "They are 31 s old.", called(AGGREGATES, {31: ()})),
            row(". . . . .", OPENS, "They are 30 s old.", called(AGGREGATES, {30: ()})),
            row("F . . . .", "aggregates-unread", "They are from before its key went.",
                key_went(10), called(AGGREGATES, {11: ()})),
        ],
    },
)
