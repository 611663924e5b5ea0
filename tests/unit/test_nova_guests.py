"""What selection and readmission ask about guests: their facts, groups, images and migrations."""

import pytest

from hacontroller.core.model.facts import Image, Migration, ServerGroup
from hacontroller.errors import NotSent, Refused, Unavailable
from tests.unit import openstack_loopback as lo

GROUPS = "GET /v2.1/os-server-groups"
IMAGE = "GET /glance/v2/images/debian"
DIAGNOSTICS = f"{lo.SERVER}/diagnostics"
DOWN_CELL = {"services": [{"binary": "nova-compute", "host": "compute1", "status": "UNKNOWN"}]}


@pytest.fixture
def nova(tmp_path, monkeypatch):
    with lo.serving(tmp_path, monkeypatch) as server:
        yield server


def trace(nova, **server):
    nova.routes[lo.SERVER] = {"server": lo.server_row(**server)}
    return nova.cloud().trace(lo.GUEST, ())


def record(status, kind="evacuation", guest=lo.GUEST, source="compute1", destination=None):
    row = {"uuid": f"{guest}-{status}", "instance_uuid": guest, "migration_type": kind, "status": status}
    return row | {"source_compute": source, "dest_compute": destination}


def test_a_volume_backed_guest_has_no_image_and_keeps_its_flavors_facts(nova):
    flavor = {"original_name": "db", "ephemeral": 0, "extra_specs": {"hw:tpm_version": "2.0"}}
    guest = trace(nova, image="", flavor=flavor).guest
    assert (guest.image_id, guest.flavor_name, guest.flavor_specs) == ("", "db", {"hw:tpm_version": "2.0"})


@pytest.mark.parametrize(("swap", "has_swap"), [(0, False), ("", False), (512, True)])
def test_a_guest_has_a_swap_disk_if_its_flavor_gives_one(nova, swap, has_swap):
    assert trace(nova, flavor={"swap": swap}).guest.has_swap is has_swap


def test_a_guest_with_no_launch_time_never_launched(nova):
    assert not trace(nova, **{"OS-SRV-USG:launched_at": None}).guest.launched


@pytest.mark.parametrize(("state", "powered"), [(0, False), (1, True), (3, True), (4, False), (6, False)])
def test_a_guest_was_powered_if_nova_last_saw_it_running_or_paused(nova, state, powered):
    assert trace(nova, **{"OS-EXT-STS:power_state": state}).guest.was_powered is powered


@pytest.mark.parametrize(
    ("task", "newest_first", "expected"),
    [
        ("migrating", [record("running", "live-migration", destination="COMPUTE2")], ("running", "compute2")),
        ("resize_prep", [record("accepted"), record("pre-migrating", "resize")], ("pre-migrating", None)),
        ("migrating", [record("error", "live-migration"), record("running", "live-migration")], None),
        ("migrating", [], None),
    ],
)
def test_a_guest_being_moved_shows_its_newest_migration_if_that_is_not_over(
    nova, task, newest_first, expected
):
    nova.routes[lo.MIGRATIONS] = lo.paged("migrations", newest_first, 2, "uuid")
    assert trace(nova, **{"OS-EXT-STS:task_state": task}).migration == (expected and Migration(*expected))
    assert [call.query for call in nova.seen(lo.MIGRATIONS)] == [{"instance_uuid": lo.GUEST}]


@pytest.mark.parametrize("task", [None, "rebuilding", "powering-on"])
def test_any_other_guest_costs_no_call_for_migrations(nova, task):
    assert trace(nova, **{"OS-EXT-STS:task_state": task}).migration is None
    assert nova.seen(lo.MIGRATIONS) == []


def test_a_guest_with_no_task_shows_its_open_migration_if_placement_has_it_elsewhere(nova):
    running = record("running", "live-migration", destination="compute2")
    nova.routes[lo.MIGRATIONS] = lo.paged("migrations", [running], 2, "uuid")
    nova.routes[lo.ALLOCATIONS] = lo.holding({"uuid-compute2.node": {"VCPU": 1}})
    assert trace(nova).migration == Migration("running", "compute2")


