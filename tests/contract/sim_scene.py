"""The contract's scene in the simulator."""

import random
from types import SimpleNamespace
from unittest.mock import Mock

from hacontroller.sim.api import SimCloud
from hacontroller.sim.machines import BOOT_SECONDS, Machine, Trouble
from hacontroller.sim.nova import SimNova
from hacontroller.sim.reads import Reads
from hacontroller.sim.timeline import Gate, Timeline
from tests.contract.scene import Scene

CAPACITY = 200


class SimScene(Scene):
    def __init__(self):
        self.timeline = Timeline()
        self.machines = {f"compute{n}": Machine(f"compute{n}", self.timeline, CAPACITY) for n in range(1, 6)}
        self._referee = Mock()  # the real one would stop these tests, which break the promises on purpose
        self.nova = SimNova(self.timeline, self.machines, self._referee, random.Random(0))
        world = {"timeline": self.timeline, "nova": self.nova, "api": Gate(), "weather": set()}
        world["reads"] = Reads(random.Random(0))
        caller = Mock(sim=SimpleNamespace(referee=self._referee, **world), spend=self.timeline.run)
        super().__init__(SimCloud(caller), list(self.machines))

    def boot(self, host, count):
        return [self.nova.boot(host, "vm").id for _ in range(count)]

    def pause(self, guest):
        self.nova.guests[guest].vm_state = "paused"

    def reset_state(self, guest):
        self.nova.guests[guest].vm_state, self.nova.guests[guest].task_state = "error", None

    def delete(self, guest):
        self.nova.delete(self.nova.guests[guest])

    def power_off(self, host):
        self.machines[host].power_off()

    def power_on(self, host):
        self.machines[host].power_on()

    def prefer(self, host):
        for machine in self.machines.values():
            if machine.capacity:
                machine.capacity = 2 * CAPACITY if machine.name == host else CAPACITY

    def hold_spawns(self, host, held=True):
        self.machines[host].computing.set_open(not held)

    def fail_spawns(self, host):
        self.machines[host].suffer(Trouble.FAILS_SPAWN)

    def give_own_storage(self, host):
        self.machines[host].suffer(Trouble.OWN_STORAGE)

    def fill_every_host(self):
        for machine in self.machines.values():
            machine.capacity = 0

    def stall_conductors(self, stalled=True):
        self.nova.conductor.set_open(not stalled)

    def repair(self):
        self.stall_conductors(False)
        for host in self.others:
            self.machines[host].capacity = CAPACITY
            self.machines[host].recover_from(Trouble.FAILS_SPAWN)
            self.machines[host].recover_from(Trouble.OWN_STORAGE)
            self.power_on(host)
            self.nova.set_service(host, down=False)
        self.let_pass(BOOT_SECONDS + self.nova.report_interval)

    def runs_on(self, guest):
        return {name for name, machine in self.machines.items() if guest in machine.running}

    def lost_its_disk(self, guest):
        return any(call.args[0].id == guest for call in self._referee.disk_is_lost.call_args_list)

    def let_pass(self, seconds):
        self.timeline.run(seconds)
