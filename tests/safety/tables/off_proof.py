from dataclasses import replace

from hacontroller.core.calls.reads import Survey
from hacontroller.core.calls.writes import PowerOff
from hacontroller.core.model.facts import Power, PowerReading
from hacontroller.core.model.host import Fencing, Signal, Verb
from hacontroller.core.model.states import HostState
from hacontroller.core.safety import off_proof
from hacontroller.core.safety.off_proof import Basis
from tests.safety.cast import (
    ANSWER,
    DUMP,
    FAILED,
    FENCED,
    FORCED_DOWN,
    HOST,
    MARKED,
    MUTE,
    NAMESAKE,
    NO_ANSWER,
    NO_PROBES,
    NOVA_FAILS,
    NOVA_NEVER_READ,
    NOVA_READ_9_S_AGO,
    OFF,
    ON,
    ONLY_CUT_OFF,
    OTHERS_NOT_HEARD_SINCE,
    OTHERS_WERE_LATE,
    POWER,
    PROBE,
    REPORTED_12_S_AGO,
    SILENT,
    died,
    key_went,
    ordered,
    relisted,
    service_is,
    subject,
)
from tests.safety.scene import (
    ENABLED,
    LONG_AGO,
    NOVA_CLOCK_ERROR,
    ago,
    called,
    device_of,
    host,
    leader,
    nova,
    others,
    policy,
    reporting,
)
from tests.safety.table import OPENS, Column, Table, never_alone, never_objects, row

UNPROVEN = host(proven_levels=())
READS_OFF = called(POWER, {4: OFF, 1: OFF})
IS_MUTE = called(POWER, {4: MUTE})
POWER_OFF = PowerOff(HOST, device_of(HOST))
FAILED_ITS_CHECK = called(Survey(HOST, device_of(HOST)), {150: (MUTE,)})
WE_CUT_IT = host(state=HostState.FENCING), called(POWER_OFF, {22: OFF})
OUTLET_ON, OUTLET_OFF = PowerReading(Power.ON, "outlet"), PowerReading(Power.OFF, "outlet")
REPORTED_UNTIL_60 = host(reports=reporting(until=60)), OTHERS_WERE_LATE
MARKED_JUST_NOW = service_is(MARKED, since=5)

CONFIRMED = host(
    confirmed_by="alice", off_level="", confirmed_at_by_nova=FENCED.host.record.fencing.at + NOVA_CLOCK_ERROR
)
OLD_ORDER = leader(gap_ended=50), host(taken_at=ago(60))

