"""etcd 3.5 as a cluster of three, and RabbitMQ 4, in place of the single servers that Debian 12 has."""

import json
import os
import shutil
from urllib.request import ProxyHandler, build_opener

from tests.etcd import releases
from tests.lab.rig.backing import Broker
from tests.lab.rig.place import Port
from tests.support import conda
from tests.support.waiting import wait_for

MEMBERS = {
    "etcd-1": (Port.ETCD, Port.ETCD_PEER),
    "etcd-2": (Port.ETCD_2, Port.ETCD_2_PEER),
    "etcd-3": (Port.ETCD_3, Port.ETCD_3_PEER),
}


class Rabbit4(Broker):
    def _programs(self):
        folder = conda.install(conda.RABBITMQ_4)
        return folder / "epmd", folder / "rabbitmq-server", {"PATH": f"{folder}:{os.environ['PATH']}"}


class EtcdCluster:
    def __init__(self, place, launcher):
        self.place = place
        self.launcher = launcher
        self.data = place.folder / "etcd"
        self.endpoints = ",".join(place.url(client) for client, _ in MEMBERS.values())

    def start_empty(self):
        self.launcher.kill("etcd-*")
        shutil.rmtree(self.data, ignore_errors=True)
        program = releases.unpacked("3.5") / "etcd"
        cluster = ",".join(f"{name}={self.place.url(peer)}" for name, (_, peer) in MEMBERS.items())
        for name, ports in MEMBERS.items():
            client, peer = map(self.place.url, ports)
            clients = (f"--listen-client-urls={client}", f"--advertise-client-urls={client}")
            peers = (f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}")
            member = (f"--name={name}", f"--data-dir={self.data / name}", f"--initial-cluster={cluster}")
            self.launcher.start(name, program, *clients, *peers, *member)

    def wait(self):
        """Returns the name of the member that leads."""
        return wait_for("etcd to have a leader", lambda: next(filter(self._leads, MEMBERS), None))

    def lose_the_leader(self):
        """It falls silent with its connections open, as when its machine dies."""
        self.launcher.pause(self.wait())

    def _leads(self, name):
        url = f"{self.place.url(MEMBERS[name][0])}/v3/maintenance/status"
        try:
            with build_opener(ProxyHandler({})).open(url, b"{}", timeout=1) as reply:
                status = json.load(reply)
        except OSError:
            return False
        return status.get("leader") == status["header"]["member_id"]
