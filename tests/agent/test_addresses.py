import os
import subprocess
import sys
from ipaddress import ip_network

import pytest

from hacontroller.agent import addresses
from hacontroller.agent.addresses import AddressWatch
from tests.support.packages import cannot_run, require

NETWORKS = (ip_network("198.51.100.0/24"),)


@pytest.fixture
def own(monkeypatch):
    found = []
    monkeypatch.setattr(addresses, "_on_interfaces", lambda: iter(found))
    monkeypatch.setattr(addresses, "_towards_monitors", lambda: iter(()))
    return found


def scan(watch):
    watch.step()
    return watch.found()


def test_an_address_stays_claimed_after_its_link_went_down(own):
    watch = AddressWatch(NETWORKS)
    own[:] = ["198.51.100.8", "192.0.2.1", "2001:db8::1"]
    assert scan(watch) == (("198.51.100.8",), "")
    own[:] = ["198.51.100.7"]
    assert scan(watch) == (("198.51.100.7", "198.51.100.8"), "")


@pytest.mark.parametrize(("count", "words"), [(0, "no address in storage_networks"), (33, "over 32")])
def test_no_address_or_too_many_is_trouble_and_none_is_claimed(own, count, words):
    own[:] = [f"198.51.100.{n + 1}" for n in range(count)]
    claimed, trouble = scan(AddressWatch(NETWORKS))
    assert claimed == ()
    assert words in trouble


def test_a_list_that_is_out_of_date_is_not_claimed(own, monkeypatch):
    own[:] = ["198.51.100.7"]
    monkeypatch.setattr(addresses, "STALE_SECONDS", -1)
    claimed, trouble = scan(AddressWatch(NETWORKS))
    assert claimed == ()
    assert "cannot be listed" in trouble


SCENE = """
set -e
mount -o remount,hidepid=2 /proc
ip link set lo up
for address in 198.51.100.7 198.51.100.8 203.0.113.1 203.0.113.2 203.0.113.3 2001:db8::7; do
    ip address add $address dev lo
done
exec "$0" -c "$1"
"""
PROGRAM = """
import ipaddress, os, socket, psutil
from hacontroller.agent.addresses import AddressWatch

kept = [socket.create_server(("203.0.113.1", port)) for port in (3300, 443)]
for source, port in (("203.0.113.2", 3300), ("203.0.113.3", 443)):
    kept.append(socket.create_connection(("203.0.113.1", port), source_address=(source, 0)))
if os.fork():
    os.wait()
else:
    for each in kept:
        each.close()
    os.setgid(65534)
    os.setuid(65534)
    networks = ("198.51.100.0/24", "2001:db8::/64", "127.0.0.0/8")
    watch = AddressWatch(tuple(map(ipaddress.ip_network, networks)))
    watch.step()
    print(*watch.found()[0])
"""


@pytest.mark.slow
def test_a_user_who_sees_no_other_process_finds_the_address_that_talks_to_a_monitor():
    if os.geteuid() != 0:
        cannot_run("only root can make namespaces")
    require("iproute2")
    unshare = ["unshare", "--net", "--pid", "--fork", "--mount-proc"]
    found = subprocess.check_output([*unshare, "sh", "-c", SCENE, sys.executable, PROGRAM], text=True)
    assert found.split() == ["198.51.100.7", "198.51.100.8", "2001:db8::7", "203.0.113.2"]
