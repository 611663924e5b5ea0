"""The host that the scheduler likes best is alive, and still no good place for a guest."""

import pytest

from tests.lab import readmission, scenes
from tests.support.waiting import holds_for

pytestmark = pytest.mark.slow


def test_destination_reboots_mid_rebuild_before_it_is_fenced_and_its_guest_is_sent_again(
    lab, deployment, stopwatch
):
    readmission.configure(deployment)
    [guest] = scenes.watched_guests(deployment, 1)
    # A new controller trusts no boot id for 20 s, since etcd may have been restored.
    holds_for("nothing is evacuated", lambda: not lab.evacuate_calls(), seconds=20)
    scenes.hold_rebuilds_on(lab, "compute2")
    lab.host("compute1").power_off()
    scenes.wait_for_rebuilds_on(lab, "compute2", 1)
    readmission.wait_for_guests_in(deployment, "rebuilding", 1)
    lab.prefer("compute3")

    stopwatch.start()
    lab.host("compute2").power_off()
    scenes.finish_rebuilds_on(lab, "compute2")
    lab.host("compute2").power_on()
    scenes.wait_for_recovery(deployment, [guest], away_from=["compute1", "compute2"])
    stopwatch.note_all_running()
    readmission.wait_until_back(deployment, "compute1", "compute2")

    assert readmission.subjects(deployment, "suspect -> fenced") == [lab.host("compute1").name]
    assert lab.calls_per_guest() == {guest: 2}
    assert lab.running() == {guest: {lab.host("compute3").name}}
    assert readmission.unfinished(deployment) == []


def test_rebuild_fails_with_the_guest_running_and_it_is_not_sent_again_until_that_host_is_off(
    lab, deployment
):
    [guest] = scenes.watched_guests(deployment, 1)
    lab.set("compute2", fail_after_start=1)
    lab.prefer("compute2")

    lab.host("compute1").power_off()
    [row] = readmission.wait_for_guests_in(deployment, "stalled", 1)
    holds_for("it is not sent again", lambda: len(lab.evacuate_calls()) == 1, seconds=15)
    assert (row["code"], row["alert"]) == ("may-have-started", True)
    assert lab.running() == {guest: {lab.host("compute2").name}}

    deployment.run("host", "evacuate", "--yes", "compute2")
    scenes.wait_for_recovery(deployment, [guest], away_from=["compute1", "compute2"])

    assert lab.calls_per_guest() == {guest: 2}
    assert lab.faults() == []


def test_host_in_maintenance_gets_no_guests_and_can_be_scheduled_to_afterwards(lab, deployment, stopwatch):
    readmission.configure(deployment)
    guests = scenes.watched_guests(deployment, 3)
    lab.prefer("compute2")
    deployment.run("host", "maintenance", "compute2")
    deployment.wait_for_state("compute2", "maintenance")

    stopwatch.start()
    lab.host("compute1").power_off()
    scenes.wait_for_recovery(deployment, guests)

    stopwatch.note_recovery()
    assert lab.events("spawn-begin", "compute2") == []
    assert lab.api.services()[lab.host("compute2").name]["status"] == "enabled"
    assert lab.calls_per_guest() == dict.fromkeys(guests, 1)

    deployment.run("host", "readmit", "--yes", "compute2")
    readmission.wait_until_back(deployment, "compute1")
    lab.boot("compute2")
    assert readmission.unfinished(deployment) == []
