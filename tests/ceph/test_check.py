"""`hacontroller check` with storage fencing on, from the settings file to real Ceph."""

import re

import pytest

from hacontroller.adapters.etcd.heartbeats import EtcdHeartbeats
from hacontroller.core.model.claims import Claims
from hacontroller.core.model.facts import Roster
from tests.foresight.test_commands import (  # noqa: F401
    HOSTS,
    beating,
    etcd,
    found,
    openstack,
    rack,
    terminal,
)

pytestmark = pytest.mark.slow


@pytest.fixture
def fencing(terminal, cluster, account, openstack, monkeypatch):  # noqa: F811
    claims = {host: Claims("boot", (f"127.0.0.{50 + number}",)) for number, host in enumerate(HOSTS)}
    monkeypatch.setattr(EtcdHeartbeats, "read", lambda _: Roster(dict.fromkeys(HOSTS, "boot"), {}, claims))
    openstack.catalog["volumev3"] = f"{openstack.url}/volume/v3"
    volume = {"os-vol-host-attr:host": "cinder@rbd-1#rbd-1", "migration_status": None}
    openstack.routes["GET /volume/v3/volumes/detail"] = {"volumes": [volume]}
    files = {"config_file": account.config_file, "keyring_file": account.keyring_file}
    terminal.configure(ceph={"storage_fencing": "true", "volume_backends": "*@rbd-1#*", **files})
    return terminal


def test_check_proves_the_account_with_a_reserved_address_and_leaves_no_entry(fencing, cluster):
    log = cluster.folder / "mon.a.log"
    start = len(log.read_text())
    proven = {("ceph", "blocklist"), ("ceph", "changes"), ("ceph", "osds"), ("cinder", "backends")}
    assert proven | {("address", host) for host in HOSTS} <= found(fencing, "ok", code=0).keys()
    (tried,) = set(re.findall(r'"addr": "([^"]+)"', log.read_text()[start:]))
    assert tried.startswith("233.252.0.")
    assert cluster.osd_map()["range_blocklist"] == {}


def test_check_names_a_live_host_that_is_blocklisted(fencing, cluster):
    cluster.ceph("osd", "blocklist", "range", "add", "127.0.0.51/32")
    assert found(fencing, "fault", code=1).keys() == {("address", "compute2")}


def test_check_goes_on_past_monitors_that_are_away(fencing, cluster):
    cluster.processes.pause("mon.a")
    faults = found(fencing, "fault", code=1)
    assert faults.keys() == {("ceph", "blocklist")}
    assert "quorum" in faults["ceph", "blocklist"]
