"""What `plan` and `audit` say of a dead BMC, a crash and lost storage, held against what then happens."""

from dataclasses import replace

import pytest

from hacontroller.cli import foresight_layout as layout
from hacontroller.cli import foresight_summaries as summaries
from hacontroller.cli.page import as_text
from hacontroller.core.model.policy import Storage
from hacontroller.errors import Unavailable
from hacontroller.foresight.forecast import Forecaster
from hacontroller.sim.agents import SimAgents
from hacontroller.sim.api import SimCloud
from hacontroller.sim.ceph import address_of
from hacontroller.sim.faults.crashes import crash
from hacontroller.sim.machines import Bmc
from tests.foresight.test_plan import audit, outcomes, outlook, plan
from tests.operations.clouds import crash_and_settle, watched_cloud
from tests.scenarios.scenes import go_off, host_becomes, unwatched_cloud, watch
from tests.scenarios.stage import evacuation, host, runs_on, wait

ON_CEPH = {"storage_fencing": True, "ceph_volume_backends": ("*@ceph#*",)}


def reasons(rows):
    return {row["id"]: row["reason"] for row in rows}


def dies_with_its_bmc(sim):
    sim.machines["compute1"].bmc = Bmc.UNREACHABLE
    go_off(sim)
    sim.run(120)
    return {guest for guest in sim.nova.guests if not runs_on(sim, guest)}


def cloud_with_mixed_disks():
    sim = unwatched_cloud(guests=1, **ON_CEPH)
    for backend in ("c@ceph#a", "c@lvm#a", ""):
        sim.boot("compute1", volume=True)[0].volume_backends = (backend,)
    SimAgents(sim, ephemeral_disks_on_ceph=False)
    return sim


def test_with_a_dead_bmc_just_the_guests_that_the_plan_named_are_held():
    sim = cloud_with_mixed_disks()
    before_any_controller = plan(sim)["dead_bmc"]
    planned = plan(watch(sim))
    assert planned["dead_bmc"] == before_any_controller == audit(sim)["dead_bmc"]
    held = reasons(planned["dead_bmc"]["held"])
    assert "ephemeral disk" in held["guest-1"]
    assert "c@lvm#a" in held["guest-3"] and "unknown backend" in held["guest-4"]
    assert planned["guest_counts"] == {"moves": 4}
    assert "If the BMC were dead too, 3 of 4 guests" in as_text(layout.plan(planned))
    assert dies_with_its_bmc(sim) == held.keys()
    assert all(why in evacuation(sim, guest)["reason"] for guest, why in held.items())


def test_the_guests_of_a_host_that_is_cut_off_already_are_planned_as_held():
    sim = watch(cloud_with_mixed_disks())
    dies_with_its_bmc(sim)
    assert {outcome for _, outcome in outcomes(plan(sim))} == {"held"}
    sim.policy = replace(sim.policy, storage_fencing=False)
    assert "turned off" in plan(sim)["hosts"][0]["obstacle"]


@pytest.mark.parametrize("why", ["storage_fencing is off", "no storage address", "both report"])
def test_a_host_that_cannot_be_cut_off_keeps_every_guest_as_the_plan_said(why):
    sim = unwatched_cloud(**ON_CEPH | {"storage_fencing": why != "storage_fencing is off"})
    if why != "no storage address":
        agents = SimAgents(sim)
    if why == "both report":
        agents.false_addresses["compute2"] = address_of("compute1")
    assert why in reasons(plan(watch(sim))["dead_bmc"]["held"])["guest-1"]
    assert dies_with_its_bmc(sim) == {"guest-1"}


def test_a_cinder_that_is_down_spoils_only_the_forecast_for_a_dead_bmc(monkeypatch):
    def fail(*_):
        raise Unavailable("Cinder is down")

    monkeypatch.setattr(SimCloud, "volume_backends", fail)
    planned = plan(watched_cloud())
    assert outcomes(planned) == [("vm-1", "moves")]
    assert "Cinder is down" in reasons(planned["dead_bmc"]["held"])["guest-1"]


