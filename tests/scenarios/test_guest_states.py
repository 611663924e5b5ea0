"""Guests that are not simply running. Nova's refusals are in its own words, as docs/nova.md has them."""

import pytest

from hacontroller.core.model.facts import Migration, ServerGroup
from hacontroller.core.model.policy import Readmit
from hacontroller.errors import Refused
from hacontroller.sim.api import SimCloud
from hacontroller.sim.machines import Trouble
from tests.scenarios.scenes import (
    alert,
    come_back,
    disabled_hosts,
    go_off,
    guest_becomes,
    host_becomes,
    incident,
    leftovers,
    others,
    quick_cloud,
    reset,
    stays_off,
    told,
    unwatched_cloud,
    watch,
)
from tests.scenarios.stage import calls, evacuation, recover, runs_on, wait

NEVER_MOVES = {
    "vTPM": (400, "Operation 'evacuate' not supported for vTPM-enabled instance (guest-1)."),
    "shares": (409, "Feature not supported with instances that have shares."),
    "accelerators": (400, "Feature not supported with Ports that have accelerators."),
}


def cloud_with(vm_state="active", volume=False, **policy):
    sim = quick_cloud(guests=0, settle_seconds=10, **policy)
    return sim, sim.boot("compute1", 1, vm_state, volume)[0]


@pytest.mark.parametrize("vm_state", ["stopped", "paused", "suspended", "rescued", "error"])
def test_a_guest_that_was_not_running_is_moved_and_ends_stopped(vm_state):
    sim, guest = cloud_with(vm_state, max_attempts=1)
    go_off(sim)
    recover(sim)
    assert (guest.host, guest.vm_state, len(guest.requests)) == ("compute2", "stopped", 1)


def test_a_guest_awaiting_its_resize_is_moved_if_its_current_host_dies_and_that_is_reported():
    sim, guest = cloud_with("resized")
    sim.referee.should_run[guest.id] = True
    go_off(sim)
    recover(sim)
    assert (runs_on(sim), guest.is_being_confirmed) == (["compute2"], True)
    assert "resize" in told(evacuation(sim))


def test_a_guest_awaiting_its_resize_is_left_alone_if_its_former_host_dies():
    sim = quick_cloud(guests=0, settle_seconds=10)
    (guest,) = sim.boot("compute2")
    guest.vm_state = "resized"
    go_off(sim)
    host_becomes(sim, "fenced")
    come_back(sim)
    assert (calls(sim), guest.vm_state, runs_on(sim)) == ([0], "resized", ["compute2"])


def test_a_guest_that_never_launched_is_reported_and_neither_retried_nor_started():
    sim, guest = cloud_with("error")
    guest.launched, guest.refusal = False, (409, "Instance guest-1 is in an invalid state for 'evacuate'")
    go_off(sim)
    guest_becomes(sim, "failed")
    come_back(sim)
    assert alert(evacuation(sim)) == "never-launched"
    assert (calls(sim), guest.vm_state, runs_on(sim)) == ([0], "error", [])


@pytest.mark.parametrize("vm_state", ["shelved", "soft-delete"])
def test_a_shelved_or_soft_deleted_guest_is_untouched_also_when_its_host_returns(vm_state):
    sim, guest = cloud_with(vm_state)
    go_off(sim)
    assert guest_becomes(sim, "skipped")["code"] == "shelved"
    come_back(sim)
    assert (calls(sim), guest.vm_state, runs_on(sim)) == ([0], vm_state, [])
    assert incident(sim)["state"] == "done"


def test_a_delete_that_waits_for_the_dead_host_is_repeated_and_the_guest_never_moves():
    sim, guest = cloud_with()
    go_off(sim)
    sim.nova.delete(guest)
    assert not guest.is_deleted
    assert alert(guest_becomes(sim, "skipped")) == ""
    assert (guest.is_deleted, sim.machines["compute1"].powered, calls(sim)) == (True, False, [0])
    come_back(sim)


def test_a_guest_that_is_deleted_while_it_moves_is_a_normal_end():
    sim, guest = cloud_with()
    go_off(sim)
    wait(sim, lambda: guest.requests)
    sim.nova.delete(guest)
    wait(sim, lambda: incident(sim)["state"] == "done")
    assert evacuation(sim)["code"] == "deleted"
    assert calls(sim) == [1]


@pytest.mark.parametrize("start", [False, True], ids=["stop", "start"])
def test_a_switch_pressed_on_the_dead_host_is_obeyed_once_also_after_that_host_returns(start):
    sim, guest = cloud_with("stopped" if start else "active")
    go_off(sim)
    sim.nova.set_running(guest.id, start)
    sim.referee.should_run[guest.id] = start
    recover(sim)
    come_back(sim)
    assert (guest.host, leftovers(sim)) == ("compute2", [])


def migrating(status):
    sim, guest = cloud_with()
    guest.task_state, guest.migration = "migrating", Migration(status, "compute5")
    go_off(sim)
    return sim, guest


def test_a_guest_in_a_live_migration_is_held_until_it_turns_up_on_the_destination():
    sim, guest = migrating("running")
    sim.machines["compute5"].running.add(guest.id)
    sim.run(120)
    assert alert(guest_becomes(sim, "held")) == "migrating"
    guest.host, guest.task_state, guest.allocated_on = "compute5", None, {"compute5"}
    recover(sim)
    assert (calls(sim), runs_on(sim)) == ([0], ["compute5"])


