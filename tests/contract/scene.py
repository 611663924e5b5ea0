"""The scene of the Cloud contract: five hosts, of which the first has died and is marked down."""

from abc import ABC, abstractmethod

from hacontroller.core.model.facts import Landing, Stage

ENDED = (Stage.FINISHED, Stage.FAILED, Stage.UNSCHEDULED)
# Spare guests, by what had become of each when its host was marked down.
STRANDED = {
    "running": 21,
    "stopped": 3,
    "paused": 1,
    "being deleted": 2,
    "being stopped": 1,
    "being started": 2,
    "rebooted": 1,
    "being rebooted": 1,
}


def go_ahead():
    """A pre-flight check that has no objection."""


class Scene(ABC):
    """A driver does what `ports.Cloud` cannot: it plays the owners and the hardware, and knows the truth."""

    def __init__(self, cloud, hosts):
        self.cloud = cloud
        self.source, *self.others = hosts
        self._stranded = {}

    # What a driver supplies

    @abstractmethod
    def boot(self, host, count):
        """Returns the guests' ids once they run."""

    @abstractmethod
    def pause(self, guest): ...

    @abstractmethod
    def reset_state(self, guest):
        """As `openstack server set --state error` does."""

    @abstractmethod
    def delete(self, guest):
        """Ask for it, and do not wait."""

    @abstractmethod
    def power_off(self, host): ...

    @abstractmethod
    def power_on(self, host): ...

    @abstractmethod
    def prefer(self, host):
        """The scheduler picks it, if Nova thinks it usable."""

    @abstractmethod
    def hold_spawns(self, host, held=True): ...

    @abstractmethod
    def fail_spawns(self, host): ...

    @abstractmethod
    def give_own_storage(self, host): ...

    @abstractmethod
    def fill_every_host(self): ...

    @abstractmethod
    def stall_conductors(self, stalled=True): ...

    @abstractmethod
    def repair(self):
        """Undo a test's harm to all but the source and the guests, which is much faster than a new cloud."""

    @abstractmethod
    def runs_on(self, guest):
        """The truth, as a set of hosts."""

    @abstractmethod
    def lost_its_disk(self, guest): ...

    @abstractmethod
    def let_pass(self, seconds): ...

    # What the tests do with that

    def set_up(self):
        guests = iter(self.boot(self.source, sum(STRANDED.values())))
        spare = self._stranded = {kind: [next(guests) for _ in range(n)] for kind, n in STRANDED.items()}
        for guest in spare["stopped"] + spare["being started"]:
            self.switch(guest, running=False)
        for guest in spare["paused"]:
            self.pause(guest)
        for guest in spare["rebooted"]:
            self.cloud.hard_reboot(guest, go_ahead)
            self.until(guest, lambda trace: trace.guest.task_state is None)
        self.power_off(self.source)
        for guest in spare["being rebooted"]:
            self.cloud.hard_reboot(guest, go_ahead)
        for guest in spare["being deleted"]:
            self.delete(guest)
        for kind, running in (("being stopped", False), ("being started", True)):
            for guest in spare[kind]:
                self.cloud.set_running(guest, running, go_ahead)
        self.mark_down(self.source)

    def stranded(self, kind="running"):
        """A guest of the source that no test has had yet."""
        assert self._stranded[kind], f"no {kind} guest is left; raise its count in STRANDED"
        return self._stranded[kind].pop()

    def service(self, host):
        return next(service for service in self.cloud.service_list().services if service.host == host)

    def listed_on(self, host):
        return {guest.id for guest in self.cloud.guests_on(self.service(host))}

    def mark_down(self, host, reason="fenced"):
        self.cloud.mark_down(self.service(host), reason, go_ahead)

    def trace(self, guest):
        return self.cloud.trace(guest, ())

    def progress(self, guest):
        return self.cloud.latest_evacuations_from(self.source).get(guest)

    def state(self, guest):
        seen = self.trace(guest).guest
        return seen and (seen.host, seen.vm_state, seen.task_state)

    def switch(self, guest, running):
        self.cloud.set_running(guest, running, go_ahead)
        self.until(guest, lambda trace: trace.guest.task_state is None)

    def send(self, guest, to, landing=Landing.AS_IT_WAS, until=ENDED):
        """Evacuate, and return the request once it is at one of those stages."""
        self.prefer(to)
        request_id = self.cloud.evacuate(guest, landing, go_ahead)
        trace = self.until(guest, lambda trace: trace.requests[-1].stage in until)
        assert trace.requests[-1].id == request_id
        return trace.requests[-1]

    def send_and_hold(self, guest, to):
        self.hold_spawns(to)
        request = self.send(guest, to, until=[Stage.REBUILDING])
        self.until(guest, lambda trace: trace.guest.task_state == "rebuild_spawning")
        return request

    def send_to_the_dead(self, guest, to):
        self.power_off(to)
        return self.send(guest, to, until=[Stage.SCHEDULED])

    def until(self, guest, holds):
        """The first trace of which that holds. The limit only keeps a broken test from hanging."""
        for _ in range(200):
            if holds(trace := self.trace(guest)):
                return trace
            self.let_pass(0.2)
        raise AssertionError(f"it never came true; the last trace was {trace}")
