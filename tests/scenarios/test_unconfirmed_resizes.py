"""Nova neither evacuates nor starts such a guest, and a confirmation needs the host that it came from."""

from hacontroller.core.model.policy import Storage
from tests.scenarios.scenes import (
    alert,
    come_back,
    go_off,
    guest_becomes,
    host_becomes,
    unwatched_cloud,
    watch,
)
from tests.scenarios.stage import runs_on, wait


def resized_from(former, **policy):
    sim = unwatched_cloud(guests=1, hosts=5, **policy)
    guest = sim.nova.guests["guest-1"]
    guest.vm_state, guest.resized_from = "resized", former
    return watch(sim), guest


def test_a_guest_that_was_resized_on_its_own_host_waits_for_that_host_and_is_started_there():
    sim, guest = resized_from("compute1")
    go_off(sim)
    assert alert(guest_becomes(sim, "waiting")) == "resize-unconfirmed"
    wait(sim, lambda: runs_on(sim))
    come_back(sim)
    assert (runs_on(sim), guest.vm_state, guest.requests) == (["compute1"], "active", [])


def test_the_resize_of_a_guest_with_a_local_disk_is_left_to_its_owner():
    sim, guest = resized_from("compute2", ephemeral_storage=Storage.LOCAL)
    go_off(sim)
    assert alert(guest_becomes(sim, "failed")) == "resize-unconfirmed"
    assert (guest.vm_state, guest.is_being_confirmed) == ("resized", False)


def test_the_guest_runs_again_if_both_hosts_of_its_resize_fail_and_come_back():
    sim, guest = resized_from("compute2")
    go_off(sim, "compute1", "compute2")
    wait(sim, lambda: runs_on(sim), 1200)
    assert guest.is_being_confirmed


def test_a_confirmation_that_waits_in_a_dead_hosts_queue_is_not_recalled():
    sim, guest = resized_from("compute2")
    go_off(sim)
    host_becomes(sim, "fenced")
    go_off(sim, "compute2")
    wait(sim, lambda: sim.nova.computes["compute2"].queue)
    wait(sim, lambda: runs_on(sim), 1200)
    assert guest.vm_state == "active"
