"""Nova calls a guest active, and a dead client's lock keeps it from its disk."""

from hacontroller.sim.machines import Trouble
from hacontroller.sim.reads import Read
from tests.scenarios.scenes import (
    alert,
    alerts,
    come_back,
    go_off,
    guest_becomes,
    incident,
    let_time_pass,
    quick_cloud,
)
from tests.scenarios.stage import evacuation, recover, runs_on, wait


def recovered_behind_a_lock(controllers=1):
    sim = quick_cloud(guests=2, controllers=controllers)
    sim.nova.guests["guest-1"].has_a_stale_lock = True
    go_off(sim)
    recover(sim)
    return sim


def is_told(sim):
    return alert(evacuation(sim)) == "no-disk-write"


def test_only_the_guest_that_has_not_written_gets_an_alert_which_ends_with_its_first_write():
    sim = recovered_behind_a_lock()
    wait(sim, lambda: is_told(sim), seconds=130)
    let_time_pass(sim, 600)
    assert list(alerts(sim).values()) == ["no-disk-write"]
    assert not evacuation(sim, "guest-2")["awaits_a_write"]

    sim.nova.guests["guest-1"].cannot_write = False
    wait(sim, lambda: not alerts(sim), seconds=130)


def test_a_write_that_ceph_only_holds_back_raises_nothing():
    sim = recovered_behind_a_lock()
    sim.run(60)
    sim.nova.guests["guest-1"].cannot_write = False
    assert not sim.run_until(lambda: is_told(sim), 300)


def test_the_next_leader_looks_for_the_write():
    sim = recovered_behind_a_lock(controllers=2)
    sim.leader.crash()
    wait(sim, lambda: is_told(sim))


def test_a_guest_that_is_started_on_its_rebooted_host_is_looked_at_too():
    sim = quick_cloud(silence_seconds=60)
    sim.nova.guests["guest-1"].has_a_stale_lock = True
    sim.machines["compute1"].reboot()
    guest_becomes(sim, "done")
    wait(sim, lambda: is_told(sim))
    assert runs_on(sim) == ["compute1"]


def test_a_destination_whose_agent_was_stopped_is_still_asked():
    sim = recovered_behind_a_lock()
    sim.machines[runs_on(sim)[0]].suffer(Trouble.AGENT_STOPPED)
    wait(sim, lambda: is_told(sim))


def test_a_dismissed_alert_stays_away():
    sim = recovered_behind_a_lock()
    wait(sim, lambda: is_told(sim))
    come_back(sim)
    sim.operator.cancel(incident(sim)["id"])
    let_time_pass(sim, 600)
    assert alerts(sim) == {}


def test_the_record_says_so_if_nova_never_answers():
    sim = recovered_behind_a_lock()
    sim.reads.failing.add(Read.HYPERVISOR)
    let_time_pass(sim, 4000)
    assert (evacuation(sim)["code"], evacuation(sim)["awaits_a_write"]) == ("writes-unread", False)
