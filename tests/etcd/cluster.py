"""Real etcd on loopback, and the things that go wrong with it.

with Cluster(folder, size=3, tls=True, accounts=True) as etcd:
    client = EtcdClient(etcd.settings())
    etcd.leader().pause()
"""

import os
import random
import re
import shutil
import signal
import socket
import subprocess
from dataclasses import replace
from pathlib import Path

from hacontroller.adapters.etcd.client import EtcdClient
from hacontroller.adapters.etcd.errors import QuotaFull
from hacontroller.adapters.etcd.keys import encode
from hacontroller.settings import EtcdSettings
from tests.etcd.certificates import Authority
from tests.etcd.releases import search_path
from tests.etcd.waiting import eventually
from tests.support.packages import require

MANUAL = Path(__file__).parents[2] / "docs" / "etcd.md"
CONTROLLER, AGENT, ROOT = "hacontroller", "hacontroller-agent", "root"
PASSWORDS = {CONTROLLER: "controller-secret", AGENT: "agent-secret", ROOT: "root-secret"}

# Below the kernel's range for outgoing connections, so nothing takes a port while its node is down.
_unused_ports = random.SystemRandom().sample(range(20000, 30000), 10000)


def free_port():
    while True:
        port = _unused_ports.pop()
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port


class Node:
    def __init__(self, folder, name, scheme, flags):
        self.name = name
        self.url = f"{scheme}://127.0.0.1:{free_port()}"
        self.peer_url = f"http://127.0.0.1:{free_port()}"
        self.data = folder / name
        self.log = folder / f"{name}.log"
        self.peers = ""
        self.paused = False
        self._flags = flags
        self._process = None

    @property
    def running(self):
        return self._process is not None and self._process.poll() is None

    @property
    def identity(self):
        return [
            f"--name={self.name}",
            f"--data-dir={self.data}",
            f"--initial-cluster={self.peers}",
            f"--initial-advertise-peer-urls={self.peer_url}",
        ]

    def start(self):
        if self.running:
            return
        command = ["etcd", *self.identity, *self._flags, f"--listen-peer-urls={self.peer_url}"]
        command += [f"--listen-client-urls={self.url}", f"--advertise-client-urls={self.url}"]
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log, env=_bare_environment())

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()
        self.paused = False

    def pause(self):
        self._process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self._process.pid, os.WSTOPPED)
        self.paused = True

    def resume(self):
        self._process.send_signal(signal.SIGCONT)
        self.paused = False


