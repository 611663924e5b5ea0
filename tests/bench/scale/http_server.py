"""HTTP on loopback, with the headers by which the product tells OpenStack from a proxy."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


class Server(ThreadingHTTPServer):
    request_queue_size = 1024  # each write comes on a new connection

    def __init__(self, answer):
        """`answer` takes "METHOD /path" and the body or query, and returns an Answer."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answer = answer

    def handle_error(self, request, client_address):
        """A controller that is killed hangs up on us."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = urlsplit(self.path)
        length = int(self.headers.get("Content-Length", 0))
        sent = self.rfile.read(length)
        if len(sent) < length:
            raise ConnectionError("its sender was killed between the headers and the body")
        given = json.loads(sent) if sent else dict(parse_qsl(url.query))
        answer = self.server.answer(f"{self.command} {url.path}", given)
        data = b"" if answer.body is None else json.dumps(answer.body).encode()
        headers = {"Content-Length": len(data), "Content-Type": "application/json"}
        headers["OpenStack-API-Version"] = self.headers.get("OpenStack-API-Version", "")
        self.send_response(answer.status)
        for name, value in (headers | answer.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_PUT = do_DELETE = do_GET

    def log_message(self, *_):
        pass
