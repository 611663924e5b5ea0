"""The rules, the runbook and the dashboard, held to the real metrics and the real Prometheus."""

import json
import re

import pytest
import yaml

from hacontroller.core.model.host import Host
from hacontroller.core.model.states import GuestState, HostState, IncidentState, RestartState
from hacontroller.daemon.http import serving
from tests.etcd.waiting import eventually
from tests.operations.monitors import RULES, RULES_FILE, play, prometheus, promtool
from tests.operations.scraping import ROOT, ask, failed_recovery, leader_with, other_troubles, samples

STORIES_FILE = ROOT / "tests/operations/alerts-test.yaml"
STATES = {"host": HostState, "incident": IncidentState, "guest": GuestState, "crashed_guest": RestartState}
PANELS = json.loads((ROOT / "config/dashboard.json").read_text())["panels"]
QUERIES = [target["expr"].replace("$job", "hacontroller") for panel in PANELS for target in panel["targets"]]


@pytest.fixture
def troubled():
    """Metrics in which every kind of series is present."""
    retiring = [Host(name=code, state=HostState.UNWATCHED, code=code) for code in ("forgotten", "retired")]
    return leader_with(*failed_recovery(), *other_troubles(), *retiring)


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
    play(tmp_path, stories)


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