def test_a_guest_in_a_live_migration_goes_once_that_destination_is_fenced_too():
    sim, _ = migrating("running")
    guest_becomes(sim, "held")
    go_off(sim, "compute5")
    recover(sim)
    assert calls(sim) == [1]


def test_a_guest_whose_live_migration_had_not_begun_is_moved():
    sim, _ = migrating("queued")
    recover(sim)
    assert calls(sim) == [1]


def test_members_of_an_anti_affinity_group_lose_their_hosts_together_and_end_apart():
    sim = quick_cloud(guests=0, hosts=4)
    pair = [*sim.boot("compute1"), *sim.boot("compute2")]
    sim.machines["compute3"].capacity = 100  # by far the emptiest, so that it would draw both
    sim.nova.groups = (ServerGroup("apart", "anti-affinity", frozenset(sim.nova.guests)),)
    go_off(sim, "compute1", "compute2")
    recover(sim)
    assert ({guest.host for guest in pair}, calls(sim)) == ({"compute3", "compute4"}, [1, 1])


@pytest.mark.parametrize("members", [1, 2])
def test_guests_tied_by_hard_affinity_are_reported_and_start_again_on_their_own_host(members):
    sim = quick_cloud(guests=members, settle_seconds=10)
    sim.nova.groups = (ServerGroup("together", "affinity", frozenset(sim.nova.guests)),)
    go_off(sim)
    assert alert(guest_becomes(sim, "failed")) == "hard-affinity"
    come_back(sim)
    assert (calls(sim), leftovers(sim)) == ([0] * members, [])


@pytest.mark.parametrize("cause", NEVER_MOVES)
def test_a_guest_that_nova_can_never_move_is_reported_and_starts_again_on_its_own_host(cause):
    sim, guest = cloud_with()
    guest.refusal = NEVER_MOVES[cause]
    go_off(sim)
    assert alert(guest_becomes(sim, "failed")) == "cannot-move"
    assert cause in evacuation(sim)["reason"]
    come_back(sim)
    assert (calls(sim), runs_on(sim), leftovers(sim)) == ([1], ["compute1"], [])
    assert (alert(evacuation(sim)), alert(incident(sim))) == ("", "")


def test_a_suspended_guest_that_can_never_move_is_not_reset():
    sim, guest = cloud_with("suspended")
    guest.refusal = NEVER_MOVES["vTPM"]
    go_off(sim)
    guest_becomes(sim, "failed")
    come_back(sim)
    assert guest.vm_state == "suspended"


@pytest.mark.parametrize("error", ["KeyManagerError", "ManagedObjectNotFoundError"])
def test_a_volume_whose_key_we_may_not_read_is_final_and_blames_no_host(error):
    sim, _ = cloud_with(volume=True, readmit_mode=Readmit.MANUAL)
    for machine in others(sim):
        machine.spawn_error = error
        machine.suffer(Trouble.FAILS_SPAWN)
    go_off(sim)
    sim.run(150)
    assert (evacuation(sim)["state"], calls(sim), disabled_hosts(sim)) == ("failed", [1], ["compute1"])
    assert alert(evacuation(sim)) == "no-key"


def test_guests_whose_state_cannot_be_reset_say_why_and_hold_up_no_others(monkeypatch):
    def refuse(*_):
        raise Refused(403, "Policy doesn't allow reset_state")

    monkeypatch.setattr(SimCloud, "reset_state", refuse)
    sim = unwatched_cloud(guests=0)
    sim.boot("compute1", 4, "paused")
    sim.boot("compute1", 4)
    go_off(watch(sim))
    guest_becomes(sim, "done", "guest-8")
    assert alert(guest_becomes(sim, "held")) == "not-prepared"
    assert "reset_state" in evacuation(sim)["reason"]
    monkeypatch.undo()
    recover(sim)


def test_an_owners_rebuild_in_the_dead_hosts_queue_keeps_that_host_off():
    sim = unwatched_cloud()
    sim.can_recall = False
    go_off(watch(sim))
    sim.nova.guests["guest-1"].task_state = "rebuilding"
    recover(sim)
    assert stays_off(sim) == "stale-request"


def test_a_held_guest_is_started_on_its_host_when_that_comes_back(monkeypatch):
    def refuse(*_):
        raise Refused(403, "Policy doesn't allow reset_state")

    monkeypatch.setattr(SimCloud, "reset_state", refuse)
    sim = unwatched_cloud(readmit_mode=Readmit.MANUAL)
    sim.nova.refuses_tasks = True
    sim.nova.guests["guest-1"].task_state = "image_snapshot"
    go_off(watch(sim))
    assert alert(guest_becomes(sim, "held")) == "not-prepared"
    sim.nova.guests["guest-1"].task_state = None
    sim.machines["compute1"].power_on()
    recover(sim)
    assert (runs_on(sim), alert(evacuation(sim))) == (["compute1"], "")


@pytest.mark.parametrize("fail", [go_off, reset])
def test_a_guest_that_ran_on_in_error_runs_again_after_its_host_fails(fail):
    sim, guest = cloud_with("active")
    sim.nova.reset_state(guest.id, to_active=False)
    sim.run(30)
    fail(sim)
    recover(sim)
    come_back(sim)
    assert (guest.vm_state, runs_on(sim), leftovers(sim)) == ("active", [guest.host], [])
