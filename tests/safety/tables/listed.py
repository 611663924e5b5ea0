from dataclasses import replace

from hacontroller.core.calls.call import CLOUD
from hacontroller.core.calls.reads import ListEvacuatedOrResized, ReadContents
from hacontroller.core.calls.writes import MarkDown
from hacontroller.core.model.claims import CrashKind
from hacontroller.core.model.evacuation import Attempt
from hacontroller.core.model.facts import Contents
from hacontroller.core.model.host import Fencing
from hacontroller.core.model.restart import Restart
from hacontroller.core.model.states import GuestState
from hacontroller.core.safety import listed
from tests.safety.cast import (
    FENCED,
    GUEST,
    HOST,
    ONLY_CUT_OFF,
    OTHER,
    SERVICE,
    WEB,
    WITH_GUEST,
    died,
    left_with,
)
from tests.safety.scene import NOVA_CLOCK_ERROR, ago, called, evacuation, host, leader, scene
from tests.safety.table import BEFORE_THE_RULES, OPENS, Column, Table, row

CONTENTS, EVER = ReadContents(HOST, SERVICE), ListEvacuatedOrResized(CLOUD)
CRASHED = Restart(host=HOST, guest=GUEST, crash="1", kind=next(iter(CrashKind)), noticed_at=ago(120))
UNREAD = "guest-unread"
AT_REST = replace(WEB, updated_at=ago(3600) + NOVA_CLOCK_ERROR)


def contents(read=1, **changes):
    def change(before):
        [earlier] = before.calls[CONTENTS.key][1].values()
        return before.but(called(CONTENTS, {read: replace(earlier, **changes)}))

    return change


def shown(**state):
    return contents(guests={GUEST: replace(AT_REST, **state)})


def updated(when):
    def change(before):
        [earlier] = before.calls[CONTENTS.key][1].values()
        guest = replace(earlier.guests[GUEST], updated_at=ago(when) + NOVA_CLOCK_ERROR)
        return before.but(contents(guests={GUEST: guest}))

    return change


STOPPED = shown(vm_state="stopped")
LISTED = FENCED.but(
    WITH_GUEST,
    called(CONTENTS, {1: Contents({GUEST: AT_REST}, {GUEST: {"VCPU": 1}}, frozenset())}),
    called(EVER, {91: frozenset()}),
)

# fmt: off
LISTS_SUFFICE = Table(
    "LISTS_SUFFICE",
    listed.LISTS_SUFFICE,
    lambda world, scene, _: listed.trace_by_lists(world, scene.evacuation),
    {
        # The gate has one caller. The guest is Running, or Stopped.
        "R": Column(None, LISTED),
        "S": Column(None, LISTED.but(evacuation(wants_running=False), STOPPED)),
    },
    {
        BEFORE_THE_RULES: [
            row("R S", UNREAD, "The lists are 4 s old.", contents(read=4)),
            row(". .", OPENS, "They are 3 s old.", contents(read=3)),
            row("R S", UNREAD, "They are older than its record.", evacuation(since=ago(1))),
            row("R S", UNREAD, "Our mark is newer.", called(MarkDown(HOST, SERVICE, ""), {1: None})),
            row("R S", UNREAD, "The guest is not in them.", contents(guests={})),
            row("R S", UNREAD, "All evacuations were listed while the host may have been on.",
                called(EVER, {94: frozenset()})),
            row("R S", UNREAD, "The host was only cut off then, and read off 30 s ago.",
                died(40), host(fencing=Fencing(ago(30)))),
            row("R S", UNREAD, "They were listed before a gap.", leader(gap_ended=20)),
        ],
        "its_record_is_new": [
            row("R S", UNREAD, "We have sent it.", evacuation(attempt=Attempt(ago(70), (HOST,), True))),
            row("R S", UNREAD, "We know of a request.", evacuation(known=("req-0",))),
            row("R S", UNREAD, "A request was left with a host.", evacuation(abandoned=(left_with(OTHER),))),
            row("R S", UNREAD, "It is held.", evacuation(state=GuestState.HELD)),
            row("R S", UNREAD, "Its host is only cut off.", ONLY_CUT_OFF),
        ],
        "was_never_evacuated_or_resized": [
            row("R S", UNREAD, "It was once evacuated or resized.", called(EVER, {91: frozenset({GUEST})})),
            row("R S", UNREAD, "Someone has just asked.", contents(evacuated=frozenset({GUEST}))),
            row(". .", OPENS, "Only others have been.",
                called(EVER, {91: frozenset({"db-1"})}), contents(evacuated=frozenset({"db-1"}))),
        ],
        "was_here_when_listed": [
            row("R S", UNREAD, "It has changed since the list of evacuated guests, so it may have come late.",
                updated(60)),
            row(". .", OPENS, "That was before the list.", updated(95)),
        ],
        "is_at_rest": [
            row("R S", UNREAD, "It is in ERROR.", shown(vm_state="error")),
            row("R -", UNREAD, "It has a task.", shown(task_state="powering-off")),
            row("- S", UNREAD, "It is being deleted.", shown(vm_state="stopped", task_state="deleting")),
            row("R .", UNREAD, "It is stopped.", STOPPED),
            row(". S", UNREAD, "It is active.", shown()),
        ],
        "wanted_state_is_beyond_doubt": [
            row("R S", UNREAD, "Nova may have stopped it.", evacuation(may_have_run=True)),
            row("R S", UNREAD, "It had crashed.", scene(restart=CRASHED)),
        ],
        "holds_its_place": [
            row("R S", UNREAD, "It has no allocation on its host.", contents(allocations={})),
        ],
        "its_disks_are_known": [
            row("R -", UNREAD, "Its root may be a volume.", shown(root_is_in_doubt=True)),
            row("- S", UNREAD, "It is stopped, and the same holds.",
                shown(vm_state="stopped", root_is_in_doubt=True)),
        ],
    },
)
