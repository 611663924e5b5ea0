"""Aggregates say whose disks may be lost, so only a recent reading of them decides."""

from hacontroller.core.model.policy import Readmit, Storage
from hacontroller.sim.api import Weather
from hacontroller.sim.machines import Trouble
from tests.scenarios.scenes import add_aggregate, alert, go_off, guest_becomes, incident, quick_cloud, suffer
from tests.scenarios.stage import calls

KEEP_DISKS = {"hacontroller:ephemeral_storage": "local"}


def cloud_that_gives_up_disks(**policy):
    sim = quick_cloud(ephemeral_storage=Storage.REBUILD, readmit_mode=Readmit.MANUAL, **policy)
    suffer(sim, Trouble.OWN_STORAGE, *sim.machines)
    return sim


def assert_the_guest_waits_and_keeps_its_disk(sim):
    sim.run(90)
    assert (calls(sim), alert(incident(sim))) == ([0], "aggregates-unread")
    sim.weather.clear()
    assert alert(guest_becomes(sim, "skipped")) == "disk-is-local"
    assert calls(sim) == [0]


def test_an_override_that_was_set_while_aggregates_could_not_be_read_still_saves_the_disk():
    sim = cloud_that_gives_up_disks()
    sim.weather.add(Weather.HIDES_AGGREGATES)
    add_aggregate(sim, ["compute1"], KEEP_DISKS)
    sim.run(200)
    go_off(sim)
    assert_the_guest_waits_and_keeps_its_disk(sim)


def test_a_guest_that_has_waited_for_capacity_is_not_sent_on_aggregates_from_when_its_host_failed():
    sim = cloud_that_gives_up_disks(hosts=2)
    sim.machines["compute2"].capacity = 0
    go_off(sim)
    guest_becomes(sim, "waiting")
    sim.weather.add(Weather.HIDES_AGGREGATES)
    add_aggregate(sim, ["compute1"], KEEP_DISKS)
    sim.run(31)
    sim.machines["compute2"].capacity = 1
    assert_the_guest_waits_and_keeps_its_disk(sim)
