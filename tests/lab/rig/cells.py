"""A second cell with a database, a conductor and a host of its own, which can be hung or taken down."""

import base64
import hashlib

from tests.lab.rig import configs
from tests.lab.rig.backing import Database
from tests.lab.rig.hosts import Host
from tests.lab.rig.place import Port

NAME = "cell2"
DATABASE = f"mariadb-{NAME}"
CONDUCTOR = f"nova-conductor-{NAME}"


class OtherCell:
    """Its host is not among `lab.hosts`, so every story plays in the first cell."""

    def __init__(self, lab):
        self.lab = lab
        self.database = Database(lab.place, lab.processes, DATABASE, Port.CELL_MARIADB, ("nova",))
        name = f"compute{lab.shape.hosts + 1}.{lab.shape.domain}".rstrip(".")
        self.host = Host(lab.place, lab.processes, name)
        self.transport_url = lab.place.transport_url + NAME
        self.config = lab.place.etc / f"{NAME}.conf"

    def hang(self):
        """Its database takes connections and never answers."""
        self.lab.processes.pause(DATABASE)

    def take_down(self):
        """Its database refuses connections."""
        self.lab.processes.kill(DATABASE)

    def bring_back(self):
        self.lab.processes.resume(DATABASE)
        if not self.lab.processes.pid(DATABASE):
            self.lab.processes.restart(DATABASE)
        self.database.wait()

    def create(self, plane):
        self.database.start()
        own = {"transport_url": self.transport_url, "host": f"controller-{NAME}"}
        configs.write_ini(
            self.config, {"DEFAULT": own, "database": {"connection": self.database.url("nova")}}
        )
        plane.add_cell(NAME, self.config)

    def wipe(self):
        self.lab.processes.kill(CONDUCTOR)
        self.bring_back()
        self.lab.broker.delete(["conductor", f"compute.{self.host}", f"compute-alt.{self.host}"], NAME)
        self.database.wipe()

    def start(self, plane):
        processes = self.lab.processes
        files = ("--config-file", self.lab.place.etc / "nova.conf", "--config-file", self.config)
        processes.fork(CONDUCTOR, "nova", "nova.cmd.conductor", *files)
        plane.map_hosts([self.host.name], NAME)
        processes.wait_on(CONDUCTOR, self._conductor_listens, every=0.4)
        self.host.make_new(self.lab.shape.vcpus)
        with open(self.host.home / "compute.conf", "a") as config:
            config.write(f"transport_url = {self.transport_url}\n")
        self.host.power_on(report_at_once=True)
        processes.wait_on(f"{self.host.short_name}@nova-compute", self._host_has_reported, every=0.3)

    def _conductor_listens(self):
        return self.lab.broker.inspect(["conductor"], NAME)["conductor"]["consumers"]

    def _host_has_reported(self):
        return self.database.sql("select 1 from nova.services where topic = 'compute' and report_count > 0")


def broker_definitions():
    """A virtual host for each cell. With such a file RabbitMQ makes no account of its own."""
    salt = b"salt"
    password = base64.b64encode(salt + hashlib.sha256(salt + b"guest").digest()).decode()
    everything = dict.fromkeys(("configure", "write", "read"), ".*")
    return {
        "users": [{"name": "guest", "password_hash": password, "tags": []}],
        "vhosts": [{"name": name} for name in ("/", NAME)],
        "permissions": [{"user": "guest", "vhost": name, **everything} for name in ("/", NAME)],
    }
