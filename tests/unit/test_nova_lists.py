"""Lists of hosts and guests are whole and true, or they raise."""

import pytest

from hacontroller.adapters.openstack.hosts import RECHECK_AFTER_SECONDS, HypervisorTable
from hacontroller.adapters.openstack.replies import hypervisor
from hacontroller.core.model.facts import Aggregate, Guest, Service, ServiceList
from hacontroller.errors import Refused, Unavailable
from tests.unit import openstack_loopback as lo

DOWN_CELL = {"binary": "nova-compute", "host": "compute1", "status": "UNKNOWN"}


@pytest.fixture
def nova(tmp_path, monkeypatch):
    with lo.serving(tmp_path, monkeypatch) as server:
        yield server


def hosts(cloud):
    return [service.host for service in cloud.service_list().services]


def guest_ids(cloud):
    return [guest.id for guest in cloud.guests_on(lo.COMPUTE1)]


def test_a_service_list_gives_times_by_novas_clock(nova):
    fenced = {"state": "down", "status": "disabled", "disabled_reason": "fenced", "forced_down": True}
    rows = [lo.service_row("compute1", **fenced), lo.service_row("compute2", updated_at=None)]
    nova.routes[lo.SERVICES] = {"services": rows}
    assert nova.cloud().service_list() == ServiceList(
        (
            Service("service-compute1", "compute1", False, True, True, "fenced", 1798192498.0),
            Service("service-compute2", "compute2", True, False, False, "", None),
        ),
        taken_at=1798192501.0,
    )


def test_a_service_list_is_one_call_until_a_new_host_appears(nova):
    cloud = nova.cloud()
    cloud.service_list()
    nova.calls.clear()
    cloud.service_list()
    assert [call.route for call in nova.calls] == [lo.SERVICES]
    nova.set_hosts("compute1", "compute2", "compute3")
    assert hosts(cloud) == ["compute1", "compute2", "compute3"]
    assert nova.seen(lo.HYPERVISORS)


@pytest.mark.parametrize(
    ("states", "others", "up"),
    [(["up", "up"], [], True), (["up", "down"], [], False), ([], [], False), (["up"], [DOWN_CELL], False)],
)
def test_conductors_are_up_only_if_every_one_is_seen_to_be(nova, states, others, up):
    conductors = [lo.service_row("controller", binary="nova-conductor", state=state) for state in states]
    nova.routes[lo.SERVICES] = {"services": conductors + others}
    service_list = nova.cloud().service_list()
    assert (service_list.services, service_list.conductors_up) == ((), up)
    assert nova.seen(lo.SERVICES)[0].query == {}


def test_a_service_list_omits_a_down_cell(nova):
    cloud = nova.cloud()
    cloud.service_list()
    nova.routes[lo.SERVICES] = {"services": [DOWN_CELL, lo.service_row("compute2")]}
    assert hosts(cloud) == ["compute2"]


def test_a_service_list_omits_ironic_and_vmware_even_beyond_a_short_page_with_no_link(nova):
    kinds = {"kvm": "QEMU", "metal": "ironic", "vcenter": "VMware vCenter Server"}
    nova.set_hosts(*kinds)
    rows = [lo.hypervisor_row(host, kind) for host, kind in kinds.items()]
    nova.routes[lo.HYPERVISORS] = lo.paged("hypervisors", rows, size=1, links_key="unlinked")
    assert hosts(nova.cloud()) == ["kvm"]


def test_a_service_list_raises_until_the_hypervisors_can_be_read(nova):
    cloud, working = nova.cloud(), nova.routes[lo.HYPERVISORS]
    nova.routes[lo.HYPERVISORS] = lo.fault(500)
    for _ in range(2):
        with pytest.raises(Unavailable):
            cloud.service_list()
    nova.routes[lo.HYPERVISORS] = working
    assert hosts(cloud) == ["compute1", "compute2"]


def test_a_service_with_no_hypervisor_is_listed_without_asking_each_time(nova):
    nova.routes[lo.HYPERVISORS] = {"hypervisors": []}
    cloud = nova.cloud()
    assert hosts(cloud) == hosts(cloud) == ["compute1", "compute2"]
    assert len(nova.seen(lo.HYPERVISORS)) == 1


def test_a_missing_hypervisor_is_looked_for_a_few_times_and_then_no_more():
    now, fetches = [0.0], []
    table = HypervisorTable(lambda: fetches.append(now[0]) or [], 1, lambda: now[0])
    for now[0] in range(0, 100_000, 30):
        table.look_up(["service-new"])
    assert fetches == [0, *RECHECK_AFTER_SECONDS]


