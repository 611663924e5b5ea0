"""Stories that need real disks, ports and links. Any three guests have the three kinds of disk among them."""

import pytest

from tests.lab import readmission, scenes
from tests.lab.rig.api import IMAGE
from tests.support.waiting import holds_for, wait_for

pytestmark = pytest.mark.real_only

# Twice what it takes to power off a host that has really fallen silent, and more than Ceph waits.
LONG_ENOUGH_SECONDS = 40


def all_write_on(lab, host, guests):
    return lab.running() == {guest: {lab.host(host).name} for guest in guests}


def test_host_loses_power_and_each_guest_writes_to_its_own_disks_again(lab, deployment, stopwatch):
    guests = scenes.watched_guests(deployment, 3)

    stopwatch.start()
    lab.host("compute1").power_off()
    scenes.wait_for_recovery(deployment, guests)

    stopwatch.note_recovery()
    assert lab.calls_per_guest() == dict.fromkeys(guests, 1)
    assert lab.running().keys() == set(guests)
    assert lab.guests_that_frames_reach() == set(guests)
    assert lab.faults() == []


def test_host_loses_only_management_and_its_guests_write_until_its_power_is_cut(lab, deployment, stopwatch):
    guests = scenes.watched_guests(deployment, 3)

    stopwatch.start()
    lab.host("compute1").cut("management")
    scenes.wait_for_recovery(deployment, guests)

    [power_off] = lab.events("power-off")
    stopwatch.note("power-off", power_off.at)
    stopwatch.note_recovery()
    assert min(event.at for event in lab.events("guest-stop")) > power_off.at
    assert power_off.at < lab.evacuate_calls()[0].at
    assert lab.running().keys() == set(guests)
    assert lab.faults() == []


def test_host_loses_only_management_and_is_left_on_while_its_storage_address_answers(lab, deployment):
    probes = {host.name.upper(): [f"{lab.address(host, 'storage')}:22"] for host in lab.hosts}
    deployment.write_devices(probes=probes)
    guests = scenes.watched_guests(deployment, 3)

    lab.host("compute1").cut("management")
    holds_for("they write", lambda: all_write_on(lab, "compute1", guests), LONG_ENOUGH_SECONDS)
    assert deployment.wait_for_code("compute1", "probe-answers")["alert"]

    lab.host("compute1").mend("management")
    deployment.wait_until_watching()
    assert scenes.powered_off(lab) == lab.evacuate_calls() == lab.faults() == []


def test_host_loses_only_storage_and_its_guests_wait_and_then_write_on_in_the_same_boot(lab, deployment):
    guests = scenes.watched_guests(deployment, 3)

    lab.host("compute1").cut("storage")
    wait_for("the writes to stop", lambda: not lab.running())
    holds_for("nobody is powered off", lambda: not scenes.powered_off(lab), LONG_ENOUGH_SECONDS)

    lab.host("compute1").mend("storage")
    wait_for("the writes to go on", lambda: all_write_on(lab, "compute1", guests), seconds=180)
    assert len(lab.events("spawn-begin")) == len(guests)
    assert scenes.powered_off(lab) == lab.evacuate_calls() == lab.faults() == []


def test_key_that_may_not_blocklist_gives_alerts_that_end_once_the_runbook_is_followed(lab, deployment):
    def alerted():
        return {row["id"] for row in deployment.status()["guests"] if row["code"] == "no-disk-write"}

    readmission.configure(deployment, readmit="manual")
    guests = scenes.watched_guests(deployment, 3)
    lab.ceph.set_monitor_caps("allow r")

    lab.host("compute1").power_off()
    lab.wait_until_recovered(guests, away_from=["compute1"])
    wait_for("an alert on each guest", lambda: alerted() == set(guests), seconds=240, every=3)
    assert ({guest.status for guest in lab.api.guests()}, lab.running()) == ({"ACTIVE"}, {})

    lab.ceph.set_monitor_caps("profile rbd")
    for guest in guests:
        lab.act(guest, "reboot", {"type": "HARD"})
    wait_for("the alerts to end", lambda: not alerted(), seconds=240, every=3)
    assert lab.running().keys() == set(guests)
    assert lab.faults() == []


def test_guests_whose_every_rebuild_fails_end_at_home_with_an_alert_about_their_bindings(lab, deployment):
    readmission.configure(deployment, max_attempts=1)
    guests = scenes.watched_guests(deployment, 3)
    lab.prefer("compute2")
    lab.set("compute2", fail_spawn=1)

    lab.host("compute1").power_off()
    wait_for(
        "it to return", lambda: readmission.subjects(deployment, "returning -> up"), seconds=420, every=1
    )
    wait_for("them to write at home", lambda: all_write_on(lab, "compute1", guests))

    assert [row["code"] for row in deployment.status()["guests"]] == ["bound-elsewhere"] * len(guests)
    assert {port["binding:host_id"] for port in lab.neutron.ports().values()} == {lab.host("compute2").name}
    assert lab.guests_that_frames_reach() == set()

    for port in lab.neutron.ports().values():  # as the runbook says
        lab.api.network(
            "PUT", f"/ports/{port['id']}", {"port": {"binding:host_id": lab.host("compute1").name}}
        )
    wait_for("frames to reach them", lambda: lab.guests_that_frames_reach() == set(guests))


def test_guest_with_an_image_and_a_root_volume_moves_where_a_local_disk_would_keep_it(lab, deployment):
    deployment.configure(recovery={"ephemeral_storage": "local"}, readmit={"mode": "manual"})
    deployment.launch()
    [on_a_volume] = lab.boot("compute1", disks="root-volume", imageRef=IMAGE)
    [with_data] = lab.boot("compute1", disks="data-volume")
    deployment.wait_until_watching()

    lab.host("compute1").power_off()
    wait_for("it to write again", lambda: scenes.has_landed(lab, [on_a_volume], ["compute1"]), seconds=240)

    assert lab.api.compute("GET", f"/servers/{on_a_volume}")["server"]["image"]
    assert [(row["id"], row["code"]) for row in deployment.status()["guests"]] == [
        (with_data, "disk-is-local")
    ]
    assert lab.calls_per_guest() == {on_a_volume: 1}
