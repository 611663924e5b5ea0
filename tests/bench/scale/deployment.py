"""The cloud, etcd, the herd, the devices and the controllers, wired together in one folder."""

import itertools
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import yaml

from hacontroller.adapters.etcd.store import EtcdStore
from hacontroller.journal.journal import Journal
from tests.bench.scale.bmcs import Bmcs
from tests.bench.scale.daemon import Daemon
from tests.bench.scale.herd import Herd
from tests.bench.scale.remote import Remote
from tests.bench.scale.served_cloud import ServedCloud
from tests.etcd.cluster import Cluster
from tests.support.processes import Processes
from tests.support.waiting import GaveUp, wait_for

_PATIENCE_SECONDS = 900


@contextmanager
def deployed(size):
    """With one controller, which watches every host and has proven every device."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hacontroller-scale-")))
        deployment = Deployment(stack, folder, [f"compute{number}" for number in range(1, size + 1)])
        deployment.start_watching()
        yield deployment


class Deployment:
    def __init__(self, stack, folder, hosts):
        self.size, self._healthy = len(hosts), list(hosts)
        self.cloud = stack.enter_context(Remote(ServedCloud, hosts))
        self._etcd = stack.enter_context(Cluster(folder / "etcd"))
        self.herd = stack.enter_context(Remote(Herd, self._etcd.settings()))
        self.herd.join(hosts)
        self.bmcs = Bmcs(folder / "bmcs", hosts)
        self.daemons, self._killed, self._numbers = [], [], itertools.count(1)
        self.quiet_since = self.start_up_seconds = self.start_up_terms = None
        self._processes = Processes(folder, folder)
        stack.callback(self._processes.kill, "*")
        self._clouds_file = folder / "clouds.yaml"
        self._clouds_file.write_text(yaml.safe_dump({"clouds": {"bench": _account(self.cloud.url())}}))

    def start_watching(self):
        def all_proven():
            journal.refresh()
            return (
                sum(bool(host.devices.proven_levels) for host in journal.records.hosts.values()) == self.size
            )

        journal, began = Journal(EtcdStore(self._etcd.client())), time.time()
        self.start_daemon()
        self.wait("every device to be proven", all_proven, every=1)
        self.quiet_since = time.time()
        self.start_up_seconds, self.start_up_terms = self.quiet_since - began, self.terms_since(began)

    def start_daemon(self, **recovery):
        settings = {
            "etcd": {"endpoints": self._etcd.nodes[0].url},
            "openstack": {"cloud": "bench"},
            "fencing": {"devices_file": self.bmcs.devices_file},
            "recovery": {"ephemeral_storage": "shared", **recovery},
            "readmit": {"mode": "manual"},  # or one run's hosts would come back in the middle of the next
        }
        daemon = Daemon(f"ha{next(self._numbers)}", self._processes, settings, self._clouds_file)
        self.daemons.append(daemon)
        return daemon

    def replace_daemons(self, **recovery):
        for daemon in list(self.daemons):
            self.kill(daemon)
        self.start_daemon(**recovery)
        self.wait("the new controller to lead", self.leader)

    def leader(self):
        have_led = [daemon for daemon in self.daemons if daemon.said_at("leading")]
        return max(have_led, key=lambda daemon: daemon.said_at("leading"), default=None)

    def terms_since(self, moment):
        """A leader that is too busy to renew its lease begins a new term, and forgets what it has seen."""
        return sum(line.cause.startswith("leading") for line in self.lines_since(moment))

    def kill(self, daemon):
        daemon.kill()
        self.daemons.remove(daemon)
        self._killed.append(daemon)

    def lines_since(self, moment):
        """Of every controller, dead or alive."""
        lines = (line for daemon in (*self._killed, *self.daemons) for line in daemon.lines())
        return [line for line in lines if line.at >= moment]

    def take_hosts(self, count):
        """From the end, since the scheduler fills equally empty hosts from the start."""
        return [self._healthy.pop() for _ in range(count)]

    def wait(self, what, condition, every=0.25):
        def unless_something_is_wrong():
            self._require_sound()
            return condition()

        try:
            return wait_for(what, unless_something_is_wrong, _PATIENCE_SECONDS, every)
        except GaveUp as error:
            raise GaveUp("\n".join([str(error), *(daemon.tail() for daemon in self.daemons)])) from None

    def require_no_false_alarm(self):
        self._require_sound()
        suspected = {line.subject for line in self.lines_since(0) if line.new_state == "suspect"}
        switched = {call.host for call in self.bmcs.calls() if call.action != "status"}
        if wronged := sorted((suspected | switched).intersection(self._healthy)):
            raise AssertionError(f"{len(wronged)} healthy hosts were suspected or switched, as {wronged[0]}")

    def _require_sound(self):
        for daemon in self.daemons:
            daemon.require_alive()
        if wrongs := [*self.cloud.wrongs(), *filter(None, [self.herd.trouble()])]:
            raise AssertionError("\n".join(wrongs[:5]))


def _account(url):
    auth = {"auth_url": f"{url}/v3", "username": "ha", "password": "unchecked", "project_name": "admin"}
    return {
        "region_name": "One",
        "auth": auth | {"user_domain_id": "default", "project_domain_id": "default"},
    }
