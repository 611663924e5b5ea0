"""The last release begins a recovery, and this one finishes it. The old agents stay."""

import time

import pytest

from tests.lab import last_release, readmission, scenes
from tests.lab.deployment import HACONTROLLER
from tests.support.waiting import holds_for

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def old_program(tmp_path_factory):
    if reason := last_release.obstacle():
        pytest.skip(f"NOT TESTED: {reason}")
    return last_release.extract(tmp_path_factory.mktemp("last-release"))


@pytest.fixture
def deployment(old_program, deployment):
    deployment.program = old_program
    return deployment


def replace_the_controller(deployment):
    assert "code" not in deployment.host_status("compute1"), "this is not the last release"
    controller = deployment.controllers["ha1"]
    controller.kill()
    killed_at = time.time()
    deployment.program = HACONTROLLER
    controller.start()
    controller.wait_for_line("a takeover", lambda line: line.at > killed_at and "leading" in line.cause)


def files(deployment):
    names = ("hacontroller.conf", "ha1.conf", "fencing.yaml")
    return {name: (deployment.folder / name).read_bytes() for name in names}


def agents_of_survivors(lab):
    return [lab.processes.pid(f"{host.short_name}@agent") for host in lab.hosts[1:]]


def test_old_controller_is_killed_mid_recovery_and_the_new_one_finishes_with_the_same_files(lab, deployment):
    readmission.configure(deployment)
    guests = scenes.recover_two_at_a_time(deployment)
    scenes.go_on_to_the_next_two(lab)
    [begun] = deployment.incidents()
    old_files, old_agents = files(deployment), agents_of_survivors(lab)

    replace_the_controller(deployment)
    holds_for("two have landed, two rebuild, and one is unsent", lambda: len(lab.evacuate_calls()) == 4, 10)
    scenes.finish_rebuilds_on(lab, "compute3")
    scenes.wait_for_recovery(deployment, guests)
    readmission.wait_until_back(deployment, "compute1")

    [ended] = deployment.incidents()
    assert (ended["id"], ended["guest_counts"]) == (begun["id"], {"done": len(guests)})
    assert (files(deployment), agents_of_survivors(lab)) == (old_files, old_agents)
    assert lab.calls_per_guest() == dict.fromkeys(guests, 1)
    assert lab.running().keys() == set(guests)
    assert readmission.unfinished(deployment) == []


def test_old_controller_leaves_requests_on_a_dead_destination_and_the_new_one_recalls_them(lab, deployment):
    readmission.configure(deployment, recall=False)
    readmission.send_guests_to_a_dead_host(deployment)
    rescued, calls = lab.api.guests(), lab.calls_per_guest()
    assert lab.queued_for("compute2") > 0

    readmission.configure(deployment, recall=True)
    replace_the_controller(deployment)
    readmission.wait_until_back(deployment, "compute1", "compute2")

    assert (lab.api.guests(), lab.calls_per_guest()) == (rescued, calls)
    assert readmission.subjects(deployment, "done -> mending") == []
    assert readmission.unfinished(deployment) == []