def test_open_evacuations_are_one_for_each_open_record_on_every_page(nova):
    records = [record(status, guest="a") for status in ("completed", "accepted", "error", "failed", "done")]
    records += [record("pre-migrating", guest="b", source="COMPUTE1"), record("done", source="compute2")]
    records += [record("accepted", "live-migration")]
    nova.routes[lo.MIGRATIONS] = lo.paged("migrations", records, 2, "uuid")
    assert nova.cloud().open_evacuations_from(lo.COMPUTE1) == ("a", "a", "b")
    assert nova.seen(lo.MIGRATIONS)[0].query == {"source_compute": "compute1", "migration_type": "evacuation"}


@pytest.mark.parametrize(
    ("statuses", "task", "expected"),
    [
        (["completed", "completed"], "rebuilding", {lo.GUEST}),
        (["completed", "completed"], None, set()),
        (["completed"], "rebuilding", set()),
        (["completed", "done"], None, {lo.GUEST}),
    ],
)
def test_a_rebuild_may_reopen_an_evacuation_only_if_the_guest_had_two(nova, statuses, task, expected):
    nova.routes[lo.MIGRATIONS] = {"migrations": [record(each, "evacuation", lo.GUEST) for each in statuses]}
    nova.routes[lo.SERVER]["server"]["OS-EXT-STS:task_state"] = task
    assert nova.cloud().evacuations_that_may_reopen(lo.COMPUTE1) == expected


def test_incoming_live_migrations_are_those_from_other_hosts_that_did_not_end_well(nova):
    statuses = ("running", "error", "completed", "cancelled")
    records = [record(each, "live-migration", each, "compute2", "compute1") for each in statuses]
    records += [record("running", "live-migration", "leaving", destination="compute2")]
    nova.routes[lo.MIGRATIONS] = {"migrations": records}
    assert nova.cloud().live_migrations_to(lo.COMPUTE1) == {"running", "error"}
    nova.routes |= {lo.MIGRATIONS: {"migrations": []}, lo.SERVICES: DOWN_CELL}
    with pytest.raises(Unavailable, match="no full record of compute1"):
        nova.cloud().live_migrations_to(lo.COMPUTE1)


def test_evacuations_whose_hosts_are_hidden_from_us_do_not_read_as_none(nova):
    nova.routes[lo.MIGRATIONS] = {"migrations": [record("pre-migrating", source=None)]}
    with pytest.raises(Refused, match="os-migrations:index:host"):
        nova.cloud().open_evacuations_from(lo.COMPUTE1)


def test_no_open_evacuation_is_not_believed_of_a_down_cell(nova):
    nova.routes |= {lo.MIGRATIONS: {"migrations": []}, lo.SERVICES: DOWN_CELL}
    with pytest.raises(Unavailable, match="no full record of compute1"):
        nova.cloud().open_evacuations_from(lo.COMPUTE1)


def test_open_evacuations_of_a_cell_that_just_came_back_are_asked_for_again(nova):
    nova.routes[lo.MIGRATIONS] = [{"migrations": []}, {"migrations": [record("done")]}]
    assert nova.cloud().open_evacuations_from(lo.COMPUTE1) == (lo.GUEST,)


def test_server_groups_of_every_project_are_read_by_offset_up_to_an_empty_page(nova):
    rows = [{"id": name, "policy": "anti-affinity", "rules": {}, "members": [name * 2]} for name in "abc"]
    nova.routes[GROUPS] = lambda seen: {"server_groups": rows[int(seen.query["offset"]) :][:2]}
    expected = tuple(ServerGroup(name, "anti-affinity", frozenset({name * 2})) for name in "abc")
    assert nova.cloud().server_groups() == expected
    assert [call.query for call in nova.seen(GROUPS)] == [{"all_projects": "1", "offset": n} for n in "023"]


def test_server_groups_that_ignore_the_offset_are_an_outage(nova):
    nova.routes[GROUPS] = {"server_groups": [{"id": "a", "policy": "affinity", "members": []}]}
    with pytest.raises(Unavailable, match="repeat without end"):
        nova.cloud().server_groups()


