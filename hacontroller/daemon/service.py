"""`hacontroller run`: the controller on real services, until it is told to stop."""

import logging
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from functools import partial
from math import inf

from prometheus_client import disable_created_metrics

from hacontroller.adapters.ceph.blocklist import CephBlocklist
from hacontroller.adapters.clock import SystemClock
from hacontroller.adapters.etcd.client import EtcdClient
from hacontroller.adapters.etcd.controllers import RENEW_SECONDS, Presence
from hacontroller.adapters.etcd.delivery_counts import EtcdDeliveryCounts
from hacontroller.adapters.etcd.heartbeats import EtcdHeartbeats
from hacontroller.adapters.etcd.space import read_space
from hacontroller.adapters.etcd.store import EtcdStore
from hacontroller.adapters.fencing.fencer import AgentFencer
from hacontroller.adapters.openstack.nova import NovaCloud
from hacontroller.adapters.rabbit.broker import RabbitBroker
from hacontroller.adapters.systemd import Notifier
from hacontroller.core.calls.ports import Cloud, Fencer
from hacontroller.core.model.policy import Policy
from hacontroller.daemon import http
from hacontroller.daemon.controller import Controller
from hacontroller.daemon.metrics import CountingNarrator, Metrics
from hacontroller.daemon.reloading import Reload, read_again
from hacontroller.daemon.snapshot import Snapshot, snapshot_of
from hacontroller.daemon.space_watch import SpaceWatch
from hacontroller.daemon.workers import ThreadWorkers
from hacontroller.dryrun.ports import DryRun
from hacontroller.errors import Unavailable, UserError
from hacontroller.ports import Ports
from hacontroller.settings import ControllerSettings
from hafence.background import begin

log = logging.getLogger("hacontroller")

TICK_SECONDS = 0.25
_SHORTEST_TICK_SECONDS = 0.02  # lets answers gather, so that a burst of them costs one tick
_START_UP_RETRY_SECONDS = 2
_WITHDRAW_SECONDS = 1


def serve(
    settings: ControllerSettings, load: Callable[[], ControllerSettings], dry_run: bool = False
) -> None:
    """Blocks until SIGTERM or SIGINT, so call it on the main thread. A second signal kills."""
    disable_created_metrics()  # type: ignore[no-untyped-call]
    fencer = AgentFencer.from_file(settings.devices_file, settings.fence_timeout)
    cloud = NovaCloud(settings.cloud)
    with closing(fencer):
        if settings.policy.kdump_wait_seconds > 0 and not dry_run:  # the port is a real controller's
            fencer.listen_for_dumps(*settings.kdump_listen)
        service = Service(settings, cloud, fencer, partial(read_again, load, settings, fencer), dry_run)
        _run_until_signalled(service, cloud.verify)


