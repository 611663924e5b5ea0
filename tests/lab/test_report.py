"""The downtime report, against the lab's own record of when each guest stopped and ran."""

import json
import time

import pytest

from hacontroller.core.model.margins import KEY_LINGERS_SECONDS
from tests.lab import scenes


@pytest.mark.slow
def test_each_guests_downtime_agrees_with_the_hypervisors_record(lab, deployment, record_property):
    *running, stopped = guests = scenes.watched_guests(deployment, 6)
    lab.stop(stopped)
    time.sleep(KEY_LINGERS_SECONDS)  # a controller that is any newer calls its figures approximate

    lab.host("compute1").crash()
    scenes.wait_for_recovery(deployment, guests)

    [crash] = lab.events("crash")
    truth = {guest: lab.events("guest-start", guest=guest)[-1].at - crash.at for guest in running}
    report = json.loads(deployment.run("report", "--since", "1h", "--json").stdout)
    reported = {guest["id"]: guest["downtime_seconds"] for guest in report["guests"]}
    errors = [reported[guest] - truth[guest] for guest in running]
    record_property("measured", f"report less truth {min(errors):+.1f} to {max(errors):+.1f} s")
    assert reported == pytest.approx(truth | {stopped: 0}, abs=2)
    assert not any(guest["approximate"] for guest in report["guests"])

    project = next(guest["project"] for guest in report["guests"] if guest["id"] == guests[0])
    own = json.loads(deployment.run("report", "--project", project, "--json").stdout)
    assert {guest["id"] for guest in own["guests"]} == set(guests[:3])
    assert f"guest={guests[0]} project={project}" in deployment.controllers["ha1"].log()
