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


class Database:
    def __init__(self, place, launcher):
        self.place = place
        self.launcher = launcher
        self.socket = f"--socket={place.folder / 'mysql.sock'}"

    def url(self, name):
        return f"mysql+pymysql://root@127.0.0.1:{self.place.port(Port.MARIADB)}/{name}"

    def start(self):
        data = ("--no-defaults", f"--datadir={self.place.folder / 'mysql'}", f"--user={os.geteuid()}")
        accounts = ("--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve")
        self.launcher.run("mariadb-install", "mariadb-install-db", *data, *accounts, *NO_DURABILITY)
        address = (self.socket, "--bind-address=127.0.0.1", f"--port={self.place.port(Port.MARIADB)}")
        self.launcher.start("mariadb", "mariadbd", *data, *address, "--skip-name-resolve", *NO_DURABILITY)
        self.wait()
        self.sql("".join(f"create database {name} character set utf8;" for name in DATABASES))

    def wait(self):
        self.launcher.wait_on("mariadb", lambda: listening(self.place.port(Port.MARIADB)))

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

    def start(self):
        epmd = {"ERL_EPMD_PORT": self.place.port(Port.EPMD), "ERL_EPMD_ADDRESS": "127.0.0.1"}
        self.launcher.start("epmd", "epmd", **epmd)
        # Finding no port mapper, Erlang would leave a daemon of its own behind.
        self.launcher.wait_on("epmd", lambda: listening(self.place.port(Port.EPMD)))
        self.launcher.start("rabbitmq", "/usr/lib/rabbitmq/bin/rabbitmq-server", **epmd, **self._settings())

    def _settings(self):
        config = self.place.etc / "rabbitmq.conf"
        config.write_text(
            f"listeners.tcp.1 = {self.place.endpoint(Port.AMQP)}\n"
            "loopback_users = none\n"
            "distribution.listener.interface = 127.0.0.1\n"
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

    def delete(self, queues):
        self._ask("delete", queues)

    def inspect(self, queues):
        """Maps each queue to its counts of `messages` and `consumers`."""
        return self._ask("inspect", queues)

    def _ask(self, verb, queues):
        command = [PYTHON, INSIDE / "queues.py", self.place.endpoint(Port.AMQP), verb, *queues]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        if done.returncode:
            raise LabError(f"RabbitMQ refused: {done.stderr.splitlines()[-1]}")
        return json.loads(done.stdout)


class Etcd:
    def __init__(self, place, launcher):
        self.place = place
        self.launcher = launcher
        self.data = place.folder / "etcd"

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
