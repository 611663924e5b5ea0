"""The real Prometheus, which scrapes a site's controllers with the rules from `write-files`."""

from contextlib import contextmanager
from urllib.parse import urlencode

from tests.operations.monitors import _get, _server
from tests.support.packages import require


class Prometheus:
    def __init__(self, port):
        self._port = port

    def query(self, expression):
        return _get(self._port, f"/api/v1/query?{urlencode({'query': expression})}", "data", "result")

    def firing(self, name):
        alerts = _get(self._port, "/api/v1/alerts", "data", "alerts")
        return [each for each in alerts if (each["labels"]["alertname"], each["state"]) == (name, "firing")]


@contextmanager
def watching(site):
    require("prometheus")
    targets = [f"127.0.0.1:{port}" for port in site.ports.values()]
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "2s"},
        "rule_files": [str(site.files / "config/alerts.yaml")],
        "scrape_configs": [{"job_name": "hacontroller", "static_configs": [{"targets": targets}]}],
    }
    flags = f"--storage.tsdb.path={site.folder}/metrics", "--log.level=warn"
    with _server("prometheus", site.folder, config, *flags) as port:
        prometheus = Prometheus(port)
        site.wait("Prometheus to see the leader", lambda: prometheus.query("hacontroller_leader == 1"))
        yield prometheus
