"""Lends tooz our etcd client, since its own knows one endpoint and no accounts."""

import json
from typing import Any

from etcd3gw.client import Etcd3Client
from etcd3gw.lease import Lease

from hacontroller.adapters.etcd.client import EtcdClient


class MemberGateway(Etcd3Client):
    """Serves one member of one group, and nothing else that tooz can do."""

    def __init__(self, client: EtcdClient, member_key: bytes) -> None:
        super().__init__(api_path="/v3/")
        self.client = client
        self._member_key = member_key
        self.lease_id = 0  # tooz replaces a lost lease without a word

    def get_url(self, path: str) -> str:
        return path.lstrip("/")

    def post(self, url: str, *args: Any, **kwargs: Any) -> Any:
        # A member only ever states how things should be, so any of its calls may be repeated.
        return self.client.ask(url, json.loads(kwargs["data"]) if "data" in kwargs else kwargs["json"])

    def lease(self, ttl: int = 0) -> Lease:
        lease = super().lease(ttl)
        self.lease_id = lease.id
        return lease

    def get_prefix(self, key_prefix: str | bytes, *args: Any, **kwargs: Any) -> Any:
        """To join or leave, tooz reads the whole group and looks at two keys. Fetch only those.

        Otherwise the work for etcd is quadratic when every host rejoins at once.
        """
        return [*self.get(key_prefix, metadata=True), *self.get(self._member_key, metadata=True)]
