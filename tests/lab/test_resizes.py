"""Resizes that fail on real Nova, after which a disk may be missing."""

import pytest

from tests.lab import readmission, scenes
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow


def resize(lab, guest, flavor, until, vcpus=1):
    with_swap = {"id": flavor, "name": flavor, "vcpus": vcpus, "ram": 64, "disk": 1, "swap": 16}
    lab.api.compute("POST", "/flavors", {"flavor": with_swap})
    lab.act(guest, "resize", {"flavorRef": flavor})
    wait_for("the resize to end", lambda: lab.api.guest(guest).task is None)
    assert lab.api.guest(guest).status == until


def test_a_resize_that_failed_on_its_destination_puts_the_disks_in_doubt_until_a_start(lab, cloud):
    plain, unplaced, resized, failed, stopped = guests = lab.boot("compute1", 5)
    lab.prefer("compute2")
    resize(lab, unplaced, "huge", until="ACTIVE", vcpus=100_000)
    resize(lab, resized, "good", until="VERIFY_RESIZE")
    lab.set("compute2", fail_spawn=1)
    resize(lab, failed, "bad", until="ERROR")
    resize(lab, stopped, "worse", until="ERROR")

    def in_doubt():
        return {guest for guest in guests if cloud.trace(guest, ()).may_lack_a_disk}

    assert in_doubt() == {failed, stopped}
    assert cloud.evacuated_or_resized() == set(guests) - {plain}

    lab.act(stopped, "os-stop", until="SHUTOFF")
    lab.act(failed, "reboot", {"type": "HARD"}, until="ACTIVE")
    wait_for("the reboot to show that it has its disks", lambda: in_doubt() == {stopped})
    lab.act(stopped, "os-start", until="ACTIVE")
    wait_for("the start to show that too", lambda: not in_doubt())


def test_guest_that_a_rescue_revived_after_a_failed_resize_waits_for_its_host(lab, deployment):
    readmission.configure(deployment, readmit="manual")
    (doubtful,) = scenes.watched_guests(deployment, 1)
    (ordinary,) = lab.boot("compute2")
    lab.prefer("compute2")
    lab.set("compute2", fail_spawn=1)
    resize(lab, doubtful, "bad", until="ERROR")
    lab.act(doubtful, "rescue", until="RESCUE")
    lab.act(doubtful, "unrescue", until="ACTIVE")

    lab.host("compute2").power_off()
    wait_for(
        "the other guest to run elsewhere",
        lambda: lab.running().get(ordinary, set()) - {lab.host("compute2").name},
    )
    [waiting] = readmission.wait_for_guests_in(deployment, "skipped", 1)

    assert lab.calls_per_guest() == {ordinary: 1}
    assert (waiting["code"], waiting["alert"]) == ("resize-failed", True)
