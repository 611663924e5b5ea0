"""The Ceph port on real Ceph, with the account of docs/ceph.md."""

import errno
import json
import uuid

import pytest

from hacontroller.adapters.ceph.blocklist import CephBlocklist
from hacontroller.adapters.ceph.client import Client, connected
from hacontroller.core.model.facts import Blocklist
from hacontroller.errors import NotSent, Overtaken, Refused, Unavailable
from tests.ceph.cluster import MONITOR, OSDS, POOL
from tests.ceph.hosts import Host
from tests.support.waiting import holds_for, wait_for
from tests.unit.openstack_loopback import wanted

pytestmark = pytest.mark.slow

DEAD, NEIGHBOUR, SIX = "127.0.0.50", "127.0.0.51", "2001:db8::50"
WRITTEN, TURNED_AWAY = {0}, {errno.ESHUTDOWN}
EMPTY = Blocklist(frozenset(), frozenset())


@pytest.fixture
def port(cluster, account):
    return CephBlocklist(account)


@pytest.fixture
def asked(monkeypatch):
    """How many placement groups were asked, each time."""
    counts, ask = [], Client.ask

    def counting(self, groups, seconds):
        counts.append(len(groups))
        return ask(self, groups, seconds)

    monkeypatch.setattr(Client, "ask", counting)
    return counts


def new_disk(cluster, features="layering,exclusive-lock"):
    name = uuid.uuid4().hex
    cluster.run("rbd", "create", "--size=4M", f"--image-feature={features}", f"{POOL}/{name}")
    return name


def cut_off(port, *addresses):
    port.block(addresses, wanted)
    wait_for("the entries to spread", lambda: port.blocklist().enforced >= set(addresses))


def test_no_client_at_a_blocklisted_address_can_write_by_either_protocol_and_its_neighbour_can(cluster, port):
    protocols = [osd["public_addrs"]["addrvec"][0]["type"] for osd in cluster.osd_map()["osds"]]
    assert protocols == ["v2", "v1"]
    dead, neighbour = Host(cluster, DEAD), Host(cluster, NEIGHBOUR)
    with dead.guest(new_disk(cluster)) as old, neighbour.guest(new_disk(cluster)) as other:
        assert old("before") == old("before", to="objects") == WRITTEN
        cut_off(port, "127.0.0.49", DEAD, SIX)
        assert old("after") == old("after", to="objects") == TURNED_AWAY
        assert other("after") == other("after", to="objects") == WRITTEN
    assert dead.attempt("rados", "-p", POOL, "put", "new", cluster.config).returncode
    assert neighbour.attempt("rados", "-p", POOL, "put", "new", cluster.config).returncode == 0


def test_the_old_client_of_a_disk_that_was_taken_over_stays_out_after_the_entry_is_lifted(cluster, port):
    disk = new_disk(cluster)
    with Host(cluster, DEAD).guest(disk) as old:
        assert old("old") == WRITTEN
        cut_off(port, DEAD)
        with Host(cluster, NEIGHBOUR).guest(disk) as new:
            assert new("new") == WRITTEN
            port.unblock([DEAD], wanted)
            (single_client,) = cluster.osd_map()["blocklist"]  # from the breaking of the lock
            assert single_client.startswith(f"{DEAD}:0/")
            assert old("old") == TURNED_AWAY


def test_an_old_client_that_holds_no_lock_writes_again_once_the_entry_is_lifted(cluster, port):
    with Host(cluster, DEAD).guest(new_disk(cluster, features="layering")) as old:
        assert old("before") == WRITTEN
        cut_off(port, DEAD)
        assert old("during") == TURNED_AWAY
        port.unblock([DEAD], wanted)
        wait_for("it to write", lambda: old("after") == WRITTEN)


def test_a_blocklisted_address_still_gets_answers_from_the_monitor(cluster, port):
    cut_off(port, DEAD)
    assert Host(cluster, DEAD).attempt("ceph", "df").returncode == 0
    assert Host(cluster, DEAD).attempt("rbd", "ls", POOL).returncode == errno.ESHUTDOWN


def test_a_monitor_and_osds_at_blocklisted_addresses_go_on_serving(cluster, port):
    cut_off(port, MONITOR, *OSDS)
    with Host(cluster, NEIGHBOUR).guest(new_disk(cluster)) as guest:
        holds_for("guests write", lambda: guest("text", to="objects") == WRITTEN, 3)
    assert cluster.osds_up() == [0, 1]


def test_blocking_and_lifting_are_safe_to_repeat_and_touch_no_other_entry(cluster, port):
    cluster.ceph("osd", "blocklist", "range", "add", "127.0.1.0/24")
    cut_off(port, DEAD, SIX, NEIGHBOUR)
    before = cluster.osd_map()["range_blocklist"]
    port.block([DEAD, "2001:DB8:0::50"], wanted)
    assert cluster.osd_map()["range_blocklist"] == before
    for _ in range(2):
        port.unblock([DEAD, SIX], wanted)
    assert cluster.osd_map()["range_blocklist"].keys() == {f"cidr:{NEIGHBOUR}:0/32", "cidr:127.0.1.0:0/24"}
    assert port.blocklist() == Blocklist({NEIGHBOUR}, {NEIGHBOUR})


