"""MariaDB, RabbitMQ, etcd, and the stand-ins for Glance and Neutron."""

import json
import os
import shutil
import subprocess

from tests.lab.rig.errors import LabError
from tests.lab.rig.install import INSIDE, PYTHON
from tests.lab.rig.place import Port
from tests.support.loopback import listening
from tests.support.processes import clean_environment

DATABASES = ("keystone", "placement", "nova_api", "nova_cell0", "nova")
# The data is thrown away, so nothing waits for the disk.
NO_DURABILITY = ("--innodb-flush-log-at-trx-commit=0", "--innodb-doublewrite=0", "--debug-no-sync")
# All but what the schema syncs and the cell set-up wrote.
TABLES_TO_WIPE = """
    select concat(table_schema, '.', table_name) from information_schema.tables
    where table_schema in ('nova', 'nova_cell0', 'nova_api', 'placement')
    and table_name not in ('alembic_version', 'cell_mappings')
    and not (table_schema = 'placement' and table_name in ('traits', 'resource_classes'))
"""


class Database:
    def __init__(self, place, launcher, process="mariadb", offset=Port.MARIADB, names=DATABASES):
        self.place = place
        self.launcher = launcher
        self.process = process
        self.port = place.port(offset)
        self.names = names
        self.data = place.folder / process.replace("mariadb", "mysql")
        self.socket = f"--socket={self.data}.sock"

    def url(self, name):
        return f"mysql+pymysql://root@127.0.0.1:{self.port}/{name}"

    def start(self):
        data = ("--no-defaults", f"--datadir={self.data}", f"--user={os.geteuid()}")
        accounts = ("--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve")
        self.launcher.run("mariadb-install", "mariadb-install-db", *data, *accounts, *NO_DURABILITY)
        address = (self.socket, "--bind-address=127.0.0.1", f"--port={self.port}")
        self.launcher.start(self.process, "mariadbd", *data, *address, "--skip-name-resolve", *NO_DURABILITY)
        self.wait()
        self.sql("".join(f"create database {name} character set utf8;" for name in self.names))

    def wait(self):
        self.launcher.wait_on(self.process, lambda: listening(self.port))

    def wipe(self):
        tables = self.sql(TABLES_TO_WIPE)
        self.sql("set foreign_key_checks = 0;" + "".join(f"delete from {name};" for name in tables))

    def sql(self, statements):
        """Returns the lines of the answer, with tabs between columns."""
        command = ["mariadb", "--no-defaults", "-uroot", self.socket, "-Ne", statements]
        done = subprocess.run(command, capture_output=True, text=True, env=clean_environment())
        if done.returncode:
            raise LabError(f"MariaDB refused: {done.stderr.strip()}")
        return done.stdout.splitlines()


class Broker:
    def __init__(self, place, launcher):
        self.place = place
        self.launcher = launcher
        self._definitions = place.etc / "definitions.json"

    def start(self, definitions=None):
        if definitions:
            self._definitions.write_text(json.dumps(definitions))
        epmd = {"ERL_EPMD_PORT": self.place.port(Port.EPMD), "ERL_EPMD_ADDRESS": "127.0.0.1"}
        port_mapper, server, env = self._programs()
        self.launcher.start("epmd", port_mapper, **epmd)
        # Finding no port mapper, Erlang would leave a daemon of its own behind.
        self.launcher.wait_on("epmd", lambda: listening(self.place.port(Port.EPMD)))
        self.launcher.start("rabbitmq", server, **epmd, **env, **self._settings())

    def _programs(self):
        return "epmd", "/usr/lib/rabbitmq/bin/rabbitmq-server", {}

    def _settings(self):
        config = self.place.etc / "rabbitmq.conf"
        config.write_text(
            f"listeners.tcp.1 = {self.place.endpoint(Port.AMQP)}\n"
            "loopback_users = none\n"
            "distribution.listener.interface = 127.0.0.1\n"
            + (f"load_definitions = {self._definitions}\n" if self._definitions.exists() else "")
        )
        return {
            "HOME": self.place.folder,
            # Covers the short-lived nodes that RabbitMQ starts before it has read its configuration.
            "ERL_AFLAGS": "-kernel inet_dist_use_interface {127,0,0,1}",
            "RABBITMQ_NODENAME": "lab@localhost",
            "RABBITMQ_DIST_PORT": self.place.port(Port.ERLANG),
            "RABBITMQ_CONFIG_FILE": config,
            "RABBITMQ_CONF_ENV_FILE": self.place.etc / "rabbitmq-env.conf",
            "RABBITMQ_ADVANCED_CONFIG_FILE": self.place.etc / "advanced.config",
            "RABBITMQ_ENABLED_PLUGINS_FILE": self.place.etc / "plugins",
            "RABBITMQ_LOG_BASE": self.place.logs,
            "RABBITMQ_MNESIA_BASE": self.place.folder / "rabbitmq",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+sbwt none +sbwtdcpu none +sbwtdio none",
        }

    def wait(self):
        self.launcher.wait_on("rabbitmq", lambda: self.place.is_listening(Port.AMQP))

    def delete(self, queues, vhost=""):
        self._ask("delete", queues, vhost)

    def inspect(self, queues, vhost=""):
        """Maps each queue to its counts of `messages` and `consumers`."""
        return self._ask("inspect", queues, vhost)

    def _ask(self, verb, queues, vhost=""):
        where = f"{self.place.endpoint(Port.AMQP)}/{vhost}"
        command = [PYTHON, INSIDE / "queues.py", where, verb, *queues]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        if done.returncode:
            raise LabError(f"RabbitMQ refused: {done.stderr.splitlines()[-1]}")
        return json.loads(done.stdout)


class Etcd:
    def __init__(self, place, launcher):
        self.place = place
        self.launcher = launcher
        self.data = place.folder / "etcd"
        self.endpoints = place.url(Port.ETCD)

    def start_empty(self):
        self._wipe()
        self._start()

    def snapshot(self, folder):
        """As a snapshot of its disk would be. It keeps the cluster's id, so no client can tell a restore."""
        self.launcher.pause("etcd")
        try:
            return shutil.copytree(self.data, folder)
        finally:
            self.launcher.resume("etcd")

    def restore(self, snapshot):
        self._wipe()
        shutil.copytree(snapshot, self.data)
        self._start()

    def _wipe(self):
        self.launcher.kill("etcd")
        shutil.rmtree(self.data, ignore_errors=True)

    def _start(self):
        client, peer = self.place.url(Port.ETCD), self.place.url(Port.ETCD_PEER)
        clients = (f"--listen-client-urls={client}", f"--advertise-client-urls={client}")
        peers = (f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}")
        cluster = (f"--data-dir={self.data}", f"--initial-cluster=default={peer}")
        self.launcher.start("etcd", "etcd", *clients, *peers, *cluster)

    def wait(self):
        self.launcher.wait_on("etcd", lambda: self.place.is_listening(Port.ETCD))


def start_stand_ins(place, launcher, *image_url):
    address = (place.address, place.port(Port.STAND_INS))
    launcher.start("stand-ins", PYTHON, INSIDE / "stand_ins.py", *address, *image_url)
