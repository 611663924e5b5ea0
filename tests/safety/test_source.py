"""No code goes round a gate. Each check is run on the source, and on snippets that it must object to."""

import ast
import inspect
from collections import defaultdict
from functools import cache, partial

import pytest

from hacontroller.core.calls import ports, writes
from tests.safety import source_checks as checks

GATES = {
    "core/safety/power_off.py may_cut_power": ("PowerOff", "Permitted"),
    "core/safety/power_on.py may_power_on": ("PowerOn", "Permitted"),
    "core/safety/blocklist.py may_block": ("Block", "Permitted"),
    "core/safety/blocklist.py may_unblock": ("Unblock", "Permitted"),
    "core/safety/enable.py may_enable": ("SetService", "Permitted"),
    "core/safety/evacuation.py may_mark_down": ("MarkDown", "Permitted"),
    "core/safety/evacuation.py may_evacuate": ("Evacuate", "Permitted"),
    "core/safety/start.py may_start": ("Start", "HardReboot", "ResetState", "ConfirmResize", "Permitted"),
    "core/safety/start.py may_delete": ("Delete", "Permitted"),
    "core/safety/start.py may_tidy": ("Permitted",),
    "core/safety/off_proof.py prove_off": ("OffProof",),
    "core/safety/cut_off.py prove_cut_off": ("CutOffProof",),
    "core/safety/ended.py prove_ended": ("Ended",),
}
PORT_METHOD_OF = {
    "PowerOff": "power_off",
    "PowerOn": "power_on",
    "Block": "block",
    "Unblock": "unblock",
    "SetService": "set_service",
    "MarkDown": "mark_down",
    "Evacuate": "evacuate",
    "Start": "set_running",
    "HardReboot": "hard_reboot",
    "ResetState": "reset_state",
    "ConfirmResize": "confirm_resize",
    "Delete": "delete",
    "Stop": "set_running",
    "SetAllocation": "set_allocation",
    "Exclude": "set_excluded",
    "Disable": "disable",
    "Recall": "recall",
}
HANDLE_RECORDS = ("core/", "cli/", "daemon/", "pacemaker/")
IMPLEMENT_THE_PORTS = ("adapters/", "dryrun/", "sim/")

# These two are found rather than listed, so that a new call or method cannot be left out.
DANGEROUS = {
    name for name, kind in inspect.getmembers(writes, inspect.isclass) if writes.Dangerous in kind.__mro__[1:]
}
WRITING_METHODS = {
    name
    for port in (ports.Cloud, ports.Fencer, ports.Broker, ports.Ceph)
    for name, method in vars(port).items()
    if inspect.isfunction(method) and "last_check" in inspect.signature(method).parameters
}

constructions = partial(
    checks.constructions, classes={*DANGEROUS, "Permitted", "OffProof", "CutOffProof", "Ended"}
)
new_kinds_of_write = partial(checks.constructions, classes={"Write", "Dangerous", "Harmless"})
port_writes = partial(checks.uses, attributes=WRITING_METHODS)
performs = partial(checks.uses, attributes={"perform"})
weaker_proofs = partial(checks.references, names={"prove_cut_off", "prove_fenced"})
raw_observations = partial(checks.uses, attributes={"_seen"})


@cache
def sources():
    files = checks.PACKAGE.rglob("*.py")
    return {file.relative_to(checks.PACKAGE).as_posix(): ast.parse(file.read_text()) for file in files}


def found_by(check, within="", outside=()):
    """By file and function."""
    chosen = [path for path in sources() if path.startswith(within) and not path.startswith(outside)]
    assert chosen
    found = defaultdict(set)
    for path in chosen:
        for what, where in check(sources()[path]):
            found[f"{path} {where}"].add(what)
    return dict(found)


def test_each_dangerous_call_permit_and_proof_is_made_in_its_gate_and_nowhere_else():
    assert found_by(constructions) == {gate: set(made) for gate, made in GATES.items()}
    assert {name: sum(name in made for made in GATES.values()) for name in DANGEROUS} == dict.fromkeys(
        DANGEROUS, 1
    )


def test_cut_off_is_taken_for_a_proof_only_of_the_host_that_guests_are_to_leave():
    assert found_by(weaker_proofs) == {
        "core/safety/cut_off.py prove_fenced": {"prove_cut_off"},
        "core/hosts/cut_off.py conclude": {"prove_cut_off"},
        "core/hosts/cut_off.py await_the_verdict": {"prove_cut_off"},
        "core/hosts/incidents.py _mark_down": {"prove_fenced"},
        "core/guests/dispatch.py Clearance.of": {"prove_fenced"},
        "core/safety/start.py its_host_may_be_evacuated": {"prove_fenced"},
    }


def test_every_kind_of_write_is_declared_in_one_file():
    assert found_by(new_kinds_of_write, outside="core/calls/writes.py") == {}


