"""A returning host has its forced_down cleared before its guests are started, and stays disabled."""

from hacontroller.core.model.policy import Readmit, Storage
from hacontroller.sim.faults.services import restore_etcd
from hacontroller.sim.machines import Trouble
from tests.scenarios.scenes import (
    go_off,
    guest_becomes,
    host_becomes,
    incident,
    let_time_pass,
    others,
    quick_cloud,
    suffer,
    unwatched_cloud,
    watch,
)
from tests.scenarios.stage import runs_on, wait


def fenced_with_a_local_guest(**policy):
    sim = quick_cloud(guests=1, hosts=4, ephemeral_storage=Storage.LOCAL, **policy)
    go_off(sim)
    guest_becomes(sim, "skipped")
    return sim


def test_a_guest_is_started_in_place_only_once_its_host_is_disabled_but_not_forced_down():
    sim = fenced_with_a_local_guest(readmit_mode=Readmit.MANUAL)
    sim.machines["compute1"].power_on()
    wait(sim, lambda: runs_on(sim))
    service = sim.nova.services["compute1"]
    assert (service.forced_down, service.disabled) == (False, True)
    assert service.disabled_reason == f"hacontroller: incident {incident(sim)['id']} (returning)"


def test_such_a_host_is_marked_down_again_if_it_dies_and_a_restore_brings_back_its_closed_incident():
    sim = fenced_with_a_local_guest()
    sim.run(6)
    snapshot_at = sim.timeline.now
    wait(sim, lambda: runs_on(sim), 600)
    sim.run(10)
    go_off(sim)
    sim.etcd.go_down()
    sim.run(4)
    restore_etcd(sim, sim.timeline.now - snapshot_at)
    wait(sim, lambda: sim.nova.services["compute1"].forced_down)
    wait(sim, lambda: runs_on(sim), 900)


def test_an_operators_disabled_reason_does_not_end_the_quarantine_of_such_a_host():
    sim = fenced_with_a_local_guest(return_timeout=300)
    wait(sim, lambda: sim.nova.services["compute1"].disabled_reason.endswith("(returning)"), 600)
    suffer(sim, Trouble.NOVA_DEAD)
    host_becomes(sim, "quarantined", seconds=900)
    sim.nova.disable("compute1", "bad RAM")
    let_time_pass(sim, 100)
    assert "let out of quarantine" not in "".join(sim.story())


def test_a_guest_whose_rebuild_fails_while_its_host_settles_is_started_there():
    sim = unwatched_cloud(guests=0, hosts=3, readmit_mode=Readmit.MANUAL)
    sim.boot("compute1", volume=True)
    sim.boot("compute1", vm_state="shelved")  # so that the host keeps its power, with no guest to start
    for machine in others(sim):
        machine.spawn_seconds = 400
        machine.suffer(Trouble.FAILS_SPAWN)
    go_off(watch(sim))
    guest_becomes(sim, "rebuilding")
    sim.operator.pause()
    sim.machines["compute1"].power_on()
    sim.run(200)
    sim.operator.resume()
    wait(sim, lambda: runs_on(sim), 1500)
    assert "Another guest is to be started" in "".join(sim.story())
