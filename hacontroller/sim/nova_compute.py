"""A simulated nova-compute: its queue, its reports, and a rebuild step by step."""

from collections.abc import Callable
from typing import Protocol

from hacontroller.core.facts import Landing, Stage
from hacontroller.sim.machines import Machine, Trouble
from hacontroller.sim.nova_state import GuestRow, RequestRow
from hacontroller.sim.timeline import Gate

_STEP_SECONDS = 0.2


class Onlooker(Protocol):
    def guest_starts(self, guest: GuestRow, machine: Machine) -> None: ...

    def disk_is_lost(self, guest: GuestRow) -> None: ...


class SimCompute:
    def __init__(self, machine: Machine, broker: Gate, onlooker: Onlooker) -> None:
        self.machine = machine
        self.queue: list[RequestRow] = []  # with no expiry, and read again when the host boots
        self._rebuilding: list[RequestRow] = []
        self._broker, self._onlooker = broker, onlooker
        machine.on_change.append(self._machine_changed)

    def receive(self, request: RequestRow) -> None:
        self.queue.append(request)
        self._then(self._read_queue)

    def set_running(self, guest: GuestRow, running: bool) -> None:
        def switch() -> None:
            if guest.task_state in ("powering-on", "powering-off") and guest.host == self.machine.name:
                self._start(guest) if running else self.machine.running.discard(guest.id)
                guest.vm_state, guest.task_state = "active" if running else "stopped", None

        self._then(switch)

    def _machine_changed(self, machine: Machine) -> None:
        if not machine.powered:
            for request in self._rebuilding:
                request.is_lost = True
            self._rebuilding.clear()
        elif machine.runs_nova and self.queue:
            self._then(self._read_queue)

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
        while self.queue:
            self._begin(self.queue.pop(0))

    def _begin(self, request: RequestRow) -> None:
        guest = request.guest
        request.stage = Stage.REBUILDING
        self._rebuilding.append(request)
        blind = Trouble.OWN_STORAGE in self.machine.troubles and not guest.boots_from_volume
        if guest.is_deleted:
            self._end(request, Stage.FINISHED)
        elif guest.task_state != "rebuilding":  # a stale request breaks the guest that was rescued
            self._fail(request, _conflict(guest, expected="rebuilding"))
            guest.task_state = "rebuilding"
        elif blind and request.landing is Landing.DISK_CHECKED:
            self._fail(request, "InvalidSharedStorage: Invalid state of instance files on shared storage")
        else:
            if blind:
                self._onlooker.disk_is_lost(guest)
            guest.task_state = "rebuild_spawning"
            self.machine.later(
                self.machine.spawn_seconds, lambda: self._spawn(request), self.machine.computing
            )

    def _spawn(self, request: RequestRow) -> None:
        if Trouble.FAILS_SPAWN in self.machine.troubles:
            self._then(lambda: self._fail(request, "RuntimeError"))
            return
        self._start(request.guest)
        if Trouble.LOSES_TOUCH in self.machine.troubles:
            self._then(lambda: self._fail(request, "MessagingTimeout"))
        else:
            self._then(lambda: self._save_state(request))

    def _save_state(self, request: RequestRow) -> None:
        """The state changes before the host does, and a stopped guest passes through active."""
        guest = request.guest
        if guest.task_state != "rebuild_spawning" and not guest.is_deleted:  # and it goes on running here
            self._fail(request, _conflict(guest, expected="rebuild_spawning"))
            return
        guest.vm_state, guest.task_state = "active", None
        if request.state_when_sent == "stopped":
            guest.task_state = "powering-off"
            self._then(lambda: self._stop_again(request))
        else:
            self._then(lambda: self._save_host(request))

    def _stop_again(self, request: RequestRow) -> None:
        self.machine.running.discard(request.guest.id)
        request.guest.vm_state, request.guest.task_state = "stopped", None
        self._then(lambda: self._save_host(request))

    def _save_host(self, request: RequestRow) -> None:
        request.guest.host = self.machine.name
        self._end(request, Stage.FINISHED)

    def _start(self, guest: GuestRow) -> None:
        self._onlooker.guest_starts(guest, self.machine)
        self.machine.running.add(guest.id)

    def _fail(self, request: RequestRow, error: str) -> None:
        request.guest.allocated_on.discard(self.machine.name)
        request.guest.vm_state, request.guest.task_state = "error", None
        request.error = error
        self._end(request, Stage.FAILED)

    def _end(self, request: RequestRow, stage: Stage) -> None:
        request.stage = stage
        self._rebuilding.remove(request)


def _conflict(guest: GuestRow, expected: str) -> str:
    wanted, found = {"task_state": [expected]}, {"task_state": guest.task_state}
    return f"Conflict updating instance {guest.id}. Expected: {wanted}. Actual: {found}"
