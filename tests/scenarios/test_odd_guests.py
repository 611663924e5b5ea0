"""A guest that cannot be read shows up in lists too. It must stop nothing there."""

from hacontroller.sim.machines import Bmc
from tests.scenarios.scenes import go_off, guest_becomes, hang, quick_cloud
from tests.scenarios.stage import wait


def test_it_does_not_keep_its_hung_host_from_being_fenced():
    sim = quick_cloud(guests=3)
    sim.referee.expects_bugs, sim.nova.guests["guest-1"].odd_field = True, "vm_state"
    sim.machines["compute1"].bmc = Bmc.UNREACHABLE
    hang(sim)
    sim.run(120)
    sim.machines["compute1"].bmc = Bmc.WORKS
    guest_becomes(sim, "done", "guest-2", seconds=90)


def test_it_does_not_stop_the_tracking_of_those_that_landed_with_it():
    sim = quick_cloud(guests=12)
    go_off(sim)
    wait(sim, lambda: len(sim.nova.migrations) == 12)
    sim.referee.expects_bugs, sim.nova.guests["guest-1"].odd_field = True, "vm_state"
    guest_becomes(sim, "done", "guest-12", seconds=15)
    assert "tracking" not in sim.leader.controller.leadership.seen.bugs
