"""The lab with real guests. A story sees the same Lab, and each guest that it boots has a port and disks."""

import itertools
import os
import signal
from concurrent.futures import ThreadPoolExecutor

from tests.lab.rig import backing, configs, lifecycle, verdict
from tests.lab.rig.api import IMAGE
from tests.lab.rig.errors import CannotRun
from tests.lab.rig.lab import Lab
from tests.lab.rig.place import Port
from tests.lab.rig.real import ceph, frames, install, network, service_user
from tests.lab.rig.real.cinder import Cinder
from tests.lab.rig.real.host import RealHost, start_fork_servers
from tests.lab.rig.real.neutron import Neutron
from tests.support.waiting import wait_for

VOLUME = {"destination_type": "volume", "volume_size": 1, "disk_bus": "ide", "device_type": "disk"}
ROOT_VOLUME = VOLUME | {"source_type": "image", "uuid": IMAGE, "boot_index": 0}
ROOT_IMAGE = {"source_type": "image", "uuid": IMAGE, "boot_index": 0, "destination_type": "local"}
DATA_VOLUME = VOLUME | {"source_type": "blank", "boot_index": -1}
# What goes into a server's request for each way to have disks.
DISKS = {
    "ephemeral": {},
    "root-volume": {"imageRef": "", "block_device_mapping_v2": [ROOT_VOLUME]},
    "data-volume": {"block_device_mapping_v2": [ROOT_IMAGE, DATA_VOLUME]},
}


class RealLab(Lab):
    host_class = RealHost

    def __init__(self, place, shape):
        super().__init__(place, shape)
        self.ceph = ceph.Ceph(place, self.processes)
        self.cinder = Cinder(self)
        self.neutron = Neutron(self)
        self._disks = itertools.cycle(DISKS)

    def build(self):
        if reason := install.obstacle():
            raise CannotRun(reason)
        install.install_all()
        install.link_bindings(self.place)
        network.create(self.processes)
        with self.entered(), ThreadPoolExecutor() as pool:
            storage = pool.submit(self.ceph.start)
            self._start_control_plane()
            storage.result()
            self.cinder.start()
            self.neutron.wait()
            self.neutron.add_network()
            self._start_anew()

    def _start_control_plane(self):
        self.processes.start_fork_servers()
        start_fork_servers(self.place, self.processes)
        configs.write_all(self.place, self.database, self.shape.page)
        self.broker.start()
        self.database.start()
        backing.start_stand_ins(self.place, self.processes, ceph.IMAGE_URL)
        schemas = self.neutron.begin_schema(), self.cinder.begin_schema()
        plane = lifecycle.control_plane(self)
        plane.create_schemas()
        plane.start_apis(network=self.place.url(Port.NEUTRON), volumev3=f"{self.place.url(Port.CINDER)}/v3")
        service_user.create(self.api)
        self.processes.finish(*schemas)
        self.neutron.start()

    def entered(self):
        return network.inside(network.namespace(self.processes))

    def reset(self):
        self.processes.forget("bmc-*")
        self.processes.forget("controller-*")
        for host in self.hosts:
            host.power_off()
        self.ceph.reset()
        self.cinder.wipe()
        self.neutron.wipe()
        self._start_anew()

    def _start_anew(self):
        lifecycle.reset(self)
        self.ceph.watch(self.records.event_log)
        self.cinder.wait()
        for host in self.hosts:
            self.neutron.wait_for_agent(host)
        self._disks = itertools.cycle(DISKS)

    def boot(self, host, count=1, project="admin", name=None, hints=None, disks=None, **fields):
        """Unless `disks` names one of DISKS, guests take those in turn. Returns once each has written."""
        networks = [{"uuid": self.neutron.network()}]

        def boot_one(number, kind):
            own_name = f"{name or 'vm'}-{number}-{kind}"
            return Lab.boot(
                self, host, 1, project, own_name, hints, networks=networks, **DISKS[kind] | fields
            )

        kinds = [disks or next(self._disks) for _ in range(count)]
        with ThreadPoolExecutor(count) as pool:
            guests = [guest for [guest] in pool.map(boot_one, itertools.count(1), kinds)]
        wait_for("the guests to write", lambda: self.running().keys() >= set(guests))
        return guests

    def stop(self, guest_id):
        super().stop(guest_id)
        wait_for("its writes to end", lambda: guest_id not in self.running())

    def kill_qemu(self, guest_id):
        """As the kernel does when memory runs out."""
        os.kill(self.host(self.api.guest(guest_id).host).qemu_of(guest_id), signal.SIGKILL)

    def press_a_key(self, guest_id):
        """The guest then powers itself off."""
        host = self.host(self.api.guest(guest_id).host)
        self.processes.run("virsh", *host.inside(), "virsh", "send-key", guest_id, "KEY_ENTER")

    def address(self, host, network_name):
        return network.address(self.host(host).number, network_name)

    def guests_that_frames_reach(self):
        ports = self.neutron.ports()
        guests = self.api.guests()
        return {each.id for each in guests if frames.reach(self.host(each.host).namespace(), ports[each.id])}

    def frames_pass(self, guest_id, host):
        """To, and then from, that host's copy of the guest, wherever Nova has it."""
        host, port = self.host(host), self.neutron.ports()[guest_id]
        return frames.reach(host.namespace(), port), frames.leave(host.qemu_of(guest_id), port)

    def faults(self):
        if not self.processes.pid("disk-watch"):
            raise self.processes.failure("disk-watch", "died")
        return super().faults() + self.binding_faults()

    def binding_faults(self):
        return verdict.binding_faults(self.api.guests(), self.neutron.ports(), self.cinder.attached_hosts())
