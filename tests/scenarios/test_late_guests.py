"""A migration can end on its dead destination after that host's incident has closed."""

import pytest

from hacontroller.core.model.policy import Readmit
from tests.scenarios.scenes import alert, go_off, guest_becomes, incident, quick_cloud
from tests.scenarios.stage import calls, evacuation, wait


def lands_late(vm_state, task, seconds):
    sim = quick_cloud(guests=0, readmit_mode=Readmit.MANUAL)
    [guest] = sim.boot("compute2")
    guest.task_state, guest.allocated_on = "migrating", {"compute1", "compute2"}
    go_off(sim)
    wait(sim, lambda: incident(sim)["state"] == "done")
    sim.run(seconds)
    sim.machines["compute2"].running.clear()
    guest.host, guest.allocated_on = "compute1", {"compute1"}
    guest.vm_state, guest.task_state = vm_state, task
    wait(sim, lambda: evacuation(sim)["state"], seconds=62)  # a minute, a tick and a read
    return sim, guest


@pytest.mark.parametrize("seconds", [1, 200])
def test_a_guest_that_ends_in_error_on_a_fenced_host_is_noticed_within_a_minute_and_moved(seconds):
    sim, guest = lands_late("error", None, seconds)
    guest_becomes(sim, "done")
    assert (guest.host != "compute1", calls(sim)) == (True, [1])


def test_a_guest_whose_resize_sticks_on_a_fenced_host_reopens_the_incident_and_has_an_alert():
    sim, _ = lands_late("active", "resize_migrated", 60)
    assert alert(guest_becomes(sim, "held")) == "migrating"
    assert (incident(sim)["state"], calls(sim)) == ("recovering", [0])
