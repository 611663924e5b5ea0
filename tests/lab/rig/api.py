"""The lab's own client for Keystone, Nova and Placement. It shares no code with what it tests."""

import contextlib
import json
import time
from dataclasses import dataclass
from http.client import HTTPConnection

from tests.lab.rig.errors import LabError
from tests.lab.rig.place import PASSWORD, Port

FLAVOR = "tiny"
IMAGE = "11111111-1111-4111-8111-111111111111"
SECOND_PROJECT = "tenant"
TOKEN_REUSE_SECONDS = 1800


class ApiError(LabError):
    def __init__(self, method, path, status, text):
        super().__init__(f"{method} {path} got {status}: {text}")
        self.status = status


@dataclass(frozen=True)
class Guest:
    """A server as Nova sees it."""

    id: str
    name: str
    status: str
    task: str | None
    host: str | None
    vcpus: int = 1

    @classmethod
    def of(cls, server):
        task, host = server["OS-EXT-STS:task_state"], server.get("OS-EXT-SRV-ATTR:host")
        return cls(server["id"], server["name"], server["status"], task, host, server["flavor"]["vcpus"])


@dataclass(frozen=True)
class Ledger:
    """One host's vCPUs as Placement sees them."""

    host: str
    capacity: int
    held: dict  # by consumer


class Api:
    def __init__(self, place):
        self.place = place
        self._tokens = {}

    def identity(self, method, path, body=None):
        return self._send(Port.KEYSTONE, method, f"/v3{path}", body, {"X-Auth-Token": self.token()})[0]

    def compute(self, method, path, body=None, version="2.87", project="admin"):
        headers = {"X-Auth-Token": self.token(project), "OpenStack-API-Version": f"compute {version}"}
        return self._send(Port.NOVA, method, f"/v2.1{path}", body, headers)[0]

    def placement(self, method, path, body=None, version="1.36"):
        headers = {"X-Auth-Token": self.token(), "OpenStack-API-Version": f"placement {version}"}
        return self._send(Port.PLACEMENT, method, path, body, headers)[0]

    def volume(self, method, path, body=None):
        return self._send(Port.CINDER, method, f"/v3{path}", body, {"X-Auth-Token": self.token()})[0]

    def network(self, method, path, body=None):
        return self._send(Port.NEUTRON, method, f"/v2.0{path}", body, {"X-Auth-Token": self.token()})[0]

    def token(self, project="admin"):
        token, good_until = self._tokens.get(project, (None, 0))
        if time.monotonic() >= good_until:
            token = self._log_in(project)
            self._tokens[project] = token, time.monotonic() + TOKEN_REUSE_SECONDS
        return token

    def guests(self, query=""):
        servers = self._every_page(f"/servers/detail?all_tenants=1&{query}", "servers", "id")
        return sorted(map(Guest.of, servers), key=lambda guest: (len(guest.name), guest.name))

    def guest(self, guest_id):
        return Guest.of(self.compute("GET", f"/servers/{guest_id}")["server"])

    def migrations(self):
        return sorted(self._every_page("/os-migrations?", "migrations", "uuid"), key=lambda row: row["id"])

    def services(self):
        """The compute services' records, by host. Those of a down cell are left out."""
        rows = self.compute("GET", "/os-services?binary=nova-compute")["services"]
        return {row["host"]: row for row in rows if row["status"] != "UNKNOWN"}

    def providers(self):
        """Each resource provider's host, by the provider's id."""
        rows = self.placement("GET", "/resource_providers")["resource_providers"]
        return {row["uuid"]: row["name"].removesuffix(".node") for row in rows}

    def allocated_on(self, guest_id):
        allocations, hosts = (
            self.placement("GET", f"/allocations/{guest_id}")["allocations"],
            self.providers(),
        )
        return sorted(hosts[provider] for provider in allocations)

    def allocated_to(self, host_name):
        """The guests that Placement counts against a host."""
        [provider] = self.placement("GET", f"/resource_providers?name={host_name}.node")["resource_providers"]
        return set(
            self.placement("GET", f"/resource_providers/{provider['uuid']}/allocations")["allocations"]
        )

    def ledgers(self):
        return [self._ledger(provider, host) for provider, host in self.providers().items()]

    def _ledger(self, provider, host):
        stock = self.placement("GET", f"/resource_providers/{provider}/inventories/VCPU")
        shares = self.placement("GET", f"/resource_providers/{provider}/allocations")["allocations"]
        capacity = int((stock["total"] - stock["reserved"]) * stock["allocation_ratio"])
        return Ledger(host, capacity, {who: held["resources"].get("VCPU", 0) for who, held in shares.items()})

    def _every_page(self, path, collection, key):
        rows, marker = [], ""
        while True:
            page = self.compute("GET", path + marker)
            rows += page[collection]
            if not page.get(f"{collection}_links"):
                return rows
            marker = f"&marker={rows[-1][key]}"

    def _log_in(self, project):
        domain = {"domain": {"id": "default"}}
        user = {"name": "admin", "password": PASSWORD, **domain}
        identity = {"methods": ["password"], "password": {"user": user}}
        body = {"auth": {"identity": identity, "scope": {"project": {"name": project, **domain}}}}
        return self._send(Port.KEYSTONE, "POST", "/v3/auth/tokens", body, {})[1]["X-Subject-Token"]

    def _send(self, offset, method, path, body, headers):
        payload = None if body is None else json.dumps(body)
        connection = HTTPConnection(self.place.endpoint(offset), timeout=120)
        try:
            with contextlib.closing(connection):
                connection.request(method, path, payload, {"Content-Type": "application/json", **headers})
                reply = connection.getresponse()
                text = reply.read().decode()
        except OSError as error:
            raise LabError(f"{offset.name.title()} did not answer {method} {path}: {error}") from None
        if reply.status >= 400:
            raise ApiError(method, path, reply.status, text)
        return json.loads(text or "null"), reply.headers
