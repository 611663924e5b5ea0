"""The backends of a guest's volumes, with replies shaped like Cinder 29's."""

import pytest

from hacontroller.errors import Refused, Unavailable
from tests.unit import openstack_loopback as lo

ATTACHMENTS = f"{lo.SERVER}/os-volume_attachments"
ROOT, DATA, ALL = (f"GET /volume/v3/volumes/{name}" for name in ("root", "data", "detail"))
HOST, RBD, LVM = "os-vol-host-attr:host", "cinder@rbd-1#rbd-1", "cinder@lvm#lvm"


def volume(host=RBD, without=None, **changes):
    row = {"status": "in-use", HOST: host, "migration_status": None} | changes
    return {"volume": {key: value for key, value in row.items() if key != without}}


@pytest.fixture
def openstack(tmp_path, monkeypatch):
    with lo.serving(tmp_path, monkeypatch) as server:
        server.catalog["volumev3"] = f"{server.url}/volume/v3"
        server.routes[ATTACHMENTS] = {"volumeAttachments": [{"volumeId": "root"}, {"volumeId": "data"}]}
        server.routes |= {ROOT: volume(migration_status="success"), DATA: volume(LVM)}
        yield server


@pytest.mark.parametrize(("kind", "path"), [("volumev3", "/volume/v3"), ("block-storage", "/volume")])
def test_each_volume_has_its_backend_whatever_the_catalog_calls_cinder(openstack, kind, path):
    del openstack.catalog["volumev3"]
    openstack.catalog[kind] = openstack.url + path
    assert openstack.cloud().volume_backends(lo.GUEST) == {"root": RBD, "data": LVM}


def test_clouds_yaml_may_give_cinders_endpoint(openstack):
    url = openstack.catalog.pop("volumev3")
    assert openstack.cloud(block_storage_endpoint_override=url).volume_backends(lo.GUEST) == {
        "root": RBD,
        "data": LVM,
    }


@pytest.mark.parametrize(
    "answer",
    [
        volume(None),
        volume(without=HOST),
        volume(without="migration_status"),
        volume(status="retyping"),
        volume(status="maintenance"),
        *(volume(migration_status=each) for each in ("starting", "migrating", "completing", "target:root")),
        lo.fault(403),
        lo.fault(404, "Volume data could not be found."),
    ],
)
def test_a_backend_that_is_hidden_or_changing_is_empty(openstack, answer):
    openstack.routes[DATA] = answer
    assert openstack.cloud().volume_backends(lo.GUEST) == {"root": RBD, "data": ""}


@pytest.mark.parametrize(
    ("route", "answer", "error"),
    [(DATA, lo.proxy_page(503), Unavailable), (DATA, {}, Unavailable), (ATTACHMENTS, lo.fault(403), Refused)],
)
def test_a_failed_read_is_not_taken_for_a_guest_with_fewer_volumes(openstack, route, answer, error):
    openstack.routes[route] = answer
    with pytest.raises(error):
        openstack.cloud().volume_backends(lo.GUEST)


def test_a_cloud_with_no_cinder_starts_and_needs_none_for_a_guest_with_no_volume(openstack):
    del openstack.catalog["volumev3"]
    cloud = openstack.cloud()
    cloud.verify()
    with pytest.raises(Unavailable, match="no block-storage endpoint"):
        cloud.volume_backends(lo.GUEST)
    openstack.routes[ATTACHMENTS] = {"volumeAttachments": []}
    assert (cloud.volume_backends(lo.GUEST), cloud.some_volume_backends()) == ({}, None)


def test_the_sample_leaves_out_volumes_that_have_no_backend_yet(openstack):
    openstack.routes[ALL] = {
        "volumes": [each["volume"] for each in (volume(None), volume(), volume(without=HOST))]
    }
    assert openstack.cloud().some_volume_backends() == (RBD, "")
    assert openstack.seen(ALL)[0].query["all_tenants"] == "1"
