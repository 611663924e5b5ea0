"""Guests that are not plainly running, or that cannot go just anywhere."""

import pytest

from tests.lab import readmission, scenes
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow


def test_host_dies_with_guests_paused_suspended_locked_being_stopped_and_being_deleted(lab, deployment):
    readmission.configure(deployment)
    paused, suspended, locked, stopping, deleting = scenes.watched_guests(deployment, 5)
    lab.act(paused, "pause", until="PAUSED")
    lab.act(suspended, "suspend", until="SUSPENDED")
    lab.act(locked, "lock", {"locked_reason": "hands off"})

    lab.host("compute1").crash()
    lab.act(stopping, "os-stop")
    lab.api.compute("DELETE", f"/servers/{deleting}")
    assert [lab.api.guest(guest).task for guest in (stopping, deleting)] == ["powering-off", "deleting"]
    readmission.wait_until_back(deployment, "compute1")

    wanted = {paused: "SHUTOFF", suspended: "SHUTOFF", locked: "ACTIVE", stopping: "SHUTOFF"}
    assert {guest.id: guest.status for guest in lab.api.guests()} == wanted
    assert lab.api.guests(f"host={lab.host('compute1').name}") == []
    assert lab.api.compute("GET", f"/servers/{locked}")["server"]["locked_reason"] == "hands off"
    assert lab.accepted_calls_per_guest() == dict.fromkeys(wanted, 1)
    assert lab.evacuate_calls(deleting) == []
    assert readmission.unfinished(deployment) == []


def test_owner_presses_start_on_a_dead_host_and_the_guest_runs_once_also_after_it_returns(lab, deployment):
    readmission.configure(deployment)
    [guest] = scenes.watched_guests(deployment, 1)
    lab.stop(guest)

    lab.host("compute1").crash()
    lab.act(guest, "os-start")
    assert lab.api.guest(guest).task == "powering-on"
    readmission.wait_until_back(deployment, "compute1")

    _first_boot, *later = lab.events("guest-start", guest=guest)
    assert {event.host for event in later} == {lab.api.guest(guest).host} != {lab.host("compute1").name}
    assert lab.api.guest(guest).status == "ACTIVE"
    assert lab.queued_for("compute1") == 0
    assert lab.calls_per_guest() == {guest: 1}
    assert readmission.unfinished(deployment) == []


def test_two_members_of_an_anti_affinity_group_lose_their_hosts_together_and_end_apart(lab, deployment):
    dead = ["compute1", "compute2"]
    readmission.configure(deployment)
    deployment.launch()
    group = lab.server_group("anti-affinity")
    members = [guest for host in dead for guest in lab.boot(host, hints=group)]
    lab.prefer("compute3")
    lab.set("compute3", spawn_seconds=3)
    deployment.wait_until_watching()

    for host in dead:
        lab.host(host).power_off()
    landed = scenes.wait_for_recovery(deployment, members, away_from=dead)
    readmission.wait_until_back(deployment, *dead)

    assert len({guest.host for guest in landed.values()}) == 2
    assert lab.running() == {guest.id: {guest.host} for guest in landed.values()}
    assert lab.calls_per_guest() == dict.fromkeys(members, 1)
    assert readmission.unfinished(deployment) == []


def test_unconfirmed_resize_is_closed_so_that_the_revert_of_a_later_one_runs_the_guest_once(lab, deployment):
    readmission.configure(deployment)
    (guest,) = scenes.watched_guests(deployment, 1)
    lab.act(guest, "migrate", {"host": lab.host("compute2").name}, until="VERIFY_RESIZE")
    lab.prefer("compute3")

    lab.host("compute2").power_off()
    readmission.wait_until_back(deployment, "compute2")

    moves = lab.api.compute("GET", "/os-migrations?migration_type=migration")["migrations"]
    assert [move["status"] for move in moves] == ["confirmed"]
    lab.act(guest, "migrate", {"host": lab.host("compute4").name}, until="VERIFY_RESIZE")
    lab.act(guest, "revertResize", until="ACTIVE")
    assert lab.api.guest(guest).host == lab.host("compute3").name
    assert readmission.unfinished(deployment) == []


def test_guest_started_on_a_host_that_awaits_readmission_is_stopped_by_its_owners_delete(lab, deployment):
    readmission.configure(deployment, readmit="manual", ephemeral_storage="local")
    (guest,) = scenes.watched_guests(deployment, 1)
    host = lab.host("compute1")
    host.power_off()
    readmission.wait_for_guests_in(deployment, "skipped", 1)

    host.power_on()
    wait_for("the guest to run again", lab.running, readmission.RETURN_SECONDS, every=1)
    service = lab.api.services()[host.name]
    assert (service["forced_down"], service["status"]) == (False, "disabled")

    lab.api.compute("DELETE", f"/servers/{guest}")
    wait_for("its host to destroy it", lambda: not lab.running())
    deployment.run("host", "readmit", "compute1", "--yes")
    readmission.wait_until_back(deployment, "compute1")
    assert readmission.unfinished(deployment) == []


def test_guests_with_local_disks_wait_for_their_host_and_are_started_there(lab, deployment):
    readmission.configure(deployment, ephemeral_storage="local")
    running, stopped = scenes.watched_guests(deployment, 2)
    lab.stop(stopped)
    for host in lab.hosts:
        host.set(own_storage=1)
    before = lab.api.guests()

    lab.host("compute1").power_off()
    for row in readmission.wait_for_guests_in(deployment, "skipped", 2):
        assert (row["code"], row["alert"]) == ("disk-is-local", True)
    readmission.wait_until_back(deployment, "compute1")

    assert lab.api.guests() == before
    assert lab.running() == {running: {lab.host("compute1").name}}
    assert lab.evacuate_calls() == lab.events("guest-destroy") == []
    assert readmission.unfinished(deployment) == []


def test_scheduler_picks_a_host_on_other_storage_and_the_guests_land_elsewhere_with_their_disks(
    lab, deployment
):
    readmission.configure(deployment)
    running, stopped = guests = scenes.watched_guests(deployment, 2)
    lab.stop(stopped)
    lab.set("compute2", own_storage=1)
    lab.prefer("compute2")

    lab.host("compute1").power_off()
    landed = scenes.wait_for_recovery(deployment, guests, away_from=["compute1", "compute2"])
    readmission.wait_until_back(deployment, "compute1")

    assert "InvalidSharedStorage" in deployment.controllers["ha1"].log()
    assert lab.events("spawn-begin", "compute2") == []
    assert (landed[running].status, landed[stopped].status) == ("ACTIVE", "SHUTOFF")
    assert readmission.unfinished(deployment) == []
