import pytest
from tooz import utils

from hacontroller.adapters.etcd.claims import encode_claims
from hacontroller.adapters.etcd.client import EtcdClient
from hacontroller.adapters.etcd.heartbeats import EtcdHeartbeats
from hacontroller.adapters.etcd.keys import encode, end_of
from hacontroller.agent.membership import Membership
from hacontroller.core.model.claims import Claims
from hacontroller.core.model.facts import Roster
from hacontroller.errors import Unavailable
from hacontroller.settings import EtcdSettings
from tests.etcd.cluster import free_port


def put_member(client, name, value, leased=True):
    lease = client.ask("lease/grant", {"TTL": 60})["ID"] if leased else 0
    client.write(
        "kv/put", {"key": encode(client.layout.members + name), "value": encode(value), "lease": lease}
    )
    return lease


def put_claims(client, name, value, lease):
    client.write(
        "kv/put", {"key": encode(client.layout.claims + name), "value": encode(value), "lease": lease}
    )


def test_the_roster_is_empty_before_any_agent_has_run(client):
    assert EtcdHeartbeats(client).read() == Roster({}, {})


def test_the_roster_holds_members_and_clean_stops_of_our_prefix_only(plain_etcd, client):
    Membership(client, "compute1", "boot-1").beat()
    leaving = Membership(client, "compute10", "boot-10")
    leaving.beat()
    leaving.record_clean_stop()
    Membership(plain_etcd.client(prefix=client.layout.prefix + "0"), "other", "boot-0").beat()
    assert EtcdHeartbeats(client).read() == Roster({"compute1": "boot-1"}, {"compute10": "boot-10"})


@pytest.mark.filterwarnings("ignore::DeprecationWarning:tooz")
def test_a_member_with_an_unreadable_value_is_alive_with_no_boot_id(client):
    shapes = [None, [], "text", {"boot_id": 7}, {"boot_id": "a\nb"}, {"boot_id": "x" * 500}]
    values = [b"", b"\xc1", b"\x91" * 1000, b"\xd4\x00\xff", bytes(1_000_000), *map(utils.dumps, shapes)]
    for number, value in enumerate(values):
        put_member(client, b"host%d" % number, value)
    assert EtcdHeartbeats(client).read().beating == {f"host{number}": "" for number in range(len(values))}


def test_members_with_impossible_names_or_no_lease_are_ignored(client):
    value = utils.dumps({"boot_id": "boot-1"})
    for name in (b"\xff\xfe", b"x" * 100_000, b"a\nb", b"a/b", b"\x1b[2J", b"compute1"):
        put_member(client, name, value)
    put_member(client, b"immortal", value, leased=False)
    assert EtcdHeartbeats(client).read().beating == {"compute1": "boot-1"}


def test_an_etcd_that_is_down_is_not_an_empty_group():
    with pytest.raises(Unavailable):
        EtcdHeartbeats(EtcdClient(EtcdSettings((f"http://127.0.0.1:{free_port()}",)))).read()


def test_a_group_that_vanished_is_not_an_empty_group(client):
    heartbeats, member = EtcdHeartbeats(client), Membership(client, "compute1", "boot-1")
    member.beat()
    heartbeats.read()
    agents = client.layout.agents
    client.write("kv/deleterange", {"key": encode(agents), "range_end": encode(end_of(agents))})
    with pytest.raises(Unavailable, match="vanished"):
        heartbeats.read()
    member.beat()
    assert heartbeats.read().beating == {"compute1": "boot-1"}


def test_a_reader_sees_each_change_even_one_that_leaves_the_count_as_it_was(client):
    heartbeats, value = EtcdHeartbeats(client), utils.dumps({"boot_id": "boot-1"})

    def leave(name):
        client.write("kv/deleterange", {"key": encode(client.layout.members + name)})

    for name in (b"compute1", b"compute2"):
        put_member(client, name, value)
    assert heartbeats.read().beating.keys() == {"compute1", "compute2"}
    leave(b"compute1")
    put_member(client, b"compute3", value)
    assert heartbeats.read().beating.keys() == {"compute2", "compute3"}
    leave(b"compute2")
    assert heartbeats.read().beating == {"compute3": "boot-1"}
    put_member(client, b"compute3", utils.dumps({"boot_id": "boot-2"}))
    assert heartbeats.read().beating == {"compute3": "boot-2"}


def test_claims_count_only_on_the_lease_of_their_hosts_heartbeat(client):
    value, claims = utils.dumps({"boot_id": "boot-1"}), Claims("boot-1", ("198.51.100.7",))
    leases = {name: put_member(client, name, value) for name in (b"own", b"twin", b"immortal")}
    for name, lease in {b"own": b"own", b"twin": b"own", b"immortal": None, b"absent": b"own"}.items():
        put_claims(client, name, encode_claims(claims), leases.get(lease, 0))
    assert EtcdHeartbeats(client).read().claims == {"own": claims}


def test_unreadable_claims_are_trouble_and_their_host_is_still_alive(client):
    put_claims(client, b"compute1", bytes(1_000_000), put_member(client, b"compute1", utils.dumps({})))
    roster = EtcdHeartbeats(client).read()
    assert "compute1" in roster.beating
    assert roster.claims == {
        "compute1": Claims("", trouble="What the agent reports about guests and storage cannot be read.")
    }


def test_only_the_claims_that_changed_are_decoded_again(client):
    heartbeats, leases = (
        EtcdHeartbeats(client),
        {name: put_member(client, name, utils.dumps({})) for name in (b"a", b"b")},
    )
    for name, lease in leases.items():
        put_claims(client, name, encode_claims(Claims(name.decode())), lease)
    before = heartbeats.read().claims
    put_claims(client, b"b", encode_claims(Claims("b", watches_guests=True)), leases[b"b"])
    after = heartbeats.read().claims
    assert after["a"] is before["a"]
    assert after["b"].watches_guests
