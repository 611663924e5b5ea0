"""Another cell is down or hangs. These need a lab with two cells, which `make test-matrix` starts."""

import pytest

from hacontroller.errors import Unavailable
from tests.lab import readmission, scenes
from tests.lab.rig import lifecycle
from tests.lab.rig.api import FLAVOR, IMAGE
from tests.lab.rig.lifecycle import Shape
from tests.support.waiting import wait_for

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(Shape.from_environment().cells < 2, reason="`make test-matrix` runs these"),
]
HUNG_RECOVERY_SECONDS = 900


@pytest.fixture
def cell(lab):
    """It has a guest in a server group, which is what makes Nova's list of groups ask that cell."""
    [cell] = lifecycle.other_cells(lab)
    server = {
        "name": "far",
        "imageRef": IMAGE,
        "flavorRef": FLAVOR,
        "networks": "none",
        "host": cell.host.name,
    }
    body = {"server": server, "os:scheduler_hints": lab.server_group("soft-anti-affinity")}
    guest = lab.api.compute("POST", "/servers", body)["server"]["id"]
    wait_for("the other cell's guest to boot", lambda: lab.api.guest(guest).status == "ACTIVE", every=1)
    yield cell
    cell.bring_back()


def bring_back(lab, cell):
    cell.bring_back()
    wait_for("Nova to reach the cell", lambda: cell.host.name in lab.api.services(), every=1)


def wait_for_landing(lab, guests, away_from):
    """By the hypervisors, since Nova's list of guests does not end while a cell hangs."""
    wait_for(
        "every guest to start again",
        lambda: scenes.has_landed(lab, guests, away_from),
        HUNG_RECOVERY_SECONDS,
    )


def test_controller_that_starts_while_a_cell_is_down_recovers_a_double_failure_and_readmits_both_hosts(
    lab, cell, deployment
):
    guests = lab.boot("compute1", 2)
    lab.prefer("compute2")
    readmission.configure(deployment)
    cell.take_down()
    deployment.start()

    lab.host("compute1").power_off()
    deployment.controllers["ha1"].wait_for_line("the guests to be found", scenes.is_about_to_send)
    lab.host("compute2").power_off()
    wait_for_landing(lab, guests, ["compute1", "compute2"])
    readmission.wait_until_back(deployment, "compute1", "compute2")

    bring_back(lab, cell)
    assert 2 in lab.calls_per_guest().values()
    assert lab.faults() + lab.loose_ends() == []
    assert {lab.api.services()[host.name]["status"] for host in lab.hosts} == {"enabled"}


def test_controller_that_starts_while_a_cell_hangs_recovers_a_host_of_the_other(
    lab, cell, deployment, stopwatch
):
    guests = scenes.watched_guests(deployment, 2)
    deployment.controllers["ha1"].stop()
    cell.hang()

    stopwatch.start()
    lab.host("compute1").power_off()
    deployment.start_controller()
    wait_for_landing(lab, guests, ["compute1"])
    deployment.wait_until_done()

    stopwatch.note_recovery()
    bring_back(lab, cell)
    assert lab.calls_per_guest() == dict.fromkeys(guests, 1)
    assert scenes.forced_down(lab) == ["compute1"]
    assert lab.faults() == []


def test_cell_hangs_as_a_host_with_no_probe_falls_silent_and_it_is_recovered_on_an_operators_order(
    lab, cell, deployment, stopwatch
):
    [guest] = scenes.watched_guests(deployment, 1)
    cell.hang()

    stopwatch.start()
    lab.host("compute1").crash()
    deployment.wait_for_code("compute1", "cell-hangs", seconds=300)
    assert scenes.powered_off(lab) == []
    deployment.run("host", "evacuate", "--yes", "compute1")
    wait_for_landing(lab, [guest], ["compute1"])
    deployment.wait_until_done()

    stopwatch.note_recovery()
    bring_back(lab, cell)
    assert scenes.powered_off(lab) == ["compute1"]
    assert lab.calls_per_guest() == {guest: 1}
    assert lab.faults() == []


def test_while_a_cell_hangs_a_guest_with_no_allocation_is_not_passed_over(lab, cell, cloud):
    guests = lab.boot("compute1", 2)
    services = {service.host: service for service in cloud.service_list().services}
    near, far = services[lab.host("compute1").name], services[cell.host.name]
    cell.hang()
    cloud.verify()

    assert {guest.id for guest in cloud.guests_on(near)} == set(guests)
    with pytest.raises(Unavailable, match="no full record"):
        cloud.guests_on(far)
    lab.api.placement("DELETE", f"/allocations/{guests[0]}")
    with pytest.raises(Unavailable, match="does not show every guest"):
        cloud.guests_on(near)
