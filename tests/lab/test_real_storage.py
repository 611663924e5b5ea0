"""Storage fencing and lost storage, judged by the guests' disks."""

import pytest

from tests.lab import readmission, scenes, watching
from tests.support.waiting import holds_for, wait_for

pytestmark = pytest.mark.real_only


def line_with(deployment, words):
    return deployment.controllers["ha1"].wait_for_line(words, lambda line: words in line.cause)


def test_host_and_its_bmc_die_together_and_its_guests_write_again_with_nobody_involved(
    lab, deployment, stopwatch
):
    watching.with_storage_fencing(deployment)
    guests = scenes.watched_guests(deployment, 3)

    stopwatch.start()
    lab.cut_feed("compute1")
    scenes.wait_for_recovery(deployment, guests)

    stopwatch.note("cut off", line_with(deployment, "is cut off from Ceph").at)
    stopwatch.note_recovery()
    assert lab.ceph.blocklisted() == [lab.address("compute1", "storage")]
    assert lab.calls_per_guest() == dict.fromkeys(guests, 1)
    assert lab.running().keys() == set(guests)
    assert lab.faults() == []


def test_host_is_cut_off_from_management_and_its_bmc_while_its_guests_write_and_later_rejoins(
    lab, deployment, stopwatch
):
    watching.with_storage_fencing(deployment)
    guests = scenes.watched_guests(deployment, 3)
    host = lab.host("compute1")

    stopwatch.start()
    lab.processes.kill("bmc-compute1")
    host.cut("management")
    scenes.wait_for_recovery(deployment, guests)
    stopwatch.note_recovery()
    moved = lab.running()

    # Its old copies still run, and the switch sends a guest's frames to whichever copy spoke last.
    assert all(map(host.qemu_of, guests))
    [new_host] = moved[guests[0]]
    assert lab.frames_pass(guests[0], host) == (True, True)
    assert lab.frames_pass(guests[0], new_host) == (False, True)
    assert lab.frames_pass(guests[0], new_host) == (True, True)

    host.mend("management")
    holds_for("the new copies alone write", lambda: lab.running() == moved, 40)
    assert deployment.host_status(host)["code"] == "cut-off"
    assert all(map(host.qemu_of, guests))
    assert lab.frames_pass(guests[0], host) == (False, False)  # Neutron's agent has heard of the move

    lab.restore_feed(host)
    readmission.wait_until_back(deployment, "compute1")
    assert (lab.ceph.blocklisted(), lab.running()) == ([], moved)
    assert readmission.unfinished(deployment) == []


def test_host_that_is_rebooted_by_hand_while_its_bmc_stays_dead_is_let_back_into_ceph(lab, deployment):
    watching.with_storage_fencing(deployment)
    guests = scenes.watched_guests(deployment, 3)
    deployment.run("check")
    assert lab.ceph.blocklisted() == []

    lab.cut_feed("compute1")
    scenes.wait_for_recovery(deployment, guests)
    moved = lab.running()

    lab.host("compute1").power_on()
    readmission.wait_until_back(deployment, "compute1")

    assert (lab.ceph.blocklisted(), lab.running()) == ([], moved)
    assert lab.boot("compute1")[0] in lab.running()
    assert lab.faults() == []


def test_host_that_is_proven_off_is_blocklisted_so_that_no_guest_waits_for_ceph(lab, deployment, stopwatch):
    watching.with_storage_fencing(deployment)
    guests = scenes.watched_guests(deployment, 3)

    stopwatch.start()
    lab.host("compute1").power_off()
    scenes.wait_for_recovery(deployment, guests)

    blocked_at = line_with(deployment, "Blocklisted in Ceph").at
    stopwatch.note("blocklisted", blocked_at)
    stopwatch.note_recovery()
    lifted_at = line_with(deployment, "No longer blocklisted").at
    [power_on] = wait_for(  # RabbitMQ may take three minutes to drop the host's connection
        "its boot", lambda: [e for e in lab.events("power-on") if e.at > blocked_at], seconds=420
    )
    assert lifted_at < power_on.at
    assert (lab.ceph.blocklisted(), lab.faults()) == ([], [])


def test_stopping_ceph_fences_nobody_and_a_host_that_alone_loses_storage_is_evacuated(
    lab, deployment, stopwatch
):
    watching.with_storage_checks(deployment, lost_storage_seconds=60)
    guests = scenes.watched_guests(deployment, 3)

    lab.ceph.freeze()
    deployment.wait_for_code("compute1", "storage-down")
    holds_for("nobody is powered off", lambda: not scenes.powered_off(lab), 75)
    lab.ceph.thaw()
    wait_for(
        "the alerts to end", lambda: not any(row["alert"] for row in deployment.status()["hosts"]), every=3
    )
    wait_for("the writes to go on", lambda: lab.running().keys() == set(guests))
    assert scenes.powered_off(lab) == []

    stopwatch.start()
    lab.host("compute1").cut("storage")
    stopwatch.note("disabled", line_with(deployment, "gets no new guests").at)
    scenes.wait_for_recovery(deployment, guests)

    stopwatch.note_recovery()
    assert scenes.powered_off(lab) == ["compute1"]
    assert lab.running().keys() == set(guests)
    assert lab.faults() == []
