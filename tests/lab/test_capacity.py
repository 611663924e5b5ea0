"""There is too little capacity for a dead host's guests, or the capacity is on a host that fails them."""

import pytest

from tests.lab import readmission, scenes
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

CLOSED = ("compute3", "compute4", "compute5")


def lose_a_host_with_capacity_for_half(lab, deployment, count):
    """Returns the guests, once half of them run on compute2 and the others wait."""
    lab.set("compute2", vcpus=count // 2)
    for host in CLOSED:
        lab.set_service(host, status="disabled")
    guests = scenes.watched_guests(deployment, count)
    lab.host("compute1").power_off()
    wait_for("half the guests to run", lambda: len(lab.events("guest-start", "compute2")) >= count // 2)
    return guests


def open_the_other_hosts(lab):
    for host in CLOSED:
        lab.set_service(host, status="enabled")


def test_capacity_for_half_the_guests_and_later_for_the_rest_and_no_host_is_overfilled(lab, deployment):
    readmission.configure(deployment, readmit="manual")
    guests = lose_a_host_with_capacity_for_half(lab, deployment, 6)
    assert all(row["alert"] for row in readmission.wait_for_guests_in(deployment, "waiting", 3))
    assert len(lab.api.allocated_to(lab.host("compute2").name)) == 3

    open_the_other_hosts(lab)
    scenes.wait_for_recovery(deployment, guests)

    assert lab.running().keys() == set(guests)
    assert lab.faults() == []
    deployment.run("host", "readmit", "--yes", "compute1")
    readmission.wait_until_back(deployment, "compute1")
    assert readmission.unfinished(deployment) == []


def test_capacity_appears_while_the_dead_host_will_not_power_on_and_the_waiting_guests_take_it(
    lab, deployment
):
    readmission.configure(deployment)
    lab.set("compute1", bmc_ignores_power=1)
    guests = lose_a_host_with_capacity_for_half(lab, deployment, 2)
    deployment.wait_for_code("compute1", "power-on-fails")

    open_the_other_hosts(lab)
    lab.wait_until_recovered(guests, away_from=["compute1"])

    assert lab.running().keys() == set(guests)
    lab.set("compute1", bmc_ignores_power=0)
    readmission.wait_until_back(deployment, "compute1")
    assert readmission.unfinished(deployment) == []


def test_only_capacity_for_the_rest_is_on_the_dead_host_and_they_are_started_there(lab, deployment):
    readmission.configure(deployment)
    guests = lose_a_host_with_capacity_for_half(lab, deployment, 4)

    readmission.wait_until_back(deployment, "compute1")

    running = lab.running()
    hosts = sorted(lab.host(host).short_name for guest in guests for host in running.get(guest, ()))
    assert hosts == ["compute1", "compute1", "compute2", "compute2"]
    open_the_other_hosts(lab)
    assert readmission.unfinished(deployment) == []


def test_emptiest_host_fails_every_rebuild_and_every_guest_still_comes_back(lab, deployment):
    readmission.configure(deployment)
    guests = scenes.watched_guests(deployment, 3)
    lab.set("compute2", fail_spawn=1)
    lab.prefer("compute2")  # as if far emptier than the others, so that it draws every retry

    lab.host("compute1").power_off()
    scenes.wait_for_recovery(deployment, guests, away_from=["compute1", "compute2"])
    assert lab.api.services()[lab.host("compute2").name]["status"] == "enabled"
    readmission.wait_until_back(deployment, "compute1")

    assert lab.events("spawn-begin", "compute2")
    assert scenes.excluded(deployment) == ["compute2"]
    assert lab.running().keys() == set(guests)
    assert readmission.unfinished(deployment) == []