def test_no_permit_or_proof_is_altered_after_its_gate():
    assert found_by(checks.altered_verdicts) == {}


def test_each_port_method_that_changes_something_is_used_only_by_its_own_call():
    assert found_by(port_writes, outside=IMPLEMENT_THE_PORTS) == {
        f"core/calls/writes.py {call}.perform": {method} for call, method in PORT_METHOD_OF.items()
    }


def test_calls_are_performed_only_where_a_permit_is_checked():
    assert set(found_by(performs)) == {
        "daemon/leadership.py Leadership._act",
        "pacemaker/actions.py Site._switch",
    }


def test_no_record_is_changed_out_of_the_type_checkers_sight():
    assert found_by(checks.untyped_changes, within=(*HANDLE_RECORDS, "journal/", "foresight/")) == {}


def test_no_code_branches_on_the_wording_of_a_reason():
    assert found_by(checks.branches_on_wording, within=HANDLE_RECORDS) == {}


def test_no_decision_reads_an_observation_without_its_age():
    assert found_by(raw_observations, outside="core/evidence/evidence.py") == {}


@pytest.mark.parametrize(
    ("check", "snippet"),
    [
        *((constructions, f"step = {name}(host.name)") for name in sorted(DANGEROUS)),
        (constructions, "def fence(host): yield Step(call=Permitted(call, ()))"),
        (constructions, "may_mark_down(world, off_proof.OffProof(host, ''))"),
        (constructions, "may_evacuate(world, cut_off.CutOffProof(host), traced)"),
        (weaker_proofs, "proof = cut_off.prove_fenced(world, migration.destination)"),
        (weaker_proofs, "proofs = map(partial(prove_cut_off, world), holders)"),
        (weaker_proofs, "from hacontroller.core.safety.cut_off import prove_fenced as prove_still_off"),
        (constructions, "retries.settled(world, evacuation, Ended(()))"),
        (constructions, "from hacontroller.core.calls.writes import PowerOff as Cut"),
        (constructions, "kind = Start if running else Stop"),
        (constructions, "cut = partial(PowerOff, host.name)"),
        (constructions, "class QuickPowerOff(PowerOff): pass"),
        (new_kinds_of_write, "class Rebuild(Harmless[None]): pass"),
        (checks.altered_verdicts, "replace(proof, host=other)"),
        (checks.altered_verdicts, "replace(verdict.call, subject=other.name)"),
        (checks.altered_verdicts, "dataclasses.replace(cut, relies_on=())"),
        (port_writes, "self._fencer.power_off(entry, lambda: None)"),
        (port_writes, "remote.ceph.block(host.storage.addresses, lambda: None)"),
        (port_writes, "ceph_of(remote).unblock(addresses, check)"),
        (port_writes, "session.cloud.disable(service, reason, check)"),
        (port_writes, "send = partial(ports.cloud.evacuate, guest.id)"),
        (port_writes, "getattr(cloud, 'hard_reboot')(guest.id, check)"),
        (port_writes, "from hacontroller.core.orders import host_verbs\nsession.cloud.evacuate(guest.id)"),
        (performs, "verdict.call.perform(ports, lambda: None)"),
        (checks.untyped_changes, "def amend(record, **changes: Any): pass"),
        (checks.untyped_changes, "def amend(record, **fields: 'typing.Any'): pass"),
        (checks.untyped_changes, "amend = lambda record, **changes: None"),
        (checks.untyped_changes, "replace(host, **{name: value})"),
        (checks.branches_on_wording, "if 'paused' in host.reason: pass"),
        (checks.branches_on_wording, "if wait.message.startswith(NO_ROOM): pass"),
        (checks.branches_on_wording, "held = record.reason == 'Recovery is paused.'"),
        (checks.branches_on_wording, "held = record.reason != f'{name} is not fenced.'"),
        (checks.branches_on_wording, "held = record.reason == NOVA_UNREAD.message"),
        (checks.branches_on_wording, "held = record.reason in (PAUSED, CANCELLED)"),
        (checks.branches_on_wording, "held = 'brake' in row['reason'].casefold()"),
        (checks.branches_on_wording, "held = re.search('brake', row.get('reason'))"),
        (checks.branches_on_wording, "text = event.reason\nheld = text[:6] == 'Paused'"),
        (checks.branches_on_wording, "match wait.message:\n    case 'Paused.': pass"),
        (raw_observations, "world.evidence._seen.calls.answers[key]"),
        (raw_observations, "getattr(evidence, '_seen')"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_check_objects_to_a_way_round(check, snippet):
    assert list(check(ast.parse(snippet)))


def test_dangerous_call_in_a_helper_of_its_gate_is_not_taken_for_the_gates_own():
    snippet = "def may_cut_power():\n    def quickly():\n        return PowerOff('compute1', 'bmc')"
    assert list(constructions(ast.parse(snippet))) == [("PowerOff", "may_cut_power.quickly")]