def test_a_host_whose_record_is_set_aside_is_still_planned():
    seen = outlook(watched_cloud(lost_storage_seconds=60), ["compute1"])
    seen.records.set_aside("hosts/compute1", "it is corrupt")
    planned = summaries.plan(Forecaster(seen))
    assert outcomes(planned) == [("vm-1", "held")]
    assert planned["lost_storage"]["hosts"][0]["outcome"] == "unnoticed"


def test_after_a_crash_just_the_guests_that_the_audit_named_stay_down():
    sim = watched_cloud(guests=3, restarts_per_hour=1, crashes_max_on_host=3)
    _, opted_out, has_crashed_before = sim.nova.guests.values()
    opted_out.metadata["HA_Enabled"] = "False"
    assert crash_and_settle(sim, has_crashed_before) == "done"
    sim.boot("compute2")
    sim.agents.with_hung_libvirt.add("compute2")
    running = list(sim.nova.guests.values())
    sim.boot("compute1", vm_state="stopped")
    found = audit(sim)
    left = reasons(found["crashes"]["not_restarted"])
    assert "not selected" in left["guest-2"] and "for this hour" in left["guest-3"]
    assert "No agent watches" in left["guest-4"]
    assert "After a crash, 3 of 4 running guests would not be restarted." in as_text(layout.audit(found))
    for guest in running:
        crash(sim, guest)
    sim.run(60)
    assert {guest.id for guest in running if not runs_on(sim, guest.id)} == left.keys()


def test_each_crash_is_foreseen_alone_so_a_full_host_engages_no_brake():
    crashes = plan(watched_cloud(guests=4, crashes_max_on_host=1))["crashes"]
    assert (crashes["guest_count"], crashes["not_restarted"]) == (4, [])


@pytest.mark.parametrize(
    ("checks", "policy", "why"),
    [
        (2, {}, ""),
        (1, {}, "fewer than two checks"),
        (2, {"lost_storage_seconds": 0}, "lost_storage_seconds is 0"),
        (2, {"ephemeral_storage": Storage.LOCAL}, "local disks"),
        (2, {"guests": 0}, "no guest runs"),
    ],
)
def test_a_host_that_loses_its_storage_is_fenced_just_when_the_plan_said(checks, policy, why):
    sim = watched_cloud(checks=checks, **{"lost_storage_seconds": 60} | policy)
    planned = plan(sim)
    [loss] = planned["lost_storage"]["hosts"]
    assert (loss["storage"], loss["outcome"]) == ("ceph", "alert" if why else "fenced")
    assert why in loss["reason"]
    assert ("only an alert" in as_text(layout.plan(planned))) == bool(why)
    sim.machines["compute1"].has_storage = False
    if why:
        sim.run(150)
        assert (host(sim)["state"], host(sim)["alert"]) == ("up", True)
    else:
        host_becomes(sim, "fenced")
        wait(sim, lambda: evacuation(sim)["state"] == "done")


def test_a_storage_that_no_other_host_checks_gets_nobody_fenced():
    seen = outlook(watched_cloud(lost_storage_seconds=60), None)
    claims = {name: claims for name, claims in seen.roster.claims.items() if "compute1" in name.lower()}
    alone = replace(seen, roster=replace(seen.roster, claims=claims))
    first, *others = summaries.audit(Forecaster(alone))["lost_storage"]["hosts"]
    assert first["outcome"] == "alert" and "Too few other hosts" in first["reason"]
    assert {row["outcome"] for row in others} == {"unnoticed"}


def test_with_all_three_off_one_line_says_so_and_no_volume_is_read(monkeypatch):
    monkeypatch.setattr(SimCloud, "volume_backends", lambda *_: pytest.fail("a volume was read"))
    found = audit(watch(unwatched_cloud(guests=3)))
    assert len(found["dead_bmc"]["held"]) == len(found["crashes"]["not_restarted"]) == 3
    text = as_text(layout.audit(found))
    assert "vm-1" not in text and "compute1" not in text
    [line] = [line for line in text.splitlines() if "BMC" in line or "crash" in line or "lost" in line]
    assert line.startswith("Turned off: ")
