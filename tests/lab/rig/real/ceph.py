"""Ceph with one monitor and one OSD, the guest's image in it, and the watch on every guest's disks."""

import json
import os
import re
import subprocess
import uuid
from pathlib import Path

from tests.lab.rig.api import IMAGE
from tests.lab.rig.configs import write_ini
from tests.lab.rig.errors import LabError
from tests.lab.rig.place import REPOSITORY
from tests.lab.rig.real import network
from tests.lab.rig.real.install import DEBIANS_PYTHON
from tests.support.processes import clean_environment

FSID = "22222222-2222-4222-8222-222222222222"  # of the cluster, and of libvirt's secret for it
USER = "cinder"
EPHEMERAL_POOL, VOLUME_POOL = POOLS = ("vms", "volumes")
IMAGE_URL = f"rbd://{FSID}/images/{IMAGE}/snap"
CLIENT_SETTINGS = {"fsid": FSID, "mon_host": network.CEPH}
MAY_BLOCKLIST = "profile rbd"


def keyring(place):
    return place.etc / f"ceph.client.{USER}.keyring"


class Ceph:
    def __init__(self, place, launcher):
        self.place = place
        self.launcher = launcher
        self.home = place.folder / "ceph"
        self.config = place.etc / "ceph.conf"

    def start(self):
        for folder in ("mon", "mgr", "osd", "no-modules"):
            (self.home / folder).mkdir(parents=True)
        write_ini(self.config, self._settings())
        self._make_keys()
        monitor = f"[v2:{network.CEPH}:3300,v1:{network.CEPH}:6789]"
        self.run("monmaptool", "--create", "--fsid", FSID, "--addv", "a", monitor, self.home / "monmap")
        self.run("ceph-mon", "-i", "a", "--mkfs", "--monmap", self.home / "monmap")
        self._serve("ceph-mon", "a")
        osd = uuid.uuid4()
        self.run("ceph", "osd", "create", osd)
        self.run("ceph-osd", "-i", 0, "--mkfs", "--osd-uuid", osd)
        self._serve("ceph-osd", 0)
        self._serve("ceph-mgr", "a")  # without it `ceph df` lists no pool, and Nova needs that
        self._add_image()
        self.reset()

    def reset(self):
        """Every client that holds a disk must be dead."""
        self.launcher.resume("ceph-*")
        self.launcher.kill("disk-watch")
        for pool in POOLS:
            self.run("ceph", "osd", "pool", "delete", pool, pool, "--yes-i-really-really-mean-it")
            self.run("ceph", "osd", "pool", "create", pool, 1)
        self.run("ceph", "osd", "blocklist", "clear")
        self.set_monitor_caps(MAY_BLOCKLIST)

    def watch(self, event_log):
        command = (DEBIANS_PYTHON, "-m", "tests.lab.rig.real.watch", self.config, event_log, *POOLS)
        self.launcher.start("disk-watch", *command, PYTHONPATH=REPOSITORY)

    def set_monitor_caps(self, caps):
        """Those of the key that Nova and Cinder use. They hold for guests that start from now on."""
        self.run("ceph", "auth", "caps", f"client.{USER}", "mon", caps, "osd", "profile rbd")

    def fencing_settings(self):
        """For [ceph], with the account that the manual describes."""
        caps = re.findall(r"^  (mon|osd) '(.+)' \\$", (REPOSITORY / "docs" / "ceph.md").read_text(), re.M)
        words = (word for cap in caps for word in cap)
        own = self.home / "hacontroller.keyring"
        own.write_text(self.run("ceph", "auth", "get-or-create", "client.hacontroller", *words))
        return {"config_file": self.config, "keyring_file": own, "volume_backends": "controller@ceph#*"}

    def blocklisted(self):
        """Whole addresses. A new owner of a disk's lock lists single clients."""
        entries = json.loads(self.run("ceph", "osd", "dump", "--format=json"))["range_blocklist"]
        return sorted(re.search(r"[\d.]{7,}", entry)[0] for entry in entries)

    def freeze(self):
        self.launcher.pause("ceph-*")

    def thaw(self):
        self.launcher.resume("ceph-*")
        self.run("ceph", "osd", "down", 0)  # once its read lease has run out, a lone OSD must peer again

    def run(self, *command):
        environment = clean_environment(CEPH_CONF=self.config)
        done = subprocess.run(
            list(map(str, command)), capture_output=True, text=True, env=environment, timeout=180
        )
        if done.returncode:
            raise LabError(f"`{' '.join(done.args)}` failed: {done.stderr.strip()}")
        return done.stdout

    def _serve(self, daemon, name):
        self.launcher.start(daemon, daemon, "-f", "-i", name, CEPH_CONF=self.config)

    def _make_keys(self):
        everything = [word for daemon in ("mon", "osd", "mgr") for word in ("--cap", daemon, "allow *")]
        all_keys = self.home / "keyring"
        self.run(
            "ceph-authtool", "--create-keyring", keyring(self.place), "--gen-key", "-n", f"client.{USER}"
        )
        self.run("ceph-authtool", "--create-keyring", all_keys, "--import-keyring", keyring(self.place))
        for name in ("mon.", "client.admin", "mgr.a", "osd.0"):
            self.run("ceph-authtool", all_keys, "--gen-key", "-n", name, *everything)
        self.run("ceph-authtool", all_keys, "-n", f"client.{USER}", "--cap", "mon", MAY_BLOCKLIST)

    def _add_image(self):
        code, image = self.home / "guest.o", self.home / "guest"
        self.run("as", "--32", "-o", code, Path(__file__).with_name("guest.s"))
        self.run(
            "ld", "-m", "elf_i386", "-Ttext=0x7c00", "-e", "0x7c00", "--oformat=binary", "-o", image, code
        )
        os.truncate(image, 1 << 20)
        self.run("ceph", "osd", "pool", "create", "images", 1)
        self.run("rbd", "import", image, f"images/{IMAGE}")
        self.run("rbd", "snap", "create", f"images/{IMAGE}@snap")
        self.run("rbd", "snap", "protect", f"images/{IMAGE}@snap")

    def _settings(self):
        """Every timeout keeps its default, since Ceph's wait for a dead client is what we measure."""
        return {
            "global": CLIENT_SETTINGS
            | {
                "keyring": self.home / "keyring",
                "run_dir": self.home,
                "crash_dir": self.home,
                "log_file": self.place.logs / "ceph-$name.log",
                "mon_cluster_log_file": self.place.logs / "ceph-cluster.log",
                "mon_data": self.home / "mon",
                "mon_data_avail_crit": 0,
                "mon_allow_pool_delete": True,
                "mgr_data": self.home / "mgr",
                "mgr_module_path": self.home / "no-modules",
                "osd_data": self.home / "osd",
                "osd_objectstore": "memstore",
                "memstore_device_bytes": 256 << 30,
                "osd_pool_default_size": 1,
                "osd_pool_default_pg_autoscale_mode": "off",
                "osd_crush_chooseleaf_type": 0,
            },
            "osd": {"public_addr": network.CEPH, "cluster_addr": network.CEPH},
            "mgr": {"public_addr": network.CEPH},
            "client": {"log_file": "", "admin_socket": ""},
        }
