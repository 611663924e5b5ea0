"""What comes out of an open gate: the very call, and the records that must not change before it is sent."""

import pytest

from hacontroller.core.calls.writes import (
    Block,
    ConfirmResize,
    Delete,
    Evacuate,
    HardReboot,
    MarkDown,
    PowerOff,
    PowerOn,
    ResetState,
    SetService,
    Start,
    Stop,
    Unblock,
)
from hacontroller.core.model.facts import Landing, ServiceSettings
from hacontroller.core.model.policy import Storage
from hacontroller.core.model.states import HostState
from hacontroller.core.safety.cut_off import CutOffProof, prove_fenced
from hacontroller.core.safety.evacuation import may_evacuate
from hacontroller.core.safety.off_proof import OffProof, prove_off
from hacontroller.core.safety.start import How, Purpose, may_start
from tests.safety.cast import (
    ADDRESSES,
    CUT_OFF,
    DISABLED,
    FENCED,
    FORCED_DOWN,
    GUEST,
    HOST,
    MARKED,
    OTHER,
    OTHER_IS_CUT_OFF,
    OTHER_IS_FENCED,
    WITH_CEPH,
    WITH_GUEST,
    blocklisted,
    ceph_lists,
    service_is,
    subject,
    traced,
)
from tests.safety.scene import ENABLED, device_of, evacuation, host, policy, world_of
from tests.safety.tables import TABLES

OWN, INCIDENT, GUESTS = "hosts/compute1", "incidents/incident-1", "evacuations/incident-1/web-1"
RESTART = "restarts/compute1/web-1"


def verdict(name, letter, *changes):
    table = next(table for table in TABLES if table.name == name)
    column = table.columns[letter]
    scene = column.scene.but(*changes)
    return table.ask(world_of(scene), scene, column.caller)


@pytest.mark.parametrize(
    ("gate", "letter", "call", "relies_on"),
    [
        ("CUT_POWER", "A", PowerOff(HOST, device_of(HOST)), {OWN, INCIDENT, "pause", "brake"}),
        ("CUT_POWER", "S", PowerOff(HOST, device_of(HOST)), {OWN, "pause", "brake"}),
        ("CUT_POWER", "C", PowerOff(HOST, device_of(HOST)), {OWN, INCIDENT, "pause", "brake"}),
        ("BLOCK", "F", Block(HOST, ADDRESSES), {OWN, "pause", "brake"}),
        ("BLOCK", "R", Block(HOST, ADDRESSES), {OWN, INCIDENT, "pause"}),
        ("UNBLOCK", "B", Unblock(HOST, ADDRESSES), {OWN, INCIDENT, "pause"}),
        ("POWER_ON", "B", PowerOn(HOST, device_of(HOST)), {OWN, INCIDENT, "pause"}),
        ("EVACUATE", "V", Evacuate(GUEST, Landing.AS_IT_WAS), {OWN, INCIDENT, "pause"}),
        ("EVACUATE", "C", Evacuate(GUEST, Landing.DISK_CHECKED), {OWN, INCIDENT, "pause"}),
        ("START", "C", HardReboot(GUEST), {OWN, RESTART, "pause", "crash-brake"}),
        ("START", "I", HardReboot(GUEST), {OWN, GUESTS, "pause"}),
        ("START", "L", Start(GUEST), {OWN, GUESTS, "pause"}),
        ("START", "R", ResetState(GUEST, to_active=True), {OWN, GUESTS, "pause"}),
        ("START", "P", ResetState(GUEST, to_active=False), {OWN, GUESTS, INCIDENT, "pause"}),
        ("CONFIRM_RESIZE", "I", ConfirmResize(GUEST), {OWN, GUESTS, "pause"}),
        ("CONFIRM_RESIZE", "P", ConfirmResize(GUEST), {OWN, GUESTS, INCIDENT, "pause"}),
        ("DELETE", "D", Delete(GUEST), {OWN, INCIDENT, "pause"}),
        ("TIDY", "T", Stop(GUEST), {"pause"}),
    ],
)
def test_permit_holds_the_call_and_lapses_with_any_record_that_the_gate_read(gate, letter, call, relies_on):
    permitted = verdict(gate, letter)
    assert permitted.call == call
    assert set(permitted.relies_on) >= relies_on


