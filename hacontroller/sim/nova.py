"""A simulated Nova and Placement, with the traps of the real ones. Contract tests hold it to the lab."""

import itertools
import math
import random
from collections import Counter
from collections.abc import Collection, Mapping
from functools import partial

from hacontroller.core.model.facts import (
    MUDDLED,
    Aggregate,
    Guest,
    Landing,
    Migration,
    Resources,
    Room,
    ServerGroup,
    Service,
    ServiceList,
    Trace,
)
from hacontroller.core.model.margins import NOVA_DOWN_SECONDS
from hacontroller.errors import Refused, Unavailable
from hacontroller.sim.machines import Machine
from hacontroller.sim.nova_compute import Onlooker, SimCompute
from hacontroller.sim.nova_scheduler import CONDUCTOR_SECONDS, Mishap, SimScheduler
from hacontroller.sim.nova_state import Cast, GuestRow, MigrationRow, RequestRow, ServiceRow
from hacontroller.sim.oddities import with_odd_field
from hacontroller.sim.timeline import EPOCH, Gate, Timeline

SIZE = {"VCPU": 1}  # of every guest


class SimNova:
    def __init__(
        self, timeline: Timeline, machines: Mapping[str, Machine], onlooker: Onlooker, dice: random.Random
    ) -> None:
        self.report_interval = 10.0
        self.refuses_tasks = False  # as Nova 22.4 to 25.0 do
        self.connections_linger = 0.0
        self.broker, self.conductor = Gate(), Gate()
        self.groups: tuple[ServerGroup, ...] = ()
        self.migrations: list[MigrationRow] = []
        self.freed_at: dict[str, float] = {}
        self._scheduler = SimScheduler(timeline, self, onlooker)
        self.down_cells: set[str] = set()  # out of the API's reach
        self.hung_cells: set[str] = set()  # the same, and whatever asks every cell waits for them
        self.mishaps: set[Mishap] = set()
        self.aggregates: tuple[Aggregate, ...] = ()
        self.services = {name: ServiceRow(name) for name in machines}
        self.computes = {name: SimCompute(machine, self, onlooker) for name, machine in machines.items()}
        self.guests: dict[str, GuestRow] = {}
        self._timeline, self._machines = timeline, machines
        self._numbers = itertools.count(1)
        for name in machines:
            timeline.after(dice.uniform(0, self.report_interval), partial(self._report, name))

    @property
    def now(self) -> float:
        return self._timeline.now

    def boot(
        self, host: str, name: str, vm_state: str = "active", boots_from_volume: bool = False
    ) -> GuestRow:
        guest = GuestRow(f"guest-{len(self.guests) + 1}", name, host, vm_state, None, boots_from_volume)
        guest.allocated_on.add(host)
        guest.updated_at = EPOCH - 86400
        guest.stopped_by_a_user = vm_state == "stopped"
        guest.was_powered = vm_state not in ("stopped", "suspended", "error")
        self.guests[guest.id] = guest
        if vm_state in ("active", "paused"):
            self._machines[host].running.add(guest.id)
        return guest

    def delete(self, guest: GuestRow) -> None:
        """While Nova thinks a dead host is up, the delete waits for it."""
        machine = self._machines[guest.host]
        if self.is_up(guest.host) and not machine.runs_nova:
            guest.task_state = "deleting"
            self.cast(guest.host, "terminate_instance", guest)
        else:
            guest.is_deleted = True
            for host in sorted(guest.allocated_on):
                self.free(guest, host)
            machine.destroy(guest.id)

    def free(self, guest: GuestRow, host: str) -> None:
        guest.allocated_on.discard(host)
        self.freed_at[host] = self.now

    def free_places(self) -> dict[str, int]:
        free = {name: compute.machine.capacity for name, compute in self.computes.items()}
        for guest in self.guests.values():
            for name in guest.allocated_on:
                free[name] -= 1
        return free

    def cast(self, host: str, method: str, guest: GuestRow, request: RequestRow | None = None) -> None:
        cast = Cast(f"message-{next(self._numbers)}", method, guest, request)
        if method in ("start_instance", "reboot_instance"):
            guest.starts.append(cast.id)
        self.computes[host].receive(cast)

    def is_up(self, host: str) -> bool:
        row = self.services[host]
        return not row.forced_down and self._timeline.now - row.reported_at <= NOVA_DOWN_SECONDS

    @property
    def lacks_a_cell(self) -> bool:
        return bool(self.down_cells or self.hung_cells)

    def is_in_reach(self, host: str) -> bool:
        return not self.lacks_a_cell or self._machines[host].cell not in self.down_cells | self.hung_cells

    def _service(self, row: ServiceRow) -> Service:
        service = Service(
            f"service-{row.host}",
            row.host,
            self.is_up(row.host),
            row.forced_down,
            row.disabled,
            row.disabled_reason,
            math.floor(EPOCH + row.updated_at),
        )
        return with_odd_field(service, row.odd_field) if row.odd_field else service

    def service_list(self) -> ServiceList:
        services = tuple([self._service(row) for row in self.services.values() if self.is_in_reach(row.host)])
        return ServiceList(services, math.floor(EPOCH + self._timeline.now), self.conductor.is_open)

    def guests_on(self, host: str) -> tuple[Guest, ...]:
        return tuple(g.as_fact() for g in self.guests.values() if g.host == host and not g.is_deleted)

    def trace(self, guest_id: str, known_requests: Collection[str]) -> Trace:
        guest = self.guests[guest_id]
        newer = itertools.takewhile(lambda row: row.id not in known_requests, reversed(guest.requests))
        requests = tuple(request.as_fact() for request in newer)[::-1]
        if guest.is_deleted:  # its actions stay readable
            return Trace(requests, frozenset(), None)
        migration = guest.migration if guest.task_state == "migrating" else None
        if guest.host not in guest.allocated_on:
            migration = migration or guest.overridden_migration
        return Trace(
            requests,
            frozenset(guest.allocated_on),
            guest.as_fact(),
            SIZE if guest.allocated_on else {},
            migration,
            guest.stopped_by_a_user,
            None if guest.stopped_by_nova_at is None else self.now - guest.stopped_by_nova_at,
            migrated_since_evacuation=bool(guest.requests and guest.migration),
            started_since_evacuation=bool(guest.requests and guest.started_since_evacuation),
            may_lack_a_disk=guest.lacks_a_disk,
        )

    def open_evacuations_from(self, host: str) -> tuple[str, ...]:
        return tuple(row.guest.id for row in self.migrations if row.source == host and row.is_open)

    def evacuations_that_may_reopen(self, host: str) -> frozenset[str]:
        counts = Counter(row.guest for row in self.migrations if row.source == host)
        twice = (guest.as_fact() for guest, count in counts.items() if count > 1 and not guest.is_deleted)
        return frozenset(each.id for each in twice if each.is_rebuilding).union(
            self.open_evacuations_from(host)
        )

    def live_migrations_to(self, host: str) -> frozenset[str]:
        running = Migration("running", host)
        guests = self.guests.values()
        return frozenset(each.id for each in guests if running in (each.migration, each.overridden_migration))

    def latest_evacuations_from(self, host: str) -> dict[str, Migration]:
        rows = [row for row in self.migrations if row.source == host and not row.guest.is_deleted]
        newest = {row.guest: row for row in rows}
        muddled = {row.guest for row in rows if row.is_open and row is not newest[row.guest]}
        return {guest.id: MUDDLED if guest in muddled else row.as_fact() for guest, row in newest.items()}

    def evacuated_or_resized(self) -> frozenset[str]:
        resized = (each for each in self.guests.values() if each.resized_from)
        return frozenset(each.id for each in (*resized, *(row.guest for row in self.migrations)))

    def allocations_on(self, host: str) -> dict[str, Resources]:
        return {guest.id: SIZE for guest in self.guests.values() if host in guest.allocated_on}

    def room(self) -> Room:
        excluded = frozenset(name for name, row in self.services.items() if row.excluded)
        return Room({host: {"VCPU": free} for host, free in self.free_places().items()}, excluded)

    def had_unanswered_start(self, guest_id: str) -> bool:
        guest = self.guests[guest_id]
        around = (guest.starts[max(0, count - 1) : count + 1] for count in guest.starts_before_evacuations)
        return not all(map(guest.answered.issuperset, around))

    def unended_rebuilds(self, guest_id: str) -> frozenset[str]:
        last = {each.destination: each for each in self.trace(guest_id, ()).requests}
        return frozenset(host for host, each in last.items() if host and each.may_have_arrived)

    def is_running(self, guest_id: str) -> bool:
        guest = self.find(guest_id)
        machine = self._machines[guest.host]
        if not machine.runs_nova or not self.broker.is_open:
            raise Unavailable("Nova answered 500: MessagingTimeout")
        return guest.id in machine.running | machine.frozen and guest.vm_state != "paused"

    def has_written(self, guest_id: str) -> bool | None:
        guest = self.guests.get(guest_id)
        if guest is None or guest.is_deleted or not self.is_running(guest_id):
            return None
        return not guest.cannot_write and guest.id not in self._machines[guest.host].frozen

    def set_service(self, host: str, *, down: bool, reason: str = "", disabled: bool | None = None) -> None:
        row = self.services[host]
        if (
            row.forced_down
            and not down
            and any(m.source == host and m.status == "done" for m in self.migrations)
        ):
            raise Refused(400, f"Unable to disable forced_down: {host} has done evacuation migration records")
        was_disabled = row.disabled
        row.forced_down, row.disabled = down, down if disabled is None else disabled
        if was_disabled and not row.disabled:  # its nova-compute then takes the trait off
            row.excluded = False
        row.disabled_reason, row.updated_at = reason, self._timeline.now

    def disable(self, host: str, reason: str) -> None:
        row = self.services[host]
        row.disabled, row.disabled_reason, row.updated_at = True, reason, self._timeline.now

    def evacuate(self, guest_id: str, landing: Landing, host: str | None = None, loaded_on: str = "") -> str:
        """In today's Nova no task is in the way: not a rebuild, and not even a delete."""
        guest = self.find(guest_id)
        if guest.refusal:
            raise Refused(*guest.refusal)
        if guest.vm_state not in ("active", "stopped", "error"):
            raise Refused(
                409, f"Cannot 'evacuate' instance {guest_id} while it is in vm_state {guest.vm_state}"
            )
        if self.refuses_tasks and guest.task_state:
            raise Refused(
                409, f"Cannot 'evacuate' instance {guest_id} while it is in task_state {guest.task_state}"
            )
        if self.is_up(loaded_on or guest.host):  # a call that was held up has an old copy of the guest
            raise Refused(400, f"Compute service of {guest.host} is still in use.")
        if guest.task_state == "migrating":
            guest.overridden_migration = guest.migration
        guest.task_state, guest.migration, guest.started_since_evacuation = "rebuilding", None, False
        guest.starts_before_evacuations.append(len(guest.starts))
        request = RequestRow(f"req-{next(self._numbers)}", guest, landing, guest.vm_state, self.now, host)
        self.migrations.append(MigrationRow(guest, guest.host))
        guest.requests.append(request)
        request.is_lost = Mishap.LOSES_REQUESTS in self.mishaps
        if not request.is_lost:
            taken = partial(self.conductor.pass_through, partial(self._scheduler.take, request))
            self._timeline.after(CONDUCTOR_SECONDS, partial(self.broker.pass_through, taken))
        return request.id

    def set_running(self, guest_id: str, running: bool) -> None:
        guest = self.find(guest_id)
        if guest.task_state or guest.vm_state not in (("stopped",) if running else ("active", "error")):
            raise Refused(409, f"Cannot do that to instance {guest_id} while it is in {guest.vm_state}")
        guest.stopped_by_a_user, guest.stopped_by_nova_at = not running, None
        guest.started_since_evacuation = running
        guest.task_state = "powering-on" if running else "powering-off"
        self.cast(guest.host, "start_instance" if running else "stop_instance", guest)

    def hard_reboot(self, guest_id: str) -> None:
        guest = self.find(guest_id)
        if guest.vm_state == "resized":
            raise Refused(409, f"Cannot 'reboot' instance {guest_id} while it is in vm_state resized")
        if guest.task_state:
            raise Refused(
                409, f"Cannot 'reboot' instance {guest_id} while it is in task_state {guest.task_state}"
            )
        guest.task_state, guest.started_since_evacuation = "rebooting_hard", True
        guest.stopped_by_a_user, guest.stopped_by_nova_at = False, None
        self.cast(guest.host, "reboot_instance", guest)

    def confirm_resize(self, guest_id: str) -> None:
        guest = self.find(guest_id)
        if guest.vm_state != "resized" or guest.task_state:
            raise Refused(409, f"Cannot 'confirmResize' instance {guest_id} while it is in {guest.vm_state}")
        if guest.is_being_confirmed:
            raise Refused(400, "Instance has not been resized.")
        # Any other host will do for a guest that was only given the state.
        former = guest.resized_from or max(self.services.keys() - {guest.host})
        if not self.is_up(former):
            raise Refused(409, "Service is unavailable at this time.")
        guest.is_being_confirmed = True
        self.cast(former, "confirm_resize", guest)

    def reset_state(self, guest_id: str, to_active: bool) -> None:
        guest = self.find(guest_id)
        guest.vm_state, guest.task_state = "active" if to_active else "error", None

    def set_allocation(self, guest_id: str, host: str, holds: bool) -> None:
        guest = self.find(guest_id)
        if not holds:
            self.free(guest, host)
        elif host not in guest.allocated_on and self.free_places()[host] < 1:
            raise Refused(409, "Unable to allocate inventory")
        else:
            guest.allocated_on.add(host)

    def find(self, guest_id: str) -> GuestRow:
        guest = self.guests[guest_id]
        if guest.is_deleted:
            raise Refused(404, f"Instance {guest_id} could not be found.")
        return guest

    def _report(self, host: str) -> None:
        self._timeline.after(self.report_interval, partial(self._report, host))
        if self._machines[host].runs_nova and self.broker.is_open and self.is_in_reach(host):
            self.services[host].updated_at = self.services[host].reported_at = self._timeline.now
