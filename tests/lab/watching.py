"""Settings with which the real lab's agents watch their guests and storage."""

from tests.lab import readmission
from tests.lab.rig.real import ceph, install, network


def _give_libvirt_to_the_agents(deployment):
    deployment.agent_prefix = ("env", f"PYTHONPATH={install.bindings(deployment.lab.place)}")


def with_storage_fencing(deployment, readmit="auto"):
    readmission.configure(deployment, readmit=readmit)
    deployment.configure(
        agent={"storage_networks": f"{network.CEPH}/24", "ephemeral_disks_on_ceph": True},
        ceph={"storage_fencing": True, **deployment.lab.ceph.fencing_settings()},
    )


def with_restarts(deployment):
    _give_libvirt_to_the_agents(deployment)
    deployment.configure(agent={"libvirt_uri": "qemu:///system"}, crashes={"restart": True})


def with_storage_checks(deployment, lost_storage_seconds):
    """The second line rides on the first, since a section here has one value for each key."""
    checks = (f"ceph: rados --id {ceph.USER} --pool {pool} ls" for pool in ceph.POOLS)
    deployment.configure(
        agent={"storage_check": "\nstorage_check = ".join(checks)},
        fencing={"lost_storage_seconds": lost_storage_seconds},
    )


def crashes(deployment):
    """By guest, the rows of `status --json`."""
    return {row["id"]: row for row in deployment.status()["crashes"]}