def test_blocklisting_covers_the_addresses_of_an_earlier_entry_as_well_as_those_named_since():
    permitted = verdict("BLOCK", "F", blocklisted(addresses=("192.0.2.9",)))
    assert permitted.call == Block(HOST, ("192.0.2.1", "192.0.2.9", "2001:db8::1"))


def test_agent_cannot_have_another_entry_lifted_by_naming_its_address():
    assert verdict("UNBLOCK", "B", host(addresses=("192.0.2.9",))).call == Unblock(HOST, ADDRESSES)


@pytest.mark.parametrize(
    ("scene", "kind"),
    [
        (CUT_OFF, CutOffProof),
        (FENCED, OffProof),
        (FENCED.but(WITH_CEPH, blocklisted(), ceph_lists(ADDRESSES)), OffProof),
    ],
    ids=["cut off", "off", "off, and blocklisted to free its locks"],
)
def test_fenced_host_has_the_weaker_proof_only_if_the_blocklist_stands_in_for_a_power_off(scene, kind):
    assert type(prove_fenced(world_of(scene), HOST)) is kind


def test_host_that_ceph_turns_away_has_no_proof_until_it_is_on_record_as_fenced():
    assert prove_fenced(world_of(CUT_OFF.but(host(state=HostState.FENCING))), HOST).code == "not-fenced"


@pytest.mark.parametrize("letter", "MC")
def test_host_is_marked_down_in_the_name_of_its_incident(letter):
    permitted = verdict("MARK_DOWN", letter)
    assert type(permitted.call) is MarkDown
    assert (permitted.call.service.host, permitted.call.reason) == (HOST, MARKED.disabled_reason)
    assert set(permitted.relies_on) >= {OWN, INCIDENT, "pause"}


@pytest.mark.parametrize(
    ("letter", "changes", "settings"),
    [
        ("B", (), ENABLED),
        ("B", host(service_before=DISABLED), DISABLED),
        ("B", service_is(FORCED_DOWN), ServiceSettings(False, True, FORCED_DOWN.disabled_reason)),
        ("S", (), ENABLED),
    ],
    ids=["our mark", "disabled before our mark", "disabled since our mark", "a spare"],
)
def test_enabling_a_host_undoes_no_operators_own_change(letter, changes, settings):
    permitted = verdict("ENABLE", letter, changes)
    assert type(permitted.call) is SetService
    assert (permitted.call.service.host, permitted.call.settings) == (HOST, settings)
    assert set(permitted.relies_on) >= {OWN, "pause"}


@pytest.mark.parametrize(
    ("storage", "landing"), [(Storage.SHARED, Landing.DISK_CHECKED), (Storage.REBUILD, Landing.AS_IT_WAS)]
)
def test_destination_must_see_an_ephemeral_disk_unless_the_operator_gave_it_up(storage, landing):
    assert verdict("EVACUATE", "E", policy(ephemeral_storage=storage)).call.landing is landing


def test_proof_names_the_level_that_reads_off_and_none_if_it_rests_on_a_word():
    levels = {letter: verdict("PROVE_OFF", letter).level for letter in "DFUCOPHW"}
    assert levels == dict.fromkeys("DFUCO", "bmc") | dict.fromkeys("PHW", "")


@pytest.mark.parametrize("how", [How.START, How.HARD_REBOOT, How.RESET_TO_ACTIVE])
def test_no_start_is_put_in_the_queue_of_a_fenced_host(how):
    scene = FENCED.but(WITH_GUEST)
    with pytest.raises(ValueError, match="only be reset to error"):
        may_start(world_of(scene), traced(scene), Purpose.PREPARE, how)


@pytest.mark.parametrize("change", [OTHER_IS_FENCED, OTHER_IS_CUT_OFF], ids=["off", "cut off"])
def test_proof_for_another_host_moves_no_guest(change):
    scene = FENCED.but(WITH_GUEST, change)
    world = world_of(scene)
    with pytest.raises(ValueError, match="is not about"):
        may_evacuate(world, prove_fenced(world, OTHER), traced(scene))


def test_proof_for_a_later_incident_moves_no_guest_of_an_earlier_one():
    scene = FENCED.but(WITH_GUEST, evacuation(incident="incident-0"))
    world = world_of(scene)
    with pytest.raises(ValueError, match="is not about"):
        may_evacuate(world, prove_off(world, subject(world, scene)), traced(scene))