def test_a_hypervisor_that_registers_after_its_service_is_found():
    now, rows = [0.0], []
    table = HypervisorTable(lambda: rows, 1, lambda: now[0])
    assert table.look_up(["service-metal"]) == {}
    rows.append(hypervisor(lo.hypervisor_row("metal", "ironic")))
    now[0] = RECHECK_AFTER_SECONDS[0]
    assert table.look_up(["service-metal"]) == {"service-metal": rows[0]}


def test_aggregates_name_hosts_as_their_services_do(nova):
    nova.routes[lo.AGGREGATES] = {
        "aggregates": [{"name": "a", "hosts": ["COMPUTE1"], "metadata": {"k": "v"}}]
    }
    assert nova.cloud().aggregates() == (Aggregate("a", frozenset({"compute1"}), {"k": "v"}),)


def test_a_host_with_guests_is_listed_in_one_call_for_every_project(nova):
    cloud = nova.cloud()
    cloud.service_list()
    nova.calls.clear()
    assert cloud.guests_on(lo.COMPUTE1) == (
        Guest(
            lo.GUEST,
            "web",
            "compute1",
            "active",
            None,
            project_id="shop",
            flavor_name="tiny",
            image_id="debian",
        ),
    )
    (call,) = nova.calls
    assert call.query == {"all_tenants": "1", "host": "compute1"}
    assert call.headers["OpenStack-API-Version"] == "compute 2.87"


def test_guests_are_found_on_every_page_by_marker_with_the_filter_kept(nova):
    nova.routes[lo.SERVERS] = lo.paged("servers", [lo.server_row(name) for name in "abcd"], size=2)
    assert guest_ids(nova.cloud()) == list("abcd")
    asked = [(call.query["host"], call.query.get("marker")) for call in nova.seen(lo.SERVERS)]
    assert asked == [("compute1", None), ("compute1", "b"), ("compute1", "d")]


def test_pages_that_never_end_raise(nova):
    nova.routes[lo.SERVERS] = {"servers": [lo.server_row()], "servers_links": [{"rel": "next"}]}
    with pytest.raises(Unavailable, match="repeat without end"):
        guest_ids(nova.cloud())


def test_a_dropped_filter_yields_only_that_hosts_guests_in_its_services_spelling(nova):
    placed = {"a": "COMPUTE1", "b": "compute2", "c": "compute10", "shelved": None}
    nova.routes[lo.SERVERS] = {"servers": [lo.server_row(name, host) for name, host in placed.items()]}
    assert [(guest.id, guest.host) for guest in nova.cloud().guests_on(lo.COMPUTE1)] == [("a", "compute1")]


def test_two_services_that_differ_only_in_case_keep_their_own_guests(nova):
    nova.set_hosts("compute1", "Compute1")
    nova.routes[lo.SERVERS] = {"servers": [lo.server_row("a"), lo.server_row("b", "Compute1")]}
    assert guest_ids(nova.cloud()) == ["a"]


def test_an_empty_list_is_believed_while_the_hosts_service_can_be_read(nova):
    nova.routes[lo.SERVERS] = {"servers": []}
    assert guest_ids(nova.cloud()) == []


@pytest.mark.parametrize("services", [[DOWN_CELL], []])
@pytest.mark.parametrize("servers", [[], [lo.server_row("a", "compute2")], [lo.server_row(n) for n in "ab"]])
def test_an_empty_or_cut_off_list_is_not_believed_without_the_hosts_service(nova, services, servers):
    nova.routes[lo.SERVERS] = lo.paged("servers", servers, size=2)
    nova.routes[lo.SERVICES] = {"services": services}
    with pytest.raises(Unavailable, match="no full record of compute1"):
        guest_ids(nova.cloud())


def test_a_cell_that_was_down_only_for_the_list_hides_no_guest(nova):
    nova.routes[lo.SERVERS] = [{"servers": []}, {"servers": [lo.server_row()]}]
    assert guest_ids(nova.cloud()) == [lo.GUEST]


def test_a_list_with_a_down_cells_row_raises(nova):
    nova.routes[lo.SERVERS] = {"servers": [lo.server_row(), {"id": "b", "status": "UNKNOWN"}]}
    with pytest.raises(Unavailable, match="cell"):
        guest_ids(nova.cloud())