def test_an_entry_that_expires_is_not_enforced_until_it_is_blocked_for_good(cluster, port):
    cluster.ceph("osd", "blocklist", "range", "add", f"{DEAD}/32", 364 * 86400)
    cluster.ceph("osd", "blocklist", "range", "add", f"{DEAD}/32", 10**9)  # which Ceph ignores
    assert port.blocklist() == Blocklist({DEAD}, set())
    port.block([DEAD], wanted)
    wait_for("the entry to spread", lambda: port.blocklist() == Blocklist({DEAD}, {DEAD}))


def test_a_hung_osd_leaves_an_entry_listed_and_only_its_groups_are_asked_again(cluster, port, asked):
    cluster.processes.pause("osd.1")
    port.block([DEAD], wanted)
    assert port.blocklist() == Blocklist({DEAD}, set())
    cluster.processes.resume("osd.1")
    wait_for("the entry to spread", lambda: port.blocklist().enforced)
    assert asked[0] == 8 > asked[1]


def test_osds_are_asked_again_only_if_an_entry_was_removed_and_added_between_two_reads(cluster, port, asked):
    cut_off(port, DEAD)
    asked.clear()
    cluster.processes.pause("osd.1")
    assert (port.blocklist().enforced, asked) == ({DEAD}, [])
    cluster.ceph("osd", "blocklist", "range", "rm", f"{DEAD}/32")
    cluster.ceph("osd", "blocklist", "range", "add", f"{DEAD}/32", 10**9)
    assert port.blocklist() == Blocklist({DEAD}, set())


@pytest.mark.parametrize("map_is_newer", [False, True])
def test_an_osd_refuses_our_request_only_once_it_has_our_map(cluster, account, port, map_is_newer):
    """The proof of `enforced` rests on this. The OSDs run here, but have no monitor to give them a map."""
    cut_off(port, NEIGHBOUR)
    cluster.processes.pause("osd.*")
    cluster.processes.restart("mon.a")  # it then has no connection on which to push a map
    cluster.osd_map()
    if map_is_newer:
        port.block([DEAD], wanted)
    with connected(account, 60) as client:
        groups = [tuple(group) for group in client.osd_map().groups]
        assert client._call("fetch_map") == 0
        cluster.processes.pause("mon.a")
        cluster.processes.resume("osd.*")
        assert len(client._call("ask", groups, 5)) == (0 if map_is_newer else 8)
        cluster.processes.resume("mon.a")
        wait_for("every group to answer", lambda: len(client._call("ask", groups, 5)) == 8)


def test_one_connection_can_ask_as_many_groups_as_a_large_cluster_has(cluster, account):
    with connected(account, 120) as client:
        groups = client.osd_map().groups
        for _ in range(2000 // len(groups)):
            assert client.ask(groups, 20) == groups


def test_a_group_whose_osds_are_all_down_holds_nothing_up(cluster, port):
    cluster.ceph("osd", "pool", "create", "fragile", 8)
    try:
        cluster.ceph("config", "set", "mon", "mon_allow_pool_size_one", "true")
        cluster.ceph("osd", "pool", "set", "fragile", "size", 1, "--yes-i-really-mean-it")
        cluster.run("rados", "-p", "fragile", "ls")
        cluster.processes.kill("osd.1")
        cluster.ceph("osd", "down", 1)
        groups = [f"{cluster.osd_map()['pool_max']}.{number}" for number in range(8)]
        assert any(not json.loads(cluster.ceph("pg", "map", pg, "-f", "json"))["acting"] for pg in groups)
        cut_off(port, DEAD)
    finally:
        cluster.ceph("osd", "pool", "delete", "fragile", "fragile", "--yes-i-really-really-mean-it")
        cluster.processes.restart("osd.1")
        cluster.settle()


def test_nothing_is_sent_if_the_last_check_objects(port):
    def objects():
        raise Overtaken("the host is back")

    port.block([NEIGHBOUR], wanted)
    for change, address in ((port.block, DEAD), (port.unblock, NEIGHBOUR)):
        with pytest.raises(Overtaken):
            change([address], objects)
    assert port.blocklist().listed == {NEIGHBOUR}


def test_the_controllers_own_address_is_refused_and_so_are_the_others_with_it(port):
    with pytest.raises(Refused, match=r"127\.0\.0\.1 is this controller's own address"):
        port.block([DEAD, "127.0.0.1"], wanted)
    assert port.blocklist() == EMPTY


def test_the_address_that_the_monitor_sees_is_refused_though_no_interface_has_it(port, monkeypatch):
    monkeypatch.setattr("psutil.net_if_addrs", dict)
    with pytest.raises(Refused, match="own address"):
        port.block(["127.0.0.1"], wanted)


def test_a_frozen_monitor_is_an_outage_and_nothing_was_sent(cluster, account):
    cluster.processes.pause("mon.a")
    with pytest.raises(NotSent, match="monitors did not answer in time"):
        CephBlocklist(account, 2).block([DEAD], wanted)


def test_a_command_that_waited_at_a_frozen_monitor_does_not_land_after_we_gave_up(cluster, account, port):
    with pytest.raises(Unavailable) as failure:
        CephBlocklist(account, 6).block([DEAD], lambda: cluster.processes.pause("mon.a"))
    assert not isinstance(failure.value, NotSent)
    cluster.processes.resume("mon.a")
    holds_for("the list is empty", lambda: port.blocklist() == EMPTY, 3)
