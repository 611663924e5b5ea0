"""The simulated cloud over HTTP, with what `check` and the stories need of it."""

import re
from functools import partial

from hacontroller.sim.timeline import Gate
from tests.bench.scale.served_cloud import ServedCloud
from tests.unit.openstack_loopback import Answer, fault

_NOBODY = re.compile(r"PUT .*/(?:os-services|resource_providers)/([0-9a-f-]{36})(/traits)?")


class Cloud(ServedCloud):
    def __init__(self, hosts):
        super().__init__(hosts)
        self._spawning = Gate()
        for compute in self._nova.computes.values():
            compute._spawn = partial(self._spawn_at_the_gate, compute._spawn)

    def hold_rebuilds(self, held):
        with self._caught_up():
            self._spawning.set_open(not held)

    def _spawn_at_the_gate(self, spawn, request):
        self._spawning.pass_through(lambda: spawn(request))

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
        return super()._answer(method_and_path, given)
