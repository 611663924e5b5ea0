"""What can go wrong. Each fault draws its own particulars, happens now, and most then end by themselves."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from hacontroller.core import host_verbs
from hacontroller.core.host_verbs import HostVerb
from hacontroller.errors import Refused, Unavailable, UserError
from hacontroller.sim.api import Weather
from hacontroller.sim.machines import Bmc, Machine, Trouble
from hacontroller.sim.nova_scheduler import Mishap
from hacontroller.sim.process import Process
from hacontroller.sim.simulation import Simulation
from hacontroller.sim.timeline import Gate

T = TypeVar("T")
_HOST_VERBS = (
    host_verbs.maintenance,
    host_verbs.evacuate,
    host_verbs.readmit,
    host_verbs.forget,
    host_verbs.confirm_fenced,
)
Fault = Callable[["Saboteur"], None]


class Saboteur:
    def __init__(self, sim: Simulation) -> None:
        self.sim, self.dice = sim, sim.dice
        self.victim = self.dice.choice(list(sim.machines.values()))
        self.last_fault_ends = 0.0
        self._lasting: set[object] = set()

    def machine(self) -> Machine:
        """Faults crowd on one host, since the interesting ones come in pairs."""
        return self.victim if self.dice.random() < 0.5 else self.dice.choice(list(self.sim.machines.values()))

    def controller(self) -> Process:
        return self.sim.leader or self.dice.choice(list(self.sim.controllers.values()))

    def for_a_while(
        self, what: str, begin: Callable[[], object], end: Callable[[], object], least: float = 1
    ) -> None:
        if what in self._lasting:
            return
        seconds = least + self.dice.choice((3, 15, 40, 90)) * self.dice.random()
        self.sim.say(f"{what} for {seconds:.0f} s")
        self._lasting.add(what)
        begin()
        self.later(seconds, partial(self._lasting.discard, what))
        self.later(seconds, end)

    def later(self, seconds: float, action: Callable[[], object]) -> None:
        self.last_fault_ends = max(self.last_fault_ends, self.sim.timeline.now + seconds)
        self.sim.timeline.after(seconds, action)

    def ambush(self, state: str, fault: Fault, within: float = 3) -> None:
        """Strike just after some record enters this state. Left to chance, such moments are seldom hit."""
        spring = partial(self.later, within * self.dice.random() ** 2, partial(fault, self))
        self.sim.referee.ambushes.setdefault(state, []).append(spring)

    def start_controller(self, name: str) -> None:
        process = self.sim.start_controller(name, clock_error=self.dice.uniform(-1, 1))
        process.on_crash = lambda: self.later(
            self.dice.choice((1, 5, 30)), lambda: self.start_controller(name)
        )

    # Hosts

    def host_goes_off(self, machine: Machine | None = None) -> None:
        machine = machine or self.machine()
        self.sim.say(f"{machine.name} goes off")
        machine.power_off()

    def host_hangs(self, machine: Machine | None = None) -> None:
        machine = machine or self.machine()
        self.sim.say(f"{machine.name} hangs")
        machine.suffer(Trouble.HUNG)

    def destination_dies(self) -> None:
        busy = [r.machine for g in self.sim.nova.guests.values() for r in g.requests if r.may_start_the_guest]
        machine = self.dice.choice(busy) if busy else None
        self.dice.choice((self.host_goes_off, self.host_hangs))(machine)

    def host_suffers(self, trouble: Trouble, machine: Machine | None = None, least: float = 1) -> None:
        machine = machine or self.machine()
        if trouble in machine.troubles:
            return
        begin, end = partial(machine.suffer, trouble), partial(machine.recover_from, trouble)
        self.for_a_while(f"{machine.name}: {trouble.value}", begin, end, least)

    def signals_die_in_turn(self) -> None:
        machine = self.machine()
        first, second = self.dice.sample((Trouble.AGENT_DEAD, Trouble.NOVA_DEAD), 2)
        self.host_suffers(first, machine, least=90)
        self.later(self.dice.uniform(20, 70), lambda: self.host_suffers(second, machine, least=20))

    def agent_dies_while_rabbitmq_stalls(self) -> None:
        machine, delay = self.machine(), self.dice.uniform(20, 40)
        self.gate_shuts("RabbitMQ stalls", self.sim.nova.broker, least=delay + 20)
        self.later(delay, lambda: self.host_suffers(Trouble.AGENT_DEAD, machine, least=120))

    def switch_dies(self) -> None:
        for machine in self.dice.sample(list(self.sim.machines.values()), len(self.sim.machines) * 2 // 3):
            self.host_suffers(Trouble.CUT_OFF, machine, least=25)

    def bmc_misbehaves(self, how: Bmc) -> None:
        machine = self.machine()
        if machine.bmc is Bmc.WORKS:
            begin, end = (partial(setattr, machine, "bmc", state) for state in (how, Bmc.WORKS))
            self.for_a_while(f"the BMC of {machine.name}: {how.value}", begin, end, least=10)

    def host_is_powered_on(self) -> None:
        """Only one whose queue is harmless. The rest wait for the epilogue, when we are fit to stop them."""
        for machine in self.sim.machines.values():
            if not machine.powered and not self.sim.nova.computes[machine.name].queue:
                self.sim.say(f"{machine.name} is powered on by hand")
                machine.power_on()
                return

    def host_reboots(self) -> None:
        machine = self.machine()
        if not self.sim.nova.computes[machine.name].queue:
            self.sim.say(f"{machine.name} reboots")
            machine.reboot()

    def host_panics(self) -> None:
        machine = self.machine()
        if not machine.is_dead:
            self.sim.say(f"{machine.name} panics, and writes a crash dump")
            machine.running.clear()
            machine.suffer(Trouble.DUMPING)
            machine.later(self.dice.uniform(10, 60), machine.reboot)

    def host_is_shut_down(self) -> None:
        machine = self.machine()
        if not machine.is_dead:
            self.sim.say(f"{machine.name} is shut down cleanly")
            machine.suffer(Trouble.AGENT_STOPPED)
            self.later(3, machine.power_off)

    def storage_fails_everywhere(self) -> None:
        for machine in self.sim.machines.values():
            self.host_suffers(Trouble.FAILS_SPAWN, machine, least=60)

    def emptiest_host_suffers(self) -> None:
        free = self.sim.nova.free_places()
        machine = self.sim.machines[max(sorted(free.keys() - {self.victim.name}), key=free.__getitem__)]
        trouble = self.dice.choice(
            (Trouble.FAILS_SPAWN, Trouble.LOSES_TOUCH, Trouble.NOVA_DEAD, Trouble.HUNG)
        )
        self.host_suffers(trouble, machine, least=40)

    def destination_is_dead_already(self) -> None:
        """It dies just too late for us to know before the calls go out."""
        self.ambush("fenced", Saboteur.emptiest_host_goes_off, within=0.5)

    def destinations_fall_like_dominoes(self) -> None:
        self.ambush("fenced", Saboteur.emptiest_host_goes_off, within=0.5)
        self.ambush(
            "rebuilding", lambda s: s.ambush("sent", Saboteur.emptiest_host_goes_off, within=0.1), within=0
        )

    def emptiest_host_goes_off(self) -> None:
        free = self.sim.nova.free_places()
        alive = [name for name, machine in self.sim.machines.items() if not machine.is_dead]
        if alive:
            self.host_goes_off(self.sim.machines[max(alive, key=free.__getitem__)])

    # Nova

    def gate_shuts(self, what: str, gate: Gate, least: float = 1) -> None:
        self.for_a_while(what, partial(gate.set_open, False), partial(gate.set_open, True), least)

    def joins(self, what: str, members: set[T], member: T, least: float = 1) -> None:
        self.for_a_while(what, partial(members.add, member), partial(members.discard, member), least)

    def admin_resets_a_guest(self) -> None:
        """The usual reflex on seeing a guest in REBUILD."""
        for guest in self.sim.nova.guests.values():
            if guest.task_state == "rebuild_spawning":
                self.sim.say(f"an admin resets the state of {guest.name}")
                guest.vm_state, guest.task_state = "error", None
                return

    def owner_deletes(self) -> None:
        sim = self.sim
        guest = self.dice.choice(list(sim.nova.guests.values()))
        if guest.id not in sim.referee.deleted_at and guest.task_state != "migrating":
            sim.say(f"the owner of {guest.name} deletes it")
            sim.nova.delete(guest)
            sim.referee.deleted_at[guest.id] = sim.timeline.now

    def owner_presses_the_button(self) -> None:
        sim = self.sim
        guest = self.dice.choice(list(sim.nova.guests.values()))
        untouched = not guest.requests and not sim.nova.services[guest.host].forced_down
        if untouched and sim.machines[guest.host].is_dead:
            running = guest.vm_state == "stopped"
            with suppress(Refused):
                sim.nova.set_running(guest.id, running)
                sim.say(f"the owner of {guest.name} presses {'start' if running else 'stop'}")
                sim.referee.should_run[guest.id] = running

    # etcd

    def etcd_goes_down(self, what: str, leases_restart: bool) -> None:
        etcd = self.sim.etcd
        self.for_a_while(what, etcd.go_down, partial(etcd.come_back, leases_restart=leases_restart))

    def etcd_fills_up(self) -> None:
        begin, end = (partial(setattr, self.sim.etcd, "is_full", full) for full in (True, False))
        self.for_a_while("etcd is at its quota", begin, end)

    def etcd_loses_data(self) -> None:
        age = self.dice.choice((math.inf, self.dice.uniform(5, 20), self.dice.uniform(5, 100)))
        self.sim.say("etcd loses all its data" if age == math.inf else f"etcd is set back by {age:.0f} s")
        self.sim.etcd.go_down()
        self.later(4, lambda: restore_etcd(self.sim, age))

    def etcd_forgets_a_slow_call(self) -> None:
        self.joins(f"Nova {Weather.DELAYS_CALLS.value}", self.sim.weather, Weather.DELAYS_CALLS, least=40)
        self.ambush("sent", Saboteur.etcd_loses_data, within=1)

    def record_is_damaged(self) -> None:
        etcd = self.sim.etcd
        if etcd.data.entries and not etcd.outages:
            key = self.dice.choice(sorted(etcd.data.entries))
            self.sim.say(f"record {key} is damaged")
            etcd.write({key: self.dice.choice((b"\xff{", b'{"format":2}'))})
            self.sim.referee.records_were_lost = True

    # Controllers

    def controller_crashes_at_a_step(self) -> None:
        process = self.controller()
        process.crash_at_step = process.steps + self.dice.randint(1, 12)

    def controller_freezes_in(self, place: str) -> None:
        self.controller().freeze_in_next[place] = self.dice.choice((6, 12, 50))

    def successor_meets_a_slow_bmc(self) -> None:
        self.bmc_misbehaves(Bmc.SLOW)
        self.ambush("sent", lambda saboteur: saboteur.controller().crash())

    def successor_cannot_read_aggregates(self) -> None:
        self.joins(
            f"Nova {Weather.HIDES_AGGREGATES.value}", self.sim.weather, Weather.HIDES_AGGREGATES, least=60
        )
        self.controller().crash()

    def controller_is_cut_off(self) -> None:
        process = self.controller()
        begin, end = (partial(setattr, process.store, "is_cut_off", cut) for cut in (True, False))
        self.for_a_while(f"{process.name} is cut off from etcd", begin, end)

    def controller_is_starved(self) -> None:
        process = self.controller()
        begin, end = (partial(setattr, process, "start_delay", delay) for delay in (2.5, 0))
        self.for_a_while(f"the threads of {process.name} are starved", begin, end, least=10)

    # Operators

    def operator_gives_up_on_a_bmc(self) -> None:
        self.bmc_misbehaves(Bmc.IGNORES_POWER)
        self.ambush("fencing", partial(Saboteur.operator_orders, verb="cancel"))

    def operator_releases_too_soon(self) -> None:
        self.switch_dies()
        self.ambush("engaged", partial(Saboteur.operator_orders, verb="release_brake"))
        self.ambush("released", Saboteur.host_hangs, within=20)

    def admin_takes_charge_of_a_service(self) -> None:
        for name, row in self.sim.nova.services.items():
            if row.forced_down and not self.sim.machines[name].powered:
                self.sim.say(f"an admin changes the disabled reason of {name}")
                self.sim.nova.set_service(name, down=True, reason="being replaced")

    def technician_boots_a_fenced_host(self) -> None:
        def boot_it(saboteur: Saboteur) -> None:
            self.operator_orders_a_host(host_verbs.maintenance, self.victim)
            self.host_is_powered_on()
            self.later(self.dice.uniform(40, 60), partial(self.host_hangs, self.victim))

        self.ambush("done", boot_it)

    def operator_gives_many_orders(self) -> None:
        machine = self.machine()
        for state in self.dice.sample(("unwatched", "departed", "fencing", "quarantined", "maintenance"), 3):
            verb = self.dice.choice((host_verbs.maintenance, host_verbs.forget, host_verbs.readmit))
            self.ambush(state, partial(Saboteur.operator_orders_a_host, verb=verb, machine=machine))
        self.dice.choice(
            (self.host_is_shut_down, partial(self.operator_orders_a_host, host_verbs.maintenance, machine))
        )()

    def operator_orders_a_host(self, verb: HostVerb, machine: Machine | None = None) -> None:
        machine = machine or self.machine()
        if verb is host_verbs.confirm_fenced and machine.powered:
            return  # a false confirmation is beyond any promise
        with suppress(Unavailable, UserError):
            if self.sim.operator.order_hosts(verb, [machine.name]):
                self.sim.say(f"an operator runs {verb.__name__} {machine.name}")
                machine.is_being_worked_on &= verb is not host_verbs.readmit

    def operator_orders(self, verb: str) -> None:
        sim = self.sim
        with suppress(Unavailable, UserError):
            incidents = sorted(sim.records.incidents)
            if verb in ("cancel", "retry") and not incidents:
                return
            about = [self.dice.choice(incidents[-2:])] if verb in ("cancel", "retry") else []
            if getattr(sim.operator, verb)(*about):
                sim.say(f"an operator runs {verb} {' '.join(about)}")
                if verb == "release_brake":
                    sim.referee.power_rules.released_at = sim.timeline.now
                if undo := {"pause": "resume", "cancel": "retry"}.get(verb):
                    self.later(self.dice.uniform(1, 40), partial(self.operator_orders, undo))


def restore_etcd(sim: Simulation, age: float) -> None:
    """The end of an outage, which `go_down` began."""
    sim.etcd.restore(age)
    sim.referee.journal_was_replaced()
    sim.etcd.come_back(leases_restart=True)


def _host_faults() -> list[Fault]:
    passing = set(Trouble) - {Trouble.BOOTING, Trouble.DUMPING}
    return [
        Saboteur.host_goes_off,
        Saboteur.host_hangs,
        Saboteur.destination_dies,
        Saboteur.destination_dies,
        Saboteur.signals_die_in_turn,
        Saboteur.switch_dies,
        Saboteur.host_is_powered_on,
        Saboteur.host_reboots,
        Saboteur.host_panics,
        Saboteur.host_is_shut_down,
        Saboteur.storage_fails_everywhere,
        Saboteur.emptiest_host_suffers,
        Saboteur.destinations_fall_like_dominoes,
        Saboteur.destination_is_dead_already,
        *(partial(Saboteur.host_suffers, trouble=trouble) for trouble in Trouble if trouble in passing),
        *(
            partial(Saboteur.bmc_misbehaves, how=how)
            for how in (Bmc.SLOW, Bmc.IGNORES_POWER, Bmc.UNREACHABLE)
        ),
    ]


def _nova_faults() -> list[Fault]:
    def weather(kind: Weather) -> Fault:
        return lambda s: s.joins(f"Nova {kind.value}", s.sim.weather, kind, least=5)

    def mishap(kind: Mishap) -> Fault:
        return lambda s: s.joins(kind.value, s.sim.nova.mishaps, kind, least=5)

    return [
        lambda s: s.gate_shuts("RabbitMQ stalls", s.sim.nova.broker, least=5),
        lambda s: s.gate_shuts("the conductors stall", s.sim.nova.conductor, least=20),
        lambda s: s.gate_shuts("Nova's API stalls", s.sim.api),
        Saboteur.admin_resets_a_guest,
        Saboteur.owner_deletes,
        Saboteur.owner_presses_the_button,
        Saboteur.agent_dies_while_rabbitmq_stalls,
        *map(weather, Weather),
        *map(mishap, Mishap),
    ]


def _controller_faults() -> list[Fault]:
    return [
        lambda s: s.controller().crash(),
        lambda s: s.controller().freeze(s.dice.choice((2, 4, 8, 40))),
        lambda s: setattr(s.controller(), "commits_unanswered", 2),
        Saboteur.controller_crashes_at_a_step,
        Saboteur.controller_is_cut_off,
        Saboteur.operator_gives_up_on_a_bmc,
        Saboteur.operator_releases_too_soon,
        Saboteur.successor_cannot_read_aggregates,
        Saboteur.successor_meets_a_slow_bmc,
        Saboteur.admin_takes_charge_of_a_service,
        Saboteur.technician_boots_a_fenced_host,
        Saboteur.operator_gives_many_orders,
        Saboteur.operator_gives_many_orders,
        *(partial(Saboteur.operator_orders_a_host, verb=verb) for verb in _HOST_VERBS),
        Saboteur.controller_is_starved,
        partial(Saboteur.controller_freezes_in, place="commit"),
        partial(Saboteur.controller_freezes_in, place="confirm"),
        partial(Saboteur.etcd_goes_down, what="etcd has no quorum", leases_restart=True),
        partial(Saboteur.etcd_goes_down, what="all of etcd is paused", leases_restart=False),
        Saboteur.etcd_fills_up,
        *(
            partial(Saboteur.operator_orders, verb=verb)
            for verb in ("pause", "cancel", "retry", "release_brake")
        ),
    ]


FAULTS: list[Fault] = [*_host_faults(), *_nova_faults(), *_controller_faults()]
FAULTS_OF_MEMORY: list[Fault] = [
    Saboteur.etcd_loses_data,
    Saboteur.etcd_loses_data,
    Saboteur.etcd_forgets_a_slow_call,
    Saboteur.record_is_damaged,
]
