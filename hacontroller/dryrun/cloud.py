"""The Cloud port of a dry run. It logs each change, and then reads as if the change had worked."""

import threading
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

from hacontroller.core.calls.ports import Cloud, LastCheck
from hacontroller.core.model.facts import (
    Aggregate,
    Contents,
    Guest,
    Image,
    Landing,
    Migration,
    Request,
    Resources,
    Room,
    ServerGroup,
    Service,
    ServiceList,
    ServiceSettings,
    Stage,
    Trace,
)
from hacontroller.core.model.names import short_name
from hacontroller.errors import NotSent
from hacontroller.foresight.packing import Packing

Say = Callable[[str, str], None]  # a subject, and what would be done to it


@dataclass(frozen=True)
class _Pretence:
    source: str
    trace: Trace


class DryCloud:
    def __init__(self, real: Cloud, say: Say) -> None:
        self._real, self._say = real, say
        self._settings: dict[str, ServiceSettings] = {}
        self._guests: dict[str, _Pretence] = {}
        self._excluded: set[str] = set()
        self._placing = threading.Lock()

    def forget_guests_of(self, short_names: Collection[str]) -> None:
        for guest_id, pretence in self._guests.copy().items():
            if short_name(pretence.source) in short_names:
                self._guests.pop(guest_id, None)

    def service_list(self) -> ServiceList:
        service_list = self._real.service_list()
        return replace(service_list, services=tuple(map(self._as_set, service_list.services)))

    def aggregates(self) -> tuple[Aggregate, ...]:
        return self._real.aggregates()

    def guests_on(self, service: Service) -> tuple[Guest, ...]:
        pretended = self._guests.copy()
        untouched = [guest for guest in self._real.guests_on(service) if guest.id not in pretended]
        guests = (pretence.trace.guest for pretence in pretended.values())
        return (*untouched, *(guest for guest in guests if guest and guest.host == service.host))

    def trace(self, guest_id: str, known_requests: Collection[str]) -> Trace:
        pretence = self._guests.get(guest_id)
        return pretence.trace if pretence else self._real.trace(guest_id, known_requests)

    def guest(self, guest_id: str) -> Guest | None:
        return self.trace(guest_id, ()).guest

    def latest_evacuations_from(self, host: str) -> Mapping[str, Migration]:
        """Nova has no record of what is pretended, so each guest is traced."""
        return {}

    def evacuated_or_resized(self) -> frozenset[str]:
        return self._real.evacuated_or_resized()

    def changed_guests(self, guest_ids: Collection[str], since: float) -> Mapping[str, Guest]:
        return {}

    def contents_of(self, service: Service) -> Contents:
        real = self._real.contents_of(service)
        return replace(real, evacuated=real.evacuated.union(self._guests.copy()))

    def server_groups(self) -> tuple[ServerGroup, ...]:
        return self._real.server_groups()

    def image(self, image_id: str) -> Image | None:
        return self._real.image(image_id)

    def capacity(self) -> Room:
        room = self._real.capacity()
        return Room(self._less_what_moved(room.free), room.excluded | self._excluded.copy())

    def consumers_on(self, service: Service) -> frozenset[str]:
        return self._real.consumers_on(service)

    def open_evacuations_from(self, service: Service) -> tuple[str, ...]:
        return self._real.open_evacuations_from(service)

    def evacuations_that_may_reopen(self, service: Service) -> frozenset[str]:
        return self._real.evacuations_that_may_reopen(service)

    def live_migrations_to(self, service: Service) -> frozenset[str]:
        return self._real.live_migrations_to(service)

    def volume_backends(self, guest_id: str) -> Mapping[str, str]:
        return self._real.volume_backends(guest_id)

    def had_unanswered_start(self, guest_id: str) -> bool:
        return guest_id not in self._guests and self._real.had_unanswered_start(guest_id)

    def unended_rebuilds(self, guest_id: str) -> frozenset[str]:
        return self._real.unended_rebuilds(guest_id)

    def is_running(self, guest_id: str) -> bool:
        if pretence := self._guests.get(guest_id):
            return pretence.trace.guest is not None and pretence.trace.guest.vm_state == "active"
        return self._real.is_running(guest_id)

    def has_written(self, guest_id: str) -> bool | None:
        return None if guest_id in self._guests else self._real.has_written(guest_id)

    def mark_down(self, service: Service, reason: str, last_check: LastCheck) -> None:
        last_check()
        self._say(service.host, "force its service down, and disable it")
        self._settings[service.host] = ServiceSettings(True, True, reason)

    def set_service(self, service: Service, settings: ServiceSettings, last_check: LastCheck) -> None:
        last_check()
        self._say(service.host, f"{'disable' if settings.disabled else 'enable'} its service")
        self._settings[service.host] = settings

    def disable(self, service: Service, reason: str, last_check: LastCheck) -> None:
        forced_down = self._as_set(service).forced_down
        self.set_service(service, ServiceSettings(forced_down, True, reason), last_check)

    def set_excluded(self, service: Service, excluded: bool, last_check: LastCheck) -> None:
        last_check()
        self._say(
            service.host, "exclude it from scheduling" if excluded else "end its exclusion from scheduling"
        )
        (self._excluded.add if excluded else self._excluded.discard)(service.host)

    def evacuate(
        self, guest_id: str, landing: Landing, last_check: LastCheck, host: str | None = None
    ) -> str:
        last_check()
        trace, capacity = self.trace(guest_id, ()), self._real.capacity().free
        services = self.service_list().services
        usable = [s.host for s in services if s.up and not s.disabled and s.host not in self._excluded]
        with self._placing:
            destination = host or Packing(self._less_what_moved(capacity), usable).place(trace.needs)
            if trace.guest is None or destination is None:
                raise NotSent("the dry run sees no host to pretend that it went to")
            self._say(trace.guest.name or guest_id, f"evacuate it; pretending that it lands on {destination}")
            request = Request(f"dry-run-{guest_id}-{destination}", Stage.FINISHED, destination)
            self._pretend(trace.guest, _landed(trace, trace.guest, request, destination))
        return request.id

    def set_running(self, guest_id: str, running: bool, last_check: LastCheck) -> None:
        act, vm_state = ("start it", "active") if running else ("stop it", "stopped")
        self._change(guest_id, act, vm_state, last_check)

    def reset_state(self, guest_id: str, to_active: bool, last_check: LastCheck) -> None:
        self._change(guest_id, "reset its state", "active" if to_active else "error", last_check)

    def hard_reboot(self, guest_id: str, last_check: LastCheck) -> None:
        self._change(guest_id, "hard-reboot it", "active", last_check)

    def confirm_resize(self, guest_id: str, last_check: LastCheck) -> None:
        self._change(guest_id, "confirm its resize", "active", last_check)

    def delete(self, guest_id: str, last_check: LastCheck) -> None:
        self._change(guest_id, "repeat its owner's delete", None, last_check)

    def set_allocation(self, guest_id: str, host: str, resources: Resources, last_check: LastCheck) -> None:
        last_check()
        self._say(guest_id, f"{'restore' if resources else 'free'} its allocation on {host}")

    def _change(self, guest_id: str, act: str, vm_state: str | None, last_check: LastCheck) -> None:
        last_check()
        trace = self.trace(guest_id, ())
        if guest := trace.guest:
            self._say(guest.name or guest_id, act)
            changed = replace(guest, vm_state=vm_state, task_state=None) if vm_state else None
            self._pretend(guest, replace(trace, guest=changed))

    def _pretend(self, guest: Guest, trace: Trace) -> None:
        earlier = self._guests.get(guest.id)
        self._guests[guest.id] = _Pretence(earlier.source if earlier else guest.host, trace)

    def _as_set(self, service: Service) -> Service:
        settings = self._settings.get(service.host)
        if settings is None:
            return service
        return replace(service, up=service.up and not settings.forced_down, **vars(settings))

    def _less_what_moved(self, capacity: Mapping[str, Resources]) -> Mapping[str, Resources]:
        free = {host: Counter(resources) for host, resources in capacity.items()}
        for pretence in self._guests.copy().values():
            guest, needs = pretence.trace.guest, pretence.trace.needs
            if guest and guest.host != pretence.source and (left := free.get(guest.host)):
                left.subtract({name: amount for name, amount in needs.items() if name in left})
        return free


def _landed(trace: Trace, guest: Guest, request: Request, host: str) -> Trace:
    vm_state = "stopped" if guest.vm_state == "stopped" else "active"
    moved = replace(guest, host=host, vm_state=vm_state, task_state=None)
    return replace(trace, requests=(request,), allocated_on=frozenset({host}), guest=moved, migration=None)
