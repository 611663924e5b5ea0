"""Faults of compute hosts and their BMCs."""

from functools import partial

from hacontroller.sim.faults.saboteur import Saboteur
from hacontroller.sim.machines import Bmc, Machine, Trouble


def host_goes_off(saboteur: Saboteur, machine: Machine | None = None) -> None:
    machine = machine or saboteur.machine()
    saboteur.sim.say(f"{machine.name} goes off")
    machine.power_off()


def host_hangs(saboteur: Saboteur, machine: Machine | None = None) -> None:
    machine = machine or saboteur.machine()
    saboteur.sim.say(f"{machine.name} hangs")
    machine.suffer(Trouble.HUNG)


def destination_dies(saboteur: Saboteur) -> None:
    busy = [r.machine for g in saboteur.sim.nova.guests.values() for r in g.requests if r.may_start_the_guest]
    machine = saboteur.dice.choice(busy) if busy else None
    saboteur.dice.choice((partial(host_goes_off, saboteur), partial(host_hangs, saboteur)))(machine)


def host_suffers(
    saboteur: Saboteur, trouble: Trouble, machine: Machine | None = None, least: float = 1
) -> None:
    machine = machine or saboteur.machine()
    if trouble in machine.troubles:
        return
    begin, end = partial(machine.suffer, trouble), partial(machine.recover_from, trouble)
    saboteur.for_a_while(f"{machine.name}: {trouble.value}", begin, end, least)


def signals_die_in_turn(saboteur: Saboteur) -> None:
    machine = saboteur.machine()
    first, second = saboteur.dice.sample((Trouble.AGENT_DEAD, Trouble.NOVA_DEAD), 2)
    host_suffers(saboteur, first, machine, least=90)
    saboteur.later(saboteur.dice.uniform(20, 70), lambda: host_suffers(saboteur, second, machine, least=20))


def agent_dies_while_rabbitmq_stalls(saboteur: Saboteur) -> None:
    machine, delay = saboteur.machine(), saboteur.dice.uniform(20, 40)
    saboteur.gate_shuts("RabbitMQ stalls", saboteur.sim.nova.broker, least=delay + 20)
    saboteur.later(delay, lambda: host_suffers(saboteur, Trouble.AGENT_DEAD, machine, least=120))


def switch_dies(saboteur: Saboteur) -> None:
    for machine in saboteur.dice.sample(
        list(saboteur.sim.machines.values()), len(saboteur.sim.machines) * 2 // 3
    ):
        host_suffers(saboteur, Trouble.CUT_OFF, machine, least=25)


def bmc_misbehaves(saboteur: Saboteur, how: Bmc, machine: Machine | None = None, least: float = 10) -> None:
    machine = machine or saboteur.machine()
    if machine.bmc is Bmc.WORKS:
        begin, end = (partial(setattr, machine, "bmc", state) for state in (how, Bmc.WORKS))
        saboteur.for_a_while(f"the BMC of {machine.name}: {how.value}", begin, end, least)


def bmc_will_not_power_on(saboteur: Saboteur) -> None:
    machine = saboteur.victim

    def jam(saboteur: Saboteur) -> None:
        if machine.bmc is Bmc.WORKS:
            begin, end = (partial(setattr, machine, "bmc", state) for state in (Bmc.IGNORES_POWER, Bmc.WORKS))
            saboteur.for_a_while(f"the BMC of {machine.name} ignores power commands", begin, end, least=90)

    saboteur.ambush("fenced", jam)


def host_is_powered_on(saboteur: Saboteur) -> None:
    """Only one whose queue is harmless. The rest wait for the epilogue, when we are fit to stop them."""
    for machine in (saboteur.victim, *saboteur.sim.machines.values()):
        if not machine.powered and not saboteur.sim.nova.computes[machine.name].queue:
            host_is_powered_on_regardless(saboteur, machine)
            if saboteur.dice.random() < 0.4:
                host_suffers(saboteur, Trouble.AGENT_DEAD, machine, least=45)
            return


def power_returns(saboteur: Saboteur) -> None:
    """The host boots while its BMC is still starting."""

    def boot(saboteur: Saboteur) -> None:
        bmc_misbehaves(saboteur, Bmc.UNREACHABLE, saboteur.victim, least=saboteur.dice.choice((45, 150)))
        host_is_powered_on(saboteur)

    saboteur.ambush("fenced", boot, within=saboteur.dice.choice((3, 20)))


def host_is_powered_on_regardless(saboteur: Saboteur, machine: Machine) -> None:
    saboteur.sim.say(f"{machine.name} is powered on by hand")
    machine.power_on()


def host_reboots(saboteur: Saboteur, machine: Machine | None = None) -> None:
    machine = machine or saboteur.machine()
    if not saboteur.sim.nova.computes[machine.name].queue:
        saboteur.sim.say(f"{machine.name} reboots")
        machine.reboot()


def host_panics(saboteur: Saboteur, machine: Machine | None = None, least: float = 10) -> None:
    machine = machine or saboteur.machine()
    if not machine.is_dead:
        saboteur.sim.say(f"{machine.name} panics, and writes a crash dump")
        machine.running.clear()
        machine.suffer(Trouble.DUMPING)
        machine.later(saboteur.dice.uniform(least, 60), machine.reboot)


def host_is_shut_down(saboteur: Saboteur) -> None:
    machine = saboteur.machine()
    if not machine.is_dead:
        saboteur.sim.say(f"{machine.name} is shut down cleanly")
        machine.suffer(Trouble.AGENT_STOPPED)
        saboteur.later(3, machine.power_off)


def storage_fails_everywhere(saboteur: Saboteur) -> None:
    for machine in saboteur.sim.machines.values():
        host_suffers(saboteur, Trouble.FAILS_SPAWN, machine, least=60)


def likeliest_destination(saboteur: Saboteur) -> Machine:
    free = saboteur.sim.nova.free_places()
    return saboteur.sim.machines[max(sorted(free.keys() - {saboteur.victim.name}), key=free.__getitem__)]


def probes_of_a_destination_fail(saboteur: Saboteur) -> None:
    host_suffers(saboteur, Trouble.PROBES_FAIL, likeliest_destination(saboteur), least=60)


def emptiest_host_suffers(saboteur: Saboteur) -> None:
    machine = likeliest_destination(saboteur)
    trouble = saboteur.dice.choice(
        (Trouble.FAILS_SPAWN, Trouble.LOSES_TOUCH, Trouble.FAILS_LATE, Trouble.NOVA_DEAD, Trouble.HUNG)
    )
    host_suffers(saboteur, trouble, machine, least=40)


def destination_is_dead_already(saboteur: Saboteur) -> None:
    """It dies just too late for us to know before the calls go out."""
    saboteur.ambush("fenced", emptiest_host_goes_off, within=0.5)


def destinations_fall_like_dominoes(saboteur: Saboteur) -> None:
    saboteur.ambush("fenced", emptiest_host_goes_off, within=0.5)
    saboteur.ambush("rebuilding", lambda s: s.ambush("sent", emptiest_host_goes_off, within=0.1), within=0)


def emptiest_host_goes_off(saboteur: Saboteur) -> None:
    free = saboteur.sim.nova.free_places()
    alive = [name for name, machine in saboteur.sim.machines.items() if not machine.is_dead]
    if alive:
        host_goes_off(saboteur, saboteur.sim.machines[max(alive, key=free.__getitem__)])
