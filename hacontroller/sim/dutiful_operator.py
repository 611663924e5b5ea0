"""An operator who does what the alerts say, and nothing else."""

from collections import Counter
from contextlib import suppress
from functools import partial

from hacontroller.core.model.index import Records
from hacontroller.core.model.records import BRAKE_KEY, PAUSE_KEY, Host
from hacontroller.core.model.states import GuestState, HostState, IncidentState
from hacontroller.core.orders import host_verbs
from hacontroller.errors import UserError
from hacontroller.sim.machines import Machine
from hacontroller.sim.simulation import Simulation


class DutifulOperator:
    def __init__(self, sim: Simulation) -> None:
        self._sim = sim
        self._retried: Counter[str] = Counter()
        self._waited: Counter[str] = Counter()

    def lift_every_hold(self) -> None:
        sim, records = self._sim, self._sim.records
        for key in sorted(records.unreadable.keys() - {PAUSE_KEY, BRAKE_KEY}):
            sim.etcd.write({key: None})
        operator = sim.operator
        operator.resume()
        if operator.release_brake():
            sim.referee.power_rules.released_at = sim.timeline.now
        for incident in records.incidents.values():
            evacuations = records.evacuations_of(incident.id)
            failed = [e.key for e in evacuations if e.state is GuestState.FAILED and "retry" in e.reason]
            # A second try may begin in the wake of the faults, so there is a third.
            if incident.state is IncidentState.CANCELLED or any(self._retried[key] < 2 for key in failed):
                self._retried.update(failed)
                with suppress(UserError):
                    operator.retry(incident.id)

    def follow_every_alert(self) -> None:
        records = self._sim.records
        for host in records.hosts.values():
            with suppress(UserError):
                self._see_to(records, host, self._sim.machines[host.name])

    def _see_to(self, records: Records, host: Host, machine: Machine) -> None:
        sim = self._sim
        self._waited[host.name] = self._waited[host.name] + 1 if machine.is_dead else 0
        abandoned = host.state in (HostState.DEPARTED, HostState.UNWATCHED) or host.forgotten
        if host.alert and "restart nova-compute" in host.reason and sim.nova.open_evacuations_from(host.name):
            sim.say(f"an operator restarts nova-compute on {host.name}")
            sim.nova.computes[host.name].start_up()
        elif (
            host.state is HostState.MAINTENANCE
            or "host readmit" in host.reason
            or "Nova does not show" in host.reason
        ):
            self._readmit(host, machine)
        elif host.alert and "confirm-fenced" in host.reason and self._waited[host.name] > 1:
            sim.say(f"an operator pulls the plug of {host.name}, and confirms it")
            machine.power_off()
            sim.operator.order_hosts(host_verbs.confirm_fenced, [host.name])
        elif self._waited[host.name] > 8 and (abandoned or "answers at" in host.reason):
            self._purge(host)
            self._waited[host.name] = 0
            machine.reboot() if machine.powered else machine.power_on()

    def _readmit(self, host: Host, machine: Machine) -> None:
        sim = self._sim
        sim.say(f"an operator readmits {host.name}")
        machine.is_being_worked_on = False
        self._purge(host)
        sim.operator.order_hosts(partial(host_verbs.readmit, queue_purged=True), [host.name])
        if "Nova does not show" in host.reason:
            machine.power_on()

    def _purge(self, host: Host) -> None:
        compute = self._sim.nova.computes[host.name]
        if not compute.machine.runs_nova:
            for cast in compute.queue:
                if cast.request:
                    cast.request.is_lost = True
            compute.queue = [cast for cast in compute.queue if not cast.request and not cast.guest.requests]
