"""The lab as a test sees it. Wherever a host is asked for, a Host or any spelling of its name will do."""

import contextlib
import os
from collections import Counter

from tests.lab.rig import bmc, lifecycle, report, verdict
from tests.lab.rig.api import FLAVOR, IMAGE, Api
from tests.lab.rig.backing import Database
from tests.lab.rig.errors import LabError
from tests.lab.rig.hosts import Host, short_name
from tests.lab.rig.launcher import Launcher
from tests.lab.rig.records import Records
from tests.support.waiting import GaveUp, wait_for


class Lab:
    host_class = Host

    def __init__(self, place, shape):
        self.place = place
        self.shape = shape
        self.processes = Launcher(place)
        self.api = Api(place)
        self.records = Records(place)
        self.database = Database(place, self.processes)
        self.broker, self.etcd = lifecycle.broker_and_etcd(self)
        self.hosts = [self.host_class(place, self.processes, name) for name in shape.host_names()]
        self.etcd_url = self.etcd.endpoints

    @classmethod
    def up(cls, place, shape, once_claimed=lambda: None):
        lifecycle.claim(place, shape)
        try:
            once_claimed()
            lab = cls(place, shape)
            lab.build()
            lifecycle.mark_ready(lab)
        except BaseException:
            lifecycle.take_down(place)
            raise
        return lab

    def build(self):
        lifecycle.build(self)

    def entered(self):
        """A context in which the lab's addresses can be reached."""
        return contextlib.nullcontext()

    def reset(self):
        lifecycle.reset(self)

    # Setting a scene

    def host(self, name):
        for host in self.hosts:
            if host.short_name == short_name(str(name)):
                return host
        raise LabError(f"there is no host {name}; there are {', '.join(h.short_name for h in self.hosts)}")

    def boot(self, host, count=1, project="admin", name=None, hints=None, **fields):
        """Returns the guests' ids once they run. `fields` go into the server's request."""
        name = name or f"vm{os.urandom(2).hex()}"
        server = {
            "name": name,
            "imageRef": IMAGE,
            "flavorRef": FLAVOR,
            "networks": "none",
            "min_count": count,
        }
        server |= {"host": self.host(host).name, "return_reservation_id": True, **fields}
        body = {"server": server, "os:scheduler_hints": hints or {}}
        batch = self.api.compute("POST", "/servers", body, project=project)["reservation_id"]
        guests = wait_for(f"guests to boot on {host}", lambda: self._built(batch, count), 240, every=0.5)
        if failed := [guest.name for guest in guests if guest.status != "ACTIVE"]:
            raise LabError(f"{', '.join(failed)} did not boot on {host}; see the logs in {self.place.logs}")
        return [guest.id for guest in guests]

    def _built(self, batch, count):
        # Asking the API for every guest's details would take the processor from the boot itself.
        built = f"select count(*) from instances where reservation_id = '{batch}' and vm_state != 'building'"
        if sum(map(int, self.database.sql(f"use nova; {built}; use nova_cell0; {built}"))) < count:
            return None
        return self.api.guests(f"reservation_id={batch}")

    def stop(self, guest_id):
        self.act(guest_id, "os-stop", until="SHUTOFF")

    def act(self, guest_id, action, arguments=None, until=None):
        """Do what an owner does, such as `pause`, `suspend` or `rescue`, and wait for a status if given."""
        self.api.compute("POST", f"/servers/{guest_id}/action", {action: arguments})
        if until:
            wait_for(f"{guest_id} to be {until}", lambda: self.api.guest(guest_id).status == until)

    def prefer(self, *hosts):
        """The scheduler picks the first of these that Nova thinks usable. With none, the emptiest again."""
        for aggregate in self.api.compute("GET", "/os-aggregates")["aggregates"]:
            if aggregate["name"].startswith("preferred-"):
                self._weigh(aggregate, 1)
        for rank, host in enumerate(reversed(hosts), start=1):
            self._weigh(self._aggregate_of(self.host(host)), 100 * rank)

    def _aggregate_of(self, host):
        name = f"preferred-{host.short_name}"
        for aggregate in self.api.compute("GET", "/os-aggregates")["aggregates"]:
            if aggregate["name"] == name:
                return aggregate
        return self.aggregate(name, host)

    def aggregate(self, name, *hosts):
        aggregate = self.api.compute("POST", "/os-aggregates", {"aggregate": {"name": name}})["aggregate"]
        for host in hosts:
            change = {"add_host": {"host": self.host(host).name}}
            self.api.compute("POST", f"/os-aggregates/{aggregate['id']}/action", change)
        return aggregate

    def server_group(self, policy):
        """Returns the hints with which to boot a member."""
        body = {"server_group": {"name": policy, "policy": policy}}
        return {"group": self.api.compute("POST", "/os-server-groups", body)["server_group"]["id"]}

    def set_service(self, host, **fields):
        """Do what an operator does, as in `status="disabled"`."""
        service = self.api.services()[self.host(host).name]
        self.api.compute("PUT", f"/os-services/{service['id']}", fields)

    def cut_feed(self, host):
        """The host goes off, and its BMC with it."""
        self.processes.kill(f"bmc-{self.host(host).short_name}")
        self.host(host).power_off()

    def restore_feed(self, host):
        """The BMC answers again. The host stays off."""
        bmc.start(self.host(host))

    def _weigh(self, aggregate, multiplier):
        change = {"set_metadata": {"metadata": {"ram_weight_multiplier": str(multiplier)}}}
        self.api.compute("POST", f"/os-aggregates/{aggregate['id']}/action", change)

    def set(self, host, **knobs):
        host = self.host(host)
        host.set(**knobs)
        compute = f"{host.short_name}@nova-compute"
        if "vcpus" in knobs and self.processes.pid(compute):  # read at start-up
            self.processes.restart(compute)
            self.wait_for_report(host)

    def wait_for_report(self, host):
        """Return just after the host's next report to Nova."""
        host = self.host(host)
        lifecycle.wait_for_report(self, host, after=lifecycle.report_count(self, host))

    # What happened

    def events(self, kind=None, host=None, guest=None):
        wanted = {"kind": kind, "host": host and self.host(host).name, "guest": guest}
        events = self.records.events()
        return [e for e in events if all(value in (None, getattr(e, key)) for key, value in wanted.items())]

    def running(self):
        """The truth: the names of the hosts that each guest runs on."""
        return verdict.replay(self.records.events())[0]

    def evacuate_calls(self, guest=None):
        return [call for call in self.records.evacuate_calls() if guest in (None, call.guest)]

    def calls_per_guest(self):
        return Counter(call.guest for call in self.evacuate_calls())

    def accepted_calls_per_guest(self):
        return Counter(call.guest for call in self.evacuate_calls() if call.status == 200)

    def queued_for(self, host):
        """How many messages wait in a host's queue."""
        queue = f"compute.{self.host(host).name}"
        return self.broker.inspect([queue])[queue]["messages"]

    def faults(self):
        guests = self.api.guests()
        return verdict.faults(self.records.events(), guests)

    def loose_ends(self):
        """What is wrong in Placement and the migration records. A dead host has some until it returns."""
        allocations = verdict.allocation_faults(self.api.guests(), self.api.ledgers())
        return allocations + verdict.open_migrations(self.api.migrations())

    def wait_until_recovered(self, guest_ids, away_from, seconds=180):
        """Wait until each guest is at rest on a host other than these, and return the guests by id."""
        dead = {self.host(host).name for host in away_from}

        def unsettled():
            guests = {guest.id: guest for guest in self.api.guests()}
            return [guests[id] for id in guest_ids if not at_rest(guests[id]) or guests[id].host in dead]

        try:
            wait_for("the guests to recover", lambda: not unsettled(), seconds, every=1)
        except GaveUp as error:
            raise GaveUp("\n".join([f"{error}:", *map(str, unsettled())])) from None
        return {guest.id: guest for guest in self.api.guests() if guest.id in guest_ids}

    def show(self):
        return report.show(self)


def at_rest(guest):
    return guest.status in ("ACTIVE", "SHUTOFF") and not guest.task
