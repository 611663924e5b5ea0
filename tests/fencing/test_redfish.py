"""The real fence_redfish, against a small Redfish server on loopback."""

import base64
import json
import socket
import ssl
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from hacontroller.adapters.fencing.fencer import AgentFencer
from hacontroller.adapters.fencing.review import review_devices
from hacontroller.core.model.facts import Power
from hacontroller.foresight.findings import of_readings
from tests.etcd.certificates import Authority
from tests.support.loopback import free_port

pytestmark = pytest.mark.usefixtures("real_agents")

SYSTEMS = "/redfish/v1/Systems"
LOGIN = "Basic " + base64.b64encode(b"ops:hunter2").decode()


class Bmc(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        pages = {uri: {"PowerState": "On"} for uri in self.server.systems}
        pages[SYSTEMS] = {"Members": [{"@odata.id": uri} for uri in self.server.systems]}
        if self.path == "/redfish/v1":
            status, page = 200, {"Systems": {"@odata.id": SYSTEMS}}
        elif self.headers["Authorization"] != LOGIN:
            status, page = 401, {"error": {}}
        else:
            status, page = (200, pages[self.path]) if self.path in pages else (404, {"error": {}})
        body = b"<html>" if self.server.status else json.dumps(page).encode()
        self.send_response_only(self.server.status or status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "ca")


@pytest.fixture
def serve(authority, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.delenv("REQUESTS_CA_BUNDLE", raising=False)

    def serve(address="127.0.0.1", tls=True, status=None, systems=("1",)):
        class Server(HTTPServer):
            address_family = socket.AF_INET6 if ":" in address else socket.AF_INET

        server = stack.enter_context(Server((address, 0), Bmc))
        server.status, server.asked, server.systems = status, [], [f"{SYSTEMS}/{each}" for each in systems]
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*authority.issue("bmc"))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        stack.callback(server.shutdown)
        return server

    with ExitStack() as stack:
        yield serve


def write(folder, port, **changes):
    device = {"agent": "fence_redfish", "ip": "127.0.0.1", "ipport": port, "username": "ops"}
    device |= {"password": "hunter2", "ssl_insecure": 1, "systems_uri": f"{SYSTEMS}/1", **changes}
    given = {name: value for name, value in device.items() if value is not None}
    (folder / "fencing.yaml").write_text(json.dumps({"hosts": {"c1": given}}))
    return folder / "fencing.yaml"


def finding(path):
    [found] = of_readings("c1", AgentFencer.from_file(path, 30).survey("c1"), is_alive=True)
    assert "hunter" not in repr(found)
    return repr(found)


@pytest.mark.parametrize(
    ("bmc", "device", "cause", "remedy"),
    [
        ({}, {"password": "hunter3"}, "refused the username or password", 'Correct "username"'),
        ({}, {"password": "hunter3", "systems_uri": None}, "refused the username or password", "Correct"),
        ({}, {"systems_uri": f"{SYSTEMS}/System.Embedded.1"}, "no system at", f"The BMC has {SYSTEMS}/1."),
        ({}, {"systems_uri": SYSTEMS}, "no system at", f"The BMC has {SYSTEMS}/1."),
        ({}, {"ssl_insecure": 0}, "certificate is not trusted", "ssl_insecure: 1"),
        ({"tls": False}, {}, "does not use TLS", "HTTPS port"),
        ({"status": 403}, {}, "does not let this account", "On the BMC"),
        ({"status": 503}, {}, "busy or out of order", "Reset the BMC"),
        ({"status": 404}, {}, "not as Redfish", '"ipport"'),
    ],
)
def test_each_mistake_is_told_from_the_others(serve, tmp_path, bmc, device, cause, remedy):
    found = finding(write(tmp_path, serve(**bmc).server_port, **device))
    assert cause in found and remedy in found


def test_a_closed_port_may_be_a_wrong_address_or_an_outage(serve, tmp_path):
    assert "connection was refused" in finding(write(tmp_path, free_port()))


def test_a_trusted_authority_serves_only_for_the_name_in_the_certificate(
    serve, tmp_path, authority, monkeypatch
):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(authority.certificate))
    port = serve().server_port
    assert "reports on" in finding(write(tmp_path, port, ssl_insecure=0))
    assert "HTTP 401" in finding(write(tmp_path, port, ssl_insecure=0, password="hunter3"))
    assert "for another name" in finding(write(tmp_path, port, ssl_insecure=0, ip="localhost"))


def test_a_reading_for_a_recovery_spends_no_second_login_on_the_cause(serve, tmp_path):
    server = serve()
    fencer = AgentFencer.from_file(write(tmp_path, server.server_port, password="hunter3"), 30)
    reading = fencer.status("c1")
    assert reading.power is Power.UNKNOWN and "password or" in reading.detail
    assert len(server.asked) == 1


@pytest.mark.parametrize("address", ["::1", "[::1]"])
def test_an_ipv6_address_works_with_or_without_brackets(serve, tmp_path, address):
    assert "reports on" in finding(write(tmp_path, serve("::1").server_port, ip=address))


def test_a_bmc_with_several_systems_needs_a_systems_uri(serve, tmp_path):
    one, two = serve().server_port, serve(systems=("1", "2")).server_port
    [doubt] = review_devices(write(tmp_path, two, systems_uri=None)).doubts("c1")
    assert f"would switch the last, {SYSTEMS}/2" in doubt.cause
    assert review_devices(write(tmp_path, two)).doubts("c1") == []
    assert review_devices(write(tmp_path, one, systems_uri=None)).doubts("c1") == []
