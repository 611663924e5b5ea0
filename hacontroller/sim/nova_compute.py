"""A simulated nova-compute: its queue, its reports, and a rebuild step by step."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from hacontroller.core.model.facts import Landing, Stage
from hacontroller.sim.machines import Machine, Trouble
from hacontroller.sim.nova_state import Cast, GuestRow, RequestRow
from hacontroller.sim.timeline import EPOCH

if TYPE_CHECKING:
    from hacontroller.sim.nova import SimNova

_STEP_SECONDS = 0.2
_LIFECYCLE_SECONDS = 15
_TASKS_OF_A_CAST = ("powering-on", "powering-off", "rebooting_hard")


class Onlooker(Protocol):
    def guest_starts(self, guest: GuestRow, machine: Machine) -> None: ...

    def disk_is_lost(self, guest: GuestRow) -> None: ...

    def host_is_overfilled(self, host: str, request: RequestRow) -> None: ...

    def host_is_picked(self, host: str, request: RequestRow, choices: list[str]) -> None: ...


class SimCompute:
    def __init__(self, machine: Machine, nova: "SimNova", onlooker: Onlooker) -> None:
        self.machine = machine
        self.queue: list[Cast] = []  # with no expiry, and read again when the host boots
        self.disconnects_at = 0.0  # until then, the broker still counts a dead host as a consumer
        self._rebuilding: list[RequestRow] = []
        self._nova, self._broker, self._onlooker = nova, nova.broker, onlooker
        self._was_running, self._started_in_boot = True, machine.boots
        machine.on_change.append(self._machine_changed)

    def receive(self, cast: Cast) -> None:
        self.queue.append(cast)
        self._then(self._read_queue)

    def start_up(self) -> None:
        """It closes the newest record of each guest that was evacuated from here, and destroys its copy."""
        name = self.machine.name
        newest = {row.guest: row for row in self._nova.migrations if row.source == name and row.is_open}
        for guest, row in newest.items():
            row.status = "completed"
            self.machine.destroy(guest.id)
            self.machine.crashes.pop(guest.id, None)
            self._nova.free(guest, name)
        if self._started_in_boot != self.machine.boots and self.machine.resumes_guests:
            for guest in self._nova.guests.values():
                if guest.host == name and guest not in newest and _resumes(guest):
                    self._start(guest)
        self._started_in_boot = self.machine.boots
        self._forget_migrations()
        if self.machine.power_sync_seconds is not None:
            self.machine.later(self.machine.power_sync_seconds, lambda: self._then(self.sync_power))

    def _forget_migrations(self) -> None:
        """It clears the task of a live migration, whose destination keeps the guest's allocation."""
        for guest in self._nova.guests.values():
            destination = guest.migration.destination if guest.migration else None
            if guest.host == self.machine.name and guest.task_state == "migrating" and destination:
                guest.task_state, guest.allocated_on = None, {destination}

    def sync_power(self) -> None:
        for guest in self._nova.guests.values():
            self._sync_power_of(guest)

    def process_ends(self, guest: GuestRow) -> None:
        """Nova hears of it from libvirt, and cannot tell a crash from a power-off inside the guest."""
        self.machine.destroy(guest.id)
        self.machine.later(_LIFECYCLE_SECONDS, lambda: self._then(lambda: self._sync_power_of(guest)))

    def _sync_power_of(self, guest: GuestRow) -> None:
        """An active guest that does not run is stopped, with no user. Of others only the power is noted."""
        is_idle = not guest.task_state and not any(r.may_start_the_guest for r in guest.requests)
        is_off = guest.id not in self.machine.running | self.machine.frozen
        if not (guest.host == self.machine.name and is_idle and is_off):
            return
        if _resumes(guest):
            guest.vm_state, guest.stopped_by_a_user = "stopped", False
            guest.stopped_by_nova_at = self._nova.now
        elif not (guest.vm_state in ("error", "resized") and guest.was_powered):
            return
        guest.was_powered, guest.found_off_at = False, self._nova.now
        guest.updated_at = (EPOCH + self._nova.now) // 1

    def purge_queue(self) -> list[Cast]:
        """As an operator does, who also clears the tasks that this strands. Harmless deletes stay."""
        purged, self.queue = self.queue, []
        for cast in purged:
            if cast.request:
                cast.request.is_lost = True
            elif cast.method == "terminate_instance":
                self.queue.append(cast)
            elif cast.guest.host == self.machine.name and cast.guest.task_state in _TASKS_OF_A_CAST:
                cast.guest.task_state = None
        return purged

    def _machine_changed(self, machine: Machine) -> None:
        if not machine.powered:
            for request in self._rebuilding:
                request.is_lost = True
            self._rebuilding.clear()
        if self._was_running and not machine.runs_nova:
            self.disconnects_at = self._nova.now + self._nova.connections_linger
        if machine.runs_nova and self._started_in_boot != machine.boots:
            self.start_up()
        if machine.runs_nova and self.queue:
            self._then(self._read_queue)
        self._was_running = machine.runs_nova

    def _then(self, action: Callable[[], object]) -> None:
        """Each step writes to the database, through the broker and a conductor."""
        boots = self.machine.boots

        def on_this_boot() -> None:
            if self.machine.powered and boots == self.machine.boots:
                self.machine.talking.pass_through(action)

        self.machine.later(
            _STEP_SECONDS, lambda: self._broker.pass_through(on_this_boot), self.machine.talking
        )

    def _read_queue(self) -> None:
        while self.queue and self._started_in_boot == self.machine.boots:
            cast = self.queue.pop(0)
            cast.guest.answered.add(cast.id)
            if cast.request:
                self._begin(cast.request)
            elif cast.method == "confirm_resize":
                _confirm_resize(cast.guest)
            elif not cast.guest.is_deleted:
                self._obey(cast.method, cast.guest)

    def _obey(self, method: str, guest: GuestRow) -> None:
        """A start comes before any check, even if the guest has since been moved."""
        running = method in ("start_instance", "reboot_instance")
        if running:
            self._start(guest)
        else:
            self.machine.destroy(guest.id)
        if method == "start_instance" and guest.id not in self.machine.running:
            running = False  # the start has failed, and Nova leaves the guest stopped
        if guest.host == self.machine.name and not (guest.task_state or "").startswith("rebuild"):
            guest.vm_state, guest.task_state = "active" if running else "stopped", None
            guest.was_powered, guest.updated_at = running, (EPOCH + self._nova.now) // 1
            if method == "terminate_instance":
                self._nova.delete(guest)

    def _begin(self, request: RequestRow) -> None:
        guest = request.guest
        request.stage = Stage.REBUILDING
        self._rebuilding.append(request)
        blind = Trouble.OWN_STORAGE in self.machine.troubles and not guest.boots_from_volume
        if guest.is_deleted:
            self._end(request, Stage.FINISHED)
        elif guest.task_state != "rebuilding":  # a stale request breaks the guest that was rescued
            self._fail(request, _conflict(guest, expected="rebuilding"), before_start=True)
            guest.task_state = "rebuilding"
        elif blind and request.landing is Landing.DISK_CHECKED:
            error = "InvalidSharedStorage: Invalid state of instance files on shared storage"
            self._fail(request, error, before_start=True)
        else:
            if blind:
                self._onlooker.disk_is_lost(guest)
            guest.task_state = "rebuild_spawning"
            request.close_migration("pre-migrating")
            self.machine.later(
                self.machine.spawn_seconds, lambda: self._spawn(request), self.machine.computing
            )

    def _spawn(self, request: RequestRow) -> None:
        is_broken = Trouble.FAILS_SPAWN in self.machine.troubles or request.guest.fails_spawn
        if is_broken or not self._reaches_the_disks_of(request.guest):
            if request.guest.lacks_a_disk:  # having made one, Nova deletes them all
                self._onlooker.disk_is_lost(request.guest)
            self._then(lambda: self._fail(request, self.machine.spawn_error, before_start=True))
            return
        self._start(request.guest)
        if Trouble.LOSES_TOUCH in self.machine.troubles:
            self._then(lambda: self._fail(request, "MessagingTimeout"))
        elif Trouble.FAILS_LATE in self.machine.troubles:
            self._then(lambda: self._fail(request, "InstanceInfoCacheNotFound"))
        else:
            self._then(lambda: self._save_state(request))

    def _save_state(self, request: RequestRow) -> None:
        """The state changes before the host does, and a stopped guest passes through active."""
        guest = request.guest
        if guest.task_state != "rebuild_spawning" and not guest.is_deleted:  # and it goes on running here
            self._fail(request, _conflict(guest, expected="rebuild_spawning"))
            return
        guest.vm_state, guest.task_state = "active", None
        guest.launched_at = guest.updated_at = (EPOCH + self._nova.now) // 1
        if request.state_when_sent == "stopped":
            guest.task_state = "powering-off"
            self._then(lambda: self._stop_again(request))
        else:
            self._then(lambda: self._save_host(request))

    def _stop_again(self, request: RequestRow) -> None:
        self.machine.destroy(request.guest.id)
        request.guest.vm_state, request.guest.task_state = "stopped", None
        self._then(lambda: self._save_host(request))

    def _save_host(self, request: RequestRow) -> None:
        request.guest.host, request.has_moved_the_guest = self.machine.name, True
        request.guest.was_powered = request.guest.id in self.machine.running
        request.close_migration("done")
        if seconds := self.machine.wrap_up_seconds:
            self.machine.later(seconds, lambda: self._end(request, Stage.FINISHED), self.machine.talking)
        else:
            self._end(request, Stage.FINISHED)

    def _reaches_the_disks_of(self, guest: GuestRow) -> bool:
        return not guest.is_on_ceph or (self.machine.has_storage and not self.machine.is_blocklisted)

    def _start(self, guest: GuestRow) -> None:
        self.machine.crashes.pop(guest.id, None)
        if self.machine.is_blocklisted and guest.is_on_ceph:  # QEMU cannot open its disks, and ends
            self.machine.destroy(guest.id)
            return
        self._onlooker.guest_starts(guest, self.machine)
        self.machine.running.add(guest.id)
        guest.cannot_write = guest.has_a_stale_lock

    def _fail(self, request: RequestRow, error: str, before_start: bool = False) -> None:
        self._nova.free(request.guest, self.machine.name)
        request.close_migration("failed")
        request.guest.vm_state, request.guest.task_state = "error", None
        request.error, request.failed_before_start = error, before_start
        self._end(request, Stage.FAILED)

    def _end(self, request: RequestRow, stage: Stage) -> None:
        request.stage = stage
        self._rebuilding.remove(request)


def _confirm_resize(guest: GuestRow) -> None:
    if guest.task_state in (None, "deleting"):
        guest.vm_state = "active" if guest.was_powered else "stopped"


def _resumes(guest: GuestRow) -> bool:
    return guest.vm_state == "active" and not guest.is_deleted and guest.migration is None


def _conflict(guest: GuestRow, expected: str) -> str:
    wanted, found = {"task_state": [expected]}, {"task_state": guest.task_state}
    return f"Conflict updating instance {guest.id}. Expected: {wanted}. Actual: {found}"
