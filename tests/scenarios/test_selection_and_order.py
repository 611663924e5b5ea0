"""What the operator and the owners chose: which guests move, in what order, and at what cost to disks."""

import pytest

from hacontroller.core.model.facts import Image, Landing
from hacontroller.core.model.policy import Readmit, Scope, Storage
from hacontroller.sim.machines import Bmc, Trouble
from tests.scenarios.scenes import (
    add_aggregate,
    alert,
    come_back,
    destinations,
    dies_as_the_calls_go_out,
    go_off,
    guest_becomes,
    hang,
    incident,
    leftovers,
    quick_cloud,
    suffer,
    told,
    unwatched_cloud,
    watch,
)
from tests.scenarios.stage import calls, evacuation, recover, runs_on, wait

STORAGE = "hacontroller:ephemeral_storage"
PRIORITY, GROUP = "instanceha:restart_priority", "instanceha:restart_group"


def lose_compute1(sim):
    """Returns the calls made for each guest by the time that its incident ends."""
    go_off(sim)
    wait(sim, lambda: incident(sim)["state"] in ("done", "failed"))
    return calls(sim)


def test_a_guest_with_a_local_disk_waits_for_its_host_while_one_on_a_volume_moves():
    sim = quick_cloud(ephemeral_storage=Storage.LOCAL, settle_seconds=10)
    sim.boot("compute1", volume=True)
    suffer(sim, Trouble.OWN_STORAGE, *sim.machines)
    assert lose_compute1(sim) == [0, 1]
    assert alert(evacuation(sim)) == "disk-is-local"
    come_back(sim)
    assert (runs_on(sim), leftovers(sim)) == (["compute1"], [])


def test_a_destination_on_other_storage_costs_no_disk_and_is_steered_round():
    sim = quick_cloud()
    suffer(sim, Trouble.OWN_STORAGE, "compute2")
    go_off(sim)
    recover(sim)
    assert (destinations(sim)[0], runs_on(sim)) == ("compute2", ["compute3"])


def test_storage_that_is_wrongly_declared_shared_costs_no_disk():
    sim = quick_cloud(settle_seconds=10)
    suffer(sim, Trouble.OWN_STORAGE, *sim.machines)
    go_off(sim)
    recover(sim, seconds=900)
    come_back(sim, *sim.machines)
    assert "InvalidSharedStorage" in told(evacuation(sim))
    assert (runs_on(sim), leftovers(sim)) == (["compute1"], [])


def test_a_guest_on_a_volume_is_sent_without_the_check_of_its_disk():
    sim = quick_cloud()
    sim.boot("compute1", volume=True)
    lose_compute1(sim)
    landings = [guest.requests[0].landing for guest in sim.nova.guests.values()]
    assert landings == [Landing.DISK_CHECKED, Landing.AS_IT_WAS]


@pytest.mark.parametrize(
    ("setting", "overrides", "moves"),
    [
        (Storage.REBUILD, [], True),
        (Storage.LOCAL, ["rebuild"], True),
        (Storage.REBUILD, ["local"], False),
        (Storage.REBUILD, ["rebuild", "local"], False),
        (Storage.REBUILD, ["locall"], False),
    ],
)
def test_a_disk_is_given_up_only_where_the_operator_chose_that(setting, overrides, moves):
    sim = unwatched_cloud(ephemeral_storage=setting)
    add_aggregate(sim, ["compute2"], {STORAGE: "local" if moves else "rebuild"})  # not its host
    for override in overrides:
        add_aggregate(sim, ["compute1"], {STORAGE: override})
    suffer(sim, Trouble.OWN_STORAGE, *sim.machines)
    assert lose_compute1(watch(sim)) == [moves]
    assert runs_on(sim) == ["compute2"] * moves


def test_an_override_is_heeded_in_any_letter_case():
    sim = unwatched_cloud(ephemeral_storage=Storage.REBUILD)
    suffer(sim, Trouble.OWN_STORAGE, *sim.machines)
    add_aggregate(sim, ["compute1"], {"HAController:Ephemeral_Storage": "local"})
    assert lose_compute1(watch(sim)) == [0]
    assert alert(evacuation(sim)) == "disk-is-local"


def test_an_override_set_just_before_the_failure_is_heeded():
    sim = quick_cloud(ephemeral_storage=Storage.REBUILD)
    suffer(sim, Trouble.OWN_STORAGE, *sim.machines)
    add_aggregate(sim, ["compute1"], {STORAGE: "local"})
    assert lose_compute1(sim) == [0]


def test_only_tagged_guests_move_and_the_others_start_when_their_host_is_back():
    sim = quick_cloud(guests=5, select_guests=Scope.TAGGED, settle_seconds=10)
    masakari, by_flavor, lookalike, opted_out, _ = sim.nova.guests.values()
    masakari.metadata["HA_Enabled"] = "True"
    by_flavor.flavor_specs["evacuable"] = opted_out.flavor_specs["evacuable"] = "true"
    lookalike.flavor_specs["not_evacuable"] = "true"
    opted_out.metadata["HA_Enabled"] = "False"
    assert lose_compute1(sim) == [1, 1, 0, 0, 0]
    assert evacuation(sim, lookalike.id)["code"] == "not-selected"
    come_back(sim)
    assert leftovers(sim) == []


