"""The contract and the main stories on each other shape of the lab: `python -m tests.lab.matrix [ROW...]`

It is also the pytest plugin that brings each row's trouble into stories which know nothing of it.
"""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab.rig import lifecycle
from tests.lab.rig.place import REPOSITORY

MAIN = (
    "test_shape.py",
    "test_contract.py",
    "test_recovery.py::test_guests_sent_to_a_host_that_has_just_died_are_sent_again_once_it_is_fenced",
    "test_recovery.py::test_silent_host_is_powered_off_before_its_guests_move_and_a_stopped_one_ends_stopped",
    "test_returning_hosts.py::test_source_and_dead_destination_both_return_and_no_rescued_guest_leaves_active",
)
# Each row's shape, and the tests that only it can run.
ROWS = {
    "cells": ("cells=2", "test_cells.py"),
    "role": ("account=role", "test_narrow_role.py"),
    "newer": ("backing=newer account=credential",),
    "nova26": ("nova=26",),
}
WANTS_EVERY_CONDUCTOR = "test_marking_down_shows_in_the_service_list_and_moves_the_time_of_the_last_report"


@pytest.fixture(autouse=True)
def trouble_of_the_shape(request):
    if request.path.name == "test_cells.py":  # these bring their own
        yield
        return
    lab = request.getfixturevalue("lab" if "lab" in request.fixturenames else "shared_scene")
    lab = getattr(lab, "lab", lab)
    for cell in lifecycle.other_cells(lab):
        if request.node.name == WANTS_EVERY_CONDUCTOR:
            cell.bring_back()
        else:
            cell.take_down()
    if lab.shape.backing == "newer" and "deployment" in request.fixturenames:
        yield from etcd_loses_its_leader_at_the_first_call(lab)
    else:
        yield


def etcd_loses_its_leader_at_the_first_call(lab):
    over = threading.Event()

    def strike():
        while not over.wait(0.1):
            if lab.evacuate_calls():
                lab.etcd.lose_the_leader()
                return True
        return False

    with ThreadPoolExecutor(1) as pool:
        struck = pool.submit(strike)
        yield
        over.set()
    assert struck.result(), "the story ended before etcd lost its leader"


def passes(row):
    shape, *own_tests = ROWS[row]
    print(f"\nThe lab as {shape}", flush=True)
    tests = (f"tests/lab/{name}" for name in (*own_tests, *MAIN))
    # A kept lab would have another shape.
    environment = os.environ | {"HA_LAB_SHAPE": shape, "HA_LAB_KEEP": "0"}
    command = [sys.executable, "-m", "pytest", "-p", "tests.lab.matrix", *tests]
    return subprocess.run(command, cwd=REPOSITORY, env=environment).returncode == 0


def main(rows):
    if unknown := sorted(set(rows) - ROWS.keys()):
        sys.exit(f"There is no row {', '.join(unknown)}. The rows are {', '.join(ROWS)}.")
    results = {row: passes(row) for row in rows or ROWS}
    for row, passed in results.items():
        print(f"{row:<12}{'passed' if passed else 'FAILED'}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
