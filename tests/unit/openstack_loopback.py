"""Keystone, Nova and Placement on one loopback port, with replies shaped like Nova 34's."""

import json
import socket
import struct
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import yaml

from hacontroller.adapters.openstack.nova import NovaCloud
from hacontroller.adapters.openstack.session import Timing
from hacontroller.core.model.facts import Service

PASSWORD = "hunter2-password"
GUEST = "0e82f255-2573-42c7-b4cb-02c278f2dc60"
COMPUTE1 = Service("service-compute1", "compute1", False, True, True, "", None)

LOGIN = "POST /v3/auth/tokens"
SERVICES = "GET /v2.1/os-services"
HYPERVISORS = "GET /v2.1/os-hypervisors/detail"
AGGREGATES = "GET /v2.1/os-aggregates"
SERVERS = "GET /v2.1/servers/detail"
SERVER = f"GET /v2.1/servers/{GUEST}"
ACTIONS = f"{SERVER}/os-instance-actions"
ALLOCATIONS = f"GET /placement/allocations/{GUEST}"
NO_ALLOCATIONS = "GET /placement/allocations/00000000-0000-0000-0000-000000000000"
ACT = f"POST /v2.1/servers/{GUEST}/action"
DELETE = f"DELETE /v2.1/servers/{GUEST}"
ALLOCATE = f"PUT /placement/allocations/{GUEST}"
MIGRATIONS = "GET /v2.1/os-migrations"
MARK_DOWN = "PUT /v2.1/os-services/service-compute1"

HANG, DROP, RESET, CUT_SHORT = "hang", "drop", "reset", "cut short"


@dataclass
class Answer:
    status: int = 200
    body: object = None
    headers: dict = field(default_factory=dict)  # None removes one


@dataclass
class Seen:
    route: str
    query: dict
    headers: object
    body: object
    client_port: int


def fault(status, message="No.", **headers):
    return Answer(status, {"computeFault": {"code": status, "message": message}}, headers)


def proxy_page(status, **headers):
    ours = dict.fromkeys(["OpenStack-API-Version", "x-openstack-request-id", "x-compute-request-id"])
    return Answer(status, "<html>\n<h1>Sorry</h1>\n</html>", ours | headers)


def service_row(host, **changes):
    row = {"binary": "nova-compute", "host": host, "id": f"service-{host}", "status": "enabled"}
    row |= {"state": "up", "updated_at": "2026-12-25T09:54:58.000000"}
    return row | {"disabled_reason": None, "forced_down": False} | changes


def hypervisor_row(host, kind="QEMU", **changes):
    row = {"id": f"provider-{host}", "hypervisor_hostname": f"{host}.node", "hypervisor_type": kind}
    return row | {"service": {"id": f"service-{host}", "host": host}} | changes


def server_row(guest_id=GUEST, host="compute1", **changes):
    row = {"id": guest_id, "name": "web", "status": "ACTIVE", "tenant_id": "shop", "metadata": {}}
    row |= {"OS-EXT-SRV-ATTR:host": host, "OS-EXT-STS:vm_state": "active", "OS-EXT-STS:task_state": None}
    row |= {"OS-SRV-USG:launched_at": "2026-12-24T09:00:00.000000", "OS-EXT-STS:power_state": 1}
    flavor = {"original_name": "tiny", "extra_specs": {}, "disk": 1, "ephemeral": 0, "swap": 0}
    return row | {"user_id": "owner", "image": {"id": "debian"}, "flavor": flavor} | changes


def holding(shares):
    """Placement names the consumer only while it holds something."""
    allocations = {provider: {"resources": share, "generation": 9} for provider, share in shares.items()}
    consumer = {"project_id": "shop", "user_id": "holder", "consumer_generation": 4}
    return {"allocations": allocations} | (consumer if shares else {})


def paged(key, rows, size=1000, marker_key="id", links_key=None):
    def answer(seen):
        markers = [None] + [row[marker_key] for row in rows]
        start = markers.index(seen.query.get("marker"))
        page = rows[start : start + size]
        links = [{"rel": "next", "href": "/a/path/that/only/the/proxy/knows"}]
        return {key: page} | ({links_key or f"{key}_links": links} if len(page) == size else {})

    return answer