def test_a_list_that_hides_hosts_raises(nova):
    row = lo.server_row()
    del row["OS-EXT-SRV-ATTR:host"]
    nova.routes[lo.SERVERS] = {"servers": [row]}
    with pytest.raises(Refused, match="which host"):
        guest_ids(nova.cloud())


@pytest.mark.parametrize(("ephemeral_gb", "has_disk"), [(0, False), (10, True)])
def test_a_volume_backed_guest_has_an_ephemeral_disk_only_if_its_flavor_adds_one(
    nova, ephemeral_gb, has_disk
):
    flavor = {"disk": 20, "swap": 512, "ephemeral": ephemeral_gb}
    nova.routes[lo.SERVERS] = {"servers": [lo.server_row(image="", flavor=flavor)]}
    (guest,) = nova.cloud().guests_on(lo.COMPUTE1)
    assert (guest.boots_from_volume, guest.has_ephemeral_disk) == (True, has_disk)


def test_an_odd_host_name_stays_one_value_of_the_query(nova):
    host = "räck 1&deleted=true#"
    nova.set_hosts(host)
    cloud = nova.cloud()
    cloud.guests_on(cloud.service_list().services[0])
    assert nova.seen(lo.SERVERS)[0].query == {"all_tenants": "1", "host": host}


def record_migrations(nova, **guests_by_kind):
    """One on each page, with no link to the next."""

    def page(request):
        kind, marker = request.query["migration_type"], request.query.get("marker")
        guests = guests_by_kind.get(kind, [])
        row = {"migration_type": kind, "status": "error", "source_compute": "a", "dest_compute": "b"}
        rest = guests[guests.index(marker) + 1 :] if marker else guests
        return {"migrations": [row | {"uuid": guest, "instance_uuid": guest} for guest in rest[:1]]}

    nova.routes["GET /v2.1/os-migrations"] = page


def test_the_list_of_all_evacuations_is_not_believed_while_a_cell_is_down(nova):
    record_migrations(nova, evacuation=[lo.GUEST])
    cloud = nova.cloud()
    assert cloud.evacuated_or_resized() == {lo.GUEST}
    nova.routes[lo.SERVICES] = {"services": [DOWN_CELL]}
    with pytest.raises(Unavailable, match="one of its cells is down"):
        cloud.evacuated_or_resized()


def test_the_list_of_resizes_goes_on_after_a_page_from_which_nova_has_dropped_the_link(nova):
    record_migrations(nova, resize=["first", "second"])
    assert nova.cloud().evacuated_or_resized() == {"first", "second"}


def test_changed_guests_are_asked_for_by_novas_time_and_others_are_not_even_read(nova):
    nova.routes[lo.SERVERS] = {"servers": [{"id": "odd"}, lo.server_row(lo.GUEST, "compute2")]}
    assert nova.cloud().changed_guests({lo.GUEST, "missing"}, since=1798192498.7)[lo.GUEST].host == "compute2"
    assert nova.seen(lo.SERVERS)[0].query["changes-since"] == "2026-12-25T09:54:58Z"


def test_a_list_leaves_the_root_of_a_guest_with_an_image_and_a_volume_in_doubt(nova):
    volume = {
        "os-extended-volumes:volumes_attached": [{"id": "v"}],
        "OS-EXT-SRV-ATTR:root_device_name": "/dev/vda",
    }
    nova.routes[lo.SERVERS] = {
        "servers": [lo.server_row("a", "compute1"), lo.server_row("b", "compute1", **volume)]
    }
    assert [guest.root_is_in_doubt for guest in nova.cloud().guests_on(lo.COMPUTE1)] == [False, True]


def test_a_hosts_empty_list_of_evacuations_is_not_believed_while_its_cell_is_down(nova):
    cloud = nova.cloud()
    cloud.service_list()
    nova.routes[lo.SERVERS] = {"servers": [lo.server_row(lo.GUEST, "compute1")]}
    nova.routes["GET /placement/resource_providers"] = {"resource_providers": []}
    nova.routes["GET /placement/resource_providers/provider-compute1/allocations"] = {"allocations": {}}
    nova.routes["GET /v2.1/os-migrations"] = {"migrations": []}
    assert cloud.contents_of(lo.COMPUTE1).evacuated == frozenset()
    nova.routes[lo.SERVICES] = {"services": [DOWN_CELL]}
    with pytest.raises(Unavailable):
        cloud.contents_of(lo.COMPUTE1)
