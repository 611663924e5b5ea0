"""A RabbitMQ of our own on loopback, and the requests that Nova would leave in it."""

import contextlib
import json
import os
import uuid
from pathlib import Path

import kombu

from tests.etcd.certificates import Authority
from tests.support.loopback import free_port, listening
from tests.support.processes import Processes
from tests.support.waiting import wait_for

PASSWORD, ESCAPED = "hunter2/,@:#?", "hunter2%2F%2C%40%3A%23%3F"

DEBIAN = Path("/usr/lib/rabbitmq/bin")


class Rabbit:
    def __init__(self, folder, programs=DEBIAN):
        self.folder = folder
        self._programs = programs
        self.processes = Processes(folder, folder)
        self.authority = Authority(folder / "tls")
        self.port, self.tls_port = free_port(), free_port()

    def start(self):
        epmd = {"ERL_EPMD_PORT": free_port(), "ERL_EPMD_ADDRESS": "127.0.0.1"}
        erlang = {**epmd, "PATH": f"{self._programs}{os.pathsep}{os.environ['PATH']}"}
        self.processes.start("epmd", "epmd", **erlang)
        # Finding no port mapper, Erlang would leave a daemon of its own behind.
        wait_for("epmd", lambda: listening(epmd["ERL_EPMD_PORT"]), every=0.02)
        self.processes.start("rabbitmq", self._programs / "rabbitmq-server", **erlang, **self._settings())
        wait_for("RabbitMQ", self._is_up)

    def _is_up(self):
        assert self.processes.alive("rabbitmq"), self.processes.tail("rabbitmq")
        return listening(self.port) and listening(self.tls_port)

    def _settings(self):
        return {
            "HOME": self.folder,
            "ERL_AFLAGS": "-kernel inet_dist_use_interface {127,0,0,1}",
            "RABBITMQ_NODENAME": "test@localhost",
            "RABBITMQ_DIST_PORT": free_port(),
            "RABBITMQ_CONFIG_FILE": self._config(),
            "RABBITMQ_CONF_ENV_FILE": self.folder / "rabbitmq-env.conf",
            "RABBITMQ_ADVANCED_CONFIG_FILE": self.folder / "advanced.config",
            "RABBITMQ_ENABLED_PLUGINS_FILE": self.folder / "plugins",
            "RABBITMQ_LOG_BASE": self.folder,
            "RABBITMQ_MNESIA_BASE": self.folder / "data",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+sbwt none +sbwtdcpu none +sbwtdio none",
        }

    def _config(self):
        certificate, key = self.authority.issue("server")
        config = self.folder / "rabbitmq.conf"
        config.write_text(
            f"listeners.tcp.1 = 127.0.0.1:{self.port}\nlisteners.ssl.1 = 127.0.0.1:{self.tls_port}\n"
            f"ssl_options.certfile = {certificate}\nssl_options.keyfile = {key}\n"
            f"distribution.listener.interface = 127.0.0.1\nload_definitions = {self._definitions()}\n"
        )
        return config

    def _definitions(self):
        """`nova` may do anything, and `ha` may only read."""
        cells, rights = ("/", "cell/2"), {"nova": ".*", "ha": "^$"}
        definitions = {
            "vhosts": [{"name": cell} for cell in cells],
            "users": [{"name": user, "password": PASSWORD, "tags": ""} for user in rights],
            "permissions": [
                {"user": user, "vhost": cell, "configure": right, "write": right, "read": ".*"}
                for user, right in rights.items()
                for cell in cells
            ],
        }
        path = self.folder / "definitions"
        path.write_text(json.dumps(definitions))
        return path

    def url(self, rest="", port=None):
        return f"rabbit://ha:{ESCAPED}@127.0.0.1:{port or self.port}/{rest}"

    @contextlib.contextmanager
    def channel(self, cell="/"):
        login = {"userid": "nova", "password": PASSWORD, "virtual_host": cell, "port": self.port}
        with kombu.Connection("127.0.0.1", transport_options={"confirm_publish": True}, **login) as client:
            yield client.channel()

    def host_with(
        self, bodies, kind="classic", cell="/", host=None, arguments=None, compression=None, topic="compute"
    ):
        """Make a compute host's queue with these messages in it, and return the host's name."""
        host = host or f"compute-{uuid.uuid4().hex[:8]}.example"
        with self.channel(cell) as channel:
            arguments = {"x-queue-type": kind, **(arguments or {})}
            channel.queue_declare(f"{topic}.{host}", durable=True, auto_delete=False, arguments=arguments)
            for body in bodies:
                kombu.Producer(channel).publish(body, f"{topic}.{host}", compression=compression)
        return host

    def version(self):
        with self.channel() as channel:
            return channel.connection.server_properties["version"]

    def counts(self, host):
        """Of waiting messages, and of consumers."""
        with self.channel() as channel:
            return tuple(channel.queue_declare(f"compute.{host}", passive=True)[1:])

    def drain(self, host):
        """The bodies that the host would get if it came back."""
        with self.channel() as channel:
            messages = iter(lambda: channel.basic_get(f"compute.{host}", no_ack=True), None)
            return [json.loads(m.body) if m.content_type == "application/json" else m.body for m in messages]


def versioned(name, **data):
    return {
        "nova_object.name": name,
        "nova_object.namespace": "nova",
        "nova_object.version": "2.8",
        "nova_object.data": data,
    }


def instance(guest):
    return versioned("Instance", id=7, uuid=guest, host="compute1", vm_state="active")


def cast(identity, method, **arguments):
    request = {
        "method": method,
        "args": arguments,
        "version": "6.1",
        "_unique_id": identity,
        "_context_request_id": f"req-{identity}",
        "_context_global_request_id": None,
        "_context_auth_token": "hunter2",
    }
    return {"oslo.version": "2.0", "oslo.message": json.dumps(request)}


def starts(count):
    return [cast(f"m{n}", "start_instance", instance=instance(f"guest{n}")) for n in range(count)]