class Loopback(ThreadingHTTPServer):
    """A route's answer is JSON, an Answer, a mishap, a function of the call, or a list to use in turn."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.catalog = {"compute": f"{self.url}/v2.1", "placement": f"{self.url}/placement"}
        self.roles = ["admin"]
        self.calls = []
        self.released = threading.Event()
        self.routes = {
            "GET /v3": {"version": {"id": "v3.14", "status": "stable", "links": self._links()}},
            LOGIN: self.token,
            SERVERS: {"servers": [server_row()]},
            SERVER: {"server": server_row()},
            ACTIONS: {"instanceActions": []},
            AGGREGATES: {"aggregates": []},
            ALLOCATIONS: {"allocations": {}},
            NO_ALLOCATIONS: {"allocations": {}},
            ACT: Answer(200),
            DELETE: Answer(204),
            ALLOCATE: Answer(204),
            MARK_DOWN: {"service": {}},
        }
        self.set_hosts("compute1", "compute2")

    def _links(self):
        return [{"rel": "self", "href": f"{self.url}/v3/"}]

    def set_hosts(self, *hosts):
        self.routes[SERVICES] = {"services": [service_row(host) for host in hosts]}
        self.routes[HYPERVISORS] = paged("hypervisors", [hypervisor_row(host) for host in hosts])

    def token(self, _seen):
        catalog = [
            {"type": kind, "endpoints": [{"interface": "public", "region_id": "One", "url": url}]}
            for kind, url in self.catalog.items()
        ]
        expires = (datetime.now(timezone.utc) + timedelta(hours=1)).isoformat()
        token = {"expires_at": expires, "catalog": catalog, "project": {"id": "admin"}}
        token["roles"] = [{"id": name, "name": name} for name in self.roles]
        return Answer(201, {"token": token}, {"X-Subject-Token": f"secret-token-{len(self.seen(LOGIN))}"})

    def seen(self, route):
        return [call for call in self.calls if call.route == route]

    def entry(self, **changes):
        auth = {"auth_url": f"{self.url}/v3", "username": "ha", "password": PASSWORD}
        auth |= {"project_name": "admin", "user_domain_id": "default", "project_domain_id": "default"}
        return {"region_name": "One", "auth": auth} | changes

    def configure(self, **changes):
        self.clouds_file.write_text(yaml.safe_dump({"clouds": {"test": self.entry(**changes)}}))

    def cloud(self, patience=10.0, **changes):
        self.configure(**changes)
        waits = {"read_seconds": patience, "write_seconds": patience, "hung_cell_seconds": 7.5 * patience}
        return NovaCloud("test", Timing(**waits, retry_pause_seconds=0))

    def handle_error(self, request, client_address):
        """Clients hang up on us by design."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        query = dict(parse_qsl(url.query))
        seen = Seen(f"{self.command} {url.path}", query, self.headers, body, self.client_address[1])
        self.server.calls.append(seen)
        answer = self.server.routes.get(seen.route, proxy_page(404))
        if isinstance(answer, list):
            answer = answer.pop(0) if len(answer) > 1 else answer[0]
        answer = answer(seen) if callable(answer) else answer
        if isinstance(answer, str):
            self._misbehave(answer)
        else:
            self._reply(answer if isinstance(answer, Answer) else Answer(200, answer))

    do_POST = do_PUT = do_DELETE = do_GET

    def _reply(self, answer):
        body = answer.body
        data = (body if isinstance(body, str) else "" if body is None else json.dumps(body)).encode()
        headers = {"Content-Length": len(data), "Date": "Fri, 25 Dec 2026 09:55:01 GMT"}
        headers |= {"OpenStack-API-Version": self.headers["OpenStack-API-Version"]}
        headers |= {"x-openstack-request-id": "req-new", "x-compute-request-id": "req-new"}
        self.send_response_only(answer.status)
        for name, value in (headers | answer.headers).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def _misbehave(self, mishap):
        self.close_connection = True
        if mishap == HANG:
            self.server.released.wait()
        elif mishap == CUT_SHORT:
            self._reply(Answer(200, "{", {"Content-Length": 100}))
        elif mishap == RESET:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()

    def log_message(self, *_):
        pass


@contextmanager
def serving(tmp_path, monkeypatch, tls=None):
    server = Loopback()
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    server.clouds_file = tmp_path / "clouds.yaml"
    (tmp_path / "secure.yaml").write_text("")
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(server.clouds_file))
    monkeypatch.setenv("OS_CLIENT_SECURE_FILE", str(tmp_path / "secure.yaml"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=(0.002,), daemon=True).start()
    try:
        yield server
    finally:
        server.released.set()
        server.shutdown()
        server.server_close()


@contextmanager
def refusing_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


@contextmanager
def unanswering_port():
    """Its backlog is full, so the kernel drops further attempts to connect."""
    with socket.create_server(("127.0.0.1", 0), backlog=0) as listener, socket.socket() as filler:
        filler.settimeout(1)
        with suppress(TimeoutError):
            filler.connect(listener.getsockname())
        yield listener.getsockname()[1]


def wanted():
    """A last check that has no objection."""
