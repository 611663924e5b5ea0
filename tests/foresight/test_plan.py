"""`plan` and `audit` on the simulator, held against what the controller then does there."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from hacontroller.cli import foresight_layout as layout
from hacontroller.cli import foresight_summaries as summaries
from hacontroller.cli.looking import look
from hacontroller.cli.page import as_text
from hacontroller.core.model.facts import Image, ServerGroup
from hacontroller.core.model.policy import Storage
from hacontroller.errors import UserError
from hacontroller.foresight.forecast import Forecaster
from hacontroller.sim.api import SimCloud
from hacontroller.sim.etcd import SimStore
from hacontroller.sim.fencer import SimFencer
from hacontroller.sim.machines import Trouble
from hacontroller.sim.timeline import EPOCH
from tests.scenarios.scenes import add_aggregate, go_off, hang, others, quick_cloud, unwatched_cloud, watch
from tests.scenarios.stage import evacuation, runs_on, wait

ENDS_AS = {"moves": "done", "waits": "waiting", "skipped": "skipped", "never": "failed", "held": "held"}
PRIORITY, STORAGE = "instanceha:restart_priority", "hacontroller:ephemeral_storage"


def outlook(sim, hosts):
    sim.run(2)  # for the agents to beat
    command = SimpleNamespace(sim=sim, spend=lambda _: None, wall=lambda: EPOCH + sim.timeline.now)
    store = SimStore(sim.etcd)
    heartbeats = SimpleNamespace(read=store.roster)
    return look(sim.policy, command, store, heartbeats, SimCloud(command), SimFencer(command), hosts)


def plan(sim, *hosts):
    return summaries.plan(Forecaster(outlook(sim, hosts or ["compute1"])))


def audit(sim):
    return summaries.audit(Forecaster(outlook(sim, None)))


def outcomes(planned):
    return [(row["name"], row["outcome"]) for row in planned["guests"]]


def comes_true(sim, planned):
    """The hosts stay away, so that a guest that was left behind is not started in place."""
    for row in planned["hosts"]:
        sim.machines[row["name"]].suffer(Trouble.WILL_NOT_BOOT)
        go_off(sim, row["name"])
    foretold = {row["id"]: ENDS_AS[row["outcome"]] for row in planned["guests"]}
    wait(sim, lambda: {guest: evacuation(sim, guest)["state"] for guest in foretold} == foretold)
    for row in planned["guests"]:
        assert bool(runs_on(sim, row["id"])) == (row["outcome"] == "moves" and row["wanted"] == "running")


def leave_capacity(sim, *places):
    for machine, capacity in zip(others(sim), [*places, 0, 0, 0, 0], strict=False):
        machine.capacity = capacity


def test_each_awkward_guest_ends_as_the_plan_said():
    sim = unwatched_cloud(guests=6)
    _, opted_out, unborn, tied, also_tied, tpm = sim.nova.guests.values()
    opted_out.metadata["evacuable"] = "no"
    unborn.launched = False
    sim.nova.groups = (ServerGroup("together", "affinity", frozenset({tied.id, also_tied.id})),)
    tpm.flavor_specs["hw:tpm_version"], tpm.refusal = "2.0", (409, "not supported for vTPM-enabled instance")
    sim.boot("compute1", vm_state="stopped")
    sim.boot("compute1", vm_state="paused")
    planned = plan(watch(sim))
    assert planned["guest_counts"] == {"moves": 3, "skipped": 1, "never": 4}
    assert [row["wanted"] for row in planned["guests"][:3]] == ["running", "stopped", "stopped"]
    comes_true(sim, planned)


def test_with_too_little_room_the_guests_go_and_wait_in_the_planned_order_across_two_hosts():
    sim = unwatched_cloud(guests=2, hosts=6)
    sim.boot("compute6", 2)
    for guest, priority in zip(sim.nova.guests.values(), ("1", "7", "9", "0"), strict=True):
        guest.metadata[PRIORITY] = priority
    sim.nova.guests["guest-3"].metadata["instanceha:restart_group"] = "shop"
    sim.nova.guests["guest-4"].metadata["instanceha:restart_group"] = "shop"
    leave_capacity(sim, 3, 0, 0, 0, 2)
    planned = plan(watch(sim), "compute1", "COMPUTE6.example")
    assert [(row["name"], row["turn"], row["outcome"], row["may_swap"]) for row in planned["guests"]] == [
        ("vm-3", 1, "moves", False),
        ("vm-4", 1, "moves", False),
        ("vm-2", 2, "moves", False),
        ("vm-1", 3, "waits", False),
    ]
    comes_true(sim, planned)
    sent = [sim.nova.guests[row["id"]].requests[0].sent_at for row in planned["guests"][:3]]
    assert sent[2] > max(sent[:2])


def test_plan_admits_that_among_equals_it_cannot_tell_who_waits():
    sim = unwatched_cloud(guests=2)
    leave_capacity(sim, 1)
    planned = plan(sim)
    assert [(row["outcome"], row["may_swap"]) for row in planned["guests"]] == [
        ("moves", True),
        ("waits", True),
    ]
    assert "cannot be predicted" in as_text(layout.plan(planned))


def test_capacity_beside_a_member_of_its_anti_affinity_group_is_no_room():
    sim = unwatched_cloud(guests=1)
    sim.boot("compute2")
    sim.nova.groups = (ServerGroup("apart", "anti-affinity", frozenset(sim.nova.guests)),)
    leave_capacity(sim, 5)
    planned = plan(watch(sim))
    assert "anti-affinity" in planned["guests"][0]["reason"]
    comes_true(sim, planned)


def test_a_spare_counts_as_room_and_any_other_disabled_host_does_not():
    sim = unwatched_cloud(guests=2)
    sim.nova.guests["guest-1"].metadata[PRIORITY] = "1"
    leave_capacity(sim, 1, 5)
    for name, reason in (("compute2", "spare"), ("compute3", "new disks")):
        sim.nova.services[name].disabled, sim.nova.services[name].disabled_reason = True, reason
    planned = plan(watch(sim))
    assert outcomes(planned) == [("vm-1", "moves"), ("vm-2", "waits")]
    comes_true(sim, planned)


def test_with_local_disks_only_the_guest_on_a_volume_moves():
    sim = unwatched_cloud(guests=1, ephemeral_storage=Storage.LOCAL)
    sim.boot("compute1", volume=True)
    planned = plan(watch(sim))
    assert outcomes(planned) == [("vm-2", "moves"), ("vm-1", "skipped")]
    comes_true(sim, planned)


def test_a_guest_that_may_lack_a_disk_is_known_to_stay_before_its_host_fails():
    sim = unwatched_cloud(guests=1)
    [doubtful] = sim.boot("compute1")
    doubtful.lacks_a_disk, doubtful.resized_from = True, "compute2"
    planned = plan(watch(sim))
    assert outcomes(planned) == [("vm-1", "moves"), ("vm-2", "skipped")]
    comes_true(sim, planned)


def test_an_image_can_exclude_a_guest_or_give_it_a_vtpm():
    sim = unwatched_cloud(exclude_images=("amphora*",))
    sim.images["image"] = Image("amphora-x64", {}, frozenset())
    assert outcomes(plan(sim)) == [("vm-1", "skipped")]
    sim.images["image"] = Image("windows", {"hw_tpm_version": "2.0"}, frozenset())
    assert outcomes(plan(sim)) == [("vm-1", "never")]


@pytest.mark.parametrize(("dead", "holds"), [(2, False), (3, True)])
def test_the_storm_brake_holds_just_when_the_plan_said(dead, holds):
    sim = quick_cloud()
    names = list(sim.machines)[:dead]
    assert bool(plan(sim, *names)["brake"]) is holds
    hang(sim, *names)
    sim.run(40)
    assert sim.machines["compute1"].boots == (1 if holds else 2)


def test_guests_of_a_host_with_no_agent_or_no_device_are_held():
    sim = unwatched_cloud()
    without_devices = summaries.plan(Forecaster(replace(outlook(sim, ["compute1"]), levels={})))
    assert outcomes(without_devices) == [("vm-1", "held")]
    assert "no fence device" in without_devices["hosts"][0]["obstacle"]
    sim.machines["compute1"].suffer(Trouble.AGENT_DEAD)
    sim.run(10)
    assert outcomes(plan(sim)) == [("vm-1", "held")]
    assert "no agent" in plan(sim)["guests"][0]["reason"]


def test_plan_says_when_no_controller_would_act():
    sim = unwatched_cloud()
    assert "no controller is running" in plan(sim)["notices"][0]
    assert plan(watch(sim))["notices"] == []
    sim.operator.pause()
    assert "paused" in plan(sim)["notices"][0]


def test_an_unknown_host_is_refused():
    with pytest.raises(UserError, match='no compute host "compute9"'):
        plan(unwatched_cloud(), "compute9")


def test_audit_of_a_sound_cloud_finds_nothing():
    found = audit(unwatched_cloud(guests=3))
    assert (found["not_coming_back"], found["losing_disks"], found["other_storage"]) == ([], [], [])
    assert (found["guest_count"], found["room_to_lose_any_host"]) == (3, True)


def test_audit_weighs_each_host_alone_and_names_the_one_that_cannot_be_lost():
    sim = unwatched_cloud(guests=3)
    sim.boot("compute2", 2)
    sim.machines["compute1"].capacity = 3
    leave_capacity(sim, 2, 2)
    found = audit(sim)
    assert [host["without_room"] for host in found["hosts"]] == [1, 0, 0, 0, 0]
    assert [(row["source"], row["outcome"]) for row in found["not_coming_back"]] == [("compute1", "waits")]
    assert "Not enough capacity if compute1 dies: 1 of its 3 would wait." in as_text(layout.audit(found))


def test_a_host_that_would_not_be_fenced_still_needs_room():
    sim = unwatched_cloud()
    leave_capacity(sim)
    found = summaries.audit(Forecaster(replace(outlook(sim, None), levels={})))
    assert [row["outcome"] for row in found["not_coming_back"]] == ["held"]
    assert not found["room_to_lose_any_host"]


def test_audit_names_the_guests_that_could_land_on_other_storage_or_lose_their_disks():
    sim = unwatched_cloud(guests=1)
    sim.boot("compute1", volume=True)
    sim.boot("compute5")
    add_aggregate(sim, ["compute1", "compute2"], {STORAGE: "shared"})
    add_aggregate(sim, ["compute3", "compute4"], {STORAGE: "shared"})
    add_aggregate(sim, ["compute5"], {STORAGE: "rebuild"})
    add_aggregate(sim, ["compute1"], {"rack": "1"})
    found = audit(sim)
    [exposure] = found["other_storage"]
    assert [guest["name"] for guest in exposure["guests"]] == ["vm-1"]
    assert exposure["destinations"] == ["compute3", "compute4", "compute5"]
    assert [row["name"] for row in found["losing_disks"]] == ["vm-3"]
