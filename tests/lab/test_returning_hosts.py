"""Failed hosts come back into service, and harm no guest that was rescued from them."""

import pytest

from tests.lab import readmission, scenes
from tests.support.waiting import holds_for

pytestmark = pytest.mark.slow


@pytest.mark.real
def test_source_and_dead_destination_both_return_and_no_rescued_guest_leaves_active(lab, deployment):
    readmission.configure(deployment)
    guests = readmission.send_guests_to_a_dead_host(deployment)
    rescued, seen = lab.api.guests(), set()

    readmission.wait_until_back(
        deployment, "compute1", "compute2", meanwhile=lambda: seen.update(lab.api.guests())
    )

    assert seen == set(rescued)
    assert [(guest.status, guest.task) for guest in rescued] == [("ACTIVE", None)] * len(guests)
    assert readmission.subjects(deployment, "done -> mending") == []
    assert lab.events("spawn-begin", "compute2") == []
    assert readmission.unfinished(deployment) == []


def test_dead_destination_powered_on_by_hand_with_no_transport_url_does_harm_that_is_repaired(
    lab, deployment
):
    readmission.configure(deployment, recall=False)
    readmission.send_guests_to_a_dead_host(deployment)
    rescued, calls = lab.api.guests(), lab.calls_per_guest()
    host = deployment.wait_for_code("compute2", "stale-request")
    assert "transport_url" in host["reason"]
    assert (host["state"], host["alert"], lab.host("compute2").powered) == ("fenced", True, False)
    stale = lab.queued_for("compute2")

    lab.host("compute2").power_on()
    readmission.wait_until_back(deployment, "compute1", "compute2")

    assert stale >= len(readmission.subjects(deployment, "done -> mending")) > 0
    assert lab.api.guests() == rescued
    assert lab.calls_per_guest() == calls
    assert lab.events("guest-stop") == []
    assert readmission.unfinished(deployment) == []


def test_host_reboots_by_itself_and_its_guests_end_as_they_were_without_moving(lab, deployment):
    readmission.configure(deployment)
    running, stopped = scenes.watched_guests(deployment, 2)
    lab.stop(stopped)
    before = lab.api.guests()

    lab.host("compute1").power_off()
    lab.host("compute1").power_on()
    readmission.wait_until_back(deployment, "compute1")

    assert lab.api.guests() == before
    assert lab.running() == {running: {lab.host("compute1").name}}
    assert lab.evacuate_calls() == []
    assert scenes.powered_off(lab) == ["compute1"]
    assert readmission.unfinished(deployment) == []


def test_two_hosts_lose_their_feed_and_bmcs_and_nothing_moves_until_one_confirm_fenced(lab, deployment):
    rack = ["compute1", "compute2"]
    lab.aggregate("rack1", *rack)
    readmission.configure(deployment)
    guests = lab.boot("compute2") + scenes.watched_guests(deployment, 2)

    for host in rack:
        lab.cut_feed(host)
    for host in rack:
        row = deployment.wait_for_code(host, "power-off-fails")
        assert row["alert"]
        assert "confirm-fenced" in row["reason"]
    holds_for("nothing moves", lambda: not lab.evacuate_calls(), seconds=10)
    assert scenes.forced_down(lab) == []

    deployment.run("host", "confirm-fenced", "--yes", "--aggregate", "rack1")
    scenes.wait_for_recovery(deployment, guests, away_from=rack)
    assert lab.calls_per_guest() == dict.fromkeys(guests, 1)
    assert lab.running().keys() == set(guests)

    for host in rack:
        lab.restore_feed(host)
        deployment.run("host", "readmit", "--yes", host)
    readmission.wait_until_back(deployment, *rack)
    assert readmission.unfinished(deployment) == []


def test_operator_evacuates_a_live_host_and_it_stays_off_until_it_is_readmitted(lab, deployment):
    readmission.configure(deployment)
    guests = scenes.watched_guests(deployment, 2)

    deployment.run("host", "evacuate", "--yes", "compute1")
    scenes.wait_for_recovery(deployment, guests)

    [power_off] = lab.events("power-off")
    assert power_off.host == lab.host("compute1").name
    assert power_off.at < lab.evacuate_calls()[0].at
    assert deployment.wait_for_code("compute1", "readmit-needed")["state"] == "fenced"
    assert not lab.host("compute1").powered

    deployment.run("host", "readmit", "--yes", "compute1")
    readmission.wait_until_back(deployment, "compute1")

    assert lab.calls_per_guest() == dict.fromkeys(guests, 1)
    assert lab.running().keys() == set(guests)
    assert readmission.unfinished(deployment) == []
