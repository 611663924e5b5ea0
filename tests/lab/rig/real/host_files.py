"""What is on the disk of a new compute host of the real lab."""

import configparser
import os
import shutil
import uuid
from pathlib import Path

from tests.lab.rig.configs import write_ini
from tests.lab.rig.real import ceph, network, service_user

LIBVIRTD_CONF = """auth_unix_rw = "none"
max_client_requests = 20
"""
QEMU_CONF = """user = "root"
group = "root"
security_driver = "none"
remember_owner = 0
cgroup_controllers = []
namespaces = []
stdio_handler = "file"
"""


def write_all(host):
    for folder in ("etc.work", "instances", "var/lib", "var/log", "var/cache"):
        (host.home / folder).mkdir(parents=True)
    for name, text in etc(host).items():
        (host.home / "etc" / name).parent.mkdir(parents=True, exist_ok=True)
        (host.home / "etc" / name).write_text(text)
    for name in ("etc/libvirt/hooks/qemu", "bin/qemu-system-x86_64"):
        (host.home / name).parent.mkdir()
        shutil.copy(Path(__file__).with_name("qemu.sh"), host.home / name)
    write_ini(host.home / "etc" / "ceph" / "ceph.conf", {"global": ceph.CLIENT_SETTINGS})
    write_ini(host.home / "release", {"Nova": {"vendor": f"lab:{host.name}"}})  # for guest.s
    write_ini(host.home / "agent.conf", {"DEFAULT": {"host": host.name, "state_path": host.home}})
    (host.home / "network.batch").write_text(host.cables.host_side())


def etc(host):
    """It lies over the machine's own /etc."""
    keyring = ceph.keyring(host.place)
    node = f"{host.name}.node"  # in real clouds the node and the service often differ in name
    usage = f"<usage type='ceph'><name>{ceph.USER}</name></usage>"
    return {
        "lab-home": str(host.home),
        "hostname": node,
        "hosts": f"127.0.0.1 localhost\n{network.address(host.number, 'management')} {node}\n",
        # Debian's libvirtd looks this user up before it reads qemu.conf.
        "passwd": "root:x:0:0::/root:/bin/sh\nlibvirt-qemu:x:64055:64055::/:/bin/false\n",
        "group": "root:x:0:\nlibvirt-qemu:x:64055:\n",
        "libvirt/libvirtd.conf": f'{LIBVIRTD_CONF}host_uuid = "{uuid.uuid4()}"\n',
        "libvirt/qemu.conf": QEMU_CONF,
        f"libvirt/secrets/{ceph.FSID}.xml": f"<secret><uuid>{ceph.FSID}</uuid>{usage}</secret>",
        f"libvirt/secrets/{ceph.FSID}.base64": keyring.read_text().split()[-1],
        f"ceph/{keyring.name}": keyring.read_text(),
    }


def write_compute(host):
    """The control plane's settings without its databases, and then the host's own."""
    settings = configparser.ConfigParser(interpolation=None)
    settings.read(host.place.etc / "nova.conf")
    for section in ("api_database", "database"):
        settings.remove_section(section)
    settings.read_dict(compute(host))
    write_ini(host.home / "compute.conf", settings)


def compute(host):
    return {
        "DEFAULT": {
            "host": host.name,
            "my_ip": network.address(host.number, "management"),
            "state_path": host.home,
            "compute_driver": "libvirt.LibvirtDriver",
            "cpu_allocation_ratio": host.knob("vcpus") / os.cpu_count(),
            "block_device_allocate_retries_interval": 1,
            "shutdown_timeout": 0,  # the guest has no handler for the power button
        },
        "libvirt": {
            "virt_type": "qemu",
            "cpu_mode": "none",
            "images_type": "rbd",
            "images_rbd_pool": ceph.EPHEMERAL_POOL,
            "images_rbd_ceph_conf": "/etc/ceph/ceph.conf",
            "rbd_user": ceph.USER,
            "rbd_secret_uuid": ceph.FSID,
        },
        "oslo_concurrency": {"lock_path": host.home / "locks"},
        "neutron": service_user.login(host.place),
        "service_user": service_user.login(host.place) | {"send_service_user_token": True},
    }
