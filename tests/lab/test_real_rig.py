"""The real lab does what its stories rely on. No controller takes part."""

import re
import socket
import time

import psutil
import pytest

from tests.lab import scenes
from tests.lab.rig.real import frames, wiring
from tests.support.processes import birth
from tests.support.waiting import wait_for

pytestmark = pytest.mark.real_only


def evacuate_by_hand(lab, guests):
    lab.set_service("compute1", forced_down=True)
    for guest in guests:
        lab.api.compute("POST", f"/servers/{guest}/action", {"evacuate": {}})


def test_guests_evacuated_from_a_host_that_still_writes_have_two_writers_in_spite_of_cephs_lock(lab):
    guests = lab.boot("compute1", 3)
    assert lab.faults() == []
    lab.prefer("compute2")

    lab.host("compute1").cut("management")
    evacuate_by_hand(lab, guests)

    wait_for("two writers", lambda: {event.guest for event in lab.events("two-writers")} == set(guests))
    assert f"{guests[0]} wrote from compute1.lab.test to a disk that a later boot had taken" in lab.faults()


@pytest.mark.parametrize("blocklist", [False, True], ids=["as_it_is", "blocklisted"])
def test_guests_of_a_host_that_is_off_write_again_with_its_address_blocklisted_or_not(
    lab, stopwatch, blocklist
):
    """The difference between the two sets of times is Ceph's wait for the dead client."""
    guests = lab.boot("compute1", 3)

    stopwatch.start()
    lab.host("compute1").power_off()
    if blocklist:
        lab.ceph.run("ceph", "osd", "blocklist", "range", "add", f"{lab.address('compute1', 'storage')}/32")
    evacuate_by_hand(lab, guests)
    lab.wait_until_recovered(guests, away_from=["compute1"])
    stopwatch.note("all active", time.time())
    wait_for("each to write", lambda: lab.running().keys() == set(guests))

    stopwatch.note_recovery()
    assert lab.faults() == []


def test_frames_reach_a_guest_whose_tap_was_set_down_while_it_was_started(lab):
    """Open vSwitch does that now and then, in a race with libvirt that a test cannot time."""
    [guest] = lab.boot("compute1")
    host, tap = lab.host("compute2"), frames.tap_name(lab.neutron.ports()[guest])
    scenes.hold_rebuilds_on(lab, host)
    lab.host("compute1").power_off()
    evacuate_by_hand(lab, [guest])
    scenes.wait_for_rebuilds_on(lab, host, 1)

    lab.processes.run("ip", *host.inside(), "ip", "link", "set", tap, "down")
    with pytest.raises(OSError, match="Network is down"):
        frames.reach(host.namespace(), lab.neutron.ports()[guest])
    assert re.search(rf"{tap} +DOWN", wiring.show(lab))

    scenes.finish_rebuilds_on(lab, host)
    lab.wait_until_recovered([guest], away_from=["compute1"])
    assert lab.guests_that_frames_reach() == {guest}


def test_power_off_ends_every_process_and_closes_no_connection(lab):
    host = lab.host("compute1")
    lab.boot(host)
    family = psutil.Process(lab.processes.pid("compute1@init")).children(recursive=True)
    assert any(process.name().startswith("qemu") for process in family)
    with socket.create_server((lab.place.address, 0)) as listener:
        address, port = listener.getsockname()
        host.attach("bash", "-c", f"exec sleep 600 3<>/dev/tcp/{address}/{port}")
        with listener.accept()[0] as connection:
            host.power_off()

            connection.settimeout(5)
            with pytest.raises(TimeoutError):
                connection.recv(1)
    assert [process for process in family if birth(process.pid)] == []
