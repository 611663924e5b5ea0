"""The way from one controller to Nova and RabbitMQ, with all that can go wrong on it."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from enum import Enum
from typing import TYPE_CHECKING, TypeVar

from hacontroller.core.calls.ports import LastCheck
from hacontroller.core.model.facts import (
    Aggregate,
    Contents,
    Guest,
    Image,
    Landing,
    Message,
    Migration,
    Queue,
    Resources,
    Room,
    ServerGroup,
    Service,
    ServiceList,
    ServiceSettings,
    Trace,
)
from hacontroller.errors import NotSent, Refused, Unavailable
from hacontroller.sim.machines import BOOT_SECONDS
from hacontroller.sim.nova_state import Cast
from hacontroller.sim.reads import Read

if TYPE_CHECKING:
    from hacontroller.sim.process import Process

T = TypeVar("T")

_READ_TIMEOUT, _WRITE_TIMEOUT = 10, 30
_CELL_TIMEOUT = 60
LATEST_ARRIVAL_SECONDS = 18  # while the API is responsive; docs/safety.md states this assumption
_LONGEST_HOLD_UP_SECONDS = 135  # and this one


class Weather(Enum):
    DOWN = "refuses connections"
    SLOW = "is slow"
    THROTTLES = "answers writes with 429"
    LOSES_CALLS = "answers writes with 502, and drops them"
    LOSES_REPLIES = "takes writes, and loses the replies"
    DELAYS_CALLS = "answers writes with 504, and takes them later"
    HOLDS_UP_EVACUATIONS = "waits for Neutron in each evacuate call, and goes on after the caller has left"
    HIDES_AGGREGATES = "fails to list aggregates"
    REFUSES_BARS = "does not let us bar a host in Placement"

    __hash__ = object.__hash__  # quicker than Enum's own


class SimCloud:
    """`ports.Cloud`."""

    def __init__(self, process: "Process") -> None:
        self._process = process
        self._sim = process.sim
        self._nova = process.sim.nova
        self._knows_of_a_hung_cell = False

    def service_list(self) -> ServiceList:
        try:
            service_list = self._read(Read.SERVICES, self._nova.service_list)
            knew, self._knows_of_a_hung_cell = self._knows_of_a_hung_cell, bool(self._nova.hung_cells)
            if self._nova.hung_cells and not knew:
                self._process.spend(_READ_TIMEOUT)
                raise Unavailable("Nova did not answer in time")
        except Unavailable:
            self._process.services_failed_at = self._sim.timeline.now
            raise
        self._process.services_read_at = self._sim.timeline.now
        if self._nova.hung_cells:
            self._process.spend(_CELL_TIMEOUT)
            dated = service_list.taken_at + _CELL_TIMEOUT  # by the reply, though its rows were read at once
            return replace(service_list, taken_at=dated, conductors_up=False, delayed=True)
        replica = self._sim.reads.replica_for(Read.SERVICES)
        return replica.service_list(service_list) if replica else service_list

    def aggregates(self) -> tuple[Aggregate, ...]:
        if Weather.HIDES_AGGREGATES in self._sim.weather:
            raise Unavailable("Nova answered 500")
        return self._read(Read.AGGREGATES, lambda: self._nova.aggregates)

    def guests_on(self, service: Service) -> tuple[Guest, ...]:
        source = self._sim.reads.replica_for(Read.GUESTS) or self._nova
        return self._read(Read.GUESTS, lambda: source.guests_on(service.host), service.host)

    def trace(self, guest_id: str, known_requests: Collection[str]) -> Trace:
        return self._trace(guest_id, known_requests)

    def guest(self, guest_id: str) -> Guest | None:
        return self._trace(guest_id, ()).guest

    def latest_evacuations_from(self, host: str) -> Mapping[str, Migration]:
        current = self._read(Read.MIGRATIONS, lambda: self._nova.latest_evacuations_from(host), host)
        replica = self._sim.reads.replica_for(Read.MIGRATIONS)
        return replica.latest_evacuations[host] if replica else current

    def set_excluded(self, service: Service, excluded: bool, last_check: LastCheck) -> None:
        if Weather.REFUSES_BARS in self._sim.weather:
            raise Refused(403, "Policy doesn't allow placement:resource_providers:traits:update")
        self._change(lambda: setattr(self._nova.services[service.host], "excluded", excluded), last_check)

    def mark_down(self, service: Service, reason: str, last_check: LastCheck) -> None:
        self._prepare(last_check, service.host)
        self._sim.referee.marks_down(self._process, service.host)
        self._write(lambda: self._nova.set_service(service.host, down=True, reason=reason))

    def evacuate(
        self, guest_id: str, landing: Landing, last_check: LastCheck, host: str | None = None
    ) -> str:
        def arrive(loaded_on: str = "") -> str:
            self._sim.referee.evacuation_arrives(self._nova.guests[guest_id], loaded_on)
            return self._nova.evacuate(guest_id, landing, host, loaded_on)

        self._prepare(last_check, self._host_of(guest_id))
        self._sim.referee.evacuates(self._process, self._nova.guests[guest_id])
        if Weather.HOLDS_UP_EVACUATIONS not in self._sim.weather:
            return self._write(arrive)
        self._hold_up(arrive, self._host_of(guest_id))
        raise Unavailable("Nova did not answer in time")

    def _hold_up(self, arrive: Callable[[str], str], source: str) -> None:
        sim, machine = self._sim, self._sim.machines[source]
        made_at, restores = sim.timeline.now, sim.etcd.restores

        def go_on() -> None:
            # As docs/safety.md assumes, the call's record is kept, and nobody boots its source meanwhile.
            is_on_record = sim.etcd.restores == restores and not sim.referee.records_were_lost
            if is_on_record and not (machine.powered and machine.powered_at > made_at - BOOT_SECONDS):
                with suppress(Refused):
                    arrive(source)

        sim.timeline.after(sim.dice.uniform(_WRITE_TIMEOUT, _LONGEST_HOLD_UP_SECONDS), go_on)
        self._process.spend(_WRITE_TIMEOUT)
        self._process.risk_a_crash()

    def set_running(self, guest_id: str, running: bool, last_check: LastCheck) -> None:
        if running:
            self._start(guest_id, lambda: self._nova.set_running(guest_id, True), last_check)
        else:
            self._change(lambda: self._nova.set_running(guest_id, False), last_check, self._host_of(guest_id))

    def server_groups(self) -> tuple[ServerGroup, ...]:
        return self._read(Read.GROUPS, lambda: self._nova.groups)

    def image(self, image_id: str) -> Image | None:
        return self._read(Read.IMAGES, lambda: self._sim.images.get(image_id))

    def capacity(self) -> Room:
        current = self._read(Read.PLACEMENT, self._nova.room)
        replica = self._sim.reads.replica_for(Read.PLACEMENT)
        return replica.room if replica else current

    def consumers_on(self, service: Service) -> frozenset[str]:
        return frozenset(self._allocations_on(service.host))

    def contents_of(self, service: Service) -> Contents:
        guests = {guest.id: guest for guest in self.guests_on(service)}
        self._sim.reads.traced_at.update(dict.fromkeys(guests, self._nova.now))
        held = self._allocations_on(service.host)
        return Contents(guests, held, frozenset(self.latest_evacuations_from(service.host)))

    def evacuated_or_resized(self) -> frozenset[str]:
        current = self._read(Read.MIGRATIONS, self._nova.evacuated_or_resized)
        if self._nova.lacks_a_cell:
            raise Unavailable("Nova cannot list every evacuation while one of its cells is down")
        replica = self._sim.reads.replica_for(Read.MIGRATIONS)
        return replica.evacuated_or_resized if replica else current

    def changed_guests(self, guest_ids: Collection[str], since: float) -> Mapping[str, Guest]:
        """It misses the guests of a cell that is out of reach, and every other one while reads are bad."""
        self._read(Read.GUESTS, tuple)
        reads, nova = self._sim.reads, self._nova
        replica, asked = reads.replica_for(Read.GUESTS), sorted(guest_ids)[:: 2 if reads.are_troubled else 1]
        shown = (each for each in asked if nova.is_in_reach(self._host_of(each)))
        guests = ((replica.traces[each] if replica else nova.trace(each, ())).guest for each in shown)
        return {guest.id: guest for guest in guests if guest}

    def open_evacuations_from(self, service: Service) -> tuple[str, ...]:
        host = service.host
        current = self._read(Read.MIGRATIONS, lambda: self._nova.open_evacuations_from(host), host)
        replica = self._sim.reads.replica_for(Read.MIGRATIONS)
        return replica.open_evacuations[host] if replica else current

    def evacuations_that_may_reopen(self, service: Service) -> frozenset[str]:
        return self._read(
            Read.MIGRATIONS, lambda: self._nova.evacuations_that_may_reopen(service.host), service.host
        )

    def live_migrations_to(self, service: Service) -> frozenset[str]:
        return self._read(Read.MIGRATIONS, lambda: self._nova.live_migrations_to(service.host), service.host)

    def had_unanswered_start(self, guest_id: str) -> bool:
        return self._read(
            Read.ACTIONS, lambda: self._nova.had_unanswered_start(guest_id), self._host_of(guest_id)
        )

    def unended_rebuilds(self, guest_id: str) -> frozenset[str]:
        return self._read(
            Read.ACTIONS, lambda: self._nova.unended_rebuilds(guest_id), self._host_of(guest_id)
        )

    def is_running(self, guest_id: str) -> bool:
        return self._read(Read.HYPERVISOR, lambda: self._nova.is_running(guest_id), self._host_of(guest_id))

    def has_written(self, guest_id: str) -> bool | None:
        return self._read(Read.HYPERVISOR, lambda: self._nova.has_written(guest_id), self._host_of(guest_id))

    def set_service(self, service: Service, settings: ServiceSettings, last_check: LastCheck) -> None:
        self._prepare(last_check, service.host)
        self._sim.referee.sets_service(self._process, service.host, settings)
        down, disabled, reason = settings.forced_down, settings.disabled, settings.disabled_reason
        self._write(lambda: self._nova.set_service(service.host, down=down, disabled=disabled, reason=reason))

    def disable(self, service: Service, reason: str, last_check: LastCheck) -> None:
        self._prepare(last_check, service.host)
        self._sim.referee.disables(self._process, service.host)
        self._write(lambda: self._nova.disable(service.host, reason))

    def volume_backends(self, guest_id: str) -> Mapping[str, str]:
        return self._read(Read.ACTIONS, lambda: self._nova.find(guest_id).volumes, self._host_of(guest_id))

    def set_allocation(self, guest_id: str, host: str, resources: Resources, last_check: LastCheck) -> None:
        self._change(lambda: self._nova.set_allocation(guest_id, host, bool(resources)), last_check)

    def reset_state(self, guest_id: str, to_active: bool, last_check: LastCheck) -> None:
        self._prepare(last_check, self._host_of(guest_id))
        self._sim.referee.resets(self._process, self._nova.guests[guest_id])
        self._write(lambda: self._nova.reset_state(guest_id, to_active))

    def hard_reboot(self, guest_id: str, last_check: LastCheck) -> None:
        self._start(guest_id, lambda: self._nova.hard_reboot(guest_id), last_check)

    def confirm_resize(self, guest_id: str, last_check: LastCheck) -> None:
        self._change(lambda: self._nova.confirm_resize(guest_id), last_check, self._host_of(guest_id))

    def delete(self, guest_id: str, last_check: LastCheck) -> None:
        self._change(
            lambda: self._nova.delete(self._nova.guests[guest_id]), last_check, self._host_of(guest_id)
        )

    def _host_of(self, guest_id: str) -> str:
        return self._nova.guests[guest_id].host

    def _allocations_on(self, host: str) -> Mapping[str, Resources]:
        source = self._sim.reads.replica_for(Read.PLACEMENT) or self._nova
        return self._read(Read.PLACEMENT, lambda: source.allocations_on(host))

    def _trace(self, guest_id: str, known_requests: Collection[str]) -> Trace:
        reads, host = self._sim.reads, self._host_of(guest_id)
        current = self._read(Read.ACTIONS, lambda: self._nova.trace(guest_id, known_requests), host)
        reads.traced_at[guest_id] = self._nova.now
        replica = reads.replica_for(Read.ACTIONS)
        return replica.trace(guest_id, current) if replica else current

    def _start(self, guest_id: str, start: Callable[[], None], last_check: LastCheck) -> None:
        self._prepare(last_check, self._host_of(guest_id))
        self._sim.referee.starts(self._process, self._nova.guests[guest_id])
        self._write(start)

    def _change(self, change: Callable[[], None], last_check: LastCheck, host: str = "") -> None:
        self._prepare(last_check, host)
        self._sim.referee.acts(self._process)
        self._write(change)

    def _read(self, kind: Read, read: Callable[[], T], host: str = "") -> T:
        """`host` is one in the cell that must answer."""
        if lag := self._sim.reads.begin(kind):
            self._process.spend(lag)
        if host and not self._nova.is_in_reach(host):
            raise Unavailable(f"Nova cannot reach the cell of {host}")
        if self._nova.hung_cells and kind in (Read.MIGRATIONS, Read.GROUPS):
            raise Unavailable(f"Nova cannot list {kind.value} while one of its cells hangs")
        if Weather.DOWN in self._sim.weather:
            raise Unavailable("Nova refuses connections")
        if not self._sim.api.is_open:
            self._process.spend(_READ_TIMEOUT)
            raise Unavailable("Nova did not answer in time")
        self._take_time()
        return read()

    def _take_time(self) -> None:
        slow = Weather.SLOW in self._sim.weather
        self._process.spend(self._sim.dice.uniform(1, 7) if slow else 0.1)

    def _prepare(self, last_check: LastCheck, host: str) -> None:
        last_check()
        if host and not self._nova.is_in_reach(host):
            raise Unavailable(f"Nova cannot reach the cell of {host}")
        if self._sim.weather & {Weather.DOWN, Weather.THROTTLES}:
            raise NotSent("Nova turned the call away")
        self._process.risk_a_crash()

    def _write(self, write: Callable[[], T]) -> T:
        def unheard() -> None:
            with suppress(Refused):
                write()

        sim = self._sim
        if not sim.api.is_open:
            sim.api.pass_through(unheard)
            self._process.spend(_WRITE_TIMEOUT)
        elif Weather.DELAYS_CALLS in sim.weather:
            sim.timeline.after(sim.dice.uniform(1, LATEST_ARRIVAL_SECONDS), unheard)
        elif Weather.LOSES_REPLIES in sim.weather:
            unheard()
        elif Weather.LOSES_CALLS not in sim.weather:
            self._take_time()
            result = write()
            self._process.risk_a_crash()
            return result
        self._process.risk_a_crash()
        raise Unavailable("Nova's reply was lost")


class SimBroker:
    """`ports.Broker`."""

    def __init__(self, process: "Process") -> None:
        self._process = process
        self._nova = process.sim.nova

    def peek(self, host: str) -> Queue:
        self._process.spend(self._process.sim.reads.begin(Read.BROKER))
        if self._process.sim.asks_the_wrong_broker:
            return Queue((), 0, exists=False)
        casts, consumers = self._visible(host)
        messages = (Message(c.id, c.method, c.guest.id, c.request.id if c.request else c.id) for c in casts)
        return Queue(tuple(messages), consumers)

    def recall(self, host: str, message_ids: Collection[str], last_check: LastCheck) -> frozenset[str]:
        last_check()
        self._process.risk_a_crash()
        self._process.sim.referee.acts(self._process)
        removed = [cast for cast in self._visible(host)[0] if cast.id in message_ids]
        for cast in removed:
            self._nova.computes[host].queue.remove(cast)
            if cast.request:
                cast.request.is_lost = True
        self._process.risk_a_crash()
        return frozenset(cast.id for cast in removed)

    def _visible(self, host: str) -> tuple[list[Cast], int]:
        """A consumer, even a dead one, has been handed every message."""
        self._process.spend(0.1)
        if not self._nova.broker.is_open:
            raise Unavailable("RabbitMQ did not answer in time")
        compute = self._nova.computes[host]
        connected = compute.machine.runs_nova or self._nova.now < compute.disconnects_at
        return ([], 1) if connected else (list(compute.queue), 0)
