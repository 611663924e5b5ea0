"""What a host's return does to guests on real Nova, and the calls that put it right. No controller runs."""

import pytest

from hacontroller.core.model.facts import Landing, ServiceSettings, Stage
from hacontroller.errors import Refused
from tests.lab.by_hand import ONE, THREE, TWO, boot_again, evacuate, fence, service, wanted
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

IN_SERVICE = ServiceSettings(forced_down=False, disabled=False, disabled_reason="")


def state(cloud, guest):
    found = cloud.trace(guest, ()).guest
    return found.vm_state, found.task_state


def test_all_that_two_returning_hosts_break_can_be_put_right(lab, cloud):
    rescued, stayed = lab.boot(ONE, 2)
    first_boot, capacity = lab.host(ONE).boot_id, cloud.capacity().free
    lab.host(TWO).power_off()
    fence(lab, cloud, ONE)
    for guest in (rescued, stayed):
        evacuate(cloud, guest, TWO, Stage.SCHEDULED)
    fence(lab, cloud, TWO)
    evacuate(cloud, rescued, THREE, Stage.FINISHED)
    lab.wait_until_recovered([rescued], away_from=[ONE])
    assert cloud.consumers_on(service(cloud, TWO)) == {rescued, stayed}
    assert cloud.capacity().free[TWO]["VCPU"] == capacity[TWO]["VCPU"] - 2

    boot_again(lab, ONE)
    assert lab.host(ONE).boot_id != first_boot
    assert cloud.open_evacuations_from(service(cloud, ONE)) == (rescued,)
    with pytest.raises(Refused, match="`done` evacuation"):
        cloud.set_service(service(cloud, ONE), IN_SERVICE, wanted)
    assert (state(cloud, stayed), cloud.trace(stayed, ()).allocated_on) == (("active", "rebuilding"), {TWO})
    boot_again(lab, ONE)
    needs = cloud.trace(stayed, ()).needs

    boot_again(lab, TWO)
    wait_for("the harm", lambda: {state(cloud, g) for g in (rescued, stayed)} == {("error", "rebuilding")})
    assert (cloud.is_running(rescued), cloud.is_running(stayed)) == (True, False)
    assert lab.loose_ends() == [f"{stayed} has no allocation on {ONE}"]

    cloud.set_allocation(stayed, ONE, needs, wanted)
    for guest in (rescued, stayed):
        cloud.reset_state(guest, True, wanted)
    cloud.hard_reboot(stayed, wanted)
    lab.wait_until_recovered([rescued, stayed], away_from=[TWO])
    for host in (ONE, TWO):
        cloud.set_service(service(cloud, host), IN_SERVICE, wanted)
    assert lab.faults() + lab.loose_ends() == []


def test_guests_that_cannot_move_say_why_and_a_repeated_delete_ends_one(lab, cloud):
    body = {"server_group": {"name": "apart", "policy": "anti-affinity"}}
    group = lab.api.compute("POST", "/os-server-groups", body)["server_group"]["id"]
    [member], [neighbour] = (lab.boot(host, hints={"group": group}) for host in (ONE, TWO))
    paused, unlaunched, deleted = lab.boot(ONE, 3)
    lab.act(paused, "pause", until="PAUSED")
    lab.database.sql(f"update nova.instances set launched_at = null where uuid = '{unlaunched}'")
    lab.host(ONE).power_off()
    cloud.delete(deleted, wanted)
    fence(lab, cloud, ONE)

    for guest, words in ((paused, "in vm_state paused"), (unlaunched, "in an invalid state for 'evacuate'")):
        with pytest.raises(Refused, match=words):
            cloud.evacuate(guest, Landing.AS_IT_WAS, wanted)
    assert [found.members for found in cloud.server_groups()] == [{member, neighbour}]
    failure = evacuate(cloud, member, TWO, Stage.FAILED, Landing.DISK_CHECKED)
    assert failure.error == "GroupAffinityViolation: Anti-affinity instance group policy was violated"

    assert state(cloud, deleted) == ("active", "deleting")
    cloud.delete(deleted, wanted)
    trace = cloud.trace(deleted, ())
    assert (trace.guest, trace.allocated_on) == (None, set())


def test_the_scheduler_ties_the_only_member_of_an_affinity_group_to_its_dead_host(lab, cloud):
    [member] = lab.boot(ONE, hints=lab.server_group("affinity"))
    lab.host(ONE).power_off()
    fence(lab, cloud, ONE)
    assert evacuate(cloud, member, None, Stage.UNSCHEDULED).error.startswith("NoValidHost")


def test_a_share_of_a_gpu_is_freed_and_restored_with_its_hosts(lab, cloud):
    [guest], placement = lab.boot(ONE), lab.api.placement
    held = placement("GET", f"/allocations/{guest}")
    [root] = held["allocations"]
    gpu = placement("POST", "/resource_providers", {"name": "gpu", "parent_provider_uuid": root})["uuid"]
    inventory = {"resource_provider_generation": 0, "inventories": {"VGPU": {"total": 1}}}
    placement("PUT", f"/resource_providers/{gpu}/inventories", inventory)
    held["allocations"][gpu] = {"resources": {"VGPU": 1}}
    placement("PUT", f"/allocations/{guest}", held)

    needs = cloud.trace(guest, ()).needs
    cloud.set_allocation(guest, ONE, {}, wanted)
    assert placement("GET", f"/allocations/{guest}")["allocations"] == {}
    cloud.set_allocation(guest, ONE, needs, wanted)
    restored = placement("GET", f"/allocations/{guest}")["allocations"]
    assert {uuid: share["resources"] for uuid, share in restored.items()} == {
        uuid: share["resources"] for uuid, share in held["allocations"].items()
    }
