"""Clouds that differ from the lab's: an older Nova, NUMA claims, ports, volumes and queues that expire."""

from functools import partial

import pytest

from hacontroller.core.model.facts import Stage
from hacontroller.core.orders import host_verbs
from hacontroller.sim.machines import Trouble
from tests.scenarios.scenes import (
    alert,
    alerts,
    codes,
    come_back,
    destinations,
    dies_as_the_calls_go_out,
    excluded,
    go_off,
    guest_becomes,
    incident,
    leftovers,
    let_time_pass,
    order,
    others,
    quick_cloud,
    stays_off,
    unwatched_cloud,
    watch,
)
from tests.scenarios.stage import evacuation, recover, runs_on, wait

LOST_CLAIM = "InstanceFaultRollback: Build of instance x aborted: Insufficient compute resources: {}."


def test_a_nova_that_refuses_a_guest_with_a_task_still_recovers_the_double_failure():
    sim = quick_cloud()
    sim.nova.refuses_tasks = True
    dies_as_the_calls_go_out(sim, "compute2")
    go_off(sim)
    recover(sim)
    assert (destinations(sim), runs_on(sim)) == (["compute2", "compute3"], ["compute3"])
    assert "needs-reset" in codes(evacuation(sim))


def test_such_a_nova_moves_a_guest_whose_owner_pressed_stop_and_it_ends_stopped():
    sim = quick_cloud()
    sim.nova.refuses_tasks = True
    go_off(sim)
    sim.nova.set_running("guest-1", False)
    guest_becomes(sim, "done")
    guest = sim.nova.guests["guest-1"]
    assert (guest.host, guest.vm_state, runs_on(sim)) == ("compute2", "stopped", [])


def host_that_refuses_claims(cause):
    sim = quick_cloud(hosts=3)
    machine = sim.machines["compute2"]
    machine.suffer(Trouble.FAILS_SPAWN)
    machine.spawn_error = LOST_CLAIM.format(cause)
    go_off(sim)
    return sim, machine


@pytest.mark.parametrize("cause", ["Requested instance NUMA topology cannot fit", "Claim pci failed"])
def test_a_lost_race_for_a_claim_is_not_held_against_the_host(cause):
    sim, machine = host_that_refuses_claims(cause)
    wait(sim, lambda: any(each.stage is Stage.FAILED for each in sim.nova.guests["guest-1"].requests))
    machine.recover_from(Trouble.FAILS_SPAWN)
    wait(sim, lambda: excluded(sim) or runs_on(sim))
    assert runs_on(sim) == ["compute2"]


def test_a_host_that_refuses_every_claim_is_avoided_in_the_end():
    sim, _ = host_that_refuses_claims("Claim pci failed")
    recover(sim)
    assert destinations(sim) == ["compute2"] * 3 + ["compute3"]


def guest_is_back_on_its_host_after_a_failed_spawn():
    sim = quick_cloud(guests=0)
    sim.boot("compute1", volume=True)
    for machine in others(sim):
        machine.suffer(Trouble.FAILS_SPAWN)
        machine.spawn_error = "KeyManagerError"
    go_off(sim)
    guest_becomes(sim, "failed")
    come_back(sim)
    let_time_pass(sim, 300)
    assert (runs_on(sim), alert(evacuation(sim))) == (["compute1"], "bound-elsewhere")
    return sim


def test_a_guest_whose_ports_may_be_bound_elsewhere_keeps_an_alert_until_it_is_dismissed():
    sim = guest_is_back_on_its_host_after_a_failed_spawn()
    sim.operator.cancel(incident(sim)["id"])
    wait(sim, lambda: not alerts(sim))


def test_that_alert_ends_once_the_guest_runs_on_another_host():
    sim = guest_is_back_on_its_host_after_a_failed_spawn()
    for machine in others(sim):
        machine.recover_from(Trouble.FAILS_SPAWN)
    go_off(sim)
    recover(sim)
    wait(sim, lambda: "bound-elsewhere" not in alerts(sim).values())


def cloud_whose_broker_shows_no_queue():
    sim = unwatched_cloud()
    sim.asks_the_wrong_broker = True
    return watch(sim)


def test_a_host_whose_queue_has_expired_is_brought_back():
    sim = cloud_whose_broker_shows_no_queue()
    go_off(sim)
    recover(sim)
    come_back(sim)
    assert (leftovers(sim), alerts(sim)) == ([], {})


def test_a_missing_queue_is_no_proof_that_a_stale_request_is_gone():
    sim = cloud_whose_broker_shows_no_queue()
    dies_as_the_calls_go_out(sim, "compute2")
    go_off(sim)
    recover(sim)
    assert stays_off(sim, "compute2") == "stale-request"
    assert sim.nova.computes["compute2"].purge_queue()
    order(sim, partial(host_verbs.readmit, queue_purged=True), "compute2")
    come_back(sim, "compute1", "compute2")
    assert leftovers(sim) == []
