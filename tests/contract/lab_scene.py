"""The contract's scene on real Nova."""

import time
import uuid

from tests.contract.scene import Scene
from tests.support.waiting import wait_for

BALLAST = f"/allocations/{uuid.UUID(int=1)}"
NO_TROUBLE = {"hold_spawn": 0, "fail_spawn": 0, "own_storage": 0}


class LabScene(Scene):
    def __init__(self, lab, cloud):
        super().__init__(cloud, [host.name for host in lab.hosts])
        self.lab = lab
        self._preferred = None
        self._is_full = False
        self._were_off = set()

    def boot(self, host, count):
        return self.lab.boot(host, count)

    def pause(self, guest):
        self.lab.api.compute("POST", f"/servers/{guest}/action", {"pause": None})
        self.until(guest, lambda trace: trace.guest.vm_state == "paused")

    def reset_state(self, guest):
        self.lab.api.compute("POST", f"/servers/{guest}/action", {"os-resetState": {"state": "error"}})

    def delete(self, guest):
        self.lab.api.compute("DELETE", f"/servers/{guest}")

    def power_off(self, host):
        self.lab.host(host).power_off()
        self._were_off.add(host)

    def power_on(self, host):
        self.lab.host(host).power_on(report_at_once=True)

    def prefer(self, host):
        if host != self._preferred:
            self.lab.prefer(host)
            self._preferred = host

    def hold_spawns(self, host, held=True):
        self.lab.set(host, hold_spawn=held)

    def fail_spawns(self, host):
        self.lab.set(host, fail_spawn=1)

    def give_own_storage(self, host):
        self.lab.set(host, own_storage=1)

    def fill_every_host(self):
        """With an allocation of its own, since a change of `vcpus` restarts each nova-compute."""
        placement, shares = self.lab.api.placement, {}
        for provider in self.lab.api.providers():
            used = placement("GET", f"/resource_providers/{provider}/usages")["usages"]["VCPU"]
            shares[provider] = {"resources": {"VCPU": self.lab.shape.vcpus - used}}
        owner = {"project_id": "ballast", "user_id": "ballast", "consumer_generation": None}
        placement("PUT", BALLAST, {"allocations": shares, **owner})
        self._is_full = True

    def stall_conductors(self, stalled=True):
        (self.lab.processes.pause if stalled else self.lab.processes.resume)("nova-conductor")

    def repair(self):
        self.stall_conductors(False)
        if self._is_full:
            self.lab.api.placement("DELETE", BALLAST)
            self._is_full = False
        for host in self.others:
            self.lab.set(host, **NO_TROUBLE)
            self.power_on(host)
        for host in self._were_off - {self.source}:
            self._readmit(self.service(host))
        self._were_off.clear()

    def _readmit(self, service):
        queue = f"compute.{service.host}"
        wait_for(f"{service.host} to listen", lambda: self.lab.broker.inspect([queue])[queue]["consumers"])
        which = {"host": service.host, "binary": "nova-compute"}  # by its id, a down cell would be in the way
        self.lab.api.compute("PUT", "/os-services/force-down", which | {"forced_down": False}, "2.11")
        # In a second call: Nova tells a host that it is enabled only while its service is up.
        self.lab.api.compute("PUT", "/os-services/enable", which, "2.11")

    def runs_on(self, guest):
        return self.lab.running().get(guest, set())

    def lost_its_disk(self, guest):
        return bool(self.lab.events("disk-lost", guest=guest))

    def let_pass(self, seconds):
        time.sleep(seconds)
