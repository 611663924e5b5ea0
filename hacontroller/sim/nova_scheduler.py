"""The simulated conductor and scheduler."""

from enum import Enum
from functools import partial
from typing import TYPE_CHECKING

from hacontroller.core.model.facts import Landing, Stage
from hacontroller.sim.nova_compute import Onlooker
from hacontroller.sim.nova_state import RequestRow
from hacontroller.sim.timeline import Timeline

if TYPE_CHECKING:
    from hacontroller.sim.nova import SimNova

CONDUCTOR_SECONDS = 0.3
_NO_HOST = "NoValidHost: No valid host was found."


class Mishap(Enum):
    LOSES_REQUESTS = "requests never reach a conductor"
    LOSES_CASTS = "requests never reach their destination"
    FINDS_NO_HOST = "a filter of the scheduler refuses every host"
    SCHEDULER_TIMES_OUT = "the scheduler times out"
    CAST_REPORTS_AN_ERROR = "a request reaches its destination, but the conductor reports an error"


class SimScheduler:
    def __init__(self, timeline: Timeline, nova: "SimNova", onlooker: Onlooker) -> None:
        self._timeline, self._nova, self._onlooker = timeline, nova, onlooker

    def take(self, request: RequestRow) -> None:
        """It takes the guest's oldest accepted record, and checks capacity by what was used when it began."""
        accepted = (row for row in self._nova.migrations if row.status == "accepted")
        request.migration = next((row for row in accepted if row.guest is request.guest), None)
        request.stage = Stage.SCHEDULING
        self._timeline.after(CONDUCTOR_SECONDS, partial(self._schedule, request, self._nova.free_places()))

    def _schedule(self, request: RequestRow, free_before: dict[str, int]) -> None:
        nova, guest = self._nova, request.guest
        host = self._pick(request, free_before)
        if Mishap.SCHEDULER_TIMES_OUT in nova.mishaps:  # the task stays, and the claim may still come
            request.stage, request.error = Stage.UNSCHEDULED, "MessagingTimeout"
            guest.allocated_on.update([host] if host else [])
        elif host is None:
            request.stage, request.error = Stage.UNSCHEDULED, _NO_HOST
            request.close_migration("error")
            guest.vm_state, guest.task_state = "error", None
        else:
            if host not in guest.allocated_on and nova.free_places()[host] < 1:
                self._onlooker.host_is_overfilled(host, request)
            guest.allocated_on.update([] if guest.is_deleted else [host])
            request.stage, request.machine = Stage.SCHEDULED, nova.computes[host].machine
            if Mishap.CAST_REPORTS_AN_ERROR in nova.mishaps:
                request.stage, request.error = Stage.UNSCHEDULED, "MessageDeliveryFailure"
            request.is_lost = Mishap.LOSES_CASTS in nova.mishaps
            if not request.is_lost:
                nova.cast(host, "rebuild_instance", guest, request)

    def _pick(self, request: RequestRow, free_before: dict[str, int]) -> str | None:
        """The emptiest. A host that died under a minute ago still counts as up."""
        nova, guest = self._nova, request.guest
        if request.named_host and request.landing is Landing.DISK_CHECKED:  # which bypasses the scheduler
            return (
                request.named_host
                if len(guest.allocated_on) == 1 and free_before[request.named_host] > 0
                else None
            )
        apart = [
            group.members for group in nova.groups if guest.id in group.members and "soft" not in group.policy
        ]
        taken = {guest.host, *(nova.guests[member].host for members in apart for member in members)}
        free, home = nova.free_places(), nova.computes[guest.host].machine
        fit = [
            name
            for name, service in nova.services.items()
            if name not in taken
            and nova.is_up(name)
            and (nova.computes[name].machine.cell, nova.computes[name].machine.zone) == (home.cell, home.zone)
            and not (service.disabled or service.excluded)
            and free_before[name] > 0
            and request.named_host in (None, name)
        ]
        if not fit or Mishap.FINDS_NO_HOST in nova.mishaps:
            return None
        host = max(fit, key=free.__getitem__)
        self._onlooker.host_is_picked(host, request, fit)
        return host
