"""The rules, the runbook and the dashboard, held to the real metrics and the real Prometheus."""

import json
import re
import subprocess
from contextlib import contextmanager, suppress
from urllib.parse import urlencode

import pytest
import yaml

from hacontroller.core.model.states import GuestState, HostState, IncidentState, RestartState
from hacontroller.daemon.http import serving
from tests.etcd.waiting import eventually
from tests.operations.scraping import ROOT, ask, failed_recovery, leader_with, other_troubles, samples
from tests.support.loopback import free_port
from tests.support.packages import require

RULES_FILE = ROOT / "config/alerts.yaml"
STORIES_FILE = ROOT / "tests/operations/alerts-test.yaml"
RULES = yaml.safe_load(RULES_FILE.read_text())["groups"][0]["rules"]
STATES = {"host": HostState, "incident": IncidentState, "guest": GuestState, "crashed_guest": RestartState}
PANELS = json.loads((ROOT / "config/dashboard.json").read_text())["panels"]
QUERIES = [target["expr"].replace("$job", "hacontroller") for panel in PANELS for target in panel["targets"]]


@pytest.fixture
def troubled():
    """Metrics in which every kind of series is present."""
    return leader_with(*failed_recovery(), *other_troubles())


def promtool(*arguments, given=None):
    require("prometheus")
    done = subprocess.run(["promtool", *arguments], input=given, capture_output=True, check=False)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


@contextmanager
def prometheus(folder, target_port):
    """Gives a function that runs a query."""
    require("prometheus")
    port, config = free_port(), folder / "prometheus.yaml"
    job = {"job_name": "hacontroller", "static_configs": [{"targets": [f"127.0.0.1:{target_port}"]}]}
    often = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config.write_text(json.dumps({"global": often, "rule_files": [str(RULES_FILE)], "scrape_configs": [job]}))
    flags = [
        f"--config.file={config}",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address=127.0.0.1:{port}",
    ]

    def query(expression):
        with suppress(ConnectionError):
            status, body = ask(port, f"/api/v1/query?{urlencode({'query': expression})}")
            assert status in (200, 503), body
            return json.loads(body)["data"]["result"] if status == 200 else None

    with subprocess.Popen(["prometheus", *flags]) as server:
        try:
            yield query
        finally:
            server.kill()


def test_every_alert_has_a_runbook_entry_and_a_story_in_which_it_fires():
    names = [rule["alert"] for rule in RULES]
    assert sorted(
        re.findall(r"^### (Hacontroller\w+)$", (ROOT / "docs/runbook.md").read_text(), re.M)
    ) == sorted(names)
    assert all(rule["annotations"]["runbook"] == f"docs/runbook.md#{rule['alert'].lower()}" for rule in RULES)
    stories = yaml.safe_load(STORIES_FILE.read_text())["tests"]
    fired = {
        case["alertname"] for story in stories for case in story["alert_rule_test"] if case["exp_alerts"]
    }
    assert fired == set(names)


def test_rules_and_panels_select_only_series_that_exist(troubled):
    real = samples(troubled.render().decode())
    for expression in [*QUERIES, *(rule["expr"] for rule in RULES)]:
        for name, matchers in re.findall(r"(hacontroller_\w+)(?:\{(.*?)\})?", expression):
            series = [sample.labels for sample in real if sample.name == name]
            assert series, name
            for label, wanted in re.findall(r'(\w+)[=!~]+"(.*?)"', matchers):
                known = {"hacontroller"} if label == "job" else {labels[label] for labels in series}
                if name.endswith("_alerts") and label == "state":
                    known = {state.value for state in STATES[name.split("_", 1)[1].removesuffix("_alerts")]}
                assert set(wanted.split("|")) <= known, expression


def test_the_manual_lists_every_metric(troubled):
    names = set(re.findall(r"^# TYPE hacontroller_(\w+)", troubled.render().decode(), re.M))
    manual = (ROOT / "docs/monitoring.md").read_text()
    assert [n for n in names if f"`{n}`" not in manual and not re.match("process_|.*_created", n)] == []


@pytest.mark.slow
def test_promtool_passes_the_rules_and_their_stories():
    promtool("check", "rules", "--lint-fatal", RULES_FILE)
    promtool("test", "rules", STORIES_FILE)


@pytest.mark.slow
def test_a_record_that_needs_a_person_fires_one_alert_whatever_its_state(tmp_path):
    fired = 'count(ALERTS{alertstate="firing",host="compute1"})'
    stories = [
        {
            "interval": "1m",
            "input_series": [
                {
                    "series": f'hacontroller_{kind}_alerts{{host="compute1",state="{state.value}"}}',
                    "values": "1x20",
                }
            ],
            "promql_expr_test": [
                {"expr": fired, "eval_time": "20m", "exp_samples": [{"labels": "{}", "value": 1}]}
            ],
        }
        for kind, states in STATES.items()
        for state in states
    ]
    file = tmp_path / "stories.yaml"
    file.write_text(json.dumps({"rule_files": [str(RULES_FILE)], "tests": stories}))
    promtool("test", "rules", file)


@pytest.mark.slow
def test_prometheus_has_an_answer_for_every_panel(troubled, tmp_path):
    promtool("check", "metrics", given=troubled.render())
    with serving(("127.0.0.1", 0), troubled) as port, prometheus(tmp_path, port) as query:
        eventually(lambda: query("count_over_time(hacontroller_leader[1m]) > 1"))
        assert [expression for expression in QUERIES if not query(expression)] == []


@pytest.mark.slow
def test_prometheus_scrapes_the_daemon_and_fires_when_a_record_is_corrupted(terminal, etcd, port, tmp_path):
    prefix = re.search(r"prefix = (\w+)", terminal.config_file.read_text())[1]
    firing = 'ALERTS{alertstate="firing"}'
    with terminal.started("run") as controller, prometheus(tmp_path, port) as query:
        eventually(lambda: query('hacontroller_hosts{state="unwatched"} > 0'))
        assert query(firing) == []
        promtool("check", "metrics", given=ask(port, "/metrics")[1].encode())
        etcd.etcdctl("put", f"/{prefix}/journal/hosts/compute9", "not a record")
        [alert] = eventually(lambda: query(firing))
        assert alert["metric"]["alertname"] == "HacontrollerRecordUnreadable"
        controller.terminate()
