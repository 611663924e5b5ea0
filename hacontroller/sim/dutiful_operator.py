"""An operator who does what the alerts say, and nothing else."""

from collections import Counter
from contextlib import suppress
from functools import partial

from hacontroller.core.orders import host_verbs
from hacontroller.core.safety.enable import MAINTENANCE_MARK
from hacontroller.errors import Refused, UserError
from hacontroller.sim import alerts
from hacontroller.sim.ceph import address_of
from hacontroller.sim.etcd import agent_name
from hacontroller.sim.machines import Bmc, Machine
from hacontroller.sim.nova_state import GuestRow
from hacontroller.sim.simulation import Simulation
from hacontroller.sim.stored import Stored, is_cut_off, is_paused, of_kind

_REBOOT_AGAIN_SECONDS = 120
_ROUNDS_FOR_A_RESIZE = 30  # after which the host that Nova needs for it is given up


def purge_queue(sim: Simulation, machine: Machine) -> None:
    """A nova-compute that runs has read its queue already."""
    if not machine.runs_nova:
        for cast in sim.nova.computes[machine.name].purge_queue():
            if cast.method in ("start_instance", "stop_instance"):
                sim.referee.either_state.add(cast.guest.id)


class DutifulOperator:
    def __init__(self, sim: Simulation) -> None:
        self._sim, self._stored = sim, sim.referee.stored
        self._retried: Counter[str] = Counter()
        self._waited: Counter[str] = Counter()

    def lift_every_hold(self) -> None:
        sim, stored = self._sim, self._stored
        unreadable = sim.etcd.data.entries.keys() - stored.keys()
        for key in sorted(unreadable - {"pause", "brake", "crash-brake"}):
            sim.etcd.write({key: None})
        if "pause" in unreadable or is_paused(stored):
            sim.operator.resume()
        is_braked = "brake" in unreadable or stored.get("brake", {}).get("state") == "engaged"
        if is_braked and sim.operator.release_brake():
            sim.referee.power_rules.released_at = sim.timeline.now
        if "crash-brake" in unreadable or stored.get("crash-brake", {}).get("state") == "engaged":
            sim.operator.release_brake()
        for incident in of_kind(stored, "incidents/"):
            self._retry_if_told(incident)

    def _retry_if_told(self, incident: Stored) -> None:
        failed = [
            f"{incident['id']}/{record['guest']}"
            for record in of_kind(self._stored, f"evacuations/{incident['id']}/")
            if record["state"] == "failed" and alerts.asks_for_a_retry(record)
        ]
        # A second try may begin in the wake of the faults, so there is a third.
        if incident["state"] == "cancelled" or any(self._retried[key] < 2 for key in failed):
            self._retried.update(failed)
            with suppress(UserError):
                self._sim.operator.retry(incident["id"])

    def follow_every_alert(self) -> None:
        for record in filter(alerts.says_its_resize_is_unconfirmed, of_kind(self._stored, "evacuations/")):
            self._end_the_resize(self._sim.nova.guests[record["guest"]], record)
        for host in of_kind(self._stored, "hosts/"):
            with suppress(UserError):
                self._see_to(host, self._sim.machines[host["name"]])

    def _end_the_resize(self, guest: GuestRow, record: Stored) -> None:
        nova = self._sim.nova
        self._waited[guest.id] += 1
        with suppress(Refused):
            if guest.vm_state != "resized":
                if record["state"] == "failed" and nova.is_up(guest.host):
                    nova.hard_reboot(guest.id)
            elif self._waited[guest.id] > _ROUNDS_FOR_A_RESIZE:
                self._sim.say(f"an operator resets {guest.name}, and closes its resize by hand")
                nova.reset_state(guest.id, to_active=False)
            elif record["state"] == "failed":
                nova.confirm_resize(guest.id)

    def _see_to(self, host: Stored, machine: Machine) -> None:
        sim, name, alert = self._sim, machine.name, host["alert"]
        self._waited[name] = self._waited[name] + 1 if machine.is_dead else 0
        if alert and alerts.asks_to_restart_nova_compute(host) and sim.nova.open_evacuations_from(name):
            if machine.runs_nova:
                sim.say(f"an operator restarts nova-compute on {name}")
                sim.nova.computes[name].start_up()
        elif alert and alerts.says_it_is_blocklisted(host):
            self._free_from_the_blocklist(host, machine)
        elif alert and alerts.says_it_is_still_disabled(host) and self._has_an_unrecorded_mark(host):
            sim.say(f"an operator enables {name}")
            sim.nova.set_service(name, down=False)
        elif host["state"] == "quarantined" and self._keeps_others_off(host, machine):
            sim.say(f"an operator retires {name}")
            machine.power_off()
            sim.ceph.change([address_of(name)], listed=False)
            sim.operator.order_hosts(host_verbs.forget, [name])
        elif host["state"] == "quarantined" and host["order"] and self._waited[name] > 8:
            self._boot(machine)
        elif (
            host["state"] == "maintenance"
            or (host["in_maintenance"] and host["state"] != "up")
            or alerts.asks_for_readmit(host)
            or alerts.asks_for_power_on_by_hand(host)
        ):
            self._readmit(host, machine)
        elif alert and self._must_be_fenced_by_hand(host, machine):
            sim.say(f"an operator pulls the plug of {name}, and confirms it")
            machine.power_off()
            sim.operator.order_hosts(host_verbs.confirm_fenced, [name])
        elif self._waited[name] > 8 and (self._is_abandoned(host) or alerts.says_a_probe_answers(host)):
            self._boot(machine)

    def _must_be_fenced_by_hand(self, host: Stored, machine: Machine) -> bool:
        if is_cut_off(host) and machine.bmc is Bmc.ANOTHER_MACHINES:
            return True
        return alerts.asks_for_confirm_fenced(host) and self._waited[machine.name] > 1

    def _keeps_others_off(self, host: Stored, machine: Machine) -> bool:
        """They wait until it has its storage again, and no controller can boot it."""
        is_awaited = any(map(alerts.waits_for_anothers_storage, of_kind(self._stored, "hosts/")))
        return is_awaited and bool(host.get("lost_storage")) and machine.bmc is Bmc.ANOTHER_MACHINES

    def _has_an_unrecorded_mark(self, host: Stored) -> bool:
        reason = self._sim.nova.services[host["name"]].disabled_reason
        return reason.startswith(MAINTENANCE_MARK) and not host.get("disabled_for_maintenance")

    def _free_from_the_blocklist(self, host: Stored, machine: Machine) -> None:
        if host["state"] == "up":
            self._sim.operator.order_hosts(host_verbs.evacuate, [machine.name])
        elif machine.beats and self._sim.timeline.now - machine.powered_at > _REBOOT_AGAIN_SECONDS:
            self._sim.say(f"an operator reboots {machine.name}")
            self._boot(machine)

    def _boot(self, machine: Machine) -> None:
        purge_queue(self._sim, machine)
        self._waited[machine.name] = 0
        machine.reboot()
        machine.power_on()

    def _is_abandoned(self, host: Stored) -> bool:
        """No controller will touch its power."""
        machine = self._sim.machines[host["name"]]
        stopped_cleanly = agent_name(machine.name) in self._sim.etcd.data.clean_stops
        is_distrusted = host["wrong_levels"] and machine.bmc is not Bmc.ANOTHER_MACHINES  # after a flicker
        is_unfenceable = host["state"] == "suspect" and (stopped_cleanly or is_distrusted)
        is_left = host["alert"] and (is_unfenceable or (host["state"] == "quarantined" and machine.powered))
        return bool(host["state"] in ("departed", "unwatched") or host["forgotten"] or is_left)

    def _readmit(self, host: Stored, machine: Machine) -> None:
        sim = self._sim
        sim.say(f"an operator readmits {machine.name}")
        machine.is_being_worked_on = False
        purge_queue(sim, machine)
        sim.operator.order_hosts(partial(host_verbs.readmit, queue_purged=True), [machine.name])
        if alerts.asks_for_power_on_by_hand(host):
            machine.power_on()
