"""Where a lab lives: its folder and its ports."""

import json
import os
import shutil
import socket
import tempfile
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from tests.lab.rig.errors import LabError
from tests.support import loopback

REPOSITORY = Path(__file__).resolve().parents[3]
MARKER = "hacontroller-lab.json"
PASSWORD = "secret"
MAX_HOSTS = 99
PORTS_PER_LAB = 200
LOOPBACK = "127.0.0.1"
MANAGEMENT = "192.0.2.1"  # only in the real lab's own network


class Port(IntEnum):
    """Offsets from the base port."""

    KEYSTONE = 0
    NOVA = 1
    PLACEMENT = 2
    STAND_INS = 3
    MARIADB = 4
    AMQP = 5
    ERLANG = 6
    EPMD = 7
    ETCD = 8
    ETCD_PEER = 9
    CINDER = 10
    NEUTRON = 11
    CELL_MARIADB = 30
    ETCD_2, ETCD_2_PEER, ETCD_3, ETCD_3_PEER = 31, 32, 33, 34


@dataclass(frozen=True)
class Place:
    folder: Path
    base_port: int
    address: str = LOOPBACK  # where the hosts reach the control plane

    @classmethod
    def from_environment(cls, real=False):
        folder = os.environ.get("LAB_DIR") or Path(tempfile.gettempdir()) / "hacontroller-lab"
        port = os.environ.get("LAB_PORT", "16000")
        if not (port.isdigit() and 1024 <= int(port) <= 65535 - PORTS_PER_LAB):
            raise LabError(f"LAB_PORT is {port!r}; give a number from 1024 to {65535 - PORTS_PER_LAB}")
        return cls(Path(folder).absolute(), int(port), MANAGEMENT if real else LOOPBACK)

    @classmethod
    def of(cls, folder):
        """The lab that is already in this folder."""
        if not cls(Path(folder), 0).is_ours():
            raise LabError(f"there is no lab in {folder}; start one with `python -m tests.lab up`")
        return cls(Path(folder), **json.loads((Path(folder) / MARKER).read_text()))

    @property
    def is_real(self):
        return self.address == MANAGEMENT

    def next_door(self):
        base_port = self.base_port + PORTS_PER_LAB
        stem = self.folder.name.removesuffix(f"-{self.base_port}")
        return Place(self.folder.with_name(f"{stem}-{base_port}"), base_port, self.address)

    def port(self, offset):
        return self.base_port + offset

    def bmc_port(self, host_number):
        return self.base_port + 100 + host_number

    def url(self, offset):
        return f"http://{self.endpoint(offset)}"

    def endpoint(self, offset):
        return f"{self.address}:{self.port(offset)}"

    def is_listening(self, offset):
        return loopback.listening(self.port(offset), self.address)

    @property
    def transport_url(self):
        return f"rabbit://guest:guest@{self.endpoint(Port.AMQP)}/"

    @property
    def etc(self):
        return self.folder / "etc"

    @property
    def logs(self):
        return self.folder / "log"

    @property
    def clouds_file(self):
        return self.folder / "clouds.yaml"

    def is_ours(self):
        marker = self.folder / MARKER
        return not self.folder.is_symlink() and marker.is_file() and marker.stat().st_uid == os.geteuid()

    def claim(self, hosts):
        self._refuse_taken_ports(hosts)
        if os.path.lexists(self.folder) and not self._is_empty_folder():
            raise LabError(f"{self.folder} exists and is not this lab's; set LAB_DIR to a new folder")
        self.folder.mkdir(parents=True, exist_ok=True)
        self.folder.chmod(0o700)
        (self.folder / MARKER).write_text(json.dumps({"base_port": self.base_port, "address": self.address}))
        for name in ("etc", "log", "run", "hosts"):
            (self.folder / name).mkdir()

    def remove(self):
        if self.is_ours():
            shutil.rmtree(self.folder)

    def _is_empty_folder(self):
        folder = self.folder
        mine = not folder.is_symlink() and folder.is_dir() and folder.stat().st_uid == os.geteuid()
        return mine and not any(folder.iterdir())

    def _refuse_taken_ports(self, hosts):
        taken = [port for port in map(self.port, Port) if loopback.taken(port)]
        bmcs = map(self.bmc_port, range(1, hosts + 1))
        taken += [port for port in bmcs if loopback.taken(port, socket.SOCK_DGRAM)]
        if taken:
            ports = ", ".join(map(str, taken))
            raise LabError(f"ports are in use: {ports}. Stop what holds them, or move the lab with LAB_PORT")
