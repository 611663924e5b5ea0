"""The agent's process: a beat each second until it is told to stop, and then a clean stop."""

import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue

from hacontroller.adapters.etcd.client import EtcdClient
from hacontroller.adapters.systemd import Notifier
from hacontroller.agent import identity
from hacontroller.agent.membership import Membership, Outcome
from hacontroller.agent.publishing import Publisher, Tenure
from hacontroller.agent.reloading import Reloader
from hacontroller.agent.watches import Watches
from hacontroller.errors import Unavailable, UserError
from hacontroller.settings import AgentSettings, EtcdSettings

BEAT_SECONDS = 1.0
STOP_SECONDS = 4.0  # enough to pass over a node that hangs, both in a beat and in the clean stop
CLEAN_STOP_RETRY_SECONDS = 0.25

log = logging.getLogger(__name__)


def run_agent(
    settings: EtcdSettings,
    host: str | None,
    load: Callable[[], EtcdSettings] | None = None,
    load_watches: Callable[[], AgentSettings] = AgentSettings,
) -> None:
    """Blocks until SIGTERM or SIGINT, so call it on the main thread. SIGHUP calls both loaders."""
    host, boot_id = identity.host_name(host), identity.boot_id()
    watches = Watches(host, boot_id, load_watches)
    publisher = Publisher(host, watches.claims)
    agent = Agent(EtcdClient(settings), host, boot_id, publisher)
    endings: SimpleQueue[BaseException | None] = SimpleQueue()  # its `put` is safe in a signal handler
    # The beats get a thread that we can abandon, since not every wait has a timeout: DNS has none.
    beats = threading.Thread(target=_report_failure, args=(agent.run, endings), daemon=True)
    reloader = Reloader(host, settings.prefix, load or (lambda: settings), agent.use, watches.reload)
    with _on(lambda: endings.put(None), signal.SIGTERM, signal.SIGINT), _on(reloader.ask, signal.SIGHUP):
        beats.start()
        threading.Thread(target=reloader.run, daemon=True).start()
        publisher.start()
        failure = endings.get()
        agent.stop()
        publisher.stop()
        watches.stop()
        if failure:
            raise failure
        beats.join(STOP_SECONDS)
        agent.abandon()


class Agent:
    def __init__(self, client: EtcdClient, host: str, boot_id: str, publisher: Publisher) -> None:
        self._client = self._next_client = client
        self._systemd = Notifier()
        self._host = host
        self._membership = Membership(client, host, boot_id)
        self._publisher = publisher
        self._stopping = threading.Event()
        self._abandoned = threading.Event()
        self._state = "starting"
        self._trouble = ""
        self._endpoint = ""
        self._has_warned = False

    def run(self) -> None:
        while not self._stopping.is_set():
            started = time.monotonic()
            self._beat()
            # Also while etcd is away: a restart would not help, and a boot must not wait for it.
            self._systemd.running(f"{self._state}: {self._trouble}" if self._trouble else self._state)
            self._stopping.wait(started + BEAT_SECONDS - time.monotonic())
        self._systemd.stopping()
        while not self._try_clean_stop() and not self._abandoned.wait(CLEAN_STOP_RETRY_SECONDS):
            pass

    def use(self, client: EtcdClient) -> None:
        """From the next beat on. Any thread may call it."""
        self._next_client = client

    def stop(self) -> None:
        self._stopping.set()

    def abandon(self) -> None:
        self._abandoned.set()
        if self._state != "stopped":
            cause = self._trouble or "etcd does not answer"
            self._become(
                "stopped",
                f"no clean stop was recorded, so this will look like a crash: {cause}",
                logging.ERROR,
            )

    def _beat(self) -> None:
        if self._next_client is not self._client:
            self._client, self._endpoint = self._next_client, self._next_client.endpoint
            self._membership.use(self._client)
            self._publisher.tenure = None
        try:
            outcome = self._membership.beat()
            self._report(outcome)
            self._note_tenure(outcome)
            self._warn_once()
        except Unavailable as error:
            self._wait_for(error)
        except UserError as error:
            if not self._membership.has_joined:
                raise
            self._wait_for(error)  # the settings worked once, so etcd's side may yet be fixed

    def _note_tenure(self, outcome: Outcome) -> None:
        """Whatever touched our key may have touched our claims, so the publisher then looks at them."""
        if outcome is not Outcome.RENEWED or self._publisher.tenure is None:
            holds_name = outcome is not Outcome.YIELDED
            self._publisher.tenure = Tenure(self._client, self._membership.lease, holds_name)

    def _try_clean_stop(self) -> bool:
        try:
            recorded = self._membership.record_clean_stop()
        except (Unavailable, UserError) as error:
            self._trouble = str(error)
            if self._membership.has_joined:
                return False
            recorded = False
        self._become(
            "stopped",
            "recorded a clean stop"
            if recorded
            else "this agent had no heartbeat key in etcd, so it recorded no clean stop",
        )
        return True

    def _report(self, outcome: Outcome) -> None:
        endpoint = self._client.endpoint
        if outcome is Outcome.YIELDED:
            if self._state != "duplicate":
                self._become("duplicate", self._describe_clash(outcome), logging.ERROR)
        elif outcome is Outcome.TOOK_BACK:
            self._become("beating", self._describe_clash(outcome), logging.ERROR)
        elif outcome is not Outcome.RENEWED or self._state != "beating":
            self._become("beating", f"{outcome.value}, through {endpoint}")
        elif endpoint != self._endpoint:
            log.warning(
                "%s  %s -> %s  changed to another etcd endpoint, because a call failed",
                self._host,
                self._endpoint,
                endpoint,
            )
        self._endpoint, self._trouble = endpoint, ""

    def _describe_clash(self, outcome: Outcome) -> str:
        return (
            f"another agent uses this name (boot id {self._membership.rival_boot_id or 'unknown'}); this "
            f"one {outcome.value}. Each agent would hide the failure of the other's host: stop one, or "
            "correct its --host"
        )

    def _warn_once(self) -> None:
        if not self._has_warned:
            for warning in self._client.warnings():
                log.warning("%s", warning)
            self._has_warned = True

    def _wait_for(self, error: Exception) -> None:
        self._publisher.tenure = None
        if str(error) != self._trouble:
            self._trouble = str(error)
            self._become("waiting", self._trouble, logging.WARNING)

    def _become(self, state: str, cause: str, level: int = logging.INFO) -> None:
        change = state if state == self._state else f"{self._state} -> {state}"
        log.log(level, "%s  %s  %s", self._host, change, cause)
        self._state = state


def _report_failure(work: Callable[[], None], endings: SimpleQueue[BaseException | None]) -> None:
    try:
        work()
    except BaseException as error:
        endings.put(error)


@contextmanager
def _on(handle: Callable[[], None], *numbers: signal.Signals) -> Iterator[None]:
    earlier = {number: signal.signal(number, lambda *_: handle()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
