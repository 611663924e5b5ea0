"""The real nova-compute, on a hypervisor whose guests are files.

A guest is guests/UUID in the host's folder, holding its name and whether it runs. Like a libvirt domain
it outlives a reboot, switched off. Each start and stop goes to the event log, which the verdict reads.
"""

import json
import os
import sys
import time
from pathlib import Path

from nova import exception
from nova.cmd import compute
from nova.compute import claims, power_state
from nova.servicegroup import api as servicegroup
from nova.virt import fake

HOME = Path(os.environ["LAB_HOST_DIR"])
GUESTS = HOME / "guests"


def record(kind, instance):
    line = {"at": time.time(), "kind": kind, "host": HOME.name, "guest": instance.uuid}
    with open(HOME.parent.parent / "events.jsonl", "a") as log:
        log.write(json.dumps(line) + "\n")


def knob(name):
    path = HOME / name
    return float(path.read_text()) if path.exists() else 0


class Driver(fake.FakeDriverWithoutFakeNodes):
    vcpus = int(knob("vcpus"))

    def init_host(self, host):
        super().init_host(host)
        self._set_nodes([f"{host}.node"])  # in real clouds the node and the service often differ in name
        for path in GUESTS.iterdir():
            guest = json.loads(path.read_text())
            state = power_state.RUNNING if guest["running"] else power_state.SHUTDOWN
            self.instances[path.name] = fake.FakeInstance(guest["name"], state, path.name)

    def instance_on_disk(self, instance):
        return not knob("own_storage")

    def spawn(self, context, instance, *args, **kwargs):
        record("spawn-begin", instance)
        if instance.host != HOME.name and not self.instance_on_disk(instance):
            record("disk-lost", instance)
        time.sleep(knob("spawn_seconds"))
        while knob("hold_spawn"):
            time.sleep(0.1)
        self._create_guest(context, instance, *args, **kwargs)
        if knob("fail_after_start"):
            raise RuntimeError("the hypervisor did not report on the guest")

    # These two have the libvirt driver's names, since a traceback's names show where a spawn failed.
    def _create_guest(self, *args, **kwargs):
        self.launch(*args, **kwargs)

    def launch(self, context, instance, *args, **kwargs):
        if knob("fail_spawn"):
            raise RuntimeError("the hypervisor refused the guest")
        super().spawn(context, instance, *args, **kwargs)
        self._switch(instance, self.instances[instance.uuid].state == power_state.RUNNING)

    def power_on(self, context, instance, *args, **kwargs):
        # The libvirt driver defines the domain anew, even if this host has none.
        self._switch(instance, True)

    reboot = rescue = unrescue = resume = resume_state_on_host_boot = power_on

    def power_off(self, instance, *args, **kwargs):
        if instance.uuid in self.instances:  # to the libvirt driver, a missing domain is off already
            self._switch(instance, False)

    def pause(self, instance):
        """To the verdict it still runs, since it keeps its disk open."""
        self._domain(instance).state = power_state.PAUSED

    def unpause(self, instance):
        self._domain(instance).state = power_state.RUNNING

    def suspend(self, context, instance):
        self._domain(instance)
        self._switch(instance, False)  # libvirt shows a saved domain as shut off

    def migrate_disk_and_power_off(self, context, instance, *args, **kwargs):
        self.power_off(instance)

    def finish_revert_migration(self, context, instance, *args, **kwargs):
        super().finish_revert_migration(context, instance, *args, **kwargs)
        self._switch(instance, self._domain(instance).state == power_state.RUNNING)

    def destroy(self, context, instance, *args, **kwargs):
        super().destroy(context, instance, *args, **kwargs)
        if (GUESTS / instance.uuid).exists():
            (GUESTS / instance.uuid).unlink()
            record("guest-destroy", instance)

    def _domain(self, instance):
        if instance.uuid not in self.instances:
            raise exception.InstanceNotFound(instance_id=instance.uuid)
        return self.instances[instance.uuid]

    def _switch(self, instance, running):
        state = power_state.RUNNING if running else power_state.SHUTDOWN
        self.instances[instance.uuid] = fake.FakeInstance(instance.name, state, instance.uuid)
        if not (GUESTS / instance.uuid).exists() and len(self.instances) > self.vcpus:
            record("overfilled", instance)
        draft = HOME / f"{instance.uuid}.draft"  # the power may go at any moment
        draft.write_text(json.dumps({"name": instance.name, "running": running}))
        draft.rename(GUESTS / instance.uuid)
        record("guest-start" if running else "guest-stop", instance)


def refuse_claims_on_demand():
    """The lab's hosts have no NUMA nodes or PCI devices, which are all that a claim tests."""
    test_pci = claims.MoveClaim._test_pci
    claims.MoveClaim._test_pci = lambda claim: "Claim pci failed" if knob("fail_claim") else test_pci(claim)


def main():
    refuse_claims_on_demand()
    sys.modules["nova.virt.lab"] = sys.modules[__name__]  # Nova loads drivers only from nova.virt
    if os.environ["LAB_REPORT_AT_ONCE"] == "1":
        servicegroup.INITIAL_REPORTING_DELAY = 0
    compute.main()