@pytest.mark.parametrize("path", ["/glance", "/glance/v2/"])
def test_an_image_has_its_tags_and_its_own_properties(nova, path):
    nova.catalog["image"] = nova.url + path
    nova.routes[IMAGE] = {
        "id": "debian",
        "name": None,
        "tags": ["evacuable"],
        "size": 1,
        "HA_Enabled": "True",
    }
    assert nova.cloud().image("debian") == Image("", {"HA_Enabled": "True"}, frozenset({"evacuable"}))
    assert "OpenStack-API-Version" not in nova.seen(IMAGE)[0].headers


def test_only_glances_own_404_means_that_an_image_is_deleted(nova):
    nova.catalog["image"] = f"{nova.url}/glance"
    gone = {"message": "No image found with ID debian<br /><br />\n\n\n", "code": "404 Not Found"}
    nova.routes[IMAGE] = [lo.Answer(404, gone | {"title": "Not Found"}), lo.proxy_page(404)]
    cloud = nova.cloud()
    assert cloud.image("debian") is None
    with pytest.raises(Unavailable):
        cloud.image("debian")


def test_a_cloud_without_glance_passes_verify_and_says_what_is_missing_when_asked_for_an_image(nova):
    cloud = nova.cloud()
    cloud.verify()
    with pytest.raises(NotSent, match="no image endpoint"):
        cloud.image("debian")


def test_a_guest_runs_if_its_hypervisor_gives_diagnostics_whatever_state_the_refusal_names(nova):
    refusal = f"Cannot 'get_diagnostics' instance {lo.GUEST} while it is in power state running"
    nova.routes[DIAGNOSTICS] = [{"state": "running", "driver": "libvirt"}, lo.fault(409, refusal)]
    cloud = nova.cloud()
    assert [cloud.is_running(lo.GUEST), cloud.is_running(lo.GUEST)] == [True, False]


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (lo.fault(409, f"Instance {lo.GUEST} is not ready"), Refused),
        (lo.fault(404, f"Instance {lo.GUEST} could not be found."), Refused),
        (lo.fault(500, "Unexpected API Error. MessagingTimeout"), Unavailable),
        (lo.proxy_page(409), Unavailable),
    ],
)
def test_no_other_failure_is_taken_to_mean_that_a_guest_does_not_run(nova, answer, error):
    nova.routes[DIAGNOSTICS] = answer
    with pytest.raises(error):
        nova.cloud().is_running(lo.GUEST)


def diagnostics(*write_requests, state="running"):
    return {"state": state, "disk_details": [{"write_requests": count} for count in write_requests]}


@pytest.mark.parametrize(
    ("answer", "has_written"),
    [
        (diagnostics(6, 0), True),
        (diagnostics(0, 0), False),
        (diagnostics(0, -1), False),
        (diagnostics(None, -1), None),
        (diagnostics(), None),
        (diagnostics(0, state="paused"), None),
        (lo.fault(404, f"Instance {lo.GUEST} could not be found."), None),
    ],
)
def test_only_a_running_guests_own_counters_say_that_it_has_not_written(nova, answer, has_written):
    nova.routes[DIAGNOSTICS] = answer
    assert nova.cloud().has_written(lo.GUEST) is has_written


def with_an_image_and_a_volume(nova, attachments):
    nova.routes[f"{lo.SERVER}/os-volume_attachments"] = attachments
    fields = {
        "OS-EXT-SRV-ATTR:root_device_name": "/dev/vda",
        "os-extended-volumes:volumes_attached": [{"id": "volume"}],
    }
    return trace(nova, image={"id": "debian"}, **fields).guest


@pytest.mark.parametrize(("device", "is_local"), [("/dev/vda", False), ("/dev/vdb", True), (None, True)])
def test_a_guest_with_an_image_has_no_local_disk_if_a_volume_is_its_root(nova, device, is_local):
    guest = with_an_image_and_a_volume(nova, {"volumeAttachments": [{"device": device}]})
    assert (guest.has_ephemeral_disk, guest.image_id) == (is_local, "debian")


def test_the_root_counts_as_local_if_the_account_may_not_list_attachments(nova):
    assert with_an_image_and_a_volume(nova, lo.fault(403, "Policy does not allow it.")).has_ephemeral_disk
