"""A verdict that cannot fail proves nothing. These need no lab."""

import pytest

from tests.lab.rig.api import Guest, Ledger
from tests.lab.rig.records import Event
from tests.lab.rig.verdict import allocation_faults, binding_faults, faults, open_migrations


def log(*lines):
    return [Event(*line.split()) for line in lines]


def web(status="ACTIVE", host="b", task=None):
    return [Guest("web", "web", status, task, host)]


@pytest.mark.parametrize("ending", ["power-off a", "guest-stop a web", "guest-destroy a web"])
def test_guest_that_starts_after_its_first_copy_ended_is_no_fault(ending):
    assert faults(log("guest-start a web", ending, "guest-start b web"), web()) == []


@pytest.mark.parametrize("no_ending", ["crash a", "power-off c", "guest-stop a db", "guest-stop b web"])
def test_guest_that_ran_twice_is_a_fault_even_after_the_first_copy_ends(no_ending):
    events = log("guest-start a web", no_ending, "guest-start b web", "power-off a")
    assert faults(events, web()) == ["web ran on a and b at once"]


def test_guest_that_its_returning_host_starts_again_ran_twice():
    events = log("guest-start a web", "power-off a", "guest-start b web", "power-on a", "guest-start a web")
    assert faults(events, web()) == ["web ran on a and b at once", "web is ACTIVE on b but runs on a and b"]


def test_guest_rebuilt_without_its_disk_is_a_fault():
    events = log("disk-lost b web", "guest-start b web")
    assert faults(events, web()) == ["web lost its disk on the way to b"]


def test_guest_left_on_a_dead_host_is_a_fault():
    events = log("guest-start a web", "power-off a")
    assert faults(events, web(host="a")) == ["web is ACTIVE on a but runs on no host"]


def test_stopped_guest_that_runs_nowhere_is_no_fault():
    assert faults(log("guest-start b web", "guest-stop b web"), web("SHUTOFF")) == []


@pytest.mark.parametrize(
    ("guests", "fault"),
    [
        (web("ERROR"), "web is in ERROR"),
        (web("REBUILD", task="rebuilding"), "web is in REBUILD"),
        (web(task="powering-off"), "web is ACTIVE with the task powering-off unfinished"),
        (web(host="a"), "web is ACTIVE on a but runs on b"),
        (web("SHUTOFF"), "web is SHUTOFF but runs on b"),
        ([], "web is unknown to Nova but runs on b"),
    ],
)
def test_guest_that_is_stuck_or_not_as_nova_says_is_a_fault(guests, fault):
    assert faults(log("guest-start b web"), guests) == [fault]


def test_host_that_was_ever_overfilled_is_a_fault():
    assert faults(log("overfilled b web", "guest-start b web"), web()) == ["web put b over its capacity"]


@pytest.mark.parametrize(
    ("on_a", "on_b", "found"),
    [
        ({}, {"web": 1}, []),
        ({"web": 1}, {"web": 1}, ["web has a leaked allocation on a"]),
        ({}, {}, ["web has no allocation on b"]),
        ({}, {"web": 2}, ["web holds 2 vCPUs on b, not 1"]),
        ({}, {"web": 1, "db": 2}, ["db has a leaked allocation on b", "b has 3 of 2 vCPUs allocated"]),
    ],
)
def test_each_guest_holds_its_share_on_its_own_host_and_nothing_else_is_held(on_a, on_b, found):
    assert allocation_faults(web(), [Ledger("a", 2, on_a), Ledger("b", 2, on_b)]) == found


def test_evacuation_that_is_done_is_open_until_its_source_completes_it():
    row = {"instance_uuid": "web", "migration_type": "evacuation", "source_compute": "a"}
    rows = [row | {"status": status} for status in ("done", "completed", "error")]
    assert open_migrations(rows) == ["web has its evacuation from a done"]


@pytest.mark.parametrize(
    ("port_host", "volume_hosts", "found"),
    [
        ("b", ["b"], []),
        ("a", [], ["web is on b, but its port is ovs on a"]),
        ("b", ["a", "b"], ["web is on b, but has a volume attached to a"]),
    ],
)
def test_guests_port_and_volumes_are_bound_to_its_own_host(port_host, volume_hosts, found):
    port = {"binding:host_id": port_host, "binding:vif_type": "ovs"}
    assert binding_faults(web(), {"web": port}, {"web": volume_hosts}) == found
