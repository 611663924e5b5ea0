"""Failures that come in pairs: a host that fails again, and controllers that fail with a host."""

from functools import partial

from hacontroller.sim.faults import controllers, hosts, reboots
from hacontroller.sim.faults.saboteur import Saboteur
from hacontroller.sim.machines import BOOT_SECONDS, Trouble


def _victim_fails(saboteur: Saboteur) -> None:
    is_cut_off = partial(hosts.host_suffers, trouble=Trouble.CUT_OFF, least=15)
    ways = (hosts.host_hangs, hosts.host_hangs, hosts.host_goes_off, reboots.host_resets, is_cut_off)
    saboteur.dice.choice(ways)(saboteur, machine=saboteur.victim)


def rack_fails(saboteur: Saboteur) -> None:
    """The leader, or every controller, shares a rack with the host."""
    _victim_fails(saboteur)
    if saboteur.dice.random() < 0.5:
        saboteur.controller().crash()
    else:
        controllers.every_controller_stops(saboteur)


def host_fails_again(saboteur: Saboteur) -> None:
    """A boot has not repaired what was wrong."""
    fails = saboteur.dice.choice((_victim_fails, _victim_fails, rack_fails))

    def once_it_has_booted(saboteur: Saboteur) -> None:
        booting = BOOT_SECONDS * (Trouble.BOOTING in saboteur.victim.troubles)
        saboteur.later(booting + 30 * saboteur.dice.random() ** 2, partial(fails, saboteur))

    saboteur.ambush("returning", once_it_has_booted, within=1)
