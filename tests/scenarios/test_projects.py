"""Owners set their guests' priorities and groups, and so must not be able to delay another project."""

import pytest

from hacontroller.core.model.facts import ServerGroup
from hacontroller.core.model.policy import Readmit
from tests.scenarios.scenes import disabled_hosts, go_off, guest_becomes, quick_cloud
from tests.scenarios.stage import evacuation, recover, runs_on, wait


def boot_for(sim, project, count=1, priority=0):
    guests = sim.boot("compute1", count)
    for guest in guests:
        guest.project_id, guest.metadata = project, {"instanceha:restart_priority": str(priority)}
    return guests


def keep_apart(sim, guests):
    sim.nova.groups = (ServerGroup("apart", "soft-anti-affinity", frozenset(guest.id for guest in guests)),)


def sent_at(guest):
    return guest.requests[0].sent_at


def slow_spawns(sim, seconds):
    for machine in sim.machines.values():
        machine.spawn_seconds = seconds


def beside_failing_guests(count, project="others", **policy):
    """Returns for how long a plain guest is down beside a group of top priority that cannot start."""
    sim = quick_cloud(guests=0, readmit_mode=Readmit.MANUAL, **policy)
    failing = boot_for(sim, "greedy", count, priority=1000)
    for guest in failing:
        guest.fails_spawn = True
    keep_apart(sim, failing)
    [plain] = boot_for(sim, project)
    died_at = sim.timeline.now
    go_off(sim)
    wait(sim, lambda: runs_on(sim, plain.id))
    return sim, sim.timeline.now - died_at


@pytest.mark.parametrize("count", [5, 10])
def test_a_group_of_top_priority_whose_rebuilds_fail_delays_no_other_project_and_disables_no_host(count):
    _, alone = beside_failing_guests(0)
    sim, beside = beside_failing_guests(count)
    assert beside - alone < 2
    assert not sim.run_until(lambda: disabled_hosts(sim) != ["compute1"], seconds=300)
    assert all(guest.requests for guest in sim.nova.guests.values())


@pytest.mark.parametrize("policy", [{"project": "greedy"}, {"priority_projects": ("greedy",)}], ids=str)
def test_a_guest_that_has_failed_once_holds_back_no_guest_that_it_outranks(policy):
    sim, _ = beside_failing_guests(3, **policy)
    assert len(sim.nova.guests["guest-1"].requests) <= 2
    assert evacuation(sim)["state"] != "failed"


def test_a_guest_that_waits_for_capacity_holds_back_no_guest_that_it_outranks():
    sim = quick_cloud(guests=0, hosts=2, readmit_mode=Readmit.MANUAL)
    [first], [second] = boot_for(sim, "shop", priority=900), boot_for(sim, "shop")
    [rival] = sim.boot("compute2")
    sim.nova.groups = (ServerGroup("apart", "anti-affinity", frozenset({first.id, rival.id})),)
    go_off(sim)
    guest_becomes(sim, "done", second.id, seconds=30)
    assert evacuation(sim, first.id)["code"] == "no-valid-host"


@pytest.mark.parametrize(
    ("listed", "holds_back"), [((), False), (("shop",), False), (("bank",), True), (("*",), True)], ids=str
)
def test_a_priority_counts_across_projects_only_where_the_operator_lists_its_project(listed, holds_back):
    sim = quick_cloud(guests=0, priority_projects=listed)
    slow_spawns(sim, 20)
    [shop], [bank_plain], [bank_first] = (
        boot_for(sim, "shop"),
        boot_for(sim, "bank"),
        boot_for(sim, "bank", priority=900),
    )
    go_off(sim)
    recover(sim)
    assert sent_at(bank_plain) - sent_at(bank_first) > 20
    assert (sent_at(shop) - sent_at(bank_first) > 20) == holds_back


def test_projects_take_scarce_slots_by_turns():
    sim = quick_cloud(guests=0, max_in_flight=2)
    boot_for(sim, "large", 8, priority=1000)
    [small] = boot_for(sim, "small")
    go_off(sim)
    recover(sim)
    assert small in sorted(sim.nova.guests.values(), key=sent_at)[:2]


@pytest.mark.parametrize("code", ["outranked", "no-slot", "group-moving"])
def test_a_guest_that_waits_for_its_turn_says_why(code):
    sim = quick_cloud(guests=0, max_in_flight=1 if code == "no-slot" else 64)
    slow_spawns(sim, 40)
    guests = boot_for(sim, "shop", priority=900 * (code == "outranked")) + boot_for(sim, "shop")
    keep_apart(sim, guests if code == "group-moving" else [])
    go_off(sim)
    guest_becomes(sim, "rebuilding")
    sim.run(10)
    waiting = evacuation(sim, "guest-2")
    assert (waiting["state"], waiting["code"], waiting["alert"]) == ("pending", code, False)
    recover(sim)
