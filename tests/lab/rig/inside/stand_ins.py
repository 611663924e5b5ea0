"""The little of Glance and Neutron that Nova needs for guests without a network.

`stand_ins.py ADDRESS PORT [URL]`, where URL is the place of the image in Ceph.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

IMAGE = {
    "name": "lab",
    "status": "active",
    "visibility": "public",
    "protected": False,
    "disk_format": "raw",
    "container_format": "bare",
    "size": 1 << 20,
    "virtual_size": 1 << 20,
    "min_disk": 0,
    "min_ram": 0,
    "checksum": "0" * 32,
    "owner": "lab",
    "tags": [],
    "created_at": "2020-01-01T00:00:00Z",
    "updated_at": "2020-01-01T00:00:00Z",
}
IMAGE_SCHEMA = {
    "name": "image",
    "properties": {name: {} for name in ("id", "direct_url", *IMAGE)},
    "additionalProperties": {"type": "string"},
}


def answer(path, address):
    last = path.rsplit("/", 1)[-1]
    if path == "/v2/schemas/image":
        return IMAGE_SCHEMA
    if path.startswith("/v2/images/"):
        return {"id": last, **IMAGE}
    if "/quotas/" in path:
        return {"quota": {"port": -1}}
    if path.startswith(("/v2/", "/v2.0/")):
        return {last.replace("-", "_"): []}
    link = {"rel": "self", "href": f"http://{address}/v2.0/"}
    return {"versions": [{"id": "v2.0", "status": "CURRENT", "links": [link]}]}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        body = json.dumps(answer(self.path.split("?")[0].rstrip("/"), self.headers["Host"])).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128  # a batch of guests connects at once, and a dropped SYN costs a second


if __name__ == "__main__":
    address, port, *urls = sys.argv[1:]
    for url in urls:
        IMAGE.update(direct_url=url, hw_disk_bus="ide")  # the only bus that the real lab's guest can drive
    Server((address, int(port)), Handler).serve_forever()