def _run_until_signalled(service: "Service", verify_cloud: Callable[[], None]) -> None:
    def stop(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        # Event.set takes a lock that the interrupted thread may hold.
        threading.Thread(target=service.stop).start()

    earlier = {number: signal.signal(number, stop) for number in (signal.SIGTERM, signal.SIGINT)}
    earlier[signal.SIGHUP] = signal.signal(signal.SIGHUP, lambda *_: service.reload())
    try:
        service.run(verify_cloud)
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


class Service:
    def __init__(
        self,
        settings: ControllerSettings,
        cloud: Cloud,
        fencer: Fencer,
        reread: Callable[[], Reload] | None = None,
        dry_run: bool = False,
    ) -> None:
        self._stopping, self._wake = threading.Event(), threading.Event()
        self._listen = settings.listen
        self._metrics, self._systemd = Metrics(time.monotonic), Notifier()
        layout = "[dry run] %s" if dry_run else "%s"
        self._narrator = CountingNarrator(lambda level, line: log.log(level, layout, line), self._metrics)
        self._reread, self._reload_wanted = reread, False
        self._reading: Future[Reload] | None = None
        urls, counts = settings.transport_urls, EtcdDeliveryCounts(EtcdClient(settings.etcd))
        self._broker = RabbitBroker(urls, counts=counts) if urls else None
        self._wrong_broker: UserError | None = None
        self._etcd = EtcdClient(settings.etcd)
        # With a client of its own, so that the loop never waits for a login that the watch began.
        self._space = SpaceWatch(partial(read_space, EtcdClient(settings.etcd)), self._narrator)
        self._presence = None if dry_run else Presence(EtcdClient(settings.etcd), settings.name)
        self._workers = ThreadWorkers(settings.policy.max_in_flight, self._wake)
        store, heartbeats = EtcdStore(self._etcd), EtcdHeartbeats(self._etcd)
        ceph = CephBlocklist(settings.ceph) if settings.ceph else None
        self._ports = Ports(
            SystemClock(), store, heartbeats, cloud, fencer, self._workers, self._broker, ceph
        )
        self._dry_run = DryRun(self._ports, self._narrator.tell) if dry_run else None
        self._controller = self._new_controller(settings.name, settings.policy)

    def run(self, verify_cloud: Callable[[], None]) -> None:
        # A dry run's metrics would pass for those of a leader that protects the cloud.
        with nullcontext() if self._dry_run else http.serving(self._listen, self._metrics):
            threading.Thread(target=self._verify_broker, daemon=True).start()
            self._space.start(self._stopping)
            announcing = begin(self._announce, self._presence) if self._presence else None
            try:
                self._wait_for({"etcd": self._verify_etcd, "openstack": verify_cloud})
                self._loop()
            finally:
                self.stop()
                self._systemd.stopping()
                self._workers.drop_waiting()
                self._resign()
                wait([announcing] if announcing else [], _WITHDRAW_SECONDS)
        if self._wrong_broker:
            raise self._wrong_broker
        self._narrator.tell(
            self._controller.name, "", "stopped; all unfinished work is stored in etcd for the next leader"
        )

    def stop(self) -> None:
        self._stopping.set()

    def reload(self) -> None:
        """Safe in a signal handler."""
        self._reload_wanted = True

    def _new_controller(self, name: str, policy: Policy) -> Controller:
        ports = self._dry_run.wrap(self._ports) if self._dry_run else self._ports
        return Controller(name, policy, ports, self._narrator)

    def _loop(self) -> None:
        while not self._stopping.is_set():
            self._wake.clear()
            hurry = self._controller.tick()
            self._show(snapshot_of(self._controller, time.monotonic()))
            self._attend_to_reload()
            if not hurry:
                leadership = self._controller.leadership
                self._wake.wait(min(TICK_SECONDS, leadership.seconds_to_confirm_off if leadership else inf))
            self._stopping.wait(_SHORTEST_TICK_SECONDS)

    def _show(self, snapshot: Snapshot) -> None:
        """The one source of /healthz and of the watchdog's food, so neither outlives the loop."""
        self._metrics.snapshot = snapshot = replace(snapshot, space=self._space.latest)
        self._systemd.running(snapshot.status)

    def _announce(self, presence: Presence) -> None:
        """Beside the loop, which must never wait for it."""
        while not self._stopping.is_set():
            presence.renew()
            self._stopping.wait(RENEW_SECONDS)
        presence.withdraw()

    def _resign(self) -> None:
        with suppress(Unavailable, UserError):  # the lease runs out anyway
            self._ports.store.resign()

    def _attend_to_reload(self) -> None:
        if self._reading is None and self._reload_wanted and (reread := self._reread):
            self._reload_wanted = False
            self._reading = begin(lambda _: reread(), None)
        elif self._reading and self._reading.done():
            reading, self._reading = self._reading, None
            self._metrics.reload_failed.set(bool(reading.exception()))
            if error := reading.exception():
                cause = error if isinstance(error, UserError) else f"a bug: {type(error).__name__}"
                self._narrator.tell(
                    "settings", "", f"not reloaded, so the old settings stay: {cause}", logging.ERROR
                )
            else:
                self._take(reading.result())

    def _take(self, reload: Reload) -> None:
        """Ending the term voids whatever was decided under the old settings, as in any takeover."""
        self._resign()
        self._ports = replace(self._ports, fencer=reload.fencer)
        self._controller = self._new_controller(self._controller.name, reload.policy)
        self._metrics.restart_needed.set(len(reload.need_restart))
        if names := ", ".join(reload.need_restart):
            self._narrator.tell(
                "settings", "", f"reloaded, but a restart is needed for {names}", logging.WARNING
            )
        else:
            self._narrator.tell("settings", "", "reloaded")

    def _verify_broker(self) -> None:
        """Beside the loop, since fencing must not wait for a broker. It is tried only once."""
        try:
            if self._broker:
                self._broker.verify()
        except UserError as error:
            self._wrong_broker = error
            self.stop()
        except Unavailable as error:
            self._narrator.tell("broker", "", f"starting without RabbitMQ: {error}", logging.WARNING)

    def _verify_etcd(self) -> None:
        self._ports.store.leader()
        self._ports.heartbeats.read()
        for warning in self._etcd.warnings():
            self._narrator.tell("etcd", "", warning, logging.WARNING)

    def _wait_for(self, checks: dict[str, Callable[[], None]]) -> None:
        """A wrong setting raises, and so fails `systemctl start`. A service that is down is waited for."""
        down: set[str] = set()
        while True:
            for name, check in list(checks.items()):
                if self._passes(name, check, down):
                    del checks[name]
            if not checks or self._stopping.is_set():
                return
            self._show_waiting(down)
            self._attend_to_reload()
            self._stopping.wait(_START_UP_RETRY_SECONDS)

    def _passes(self, name: str, check: Callable[[], None], down: set[str]) -> bool:
        """On a thread, since a service that hangs may take longer than the watchdog allows."""
        checking = begin(lambda _: check(), None)
        while not wait([checking], TICK_SECONDS).done:
            if self._stopping.is_set():
                return False
            self._show_waiting(down)
        try:
            checking.result()
        except Unavailable as error:
            if name not in down:
                self._narrator.tell(name, "", f"waiting until this service answers: {error}", logging.WARNING)
            down.add(name)
            return False
        down.discard(name)
        return True

    def _show_waiting(self, down: set[str]) -> None:
        """Once a service is known to be down, systemd is told that we run, so that a boot goes on."""
        if down:
            self._show(Snapshot(time.monotonic(), waits_for=tuple(sorted(down))))
        else:
            self._metrics.snapshot = replace(self._metrics.snapshot, at=time.monotonic())
