"""Real agents and controllers on a real etcd, with hosts and a Nova that exist only in this process."""

import math
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from hacontroller.adapters.etcd.store import EtcdStore
from hacontroller.core.model.facts import Power, PowerReading, Probing, Service, ServiceList
from hacontroller.daemon import service
from hacontroller.journal.journal import Journal
from hacontroller.settings import ControllerSettings
from tests.etcd.agents import AgentProcess
from tests.etcd.cluster import AGENT


class SmallCloud:
    """The Cloud and the Fencer. No host has a guest, and each reports to Nova until it hangs."""

    def __init__(self, etcd, hosts):
        self.etcd = etcd
        self.hosts = hosts
        self.agents = {}
        self.hung_at = {}
        self.powered_off = set()
        self.marked_down = {}  # host -> reason

    def hang(self, host):
        self.agents[host].kill()
        self.hung_at[host] = time.time()

    def records(self):
        journal = Journal(EtcdStore(self.etcd.client()))
        journal.refresh()
        return journal.records

    @contextmanager
    def agent(self, host):
        log_file = self.etcd.folder / f"{host}.log"
        self.agents[host] = AgentProcess(log_file, self.etcd.settings(AGENT, first=self.etcd.leader()), host)
        try:
            yield
        finally:
            self.agents[host].kill()

    @contextmanager
    def controller(self, name, policy):
        """Gives its thread, which ends only if the controller crashes."""
        etcd = self.etcd.settings(first=self.etcd.leader())
        settings = ControllerSettings(name, etcd, "", Path(), 60, ("127.0.0.1", 0), policy)
        running = service.Service(settings, cloud=self, fencer=self)
        thread = threading.Thread(target=running.run, args=[lambda: None], name=name)
        thread.start()
        try:
            yield thread
        finally:
            running.stop()
            thread.join()

    def service_list(self):
        now = time.time()
        return ServiceList(tuple(self._service(host, now) for host in self.hosts), math.floor(now), True)

    def _service(self, host, now):
        down, reported_at = host in self.marked_down, math.floor(self.hung_at.get(host, now))
        return Service(host, host, not down, down, down, self.marked_down.get(host, ""), reported_at)

    def aggregates(self):
        return ()

    def guests_on(self, service):
        return ()

    def server_groups(self):
        return ()

    def capacity(self):
        return {}

    def mark_down(self, service, reason, last_check):
        last_check()
        self.marked_down[service.host] = reason

    def levels(self):
        return {host: (f"bmc of {host}",) for host in self.hosts}

    def status(self, name):
        return PowerReading(Power.OFF if name in self.powered_off else Power.ON, f"bmc of {name}")

    def survey(self, name):
        return (self.status(name),)

    def power_off(self, name, last_check):
        last_check()
        self.powered_off.add(name)
        return self.status(name)

    def probe(self, name):
        return Probing(probes=0)
