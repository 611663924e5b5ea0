"""A cloud on Ceph, whose agents watch their guests and their storage."""

from hacontroller.sim.agents import SimAgents
from hacontroller.sim.machines import Bmc, Trouble
from hacontroller.sim.rules.crashes import CrashRules
from hacontroller.sim.rules.storage import StorageRules
from tests.scenarios.scenes import suffer, unwatched_cloud, watch
from tests.scenarios.stage import recover

ON_CEPH, ON_LVM = "cinder@ceph#rbd", "cinder@lvm#lvm"


def watched_cloud(
    guests=1, hosts=5, controllers=1, volumes=None, checks=2, on_ceph=True, more=(), recall=True, **policy
):
    """`volumes` gives some guests' backends, and `more` the hosts of further guests."""
    sim = unwatched_cloud(guests, hosts, ceph_volume_backends=("*@ceph#*",), **policy)
    sim.can_recall = recall
    for name in more:
        sim.boot(name)
    for guest, backends in (volumes or {}).items():
        sim.nova.guests[guest].volume_backends = backends
    SimAgents(sim, on_ceph, checks)
    CrashRules(sim)
    StorageRules(sim)
    return watch(sim, controllers)


def blocklisted(sim):
    return [name for name, machine in sim.machines.items() if sim.ceph.lists(machine)]


def ceph_cloud(**more):
    return watched_cloud(**{"storage_fencing": True, "settle_seconds": 5} | more)


def lose_touch(sim, *names):
    """With the host and with its BMC, while its guests go on writing."""
    for name in names or ["compute1"]:
        sim.machines[name].bmc = Bmc.UNREACHABLE
        suffer(sim, Trouble.CUT_OFF, name)


def moved_from_a_live_host(**more):
    sim = ceph_cloud(**more)
    lose_touch(sim)
    recover(sim)
    return sim, sim.machines["compute1"]


def reboot_unseen_and_lose_touch(sim):
    """compute1 resumes its guests while no controller runs, so the next one never sees that boot."""
    machine = sim.machines["compute1"]
    sim.leader.crash()
    machine.resumes_guests = True
    machine.reboot(8)
    sim.run(12)
    lose_touch(sim)
    sim.run(10)
    sim.start_controller("ha2")