class Cluster:
    def __init__(self, folder, size=1, tls=False, accounts=False, quota_bytes=None, flags=()):
        require("openssl")
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self._accounts = accounts
        self._tls = {}
        flags = ["--bcrypt-cost=4", *flags, *(self._issue_certificates() if tls else ())]
        if size == 1:  # with nobody to disagree, it may as well elect itself at once
            flags += ["--heartbeat-interval=10", "--election-timeout=100"]
        if quota_bytes:
            flags.append(f"--quota-backend-bytes={quota_bytes}")
        self.nodes = [Node(self.folder, f"etcd{n}", "https" if tls else "http", flags) for n in range(size)]
        for node in self.nodes:
            node.peers = ",".join(f"{peer.name}={peer.peer_url}" for peer in self.nodes)

    def __enter__(self):
        try:
            self._start_empty()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    def settings(self, user=CONTROLLER, first=None, **changes):
        """`first` is the node to list before the others."""
        endpoints = tuple(node.url for node in sorted(self.nodes, key=lambda node: node is not first))
        login = {"username": user, "password": PASSWORDS[user]} if self._accounts else {}
        return replace(EtcdSettings(endpoints, **login, **self._tls), **changes)

    def client(self, user=CONTROLLER, **changes):
        return EtcdClient(self.settings(user, **changes))

    def start(self):
        """Start whichever nodes are down, and wait until each serves."""
        for node in self.nodes:
            node.start()
        for node in self._awake():
            self._wait_for(node)

    def kill(self):
        for node in self.nodes:
            node.kill()

    def restart(self):
        self.kill()
        self.start()

    def pause(self):
        for node in self._awake():
            node.pause()

    def resume(self):
        for node in self.nodes:
            node.resume()

    def leader(self):
        return eventually(lambda: next(filter(self._leads, self._awake()), None))

    def revision(self):
        return self.client(ROOT).get(b"/")[1]

    def compact(self):
        self.etcdctl("compact", "--physical", self.revision())

    def fill_quota(self):
        """Needs `quota_bytes`. It rewrites one key, so compaction can win the space back."""
        client = self.client(ROOT)
        try:
            for _ in range(10_000):
                client.write("kv/put", {"key": encode(b"ballast"), "value": encode(bytes(50_000))})
        except QuotaFull:
            return
        raise AssertionError("the quota never filled")

    def free_quota(self):
        self.etcdctl("del", "ballast")
        self._follow_manual("Compaction and the quota", self._environment(ROOT))

    def wipe(self):
        """Lose all data. Accounts are set up again."""
        self._erase()
        self._start_empty()

    def snapshot(self):
        path = self.folder / f"snapshot-{self.revision()}.db"
        self.etcdctl("snapshot", "save", path, ETCDCTL_ENDPOINTS=self.leader().url)
        return path

    def restore(self, snapshot):
        self._erase()
        tool = shutil.which("etcdutl", path=search_path()) or "etcdctl"  # the command moved in etcd 3.5
        for node in self.nodes:
            _run([tool, "snapshot", "restore", snapshot, *node.identity], _bare_environment())
        self.start()

    def etcdctl(self, *arguments, **environment):
        return _run(["etcdctl", *map(str, arguments)], self._environment(ROOT) | environment)

    def _issue_certificates(self):
        self.authority = Authority(self.folder / "tls")
        cert_file, key_file = self.authority.issue("client")
        self._tls = {"ca_file": self.authority.certificate, "cert_file": cert_file, "key_file": key_file}
        certificate, key = self.authority.issue("server", "/CN=etcd")
        trust = f"--trusted-ca-file={self.authority.certificate}"
        return [f"--cert-file={certificate}", f"--key-file={key}", trust, "--client-cert-auth"]

    def _start_empty(self):
        self.start()
        if self._accounts:
            passwords = {
                "CONTROLLER_PASSWORD": PASSWORDS[CONTROLLER],
                "AGENT_PASSWORD": PASSWORDS[AGENT],
                "ROOT_PASSWORD": PASSWORDS[ROOT],
            }
            self._follow_manual("Accounts", self._environment(None) | passwords)

    def _erase(self):
        self.kill()
        for node in self.nodes:
            shutil.rmtree(node.data)

    def _awake(self):
        return [node for node in self.nodes if node.running and not node.paused]

    def _wait_for(self, node):
        client = self.client(ROOT, endpoints=(node.url,))
        eventually(lambda: not node.running or client.get(b"/"))
        assert node.running, node.log.read_text()[-2000:]

    def _leads(self, node):
        status = self.client(ROOT, endpoints=(node.url,)).ask("maintenance/status", {})
        return status.get("leader") == status["header"]["member_id"]

    def _environment(self, user):
        names = {"ca_file": "ETCDCTL_CACERT", "cert_file": "ETCDCTL_CERT", "key_file": "ETCDCTL_KEY"}
        environment = _bare_environment() | {names[option]: str(path) for option, path in self._tls.items()}
        environment["ETCDCTL_ENDPOINTS"] = ",".join(node.url for node in self._awake())
        if user and self._accounts:
            environment["ETCDCTL_USER"] = f"{user}:{PASSWORDS[user]}"
        return environment

    def _follow_manual(self, heading, environment):
        """Run the manual's own commands, so that what it tells operators is what we test."""
        script = re.search(rf"^## {heading}$.*?```sh\n(.*?)```", MANUAL.read_text(), re.M | re.S)[1]
        _run(["sh", "-eu", "-c", script], environment)


def _bare_environment():
    """No proxies, and none of the ETCD* variables that would point at someone's real cluster."""
    return {"PATH": search_path()}


def _run(command, environment):
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout
