import logging
import socket
import uuid

import pytest

from tests.etcd.cluster import Cluster
from tests.etcd.terminal import BMC_PASSWORD, Terminal
from tests.etcd.waiting import eventually
from tests.fencing.fakes import Rack
from tests.support.loopback import free_port
from tests.unit.openstack_loopback import serving


class Systemd:
    """Its end of the notify socket."""

    def __init__(self, channel):
        self._channel = channel

    def drain(self):
        messages = []
        try:
            while True:
                messages.append(self._channel.recv(4096, socket.MSG_DONTWAIT).decode())
        except BlockingIOError:
            return messages

    def hears(self, words):
        return eventually(lambda: [message for message in self.drain() if words in message])[0]


@pytest.fixture
def systemd(monkeypatch):
    name = uuid.uuid4().hex
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
        channel.bind(f"\0{name}")
        monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")
        yield Systemd(channel)


@pytest.fixture(scope="package")
def etcd(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("etcd")) as cluster:
        yield cluster


@pytest.fixture
def openstack(tmp_path, monkeypatch):
    with serving(tmp_path, monkeypatch) as server:
        server.configure()
        yield server


@pytest.fixture
def rack(tmp_path):
    rack = Rack(tmp_path)
    rack.write("compute1: [{ip: bmc1}]", f"password: {BMC_PASSWORD}")
    return rack


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def terminal(etcd, openstack, rack, port, tmp_path, capsys, monkeypatch):
    for logger in (logging.getLogger("hacontroller"), logging.getLogger()):  # `run` adds handlers
        monkeypatch.setattr(logger, "handlers", [*logger.handlers])
    terminal = Terminal(tmp_path, etcd.settings(prefix=uuid.uuid4().hex), capsys)
    terminal.configure(http={"listen": f"127.0.0.1:{port}"})
    return terminal
