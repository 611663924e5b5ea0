"""Admins and owners ask Nova for things too, before, between and after our own calls."""

import pytest

from hacontroller.core.model.facts import Landing
from hacontroller.sim.machines import Trouble
from hacontroller.sim.nova_scheduler import Mishap
from tests.scenarios.scenes import (
    alert,
    come_back,
    go_off,
    guest_becomes,
    hang,
    quick_cloud,
    stays_off,
    suffer,
    unwatched_cloud,
    watch,
)
from tests.scenarios.stage import calls, evacuation, recover, runs_on, wait


def admin_evacuates(sim, to=None):
    sim.nova.evacuate("guest-1", Landing.AS_IT_WAS, to)
    sim.run(10)


def admin_takes_over_once_the_host_is_marked_down(sim):
    assert sim.run_until(lambda: sim.nova.services["compute1"].forced_down, every=0.02)
    sim.operator.pause()
    sim.run(5)
    assert calls(sim) == [0]


def test_an_admins_refused_request_does_not_hide_ours_which_then_fails_with_the_guest_running():
    sim = quick_cloud()
    sim.machines["compute2"].spawn_seconds = 40
    go_off(sim)
    guest_becomes(sim, "rebuilding")
    sim.nova.mishaps.add(Mishap.FINDS_NO_HOST)
    admin_evacuates(sim)
    sim.nova.mishaps.clear()
    stays_off(sim, seconds=200)
    assert (alert(evacuation(sim)), calls(sim), runs_on(sim)) == ("may-have-started", [1], ["compute2"])


def test_an_admins_second_request_that_failed_does_not_hide_their_first_which_still_rebuilds():
    sim = quick_cloud()
    sim.machines["compute2"].spawn_seconds = 60
    suffer(sim, Trouble.FAILS_SPAWN, "compute3")
    go_off(sim)
    admin_takes_over_once_the_host_is_marked_down(sim)
    admin_evacuates(sim, "compute2")
    admin_evacuates(sim, "compute3")
    sim.operator.resume()
    stays_off(sim)
    assert (alert(evacuation(sim)), calls(sim), runs_on(sim)) == ("may-have-started", [0], ["compute2"])


def test_an_admins_request_that_waits_for_a_conductor_counts_though_they_have_reset_the_guests_state():
    sim = quick_cloud(rebuild_timeout=150)
    go_off(sim)
    admin_takes_over_once_the_host_is_marked_down(sim)
    sim.nova.conductor.set_open(False)
    admin_evacuates(sim)
    sim.nova.reset_state("guest-1", to_active=True)
    sim.operator.resume()
    sim.run(60)
    assert calls(sim) == [0]
    sim.nova.conductor.set_open(True)
    wait(sim, lambda: runs_on(sim) or alert(evacuation(sim)), seconds=120)


def just_before_our_call(sim):
    sim.referee.ambushes["sent"] = [lambda: sim.nova.hard_reboot("guest-1")]
    go_off(sim)


def before_an_admin_resets_the_state(sim):
    hang(sim)
    sim.nova.hard_reboot("guest-1")
    sim.run(10)
    sim.nova.reset_state("guest-1", to_active=True)


def before_an_admin_evacuates(sim):
    go_off(sim)
    sim.nova.hard_reboot("guest-1")
    admin_takes_over_once_the_host_is_marked_down(sim)
    admin_evacuates(sim)
    sim.operator.resume()


each_unseen_reboot = pytest.mark.parametrize(
    "owner_reboots", [just_before_our_call, before_an_admin_resets_the_state, before_an_admin_evacuates]
)


def recovered_with_a_reboot_in_the_queue(owner_reboots, can_recall):
    """No task of the guest's ever shows us that request."""
    sim = unwatched_cloud(settle_seconds=10)
    sim.can_recall = can_recall
    owner_reboots(watch(sim))
    recover(sim)
    return sim


@each_unseen_reboot
def test_an_owners_unseen_reboot_is_recalled_before_the_source_is_powered_on(owner_reboots):
    sim = recovered_with_a_reboot_in_the_queue(owner_reboots, can_recall=True)
    wait(sim, lambda: sim.machines["compute1"].powered)
    assert sim.nova.computes["compute1"].queue == []
    come_back(sim)
    assert runs_on(sim) == ["compute2"]


@each_unseen_reboot
def test_without_transport_url_an_owners_unseen_reboot_keeps_the_source_off(owner_reboots):
    sim = recovered_with_a_reboot_in_the_queue(owner_reboots, can_recall=False)
    assert stays_off(sim) == "stale-request"
