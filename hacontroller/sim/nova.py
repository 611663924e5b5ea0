"""A simulated Nova and Placement, with the traps of the real ones. Contract tests hold it to the lab."""

import itertools
import math
import random
from collections.abc import Collection, Mapping
from enum import Enum
from functools import partial

from hacontroller.core.facts import Aggregate, Census, Guest, Landing, Service, Stage, Trace
from hacontroller.core.policy import NOVA_DOWN_SECONDS
from hacontroller.errors import Refused
from hacontroller.sim.machines import Machine
from hacontroller.sim.nova_compute import Onlooker, SimCompute
from hacontroller.sim.nova_state import GuestRow, RequestRow, ServiceRow
from hacontroller.sim.timeline import EPOCH, Gate, Timeline

_CONDUCTOR_SECONDS = 0.3
_NO_HOST = "NoValidHost: No valid host was found."


class Mishap(Enum):
    LOSES_REQUESTS = "requests never reach a conductor"
    LOSES_CASTS = "requests never reach their destination"
    SCHEDULER_TIMES_OUT = "the scheduler times out"
    CAST_REPORTS_AN_ERROR = "a request reaches its destination, but the conductor reports an error"


class SimNova:
    def __init__(
        self, timeline: Timeline, machines: Mapping[str, Machine], onlooker: Onlooker, dice: random.Random
    ) -> None:
        self.report_interval = 10.0
        self.broker, self.conductor = Gate(), Gate()
        self.mishaps: set[Mishap] = set()
        self.aggregates: tuple[Aggregate, ...] = ()
        self.services = {name: ServiceRow(name) for name in machines}
        self.computes = {
            name: SimCompute(machine, self.broker, onlooker) for name, machine in machines.items()
        }
        self.guests: dict[str, GuestRow] = {}
        self._timeline, self._machines = timeline, machines
        self._numbers = itertools.count(1)
        for name in machines:
            timeline.after(dice.uniform(0, self.report_interval), partial(self._report, name))

    def boot(
        self, host: str, name: str, vm_state: str = "active", boots_from_volume: bool = False
    ) -> GuestRow:
        guest = GuestRow(f"guest-{len(self.guests) + 1}", name, host, vm_state, None, boots_from_volume)
        guest.allocated_on.add(host)
        self.guests[guest.id] = guest
        if vm_state in ("active", "paused"):
            self._machines[host].running.add(guest.id)
        return guest

    def delete(self, guest: GuestRow) -> None:
        """While Nova thinks a dead host is up, the delete waits for it."""
        machine = self._machines[guest.host]
        if self.is_up(guest.host) and not machine.runs_nova:
            guest.task_state = "deleting"
        else:
            guest.is_deleted = True
            guest.allocated_on.clear()
            machine.running.discard(guest.id)

    def is_up(self, host: str) -> bool:
        row = self.services[host]
        return not row.forced_down and self._timeline.now - row.reported_at <= NOVA_DOWN_SECONDS

    def census(self) -> Census:
        services = tuple(
            Service(
                f"service-{row.host}",
                row.host,
                self.is_up(row.host),
                row.forced_down,
                row.disabled,
                row.disabled_reason,
                math.floor(EPOCH + row.updated_at),
            )
            for row in self.services.values()
        )
        return Census(services, math.floor(EPOCH + self._timeline.now), self.conductor.is_open)

    def guests_on(self, host: str) -> tuple[Guest, ...]:
        return tuple(g.as_fact() for g in self.guests.values() if g.host == host and not g.is_deleted)

    def trace(self, guest_id: str, known_requests: Collection[str]) -> Trace:
        guest = self.guests[guest_id]
        requests = tuple(request.as_fact() for request in guest.requests if request.id not in known_requests)
        if guest.is_deleted:  # its actions stay readable
            return Trace(requests, frozenset(), None)
        return Trace(requests, frozenset(guest.allocated_on), guest.as_fact())

    def set_service(self, host: str, *, down: bool, reason: str = "") -> None:
        row = self.services[host]
        row.forced_down = row.disabled = down
        row.disabled_reason, row.updated_at = reason, self._timeline.now

    def evacuate(self, guest_id: str, landing: Landing) -> str:
        """No task is in the way: not a rebuild, and not even a delete."""
        guest = self._find(guest_id)
        if guest.vm_state not in ("active", "stopped", "error"):
            raise Refused(
                409, f"Cannot 'evacuate' instance {guest_id} while it is in vm_state {guest.vm_state}"
            )
        if self.is_up(guest.host):
            raise Refused(400, f"Compute service of {guest.host} is still in use.")
        guest.task_state = "rebuilding"
        request = RequestRow(f"req-{next(self._numbers)}", guest, landing, guest.vm_state)
        guest.requests.append(request)
        request.is_lost = Mishap.LOSES_REQUESTS in self.mishaps
        if not request.is_lost:
            taken = partial(self.conductor.pass_through, partial(self._take, request))
            self._timeline.after(_CONDUCTOR_SECONDS, partial(self.broker.pass_through, taken))
        return request.id

    def set_running(self, guest_id: str, running: bool) -> None:
        guest = self._find(guest_id)
        if guest.task_state or guest.vm_state not in (("stopped",) if running else ("active", "error")):
            raise Refused(409, f"Cannot do that to instance {guest_id} while it is in {guest.vm_state}")
        guest.task_state = "powering-on" if running else "powering-off"
        self.computes[guest.host].set_running(guest, running)

    def _find(self, guest_id: str) -> GuestRow:
        guest = self.guests[guest_id]
        if guest.is_deleted:
            raise Refused(404, f"Instance {guest_id} could not be found.")
        return guest

    def _report(self, host: str) -> None:
        self._timeline.after(self.report_interval, partial(self._report, host))
        if self._machines[host].runs_nova and self.broker.is_open:
            self.services[host].updated_at = self.services[host].reported_at = self._timeline.now

    def _take(self, request: RequestRow) -> None:
        request.stage = Stage.SCHEDULING
        self._timeline.after(_CONDUCTOR_SECONDS, partial(self._schedule, request))

    def _schedule(self, request: RequestRow) -> None:
        guest = request.guest
        machine = self._emptiest(apart_from=guest.host)
        if Mishap.SCHEDULER_TIMES_OUT in self.mishaps:  # the task stays, and the claim may still come
            request.stage, request.error = Stage.UNSCHEDULED, "MessagingTimeout"
            guest.allocated_on.update([machine.name] if machine else [])
        elif machine is None:
            request.stage, request.error = Stage.UNSCHEDULED, _NO_HOST
            guest.vm_state, guest.task_state = "error", None
        else:
            guest.allocated_on.add(machine.name)
            request.stage, request.machine = Stage.SCHEDULED, machine
            if Mishap.CAST_REPORTS_AN_ERROR in self.mishaps:
                request.stage, request.error = Stage.UNSCHEDULED, "MessageDeliveryFailure"
            request.is_lost = Mishap.LOSES_CASTS in self.mishaps
            if not request.is_lost:
                self.computes[machine.name].receive(request)

    def _emptiest(self, apart_from: str) -> Machine | None:
        """A host that died under a minute ago still counts as up."""
        free = {
            name: machine.room
            for name, machine in self._machines.items()
            if name != apart_from and self.is_up(name) and not self.services[name].disabled
        }
        for guest in self.guests.values():
            for name in guest.allocated_on & free.keys():
                free[name] -= 1
        best = max(free, key=free.__getitem__, default=None)
        return self._machines[best] if best and free[best] > 0 else None
