"""Real Ceph on loopback: one monitor, and two OSDs that keep their data in memory."""

import json
import re
import subprocess
import uuid
from configparser import ConfigParser
from pathlib import Path

from hacontroller.settings import CephSettings
from tests.support.loopback import free_port
from tests.support.processes import Processes, clean_environment
from tests.support.waiting import wait_for

MONITOR = "127.0.0.10"
OSDS = ("127.0.0.11", "127.0.0.12")
POOL = "disks"
DOCS = Path(__file__).parents[2] / "docs/ceph.md"
EVERYTHING = [word for daemon in ("mon", "osd", "mgr") for word in ("--cap", daemon, "allow *")]


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.config = folder / "ceph.conf"
        self.processes = Processes(folder, folder)
        self.fsid = str(uuid.uuid4())
        self.ports = free_port(), free_port()
        self.monitor = f"[v2:{MONITOR}:{self.ports[0]},v1:{MONITOR}:{self.ports[1]}]"

    def start(self):
        self._write_config()
        keyring, monmap = self.folder / "keyring", self.folder / "monmap"
        self.run("ceph-authtool", "--create-keyring", keyring)
        for name in ("mon.", "client.admin", "osd.0", "osd.1"):
            self.run("ceph-authtool", keyring, "--gen-key", "-n", name, *EVERYTHING)
        self.run("monmaptool", "--create", "--fsid", self.fsid, "--addv", "a", self.monitor, monmap)
        self.run("ceph-mon", "-i", "a", "--mkfs", "--monmap", monmap)
        self._serve("mon", "a")
        for number in range(len(OSDS)):
            (self.folder / f"osd.{number}").mkdir()
            its_id = uuid.uuid4()
            self.ceph("osd", "create", its_id)
            self.run("ceph-osd", "-i", number, "--mkfs", "--osd-uuid", its_id)
            self._serve("osd", number)
        self.ceph("osd", "pool", "create", POOL, 8)
        self.settle()

    def settle(self):
        wait_for("both OSDs", lambda: self.osds_up() == [0, 1])
        self.run("rados", "-p", POOL, "ls")  # it waits for every placement group

    def stop(self):
        self.processes.kill("*")

    def osds_up(self):
        return [osd["osd"] for osd in self.osd_map()["osds"] if osd["up"]]

    def osd_map(self):
        return json.loads(self.ceph("osd", "dump", "--format=json"))

    def account(self, user, *caps):
        keyring = self.folder / f"{user}.keyring"
        keyring.write_text(self.ceph("auth", "get-or-create", f"client.{user}", *caps))
        return CephSettings(self.config, user, keyring)

    def documented_account(self):
        """Made with the words that docs/ceph.md gives."""
        caps = re.findall(r"^  (mon|osd) '(.+)' \\$", DOCS.read_text(), re.M)
        return self.account("hacontroller", *(word for cap in caps for word in cap))

    def ceph(self, *words):
        return self.run("ceph", *words)

    def run(self, *command):
        done = self.attempt(*command)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def attempt(self, *command, timeout=120):
        environment = clean_environment(CEPH_CONF=self.config)
        words = list(map(str, command))
        return subprocess.run(words, capture_output=True, text=True, env=environment, timeout=timeout)

    def _serve(self, kind, name):
        self.processes.start(f"{kind}.{name}", f"ceph-{kind}", "-f", "-i", name, CEPH_CONF=self.config)

    def _write_config(self):
        settings = ConfigParser(interpolation=None)
        settings["global"] = {
            "fsid": self.fsid,
            "mon_host": self.monitor,
            "keyring": self.folder / "keyring",
            "run_dir": self.folder,
            "crash_dir": self.folder,
            "log_file": self.folder / "$name.log",
            "mon_cluster_log_file": self.folder / "cluster.log",
            "mon_data": self.folder / "$name",
            "mon_data_avail_crit": 0,
            "mon_allow_pool_delete": True,
            "osd_data": self.folder / "$name",
            "osd_objectstore": "memstore",
            "osd_pool_default_size": 2,
            "osd_pool_default_pg_autoscale_mode": "off",
            "osd_crush_chooseleaf_type": 0,
            "osd_heartbeat_grace": 600,  # an OSD that a test pauses stays up
        }
        settings["client"] = {"log_file": "", "admin_socket": ""}
        for number, address in enumerate(OSDS):
            settings[f"osd.{number}"] = {"public_addr": address, "cluster_addr": address}
        settings["osd.1"]["ms_bind_msgr2"] = "false"  # so that clients use both of Ceph's protocols
        with self.config.open("w") as file:
            settings.write(file)
