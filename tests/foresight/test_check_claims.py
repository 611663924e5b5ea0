"""What `check` says of the agents' claims, and of Cinder's backends."""

from dataclasses import replace

import pytest

from hacontroller.adapters.ceph.rights import Addresses
from hacontroller.cli.checkup_claims import of_addresses, of_backends, of_beating_hosts, of_watches
from hacontroller.core.model.claims import Checks, Claims
from hacontroller.core.model.facts import Roster
from hacontroller.core.model.policy import Policy, Storage
from tests.unit.openstack_loopback import COMPUTE1

POLICY = Policy(Storage.SHARED)


def assert_says(findings, *expected):
    """Each expectation is a level, a subject, and some words."""
    findings = list(findings)
    assert [(each.level.value, each.subject) for each in findings] == [each[:2] for each in expected]
    for finding, (level, _, words) in zip(findings, expected, strict=True):
        assert words in f"{finding.what} {finding.remedy}"
        assert bool(finding.remedy) == (level != "ok")


def test_only_the_claims_of_a_beating_hosts_present_boot_count():
    claims = Claims("boot", ("192.0.2.1",))
    made = dict.fromkeys(("compute1.example", "rebooted", "dead"), claims)
    roster = Roster({"compute1.example": "boot", "rebooted": "next", "older": "boot"}, {}, made)
    assert of_beating_hosts(roster, [COMPUTE1]) == {"compute1": claims}
    without_nova = {"compute1.example": claims, "rebooted": Claims("next"), "older": Claims("boot")}
    assert of_beating_hosts(roster, None) == without_nova


def test_with_every_setting_off_only_an_agents_trouble_is_shown():
    claims = {"quiet": Claims("boot"), "troubled": Claims("boot", trouble="no libvirt\x1b[2J")}
    assert_says(of_watches(claims, POLICY), ("warning", "troubled", r"no libvirt\x1b[2J"))


def test_with_restarts_on_a_host_that_watches_no_guests_is_named():
    claims = {"watching": Claims("boot", watches_guests=True), "blind": Claims("boot")}
    assert_says(
        of_watches(claims, replace(POLICY, restart_crashed=True)), ("warning", "blind", "libvirt_uri")
    )


def test_with_lost_storage_set_a_host_needs_two_passing_checks_of_each_storage():
    checks = {"ceph": Checks(passing=2), "nfs": Checks(passing=1, failing=1)}
    claims = {"none": Claims("boot"), "some": Claims("boot", checks=checks)}
    assert_says(
        of_watches(claims, replace(POLICY, lost_storage_seconds=60)),
        ("warning", "none", "checks no storage"),
        ("ok", "some", "ceph"),
        ("warning", "some", "fewer than two checks of nfs"),
    )


def test_each_flaw_of_an_address_is_named():
    numbers = {"sound": [1], "none": [], "twin1": [2, 3], "twin2": [3], "us": [4], "cut": [5], "osd": [6]}
    claims = {host: Claims("boot", tuple(f"192.0.2.{n}" for n in own)) for host, own in numbers.items()}
    assert_says(
        of_addresses(claims, Addresses(listed={"192.0.2.5"}, own={"192.0.2.4"}, of_osds={"192.0.2.6"})),
        ("ok", "sound", "192.0.2.1"),
        ("fault", "none", "no storage address"),
        ("fault", "twin1", "192.0.2.3 is reported by more than one host"),
        ("fault", "twin2", "192.0.2.3 is reported by more than one host"),
        ("fault", "us", "this machine's"),
        ("fault", "cut", "blocklist now"),
        ("warning", "osd", "also runs OSDs"),
    )
    assert [finding.subject for finding in of_addresses(claims, None)] == ["none", "twin1", "twin2"]


@pytest.mark.parametrize(
    ("backends", "level", "words"),
    [
        (None, "fault", "lists no Cinder"),
        ((), "warning", "cannot be checked"),
        (("", ""), "fault", "hides the backends"),
        (("c@lvm#lvm",), "warning", "Cinder has c@lvm#lvm"),
        (("c@lvm#lvm", "c@rbd#rbd"), "ok", "matches c@rbd#rbd"),
    ],
)
def test_cinders_backends_are_held_against_the_patterns(backends, level, words):
    assert_says(of_backends(backends, ["*@rbd#*"]), (level, "backends", words))


def test_a_cloud_with_no_cinder_and_no_patterns_is_sound():
    assert list(of_backends(None, ())) == []
