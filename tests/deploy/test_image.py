"""The Containerfile, built and run by Podman with the options of docs/kolla.md."""

import json
import os
import re
import shlex
import subprocess

import pytest

from hacontroller import __version__
from tests.bench.scale.bmcs import Bmcs
from tests.bench.scale.deployment import _account
from tests.bench.scale.remote import Remote
from tests.deploy import images
from tests.deploy.cloud import Cloud
from tests.etcd.cluster import Cluster, free_port
from tests.lab.rig.configs import write_ini
from tests.operations.scraping import ROOT
from tests.support.packages import cannot_run, require
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

# Podman's mounts and its state stay in a namespace of their own.
HOLD = """
for place in /run /dev/shm /var/lib /etc/cni /sys/fs/cgroup; do mount -t tmpfs tmpfs $place; done
mount -t cgroup2 cgroup2 /sys/fs/cgroup
echo ready
exec cat
"""


@pytest.fixture(scope="module")
def podman(tmp_path_factory):
    if os.geteuid() != 0:
        cannot_run("building the image needs root")
    require("debootstrap", "crun", "podman")
    folder, pipe = tmp_path_factory.mktemp("podman"), subprocess.PIPE
    with subprocess.Popen(["unshare", "--mount", "sh", "-ec", HOLD], stdin=pipe, stdout=pipe) as holder:
        assert holder.stdout.readline() == b"ready\n"
        prefix = ["nsenter", "--mount", "--target", holder.pid, "podman", "--root", folder, "--runtime=crun"]
        prefix += ["--cgroup-manager=cgroupfs", "--events-backend=none"]
        try:
            yield lambda *words: images.run(*prefix, *words)
        finally:
            images.run(*prefix, "rm", "--all", "--force")
            images.run(*prefix, "rmi", "--all", "--force")


@pytest.fixture(scope="module")
def image(podman, tmp_path_factory):
    """On Debian from debootstrap, so that no registry is needed."""
    folder = tmp_path_factory.mktemp("image")
    wheel = images.wheel_of_this_checkout(folder / "dist")
    images.run("tar", "-cf", folder / "base.tar", "-C", images.minimal_debian(), ".")
    offline = [
        "PIP_NO_INDEX=1",
        "PIP_FIND_LINKS=/srv/wheels",
        "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    ]
    podman("import", *(f"--change=ENV={each}" for each in offline), folder / "base.tar", "localhost/base")
    (folder / "base.tar").unlink()
    options = ["--build-arg=BASE=localhost/base", "--pull=never", "--network=host", "--isolation=chroot"]
    options += [f"--volume={images.libraries(wheel)}:/srv/wheels:ro", "--layers=false"]
    podman("build", *options, "-f", ROOT / "Containerfile", "-t", "hacontroller", wheel.parent)


def start_as_the_manual_does(podman, name, folder):
    manual = (ROOT / "docs/kolla.md").read_text().replace("\\\n", "")
    line = re.search(rf"^podman run --name {name} (.*)", manual, re.M)[1]
    words = shlex.split(line.replace("/etc/hacontroller:/", f"{folder}:/"))
    for_this_machine = ["--cgroups=disabled", "--pull=never", "--ulimit=nofile=1024", "--ulimit=nproc=1024"]
    podman("run", "--name", name, *for_this_machine, *words)


def test_a_controller_and_an_agent_run_and_are_healthy(podman, image, tmp_path):
    def status():
        return json.loads(podman("exec", "hacontroller", "hacontroller", "status", "--json"))

    folder = tmp_path / "etc"
    bmcs = Bmcs(folder, ["compute1"])
    bmcs.devices_file.write_text(bmcs.devices_file.read_text() + "probes: {compute1: [127.0.0.11]}\n")
    with Cluster(tmp_path / "etcd") as etcd, Remote(Cloud, ["compute1"]) as cloud:
        (folder / "clouds.yaml").write_text(json.dumps({"clouds": {"site": _account(cloud.url())}}))
        settings = {"etcd": {"endpoints": etcd.nodes[0].url}, "openstack": {"cloud": "site"}}
        settings |= {
            "recovery": {"ephemeral_storage": "shared"},
            "http": {"listen": f"127.0.0.1:{free_port()}"},
        }
        write_ini(folder / "hacontroller.conf", settings)
        images.run("chown", "-R", "9717:9717", folder)
        start_as_the_manual_does(podman, "hacontroller_agent", folder)
        start_as_the_manual_does(podman, "hacontroller", folder)

        wait_for("the host to be up", lambda: [h["state"] for h in status()["hosts"]] == ["up"], every=2)
        assert status()["hosts"][0]["agent_version"] == __version__
        for name in ("hacontroller", "hacontroller_agent"):
            podman("healthcheck", "run", name)
        assert "it answers at ping 127.0.0.11" in podman(
            "exec", "hacontroller", "hacontroller", "check", "--json"
        )
        needs = "fence_ipmilan -o metadata && ipmitool -V && fence_redfish -o metadata && ceph --version"
        podman(
            "exec", "hacontroller", "sh", "-c", f"{needs} && /opt/hacontroller/bin/python -c 'import libvirt'"
        )

        podman("stop", "hacontroller_agent")
        wait_for("the clean stop to be seen", lambda: status()["hosts"][0]["state"] == "departed", every=2)
        etcd.kill()
        wait_for("the controller to be unhealthy", lambda: is_unhealthy(podman), every=2)


def is_unhealthy(podman):
    return "unhealthy: etcd" in podman(
        "exec", "hacontroller", "sh", "-c", "hacontroller health controller || true"
    )
