"""Faults of Ceph, of the hosts' way to it, and of a BMC that dies with its host."""

from functools import partial

from hacontroller.sim.ceph import CephTrouble, address_of
from hacontroller.sim.faults import controllers, hosts
from hacontroller.sim.faults.saboteur import Saboteur
from hacontroller.sim.machines import Bmc, Machine, Trouble


def _ceph_suffers(saboteur: Saboteur, trouble: CephTrouble, least: float = 10) -> None:
    saboteur.joins(f"Ceph {trouble.value}", saboteur.sim.ceph.troubles, trouble, least)


ceph_is_out_of_reach = partial(_ceph_suffers, trouble=CephTrouble.OUT_OF_REACH)
ceph_delays_calls = partial(_ceph_suffers, trouble=CephTrouble.DELAYS_CALLS, least=40)
ceph_loses_replies = partial(_ceph_suffers, trouble=CephTrouble.LOSES_REPLIES, least=40)
osd_lags = partial(_ceph_suffers, trouble=CephTrouble.OSD_LAGS, least=50)
ceph_stops = partial(_ceph_suffers, trouble=CephTrouble.STOPPED, least=90)


def bmc_dies_with_its_host(saboteur: Saboteur) -> None:
    """Whatever then befalls the host, and for long enough that its guests must move without it."""
    machine, seconds = saboteur.victim, saboteur.dice.choice((45, 100, 100, 160))

    def strike(saboteur: Saboteur) -> None:
        hosts.bmc_misbehaves(
            saboteur, saboteur.dice.choice((Bmc.UNREACHABLE, Bmc.IGNORES_POWER)), machine, seconds
        )
        if machine.has_outlet:
            begin, end = (partial(setattr, machine, "outlet_is_mute", mute) for mute in (True, False))
            saboteur.for_a_while(f"the outlet of {machine.name} does not answer", begin, end, seconds + 20)

    def cut_off() -> None:
        hosts.host_suffers(saboteur, Trouble.CUT_OFF, machine, least=saboteur.dice.choice((35, 70)))

    saboteur.ambush("suspect", strike, within=0)
    if saboteur.dice.random() < 0.3:
        saboteur.later(0, cut_off)


def host_returns_once_cut_off(saboteur: Saboteur) -> None:
    """In the same boot, with the old copies of its guests."""

    def wake(saboteur: Saboteur) -> None:
        saboteur.sim.say(f"{saboteur.victim.name} comes to life, if it has power")
        for trouble in (Trouble.HUNG, Trouble.CUT_OFF):
            saboteur.victim.recover_from(trouble)

    saboteur.ambush(saboteur.dice.choice(("fencing", "fenced", "sent", "done")), wake, within=30)


def host_reboots_unseen(saboteur: Saboteur) -> None:
    """It resumes its guests and is cut off again, so that its boot id is news when it returns."""
    machine = saboteur.victim
    if machine.is_dead or saboteur.sim.nova.computes[machine.name].queue:
        return
    controllers.every_controller_stops(saboteur)
    saboteur.sim.say(f"{machine.name} reboots")
    machine.resumes_guests = True
    machine.reboot(boot_seconds=8)
    saboteur.later(10, lambda: hosts.host_suffers(saboteur, Trouble.CUT_OFF, machine, least=150))


def agent_names_anothers_address(saboteur: Saboteur) -> None:
    sim, name = saboteur.sim, saboteur.machine().name
    other = saboteur.dice.choice(sorted(sim.machines.keys() - {name}))
    if agents := sim.agents:
        begin = partial(agents.false_addresses.__setitem__, name, address_of(other))
        end = partial(agents.false_addresses.pop, name)
        saboteur.for_a_while(f"the agent of {name} names a wrong address", begin, end, least=30)


def host_loses_storage(saboteur: Saboteur, machine: Machine | None = None, least: float = 20) -> None:
    machine = machine or saboteur.machine()
    begin, end = (partial(setattr, machine, "has_storage", has) for has in (False, True))
    saboteur.for_a_while(f"{machine.name} loses its storage", begin, end, least)


def one_check_breaks(saboteur: Saboteur) -> None:
    if agents := saboteur.sim.agents:
        name = saboteur.machine().name
        saboteur.joins(f"one check on {name} breaks", agents.with_a_broken_check, name, least=90)


def storage_switch_dies(saboteur: Saboteur) -> None:
    machines = list(saboteur.sim.machines.values())
    for machine in saboteur.dice.sample(machines, saboteur.dice.randint(2, len(machines) - 1)):
        host_loses_storage(saboteur, machine, least=110)


def storage_fails(saboteur: Saboteur) -> None:
    """In some way that lasts past `lost_storage_seconds`."""
    alone = partial(host_loses_storage, machine=saboteur.victim, least=115)
    saboteur.dice.choices((alone, ceph_stops, one_check_breaks, storage_switch_dies), weights=(6, 2, 1, 1))[
        0
    ](saboteur)
