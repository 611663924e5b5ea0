"""New settings for a running agent. They are tried beside the beats, and used only if they work."""

import logging
from collections.abc import Callable
from dataclasses import replace
from queue import SimpleQueue

from hacontroller.adapters.etcd.client import EtcdClient
from hacontroller.errors import Unavailable, UserError
from hacontroller.settings import EtcdSettings

log = logging.getLogger(__name__)


class Reloader:
    def __init__(
        self,
        host: str,
        prefix: str,
        load: Callable[[], EtcdSettings],
        use: Callable[[EtcdClient], None],
        load_watches: Callable[[], None],
    ) -> None:
        self._host, self._prefix, self._load, self._use = host, prefix, load, use
        self._load_watches = load_watches
        self._requests: SimpleQueue[None] = SimpleQueue()

    def ask(self) -> None:
        """Safe in a signal handler."""
        self._requests.put(None)

    def run(self) -> None:
        self._load_watches()
        while True:
            self._requests.get()
            self._load_watches()  # whether or not etcd answers
            try:
                self._reload()
            except (Unavailable, UserError) as error:
                log.error("%s  settings not reloaded, so the old settings stay: %s", self._host, error)

    def _reload(self) -> None:
        settings = self._load()
        client = EtcdClient(replace(settings, prefix=self._prefix))
        client.get(client.layout.members + self._host.encode())
        self._use(client)
        if settings.prefix == self._prefix:
            log.info("%s  [etcd] settings reloaded", self._host)
        else:
            log.warning("%s  settings reloaded, but a restart is needed for [etcd] prefix", self._host)
