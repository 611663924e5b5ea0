"""The simulated cloud over HTTP, with what `check` and the stories need of it."""

import re
from collections import defaultdict
from functools import partial

from hacontroller.sim.timeline import Gate
from tests.bench.scale.routes import Api
from tests.bench.scale.served_cloud import ServedCloud
from tests.unit.openstack_loopback import Answer, fault

_NOBODY = re.compile(r"PUT .*/(?:os-services|resource_providers)/([0-9a-f-]{36})(/traits)?")
_BY_HOST = re.compile("PUT /v2.1/os-services/(enable|disable|disable-log-reason|force-down)")
PROJECTS = ("5e0b" * 8, "c7a1" * 8)


def project_of(guest):
    return PROJECTS[int(guest.removeprefix("guest-")) % 2]


class _Api(Api):
    def _server(self, guest):
        return super()._server(guest) | {"tenant_id": project_of(guest.id)}


class Cloud(ServedCloud):
    def __init__(self, hosts):
        super().__init__(hosts)
        self._api = _Api(self._nova, self._machines, self._server.url, self._started_at)
        self._deleted, self._stopped_at, self._outages = set(), {}, defaultdict(list)
        self._spawning = Gate()
        for compute in self._nova.computes.values():
            compute._spawn = partial(self._spawn_at_the_gate, compute._spawn)

    def hold_rebuilds(self, held):
        with self._caught_up():
            self._spawning.set_open(not held)

    def _spawn_at_the_gate(self, spawn, request):
        self._spawning.pass_through(lambda: spawn(request))

    def power_off(self, hosts):
        with self._caught_up():
            for machine in map(self._machines.get, hosts):
                self._stopped_at |= dict.fromkeys(machine.running, self._started_at + self._timeline.now)
                machine.power_off()

    def guest_starts(self, guest, machine):
        super().guest_starts(guest, machine)
        self._outages[guest.id].append((self._stopped_at.pop(guest.id), self._restarted_at[guest.id]))

    def outages(self):
        """For each guest, when it stopped and when it ran again, as time.time()."""
        with self._caught_up():
            return dict(self._outages)

    def live_migrate(self, source, destination):
        with self._caught_up():
            for guest in [self._nova.guests[each.id] for each in self._nova.guests_on(source)]:
                self._machines[source].running.remove(guest.id)
                self._machines[destination].running.add(guest.id)
                guest.allocated_on.discard(source)
                guest.allocated_on.add(destination)
                guest.host, self._nova._ever_on[destination][guest.id] = destination, guest

    def service(self, host):
        with self._caught_up():
            return self._api._service(host)

    def delete_service(self, host):
        with self._caught_up():
            self._deleted.add(host)
            self._nova.add_capacity(host, -self._machines[host].capacity)

    def power_on(self, host):
        with self._caught_up():
            self._machines[host].power_on(boot_seconds=1)

    def is_running(self, guest):
        with self._caught_up():
            return guest in self._machines[self._nova.guests[guest].host].running

    def _answer(self, method_and_path, given):
        if asked := re.fullmatch("GET /v2.1/servers/(.+)/diagnostics", method_and_path):
            return Answer(200, {"state": "running" if self.is_running(asked[1]) else "shutdown"})
        # `check` proves each right by a write that cannot succeed.
        if nobody := _NOBODY.fullmatch(method_and_path):
            return fault(404, f"{nobody[1]} could not be found.")
        if method_and_path == "PUT /placement/allocations/not-a-uuid":
            return fault(400, "Malformed consumer_uuid: not-a-uuid")
        if (host := given.get("evacuate", {}).get("host", "")).endswith(".invalid"):
            return fault(404, f"Compute host {host} could not be found.")
        if change := _BY_HOST.fullmatch(method_and_path):
            return self._change_service(change[1], given)
        answer = super()._answer(method_and_path, given)
        if method_and_path == "GET /v2.1/os-services":
            answer.body["services"] = [r for r in answer.body["services"] if r["host"] not in self._deleted]
        if method_and_path == "GET /v2.1/os-hypervisors/detail":
            rows = answer.body["hypervisors"]
            answer.body["hypervisors"] = [r for r in rows if r["service"]["host"] not in self._deleted]
        return answer

    def _change_service(self, action, given):
        """These calls change one thing, and leave the rest of the service as it is."""
        if given["host"] not in self._machines.keys() - self._deleted:
            return fault(404, f"Host {given['host']} could not be found.")
        now = self.service(given["host"])
        if action != "force-down":
            now |= {"status": "enabled" if action == "enable" else "disabled", "disabled_reason": ""}
        return super()._answer(f"PUT /v2.1/os-services/service-{given['host']}", now | given)
