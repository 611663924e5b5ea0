"""A real Pacemaker fences a host through fence_hacontroller."""

import pytest

from tests.lab import scenes
from tests.lab.pacemaker import ARRANGEMENTS, fencing_compute1
from tests.pacemaker.cluster import run


@pytest.fixture(params=ARRANGEMENTS)
def pacemaker(request, deployment, tmp_path):
    with fencing_compute1(deployment, tmp_path, request.param):
        yield


@pytest.mark.slow
def test_host_fenced_through_stonith_admin_is_off_before_each_guest_gets_one_call(
    lab, deployment, pacemaker, stopwatch
):
    guests = scenes.watched_guests(deployment, 3)
    option = f"config_file={deployment.config_file}"
    run("stonith_admin", "--validate", "--agent", "fence_hacontroller", "--option", option)

    stopwatch.start()
    run("stonith_admin", "--fence", "compute1")
    assert scenes.powered_off(lab) == ["compute1"]
    scenes.wait_for_recovery(deployment, guests)

    [power_off] = lab.events("power-off")
    stopwatch.note("power-off", power_off.at)
    stopwatch.note_recovery()
    assert power_off.at < lab.evacuate_calls()[0].at
    assert "Pacemaker on" in deployment.controllers["ha1"].log()
    assert lab.calls_per_guest() == dict.fromkeys(guests, 1)
    assert lab.faults() == []
