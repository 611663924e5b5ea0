"""`hacontroller run`: the controller on real services, until it is told to stop."""

import logging
import signal
import threading
from collections.abc import Callable
from contextlib import closing, suppress

from hacontroller.adapters.broker import RabbitBroker
from hacontroller.adapters.clock import SystemClock
from hacontroller.adapters.etcd_client import EtcdClient
from hacontroller.adapters.etcd_store import EtcdStore
from hacontroller.adapters.fencer import AgentFencer
from hacontroller.adapters.heartbeats import EtcdHeartbeats
from hacontroller.adapters.nova import NovaCloud
from hacontroller.daemon.controller import Controller
from hacontroller.daemon.narration import Narrator
from hacontroller.daemon.workers import ThreadWorkers
from hacontroller.errors import Unavailable, UserError
from hacontroller.ports import Cloud, Fencer, Ports
from hacontroller.settings import ControllerSettings

log = logging.getLogger("hacontroller")

TICK_SECONDS = 0.25
_SHORTEST_TICK_SECONDS = 0.02  # lets answers gather, so that a burst of them costs one tick
_START_UP_RETRY_SECONDS = 2


def serve(settings: ControllerSettings) -> None:
    """Blocks until SIGTERM or SIGINT, so call it on the main thread. A second signal kills."""
    fencer = AgentFencer.from_file(settings.devices_file, settings.fence_timeout)
    cloud = NovaCloud(settings.cloud)
    with closing(fencer):
        if settings.policy.kdump_wait_seconds > 0:
            fencer.listen_for_dumps(*settings.kdump_listen)
        _run_until_signalled(Service(settings, cloud, fencer), cloud.verify)


def _run_until_signalled(service: "Service", verify_cloud: Callable[[], None]) -> None:
    def stop(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        # Event.set takes a lock that the interrupted thread may hold.
        threading.Thread(target=service.stop).start()

    earlier = {number: signal.signal(number, stop) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        service.run(verify_cloud)
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


class Service:
    def __init__(self, settings: ControllerSettings, cloud: Cloud, fencer: Fencer) -> None:
        self._stopping, self._wake = threading.Event(), threading.Event()
        self._narrator = Narrator(lambda level, line: log.log(level, "%s", line))
        self._broker = RabbitBroker(settings.transport_urls) if settings.transport_urls else None
        self._wrong_broker: UserError | None = None
        self._etcd = EtcdClient(settings.etcd)
        self._workers = ThreadWorkers(settings.policy.max_in_flight, self._wake)
        store, heartbeats = EtcdStore(self._etcd), EtcdHeartbeats(self._etcd)
        self._ports = Ports(SystemClock(), store, heartbeats, cloud, fencer, self._workers, self._broker)
        self._controller = Controller(settings.name, settings.policy, self._ports, self._narrator)

    def run(self, verify_cloud: Callable[[], None]) -> None:
        threading.Thread(target=self._verify_broker, daemon=True).start()
        try:
            self._wait_for({"etcd": self._verify_etcd, "openstack": verify_cloud})
            while not self._stopping.is_set():
                self._wake.clear()
                if not self._controller.tick():
                    self._wake.wait(TICK_SECONDS)
                self._stopping.wait(_SHORTEST_TICK_SECONDS)
        finally:
            self._workers.close()
            with suppress(Unavailable, UserError):  # the lease runs out anyway
                self._ports.store.resign()
        if self._wrong_broker:
            raise self._wrong_broker
        self._narrator.tell(self._controller.name, "", "stopped; the journal holds all that is unfinished")

    def stop(self) -> None:
        self._stopping.set()

    def _verify_broker(self) -> None:
        """Beside the loop, since fencing must not wait for a broker. It is tried only once."""
        try:
            if self._broker:
                self._broker.verify()
        except UserError as error:
            self._wrong_broker = error
            self.stop()
        except Unavailable as error:
            self._narrator.tell("broker", "", f"starting without it: {error}", logging.WARNING)

    def _verify_etcd(self) -> None:
        self._ports.store.leader()
        self._ports.heartbeats.read()
        for warning in self._etcd.warnings():
            self._narrator.tell("etcd", "", warning, logging.WARNING)

    def _wait_for(self, checks: dict[str, Callable[[], None]]) -> None:
        """A wrong setting raises. A service that is merely down is waited for."""
        told: set[str] = set()
        while True:
            for name, check in list(checks.items()):
                try:
                    check()
                    del checks[name]
                except Unavailable as error:
                    if name not in told:
                        told.add(name)
                        self._narrator.tell(name, "", f"waiting for it: {error}", logging.WARNING)
            if not checks or self._stopping.wait(_START_UP_RETRY_SECONDS):
                return
