"""Guests that crash on a healthy host, judged by their disks."""

import pytest

from tests.lab import scenes, watching
from tests.support.waiting import holds_for, wait_for

pytestmark = pytest.mark.real_only


def boots(lab, guest):
    return len(lab.events("spawn-begin", guest=guest))


def kill_and_see_it_write_again(lab, guest):
    """A hard reboot has ended once its task is gone."""
    writes = len(lab.events("guest-start", guest=guest))
    lab.kill_qemu(guest)
    wait_for("its next boot to write", lambda: len(lab.events("guest-start", guest=guest)) > writes)
    wait_for("its task to end", lambda: not lab.api.guest(guest).task, every=1)


def test_killed_guest_is_back_once_one_that_powered_itself_off_stays_off_and_a_loop_stops(
    lab, deployment, stopwatch
):
    watching.with_restarts(deployment)
    killed, switched_off, looping = scenes.watched_guests(deployment, 3)

    lab.press_a_key(switched_off)
    stopwatch.start()
    kill_and_see_it_write_again(lab, killed)
    [call] = lab.records.actions(killed, "reboot")
    stopwatch.note("restart call", call)
    stopwatch.note_all_running()

    for _ in range(3):
        kill_and_see_it_write_again(lab, looping)
    lab.kill_qemu(looping)
    wait_for(
        "the limit",
        lambda: watching.crashes(deployment).get(looping, {}).get("code") == "crash-loop",
        every=2,
    )

    wait_for(
        "Nova to record both stops",
        lambda: [g.status for g in lab.api.guests()].count("SHUTOFF") == 2,
        every=2,
    )
    holds_for("only the killed one runs", lambda: lab.running().keys() == {killed}, 15)
    assert [boots(lab, guest) for guest in (killed, switched_off, looping)] == [2, 1, 4]
    assert watching.crashes(deployment).keys() == {looping}
    assert lab.faults() == []


def test_guest_that_crashed_while_no_controller_ran_is_started_though_nova_has_it_stopped(lab, deployment):
    watching.with_restarts(deployment)
    crashed, stopped = scenes.watched_guests(deployment, 2)
    deployment.controllers["ha1"].stop()

    for guest in (crashed, stopped):
        lab.kill_qemu(guest)
    lab.act(stopped, "os-stop")
    wait_for("Nova to record the stops", lambda: {g.status for g in lab.api.guests()} == {"SHUTOFF"}, every=2)
    deployment.start_controller()

    wait_for("it to write again", lambda: boots(lab, crashed) == 2 and crashed in lab.running())
    holds_for("the other stays off", lambda: boots(lab, stopped) == 1, 10)
    assert (watching.crashes(deployment), lab.faults()) == ({}, [])