# fmt: off
PROVE_OFF = Table(
    "PROVE_OFF",
    off_proof.PROVE_OFF,
    lambda world, scene, _: off_proof.prove_off(world, subject(world, scene)),
    {
        # A proven Device, and one on which the host is Fenced already.
        "D": Column(Basis.DEVICE, SILENT.but(READS_OFF)),
        "F": Column(Basis.DEVICE, FENCED.but(UNPROVEN)),
        # An Unproven device, and the same after we Cut the power or on an Order.
        "U": Column(Basis.UNPROVEN, SILENT.but(UNPROVEN, READS_OFF)),
        "C": Column(Basis.COMMANDED, SILENT.but(UNPROVEN, WE_CUT_IT, READS_OFF)),
        "O": Column(Basis.COMMANDED, SILENT.but(UNPROVEN, ordered(Verb.EVACUATE), READS_OFF)),
        # The word of Pacemaker, that of a Human, and a Word on record.
        "P": Column(Basis.PACEMAKER,
                    SILENT.but(host(levels=()), ordered(Verb.EVACUATE, from_pacemaker=True), IS_MUTE)),
        "H": Column(Basis.PERSON, SILENT.but(ordered(Verb.CONFIRM_FENCED), IS_MUTE)),
        "W": Column(Basis.WORD_ON_RECORD, FENCED.but(CONFIRMED, IS_MUTE)),
    },
    {
        "has_a_device": [
            row("D F U C O . . .", "no-device", "It is not in the devices file.", host(levels=None)),
            row("D F U C O . . .", "no-device", "Its entry fits another host too.", NAMESAKE),
        ],
        "device_is_its_own": [
            row("D F U C O . . .", "wrong-device", "A level read off while the host was alive.",
                host(wrong_levels=("outlet",))),
        ],
        "device_does_not_say_on": [
            row("D F U C O - H W", "shows-life", "It reads on.", called(POWER, {6: OFF, 4: OFF, 1: ON})),
            row("D F U C O - H W", "shows-life", "It read on, and then fell mute.",
                called(POWER, {20: ON, 1: MUTE})),
            row("- - - - - - . .", OPENS, "It read on before the word was given.",
                called(POWER, {95: ON, 1: MUTE})),
            row("- F - - - - - W", "shows-life", "The outlet that cut it off is on.",
                host(off_level="outlet"), called(POWER, {1: OUTLET_ON})),
            never_alone("D", "A reading of on ends the run of off."),
            never_objects("U C", "They rest on a run of off, which takes back the last on."),
            never_objects("P", "The host has no level that could say on."),
        ],
        "device_says_off_steadily": [
            row("D F U C O - - -", "power-unread", "It was never read.", called(POWER, {})),
            row("D F U C O - . .", "power-unread", "Off is 16 s old.", called(POWER, {19: OFF, 16: OFF})),
            row(". . . . . - . .", OPENS, "Off is 15 s old.", called(POWER, {18: OFF, 15: OFF})),
            row("D F U C O - - -", "power-unread", "Off is from before a gap.",
                called(POWER, {6: OFF, 4: OFF}), leader(gap_ended=3)),
            row("D - U C - - - -", "power-unread", "Off is from before its key went.", key_went(0.5)),
            row("- - - - O - - -", "power-unread", "Off is from before the order.", host(taken_at=ago(0.5))),
            row("D F U C O . . .", "device-silent", "The device is mute.", IS_MUTE),
            row("D F U C O - . .", "device-silent", "Only the outlet answers.",
                called(POWER, {1: OUTLET_ON})),
            row("D F U . O - . .", "off-unconfirmed", "Off was read once.", called(POWER, {1: OFF})),
            row("- - - C - - - -", "off-unconfirmed", "Only our power-off has read it back.",
                called(POWER, {}), called(POWER_OFF, {1: OFF})),
            row("- - - C - - - -", "off-unconfirmed", "The agent sent no command, since it already said off.",
                called(POWER, {1: OFF}), called(POWER_OFF, {9: replace(OFF, unswitched=True)})),
            row("D F U . O - . .", "off-unconfirmed", "Off was read twice in 1.25 s.",
                called(POWER, {2.5: OFF, 1: OFF})),
            row(". . . . . - . .", OPENS, "Off was read twice in 1.5 s.", called(POWER, {2.75: OFF, 1: OFF})),
            row("D F U . O - . .", "off-unconfirmed", "Two readings lie 35 s apart.",
                called(POWER, {36: OFF, 1: OFF})),
            row("D F U C O - . .", "off-unconfirmed", "Two levels each read off once.",
                called(POWER, {4: OUTLET_OFF, 1: OFF})),
            row("D F U C O - . .", "off-unconfirmed", "It said on, and then off for 9 s.",
                called(POWER, {12: ON, 10: OFF, 1: OFF})),
            row("D F U . O - . .", "off-unconfirmed", "It was mute, and then said off for 9 s.",
                called(POWER, {12: MUTE, 10: OFF, 1: OFF})),
            row("D - U - - - - -", "off-unconfirmed", "It was mute just before the heartbeat ended.",
                died(20), called(POWER, {25: MUTE, 4: OFF, 1: OFF})),
            row(". - - - - - - -", OPENS, "It said on just before the heartbeat ended.",
                died(20), called(POWER, {25: ON, 4: OFF, 1: OFF})),
            row("D F U . O - . .", "off-unconfirmed", "It was mute between two readings.",
                called(POWER, {13: OFF, 6: MUTE, 1: OFF})),
            row(". . . . . - . .", OPENS, "It said on, and then off for 11 s.",
                called(POWER, {14: ON, 12: OFF, 1: OFF})),
            row("D F U . O - . .", "off-unconfirmed", "It failed its last check, and has said off for 9 s.",
                FAILED_ITS_CHECK, called(POWER, {10: OFF, 1: OFF})),
            row(". . . . . - . .", OPENS, "It failed its last check, and has said off for 11 s.",
                FAILED_ITS_CHECK, called(POWER, {12: OFF, 1: OFF})),
            row("D F U . O - . .", "off-unconfirmed", "We never saw it beat, and it has said off for 9 s.",
                leader(gap_ended=80), called(POWER, {10: OFF, 1: OFF})),
            row(". . . . . - . .", OPENS, "We never saw it beat, and it has said off for 11 s.",
                leader(gap_ended=80), called(POWER, {12: OFF, 1: OFF})),
            row("- - - - - - H -", "power-unread", "No leader has taken the word yet.",
                host(taken_at=None), called(POWER, {})),
            row("- - - - - P - -", "device-silent", "Pacemaker vouches for a host that has a device.",
                host(levels=("bmc",))),
            row("- - - - - P - -", "device-silent", "The order is an operator's.",
                host(from_pacemaker=False)),
            row("D F U C O - - -", "device-silent", "It is only cut off from Ceph.", ONLY_CUT_OFF),
            row("- - - - - P - -", "device-silent", "The order is the leader's own, for lost storage.",
                ordered(Verb.EVACUATE, for_storage=True)),
        ],
        "device_was_asked": [
            row("- - - - - P H W", "asking-device", "The device was never asked.", called(POWER, {})),
            row("- - - - - P H W", "asking-device", "It was asked 61 s ago.", called(POWER, {61: MUTE})),
            row("- - - - - . . .", OPENS, "It was asked 60 s ago.", called(POWER, {60: MUTE})),
            row("- - - - - P H -", "asking-device", "It was asked before the order.", host(taken_at=ago(3))),
            row("- - - - - P H W", "asking-device", "The probes were never tried.", called(PROBE, {})),
            row("- - - - - P H W", "asking-device", "They were tried 61 s ago.",
                called(PROBE, {61: NO_ANSWER})),
        ],
        "heartbeat_has_ended": [
            row("D F U C O P H W", "still-beats", "Its agent beats.", host(beats={LONG_AGO: "boot-1"})),
            never_alone("U C P H W", "A host that beats has not been silent for long."),
        ],
        "probes_were_run": [
            row("D F U C O - - -", "probes-unread", "They were never run.", called(PROBE, {})),
            row("D F U C O P . .", "probes-unread", "They are 16 s old.", called(PROBE, {16: NO_ANSWER})),
            row(". . . . . . . .", OPENS, "They are 15 s old.", called(PROBE, {15: NO_ANSWER})),
            row("D F U C O P . .", "probes-unread", "The last try failed.",
                called(PROBE, {4: NO_ANSWER, 2: FAILED})),
            row(". . . . . . . .", OPENS, "It had none 70 s ago.", called(PROBE, {70: NO_PROBES})),
            row("D F U C O P . .", "probes-unread", "It had none 50 s ago, but may announce a dump.",
                called(PROBE, {50: NO_PROBES}), policy(kdump_wait_seconds=30)),
        ],
        "no_probe_answers": [
            row("D F U C O P H W", "probe-answers", "A probe answers.", called(PROBE, {2: ANSWER})),
            row("- - - - - - H W", "probe-answers", "A probe answered 80 s ago, and none has run since.",
                called(PROBE, {80: ANSWER, 2: FAILED})),
            row("- - U - - - - -", "probe-answers", "A probe answers, and Nova's list was never read.",
                called(PROBE, {2: ANSWER}), NOVA_NEVER_READ),
            never_alone("U", "probes_have_stayed_silent asks for more."),
        ],
        "nova_lists_it": [
            row("D F U C O P H W", "nova-unread", "The list was never read.", NOVA_NEVER_READ),
            row("D F U C O P H W", "nova-unread", "The list is 9 s old.", NOVA_READ_9_S_AGO),
            row(". . . . . . . .", OPENS, "The list is 8 s old.", nova(last_read=8)),
            row("D F U C O P H W", "nova-unread", "The last read failed.", NOVA_FAILS),
            row("D F U C O - - -", "nova-unread", "The list is from before its key went.",
                key_went(5), nova(last_read=6), policy(silence_seconds=10)),
            row("D F U C O P H W", "not-in-nova", "Its cell is down.", service_is(None)),
        ],
        "reports_have_stopped": [
            row("D F U C O P H W", "still-reports", "It reports to Nova.", host(reports=reporting())),
            row(". . . . . . . .", OPENS, "It reported until 20 s ago.", host(reports=reporting(until=20))),
            row("D F U C O P H W", "report-not-due", "It reported until 60 s ago, and reports are slow.",
                REPORTED_UNTIL_60),
            row("D F U C O P H W", "report-not-due", "The same, where Nova calls a host down after 15 s.",
                REPORTED_UNTIL_60, nova(service_down_time=15)),
            row("D - U C O P H -", "report-not-due", "A signal was lost earlier, and a report is recent.",
                REPORTED_12_S_AGO, host(lost=Signal.HEARTBEAT)),
        ],
        "silence_is_long": [
            row(". . U C O P H W", "no-heartbeat", "It has been silent for 14 s.", key_went(9)),
            row(". . . . . . . .", OPENS, "It has been silent for 15 s.", key_went(10)),
            row("- . - - - P H W", "no-heartbeat", "We have watched for 14 s.", leader(gap_ended=14)),
            row(". . U C O - - -", "no-heartbeat", "The same, and it has read off for 11 s.",
                leader(gap_ended=14), called(POWER, {12: OFF, 1: OFF})),
        ],
        "report_is_overdue": [
            row(". - U C O P H -", "report-not-due", "It reported 12 s ago.", REPORTED_12_S_AGO),
        ],
        "a_report_would_have_shown": [
            row("- . - - - - - .", OPENS, "Our mark has just moved its report time.", MARKED_JUST_NOW),
            row("- . - - - - - W", "report-not-due", "The same, and we have only just begun to watch.",
                MARKED_JUST_NOW, leader(gap_ended=15), nova(last_read=3)),
            row("- . - - - - - W", "report-not-due", "Someone else's mark has just moved it.",
                service_is(FORCED_DOWN, since=5)),
        ],
        "order_is_about_this_absence": [
            row("- - - - - P H -", "order-lapsed", "The order is older than our view and its last report.",
                OLD_ORDER, host(taken_at_by_nova=ago(190) + NOVA_CLOCK_ERROR)),
            row("- - - - - . . -", OPENS, "Its last report came within a minute of that order.",
                OLD_ORDER, host(taken_at_by_nova=ago(150) + NOVA_CLOCK_ERROR)),
            row("- - - - - P H -", "order-lapsed", "It lacks Nova's time, and its giver's clock is behind.",
                OLD_ORDER, host(taken_at_by_nova=None)),
        ],
        "word_is_about_this_absence": [
            row("- . - - - - - W", "mark-missing", "The word is older than our view, and our mark is gone.",
                leader(gap_ended=50), service_is(ENABLED)),
            row("- . - - - - - .", OPENS, "It is as old, and nothing has touched the service since.",
                leader(gap_ended=50), host(service={LONG_AGO: ENABLED})),
            row("- . - - - - - .", OPENS, "It is as old, and Nova shows our mark.", leader(gap_ended=50)),
            row("- . - - - - - .", OPENS, "We took the word ourselves, and have not marked the host yet.",
                service_is(ENABLED)),
            row("- . - - - - - W", "mark-missing", "It bears our mark, but reported long after the word.",
                leader(gap_ended=50), host(confirmed_at_by_nova=ago(160) + NOVA_CLOCK_ERROR)),
            row("- . - - - - - W", "mark-missing", "The same, and an earlier release took the word.",
                leader(gap_ended=50), host(fencing=Fencing(ago(160)), confirmed_at_by_nova=None)),
            row("- . - - - - - .", OPENS, "That release took it just before our mark.",
                leader(gap_ended=50), host(confirmed_at_by_nova=None)),
            row("- . - - - - - .", OPENS, "Only the last leader's clock, which was behind, makes it seem so.",
                leader(gap_ended=50),
                host(fencing=Fencing(ago(160)), confirmed_at_by_nova=ago(90) + NOVA_CLOCK_ERROR)),
            row("- . - - - - - W", "mark-missing", "That clock was ahead, so the word seems to be ours.",
                leader(gap_ended=50),
                host(confirmed_at=ago(40), confirmed_at_by_nova=ago(160) + NOVA_CLOCK_ERROR)),
        ],
        "was_not_shut_down": [
            row(". . U . . . . .", "shut-down", "It was shut down cleanly, and may be booting.",
                host(stopped_cleanly=True)),
            row("- - U - - - - -", "shut-down", "The leader's own order for lost storage waives nothing.",
                host(stopped_cleanly=True), ordered(Verb.EVACUATE, for_storage=True)),
        ],
        "both_signals_count": [
            row(". . U . . . . .", "agent-lost", "Its agent died earlier, and its probes never answered.",
                host(lost=Signal.HEARTBEAT, probes_proven=False)),
            row(". . U . . . . .", "nova-compute-lost", "nova-compute died earlier, and it has no probes.",
                host(lost=Signal.NOVA), called(PROBE, {2: NO_PROBES})),
            row(". . . . . . . .", OPENS, "Proven probes stand in for a signal.", host(lost=Signal.NOVA)),
        ],
        "probes_have_stayed_silent": [
            row(". . U . . . . .", "probe-answers", "One round of them was lost.",
                called(PROBE, {6: ANSWER, 2: NO_ANSWER})),
        ],
        "no_dump_is_running": [
            row(". . U . . . . .", "dumping", "It is writing a dump.", called(PROBE, {2: DUMP})),
            row(". . U . . . . .", "dump-awaited", "It may yet announce one.",
                policy(kdump_wait_seconds=120)),
        ],
        "others_are_heard": [
            row(". . U . . . . .", "nova-hears-nobody", "No live host reports.",
                others(reports=reporting(until=30))),
            row(". . U . . . . .", "others-awaited", "None has reported since it was due.",
                OTHERS_NOT_HEARD_SINCE),
            row(". . U . . . . .", "others-awaited", "A read failed 14 s ago.", nova(failed=(14,))),
            row(". . . . . . . .", OPENS, "A read failed 20 s ago.", nova(failed=(20,))),
        ],
        "its_cell_has_settled": [
            row(". . U . . . . .", "others-awaited", "Its cell came back 40 s ago.", relisted(40)),
        ],
        "reports_are_seen_in_time": [
            row(". . U . . . . .", "cell-hangs", "A cell hangs, and its probes never answered.",
                nova(delayed=True), died(130), host(probes_proven=False)),
        ],
        "reports_were_read_since": [
            row("- - - - - P H -", "report-not-due", "A cell hangs, and the list is older than the word.",
                nova(delayed=True, last_read=7), host(taken_at=ago(6))),
            row("- - - - - . . -", OPENS, "It is newer.",
                nova(delayed=True, last_read=5), host(taken_at=ago(6))),
        ],
        "reports_are_not_just_slow": [
            row(". . U . . . . .", "reports-slow", "Reports are slow, and Nova has just called it down.",
                OTHERS_WERE_LATE, died(70)),
            row(". . . . . . . .", OPENS, "Nova has long called it down.", OTHERS_WERE_LATE),
        ],
    },
)
