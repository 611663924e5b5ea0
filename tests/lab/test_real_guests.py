"""Stories that need real disks, ports and links. Any three guests have the three kinds of disk among them."""

import time

import pytest

from tests.lab import scenes
from tests.support.waiting import holds_for, wait_for

pytestmark = pytest.mark.real_only


def test_host_loses_power_and_each_guest_writes_to_its_own_disks_again(lab, deployment, stopwatch):
    guests = scenes.watched_guests(deployment, 3)

    stopwatch.start()
    lab.host("compute1").power_off()
    scenes.wait_for_recovery(deployment, guests)

    stopwatch.note_recovery()
    assert lab.calls_per_guest() == dict.fromkeys(guests, 1)
    assert lab.running().keys() == set(guests)
    assert lab.faults() == []
