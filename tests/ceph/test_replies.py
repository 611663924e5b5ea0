"""Parsing, the record of an entry's spread, and the failures that need no cluster."""

import json

import pytest

from hacontroller.adapters.ceph import replies
from hacontroller.adapters.ceph.blocklist import CephBlocklist
from hacontroller.adapters.ceph.replies import Group
from hacontroller.adapters.ceph.spread import Spread
from hacontroller.errors import NotSent, Refused, Unavailable
from hacontroller.settings import CephSettings
from tests.unit.openstack_loopback import wanted

FAR, A_MOMENT_LATER = "2100-09-07T04:48:01.608714+0000", "2100-09-07T04:48:01.608715+0000"
HOST, OTHER = "192.0.2.7", "192.0.2.8"


def dump(ranges, groups=2, **changes):
    osds = [{"up": 1, "public_addr": "192.0.2.1:6801/77"}, {"up": 0, "public_addr": "192.0.2.2:6801/78"}]
    body = {"pools": [{"pool": 3, "pg_num": groups}], "osds": osds, "range_blocklist": ranges}
    return json.dumps(body | changes).encode()


def listing(*addresses, until=FAR, groups=2):
    return replies.osd_map(dump({f"cidr:{address}:0/32": until for address in addresses}, groups))


def test_only_ranges_of_one_address_are_listed():
    entries = ["192.0.2.7:0/32", "192.0.2.0:0/24", "[2001:db8:0::5]:0/128", "[2001:db8::]:0/32"]
    osd_map = replies.osd_map(
        dump({f"cidr:{each}": FAR for each in entries}, blocklist={"192.0.2.9:0/32": FAR})
    )
    assert osd_map.expiries.keys() == {"192.0.2.7", "2001:db8::5"}
    assert (osd_map.groups, osd_map.osd_addresses) == ({(3, 0), (3, 1)}, {"192.0.2.1"})


@pytest.mark.parametrize("reply", [b"", b"[]", b"{}", dump([]), dump({"cidr:192.0.2.7:0/32": "never"})])
def test_a_malformed_map_is_an_outage_and_not_an_empty_list(reply):
    with pytest.raises(Unavailable, match="malformed"):
        replies.osd_map(reply)


def test_a_ceph_without_ranges_is_named_as_too_old():
    with pytest.raises(Refused, match=r"16\.2\.10"):
        replies.osd_map(b'{"pools": [], "osds": [], "blacklist": {}}')


@pytest.mark.parametrize(
    ("acting", "osd"), [([0, 4], 0), ([], None), ([2**31 - 1, 4], 4), ([2**31 - 1], None)]
)
def test_a_group_is_served_by_its_first_osd_that_is_there(acting, osd):
    assert replies.primary(json.dumps({"acting": acting}).encode()) == osd


def test_a_group_is_spelt_as_ceph_spells_it():
    assert str(Group(12, 255)) == "12.ff"


def test_an_entry_is_enforced_once_every_group_has_answered_and_a_later_split_does_not_undo_that():
    spread, osd_map = Spread(), listing(HOST)
    assert spread.awaited(osd_map) == {(3, 0), (3, 1)}
    spread.note(osd_map, {Group(3, 0)})
    assert (spread.awaited(osd_map), spread.enforced(osd_map)) == ({(3, 1)}, set())
    spread.note(osd_map, {Group(3, 1)})
    split = listing(HOST, groups=4)
    assert (spread.awaited(split), spread.enforced(split)) == (set(), {HOST})


def test_answers_about_an_older_map_prove_nothing_of_a_newer_entry():
    spread, older, newer = Spread(), listing(HOST), listing(HOST, OTHER)
    asked = spread.awaited(older)
    spread.awaited(newer)  # by another thread
    spread.note(older, asked)
    assert spread.enforced(newer) == {HOST}
    assert spread.enforced(listing(HOST, until=A_MOMENT_LATER)) == set()


def test_a_group_that_is_gone_is_not_waited_for():
    spread = Spread()
    spread.awaited(listing(HOST))
    assert spread.awaited(listing(HOST, groups=1)) == {(3, 0)}


@pytest.fixture
def port(tmp_path, monkeypatch):
    monkeypatch.setattr("hacontroller.adapters.ceph.client.LIBRARY", str(tmp_path / "librados.so.2"))
    return CephBlocklist(CephSettings(tmp_path / "ceph.conf", "hacontroller"))


def test_a_missing_client_is_named(port):
    with pytest.raises(Refused, match="Install the package librados2"):
        port.blocklist()


def test_a_client_that_dies_has_sent_nothing(port, monkeypatch):
    monkeypatch.setattr("sys.executable", "/bin/false")
    with pytest.raises(NotSent, match="ended with no answer"):
        port.block([HOST], wanted)


@pytest.mark.parametrize("address", ["192.0.2.0/24", "compute1", ""])
def test_anything_but_a_single_address_is_refused_before_ceph_is_asked(port, address):
    with pytest.raises(Refused, match="Ceph was not asked"):
        port.block([HOST, address], wanted)
