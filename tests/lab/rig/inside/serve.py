"""Serve a WSGI application, with an access log in JSON lines: `MODULE ADDRESS:PORT ACCESS_LOG`"""

import importlib
import io
import json
import sys
import time

from gunicorn.app.base import BaseApplication


class AccessLog:
    """Unlike a server's own, it has precise times and the body that tells one server action from another."""

    def __init__(self, application, path):
        self.application = application
        self.path = path

    def __call__(self, environ, start_response):
        line = {"at": time.time(), "method": environ["REQUEST_METHOD"], "path": environ["PATH_INFO"]}
        line |= {"query": environ.get("QUERY_STRING"), "body": action_body(environ)}
        line["client"] = environ.get("HTTP_USER_AGENT")

        def log_and_start_response(status, headers, *rest):
            self.write(line, status, {name.lower(): value for name, value in headers})
            return start_response(status, headers, *rest)

        return self.application(environ, log_and_start_response)

    def write(self, line, status, headers):
        line["seconds"] = time.time() - line["at"]
        line["status"] = int(status.split()[0])
        line["request_id"] = headers.get("x-openstack-request-id")
        line["microversion"] = headers.get("x-openstack-nova-api-version")
        with open(self.path, "a") as log:
            log.write(json.dumps(line) + "\n")


def action_body(environ):
    if not environ["PATH_INFO"].endswith("/action"):
        return None
    body = environ["wsgi.input"].read()
    environ["wsgi.input"] = io.BytesIO(body)
    try:
        return json.loads(body)
    except ValueError:
        return None


class Server(BaseApplication):
    def __init__(self, module, endpoint, access_log):
        self.module, self.endpoint, self.access_log = module, endpoint, access_log
        super().__init__()

    def load_config(self):
        self.cfg.set("bind", self.endpoint)
        self.cfg.set("threads", 8)
        self.cfg.set("timeout", 0)  # a paused API must come back as it was
        self.cfg.set("keepalive", 3600)
        self.cfg.set("control_socket_disable", True)

    def load(self):
        return AccessLog(importlib.import_module(self.module).application, self.access_log)


def main():
    arguments = sys.argv[1:]
    del sys.argv[1:]  # the application would parse them as its own
    Server(*arguments).run()
