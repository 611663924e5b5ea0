"""The real Prometheus and Alertmanager on loopback, with the rules that we ship."""

import json
import subprocess
from contextlib import contextmanager, suppress
from urllib.parse import urlencode

import yaml

from tests.operations.scraping import ROOT, ask
from tests.support.loopback import free_port
from tests.support.packages import require

RULES_FILE = ROOT / "config/alerts.yaml"
RULES = [rule for rule in yaml.safe_load(RULES_FILE.read_text())["groups"][0]["rules"] if "alert" in rule]


def promtool(*arguments, given=None):
    require("prometheus")
    done = subprocess.run(["promtool", *arguments], input=given, capture_output=True, check=False)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


def play(folder, stories):
    file = folder / "stories.yaml"
    file.write_text(json.dumps({"rule_files": [str(RULES_FILE)], "tests": stories}))
    promtool("test", "rules", file)


@contextmanager
def prometheus(folder, target_port, alertmanager_port=None):
    """Gives a function that runs a query."""
    require("prometheus")
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(RULES_FILE)],
        "scrape_configs": [{"job_name": "hacontroller"} | _at(target_port)],
        "alerting": {"alertmanagers": [_at(alertmanager_port)] if alertmanager_port else []},
    }
    with _server("prometheus", folder, config, f"--storage.tsdb.path={folder}/data") as port:
        yield lambda expression: _get(
            port, f"/api/v1/query?{urlencode({'query': expression})}", "data", "result"
        )


@contextmanager
def alertmanager(folder):
    """Gives its port, and a function that lists its alerts."""
    require("prometheus-alertmanager")
    config = {"route": {"receiver": "nobody"}, "receivers": [{"name": "nobody"}]}
    flags = f"--storage.path={folder}/alerts", "--cluster.listen-address="
    with _server("prometheus-alertmanager", folder, config, *flags) as port:
        yield port, lambda: _get(port, "/api/v2/alerts")


@contextmanager
def _server(program, folder, config, *flags):
    port, file = free_port(), folder / f"{program}.yaml"
    file.write_text(json.dumps(config))
    command = [program, f"--config.file={file}", f"--web.listen-address=127.0.0.1:{port}", *flags]
    with subprocess.Popen(command) as server:
        try:
            yield port
        finally:
            server.kill()


def _at(port):
    return {"static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}


def _get(port, path, *keys):
    """None while the server is starting."""
    with suppress(ConnectionError):
        status, body = ask(port, path)
        assert status in (200, 503), body
        if status == 200:
            found = json.loads(body)
            for key in keys:
                found = found[key]
            return found
    return None
