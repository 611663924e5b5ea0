"""What the real lab needs beyond the quick one, and whether this machine can have it."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.lab.rig import install
from tests.lab.rig.errors import LabError
from tests.support import debian

RELEASE = "29.0.0"  # of Cinder and Neutron, which goes with Nova 34
DEBIAN = (
    *("libvirt-daemon", "libvirt-clients", "python3-libvirt", "qemu-system-x86", "qemu-utils"),
    *("qemu-block-extra", "ceph-mon", "ceph-mgr", "ceph-osd", "python3-rbd", "openvswitch-switch"),
    *("iproute2", "binutils", *install.DEBIAN),
)
BESIDE_EACH = ("pymysql", "gunicorn==27.*", "eventlet")  # Neutron imports the last, and does not ask for it
DEBIANS_PYTHON = Path("/usr/bin/python3")
DEBIANS_MODULES = Path("/usr/lib/python3/dist-packages")


def venv(project):
    return install.VENV.with_name(f"{project}-{RELEASE}")


def obstacle():
    """Why the real lab cannot run here, in one line, or None."""
    if os.geteuid() != 0:
        return "only root can make the hosts' namespaces"
    if os.uname().machine != "x86_64":
        return "its guest is written for x86_64"
    if reason := debian.obstacle(DEBIAN):
        return reason
    ours = f"python{sys.version_info.major}.{sys.version_info.minor}"
    if DEBIANS_PYTHON.exists() and DEBIANS_PYTHON.resolve().name != ours:
        return f"Debian's bindings for libvirt and Ceph are for {DEBIANS_PYTHON.resolve().name}, not {ours}"
    namespaces = subprocess.run(
        ["unshare", "--net", "--mount", "--pid", "--fork", "true"], capture_output=True
    )
    if namespaces.returncode or not Path("/dev/net/tun").exists():
        return "this system allows no new namespaces, or lacks /dev/net/tun"
    return None


def install_all():
    with ThreadPoolExecutor() as pool:
        apt = pool.submit(debian.install, DEBIAN)
        install.install_openstack()
        for project in ("cinder", "neutron"):
            install.install_from_pypi(venv(project), (f"{project}=={RELEASE}", *BESIDE_EACH))
        try:
            apt.result()
        except debian.InstallFailed as error:
            raise LabError(str(error)) from None


def bindings(place):
    return place.folder / "bindings"


def link_bindings(place):
    """Only these of Debian's modules are shown to Nova and Cinder."""
    bindings(place).mkdir()
    for pattern in ("libvirt*", "rados.*", "rbd.*"):
        for path in DEBIANS_MODULES.glob(pattern):
            (bindings(place) / path.name).symlink_to(path)
