"""One run of the production controller, which can crash or freeze at any step."""

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from hacontroller.core.calls.call import Call, Outcome
from hacontroller.core.model.facts import Roster
from hacontroller.core.world import Bug
from hacontroller.daemon.controller import Controller
from hacontroller.daemon.narration import Narrator
from hacontroller.errors import Unavailable
from hacontroller.ports import Ports
from hacontroller.sim.api import SimBroker, SimCloud
from hacontroller.sim.ceph import SimCephClient
from hacontroller.sim.etcd import SimStore
from hacontroller.sim.fencer import SimFencer
from hacontroller.sim.reads import Postponed
from hacontroller.sim.timeline import EPOCH, Gate

if TYPE_CHECKING:
    from hacontroller.sim.simulation import Simulation


class Crashed(BaseException):
    """Like SIGKILL, it passes every handler."""


class Process:
    """It is also the controller's clock, workers and heartbeats."""

    def __init__(self, sim: "Simulation", name: str, clock_error: float) -> None:
        self.sim, self.name = sim, name
        self.alive = True
        self.steps = 0  # the moments before and after each journal write and outside call
        self.crash_at_step: int | None = None
        self.on_crash: Callable[[], object] = lambda: None
        self.freeze_in_next: dict[str, float] = {}  # "commit" or "confirm" -> seconds
        self.commits_unanswered = 0
        self.start_delay = 0.0  # of each slow call, as under a starved thread pool
        self.services_read_at = self.services_failed_at = -math.inf
        self.device_calls: list[tuple[str, float, float]] = []  # host, asked at, answered at
        self.store = _ProcessStore(self)
        self._clock_error = clock_error
        self._spent = 0.0
        self._awake = Gate()
        narrator = _Narrator(sim, name)
        ports = Ports(
            self,
            self.store,
            self,
            SimCloud(self),
            SimFencer(self),
            self,
            SimBroker(self) if sim.can_recall or sim.asks_the_wrong_broker else None,
            SimCephClient(self) if sim.policy.storage_fencing else None,
        )
        self.controller = Controller(name, sim.policy, ports, narrator)
        self._later(0, self._tick)

    @property
    def is_awake(self) -> bool:
        return self.alive and self._awake.is_open

    def crash(self) -> None:
        if self.alive:
            self.alive = False
            self.sim.say(f"{self.name} is killed")
            self.on_crash()

    def freeze(self, seconds: float) -> None:
        if self.is_awake:
            self.sim.say(f"{self.name} freezes for {seconds:.0f} s")
            self._awake.set_open(False)
            self.sim.timeline.after(seconds, lambda: self._awake.set_open(True))

    def freeze_if_due(self, place: str) -> None:
        if seconds := self.freeze_in_next.pop(place, None):
            self.freeze(seconds)
            self.sim.timeline.run(seconds)
            if not self.alive:
                raise Crashed

    def risk_a_crash(self) -> None:
        self.steps += 1
        if self.steps == self.crash_at_step:
            raise Crashed

    def spend(self, seconds: float) -> None:
        """A slow call takes effect at once, and its answer comes this much later."""
        self._spent += seconds

    def monotonic(self) -> float:
        return self.sim.timeline.now + self._spent

    def wall(self) -> float:
        return EPOCH + self.monotonic() + self._clock_error

    def read(self) -> Roster:
        return self.store.roster()

    def start(self, call: Call[Any], job: Callable[[], Outcome], deliver: Callable[[Outcome], None]) -> None:
        def work(may_postpone: bool = True) -> None:
            self.sim.reads.may_postpone = may_postpone
            try:
                outcome = job()
            except Postponed as postponed:
                self._later(postponed.seconds, lambda: work(may_postpone=False))
                return
            finally:
                self.sim.reads.may_postpone = False
            spent, self._spent = self._spent, 0.0
            self._later(spent, lambda: deliver(outcome))

        self._later(0.01 + self.start_delay, work)

    def drop_waiting(self) -> None:
        """Here each call has a thread at once, however starved, which is the worse case for safety."""

    def _tick(self) -> None:
        try:
            hurry = self.controller.tick()
        except Exception as error:
            if not self.sim.referee.expects_bugs:
                raise
            self.sim.referee.dies_of_a_bug(self, error)
            raise Crashed from error
        self._later(self.sim.tick_seconds / (4 if hurry else 1), self._tick)

    def _later(self, seconds: float, action: Callable[[], None]) -> None:
        def unless_dead() -> None:
            try:
                if self.alive:
                    action()
            except Crashed:
                self.crash()

        self.sim.timeline.after(seconds, lambda: self._awake.pass_through(unless_dead))


class _Narrator(Narrator):
    """The controller survives its own bugs, so a run must not pass over one that nobody planted."""

    def __init__(self, sim: "Simulation", name: str) -> None:
        super().__init__(lambda _, line: sim.say(line, speaker=name))
        self._sim = sim

    def tell_bug(self, bug: Bug) -> None:
        super().tell_bug(bug)
        planted = self._sim.referee.expects_bugs and isinstance(bug.error, self._sim.referee.planted_bugs)
        self._sim.referee.require(planted, 4, f"a decision about {bug.key} raised {bug.error!r}")


class _ProcessStore(SimStore):
    def __init__(self, process: Process) -> None:
        super().__init__(process.sim.etcd)
        self._process = process

    def commit(self, writes: Mapping[str, bytes | None], expect: Mapping[str, int], term: int | None) -> int:
        process = self._process
        process.freeze_if_due("commit")
        process.risk_a_crash()
        process.sim.referee.is_writing = process
        try:
            revision = super().commit(writes, expect, term)
        finally:
            process.sim.referee.is_writing = None
        process.risk_a_crash()
        if process.commits_unanswered:
            process.commits_unanswered -= 1
            raise Unavailable("etcd's reply was lost")
        return revision

    def confirm(self, expect: Mapping[str, int], term: int) -> None:
        super().confirm(expect, term)
        self._process.freeze_if_due("confirm")