def test_an_images_tag_selects_its_guests_and_one_on_a_volume_goes_by_its_flavor():
    sim = quick_cloud(select_guests=Scope.TAGGED)
    sim.images["image"] = Image("debian", {}, frozenset({"evacuable"}))
    sim.boot("compute1", 2, volume=True)[0].flavor_specs["evacuable"] = "true"
    assert lose_compute1(sim) == [1, 1, 0]


@pytest.mark.parametrize("tagged", ["compute1", "compute2"])
def test_only_the_guests_of_a_tagged_aggregate_move(tagged):
    sim = unwatched_cloud(select_hosts=Scope.TAGGED)
    add_aggregate(sim, [tagged], {"evacuable": "true"})
    assert lose_compute1(watch(sim)) == [tagged == "compute1"]


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("exclude_projects", "octavia"),
        ("exclude_names", "amphora-*"),
        ("exclude_flavors", "m1.amph*"),
        ("exclude_images", "amphora-x64"),
    ],
)
def test_an_amphora_is_excluded(setting, value):
    sim = quick_cloud(**{setting: (value,)})
    amphora = sim.nova.guests["guest-1"]
    amphora.project_id, amphora.name, amphora.flavor_name = "octavia", "amphora-7", "m1.amphora"
    sim.images["image"] = Image("amphora-x64", {}, frozenset())
    sim.boot("compute1", volume=True)
    assert lose_compute1(sim) == [0, 1]
    assert evacuation(sim)["code"] == "not-selected"
    assert setting in evacuation(sim)["reason"]


def order_of_calls(sim):
    return [guest.name for guest in sorted(sim.nova.guests.values(), key=lambda g: g.requests[0].sent_at)]


def boot_named(sim, name, on, metadata):
    (guest,) = sim.boot(on)
    guest.name, guest.metadata = name, metadata


@pytest.mark.parametrize("fail", [go_off, hang])
def test_priorities_and_restart_groups_hold_across_two_failed_hosts(fail):
    sim = quick_cloud(guests=0)
    boot_named(sim, "batch", "compute1", {PRIORITY: "-5"})
    boot_named(sim, "plain", "compute2", {PRIORITY: "urgent"})
    boot_named(sim, "web", "compute1", {PRIORITY: "100"})
    boot_named(sim, "replica", "compute1", {GROUP: "db"})
    boot_named(sim, "primary", "compute2", {GROUP: "db", PRIORITY: "900"})
    go_off(sim)
    fail(sim, "compute2")
    recover(sim)
    first, second, *rest = order_of_calls(sim)
    assert ({first, second}, rest) == ({"primary", "replica"}, ["web", "plain", "batch"])


def test_the_last_place_goes_to_the_highest_priority_also_when_it_appears_later():
    sim = quick_cloud(guests=0, hosts=2, readmit_mode=Readmit.MANUAL)
    for priority in ("1", "3", "2"):
        boot_named(sim, priority, "compute1", {PRIORITY: priority})
    sim.machines["compute2"].capacity = 1
    go_off(sim)
    sim.run(60)
    assert sim.machines["compute2"].running == {"guest-2"}
    sim.machines["compute2"].capacity = 2
    sim.run(60)
    assert sim.machines["compute2"].running == {"guest-2", "guest-3"}


def test_a_guest_of_high_priority_that_is_stuck_on_a_dead_host_holds_nobody_up():
    sim = quick_cloud(guests=0)
    boot_named(sim, "first", "compute1", {PRIORITY: "900"})
    boot_named(sim, "second", "compute1", {})
    sim.machines["compute2"].bmc = Bmc.IGNORES_POWER
    dies_as_the_calls_go_out(sim, "compute2", Trouble.HUNG)
    go_off(sim)
    guest_becomes(sim, "done", "guest-2", seconds=90)
    assert destinations(sim) == ["compute2"]


def test_the_last_place_goes_to_a_guest_that_only_waited_and_not_to_one_whose_rebuild_has_failed():
    sim = quick_cloud(guests=0, hosts=2, readmit_mode=Readmit.MANUAL)
    boot_named(sim, "broken", "compute1", {PRIORITY: "900"})
    boot_named(sim, "patient", "compute1", {})
    broken, patient = sim.nova.guests.values()
    destination = sim.machines["compute2"]
    broken.fails_spawn, destination.capacity = True, 1
    go_off(sim)
    wait(sim, lambda: broken.requests and broken.requests[0].machine)
    destination.capacity = 0
    wait(sim, lambda: [alert(evacuation(sim, guest)) for guest in sim.nova.guests] == ["no-capacity"] * 2)
    assert calls(sim) == [1, 0]

    broken.fails_spawn, destination.capacity = False, 1
    wait(sim, lambda: destination.running)
    assert (destination.running, calls(sim)) == ({patient.id}, [1, 1])
    destination.capacity = 2
    recover(sim)
    assert not any(alert(evacuation(sim, guest)) for guest in sim.nova.guests)
