"""The agents of every host in one process: a real lease and a real member key for each."""

import secrets
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from tooz import utils

from hacontroller.adapters.etcd.client import EtcdClient
from hacontroller.adapters.etcd.keys import encode
from hacontroller.core.model.margins import LEASE_SECONDS
from tests.bench.scale import keepalives

# Half as often as an agent, to leave the cores to the controller, which cannot see a renewal anyway.
_RENEW_SECONDS = 2
_SLICES = 10  # agents do not beat in step
_KEYS_A_TRANSACTION = 100
_PATIENCE_SECONDS = 30


class Herd:
    def __init__(self, settings):
        self._client = EtcdClient(settings)
        url = urlsplit(settings.endpoints[0])
        self._address = url.hostname, url.port
        self._slices = [{} for _ in range(_SLICES)]  # host -> lease
        self._lock = threading.Lock()
        self._trouble = None
        threading.Thread(target=self._keep_renewing, daemon=True).start()

    def join(self, hosts):
        with ThreadPoolExecutor(8) as pool:
            for start in range(0, len(hosts), _KEYS_A_TRANSACTION):
                batch = hosts[start : start + _KEYS_A_TRANSACTION]
                leases = dict(zip(batch, pool.map(self._grant, batch), strict=True))
                puts = [{"request_put": self._member(host, lease)} for host, lease in leases.items()]
                self._client.ask("kv/txn", {"success": puts}, _PATIENCE_SECONDS)
                with self._lock:
                    min(self._slices, key=len).update(leases)

    def fall_silent(self, hosts):
        """Just after a beat, which is the worst case. Returns the time of that beat."""
        with self._lock:
            self._renew([each.pop(host) for each in self._slices for host in hosts if host in each])
            return time.time()

    def trouble(self):
        return self._trouble

    def _grant(self, _host):
        return int(self._client.ask("lease/grant", {"TTL": LEASE_SECONDS}, _PATIENCE_SECONDS)["ID"])

    def _member(self, host, lease):
        value = utils.dumps({"boot_id": str(uuid.uuid4()), "agent": secrets.token_hex(8)})
        key = self._client.layout.members + host.encode()
        return {"key": encode(key), "value": encode(value), "lease": lease}

    def _keep_renewing(self):
        try:
            while True:
                began = time.monotonic()
                for number, leases in enumerate(self._slices, 1):
                    with self._lock:
                        self._renew(list(leases.values()))
                    time.sleep(max(0, began + _RENEW_SECONDS * number / _SLICES - time.monotonic()))
        except Exception as error:
            self._trouble = f"the leases were not kept up, perhaps because the machine is busy: {error!r}"

    def _renew(self, leases):
        renewed = keepalives.renew(self._address, leases, _PATIENCE_SECONDS) if leases else 0
        if renewed != len(leases):
            raise RuntimeError(f"etcd renewed {renewed} of {len(leases)}")
