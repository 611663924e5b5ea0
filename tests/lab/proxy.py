"""A loopback proxy in front of Keystone, Nova and Placement that misbehaves on request.

It rewrites the services' addresses in every reply, the catalog included, so a client that logs in
through it stays behind it. Each request meets the first rule that matches it and is not used up.
"""

import contextlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.lab.rig.configs import write_clouds_file
from tests.lab.rig.place import Port

NOT_FORWARDED = {"connection", "keep-alive", "transfer-encoding", "content-length", "accept-encoding"}


@dataclass(frozen=True)
class Request:
    service: str  # keystone, nova or placement
    method: str
    path: str  # with its query
    headers: dict = field(repr=False)
    body: bytes = field(repr=False)


@dataclass(frozen=True)
class Reply:
    status: int
    headers: list
    body: bytes


@dataclass
class Rule:
    act: object  # takes a function that forwards the request, and returns a Reply, or None to hang up
    service: str | None = None
    method: str | None = None
    path: str = ""  # a regular expression to search for
    body: str = ""  # likewise
    skip: int = 0  # matching requests to leave alone first
    times: int | None = 1  # None: until released
    hits: list = field(default_factory=list)
    released: threading.Event = field(default_factory=threading.Event)

    def release(self):
        """Stop applying, and let go of what is stalled."""
        self.released.set()

    def takes(self, request):
        if self.released.is_set() or len(self.hits) == self.times or not self._matches(request):
            return False
        if self.skip:
            self.skip -= 1
            return False
        self.hits.append(request)
        return True

    def _matches(self, request):
        addressed = self.service in (None, request.service) and self.method in (None, request.method)
        return (
            addressed and re.search(self.path, request.path) and re.search(self.body.encode(), request.body)
        )


class FaultProxy:
    """Each fault takes a Rule's fields as keywords, and returns the Rule."""

    def __init__(self, upstream_ports):
        self.requests = []
        self._rules = []
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._upstream_ports = upstream_ports
        self._listeners = {service: Listener(self, service) for service in upstream_ports}

    @classmethod
    def in_front_of(cls, lab):
        services = (Port.KEYSTONE, Port.NOVA, Port.PLACEMENT)
        return cls({service.name.lower(): lab.place.port(service) for service in services})

    def __enter__(self):
        for listener in self._listeners.values():
            threading.Thread(target=listener.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *error):
        self._closed.set()
        self.heal()
        for listener in self._listeners.values():
            listener.shutdown()
            listener.server_close()

    def url(self, service):
        return f"http://127.0.0.1:{self._listeners[service].server_port}"

    def write_clouds_file(self, path):
        write_clouds_file(path, self.url("keystone"))
        return path

    def refuse(self, status, **match):
        """Answer with an error such as 503, 429 or 401. The service never sees the request."""
        return self._add(Rule(lambda forward: error_reply(status), **match))

    def lose_reply(self, status=None, **match):
        """Let the call take effect, then hang up, or answer with a gateway's error such as 504."""

        def act(forward):
            forward()
            return status and error_reply(status)

        return self._add(Rule(act, **match))

    def stall(self, seconds=None, deliver=True, **match):
        """Hold the request until then or until released. It goes on even if its sender has given up."""

        def act(forward):
            rule.released.wait(seconds)
            return forward() if deliver and not self._closed.is_set() else None

        rule = Rule(act, **match)
        return self._add(rule)

    def stall_reply(self, seconds=None, **match):
        """Let the call take effect, and hold its reply until then or until released."""

        def act(forward):
            reply = forward()
            rule.released.wait(seconds)
            return reply

        rule = Rule(act, **match)
        return self._add(rule)

    def heal(self):
        for rule in self._rules:
            rule.release()

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
            rule = next((rule for rule in self._rules if rule.takes(request)), None)
        if self._closed.is_set():
            return None
        return rule.act(lambda: self._forward(request)) if rule else self._forward(request)

    def _add(self, rule):
        if rule.service not in (None, *self._listeners):
            raise ValueError(f"there is no service {rule.service}; there are {', '.join(self._listeners)}")
        self._rules.append(rule)
        return rule

    def _forward(self, request):
        upstream = HTTPConnection("127.0.0.1", self._upstream_ports[request.service], timeout=300)
        try:
            with contextlib.closing(upstream):
                headers = dict(end_to_end(request.headers.items()))
                upstream.request(request.method, request.path, request.body or None, headers)
                reply = upstream.getresponse()
                return Reply(reply.status, end_to_end(reply.getheaders()), self._readdress(reply.read()))
        except OSError:
            return error_reply(502)

    def _readdress(self, body):
        ours = {f"http://127.0.0.1:{port}": self.url(name) for name, port in self._upstream_ports.items()}
        return re.sub(rb"http://127\.0\.0\.1:\d+", lambda url: swap(url[0].decode(), ours), body)


def swap(url, replacements):
    return replacements.get(url, url).encode()


def end_to_end(headers):
    return [(name, value) for name, value in headers if name.lower() not in NOT_FORWARDED]


def error_reply(status):
    headers = [("Content-Type", "application/json"), *([("Retry-After", "1")] if status == 429 else [])]
    error = {"error": {"code": status, "message": "The fault proxy made this error."}}
    return Reply(status, headers, json.dumps(error).encode())


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.server.service, self.command, self.path, dict(self.headers), body)
        if reply := self.server.proxy.answer(request):
            self.send_response_only(reply.status)
            for name, value in [*reply.headers, ("Content-Length", len(reply.body))]:
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.body)
        else:
            self.close_connection = True

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = relay

    def handle(self):
        with contextlib.suppress(ConnectionError):  # a client may give up, or be killed
            super().handle()


class Listener(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, proxy, service):
        super().__init__(("127.0.0.1", 0), Handler)
        self.proxy = proxy
        self.service = service
