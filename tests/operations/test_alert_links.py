"""An alert names the host and the reason code, and its link leads to their entries in the runbook."""

import json
from dataclasses import replace
from urllib.parse import urlsplit

import pytest

from hacontroller.core.model.host import Host
from hacontroller.core.model.records import BRAKE_KEY, CRASH_BRAKE_KEY, Event
from hacontroller.core.model.states import GuestState, HostState
from hacontroller.daemon.http import serving
from tests.etcd.waiting import eventually
from tests.operations.monitors import RULES, alertmanager, play, prometheus
from tests.operations.scraping import ask, failed_recovery, leader_with, other_troubles, samples

_, INCIDENT, GUEST = failed_recovery()
CUT_OFF, STORAGE_LOST, CRASH = other_troubles()


def host(state, code, name="compute1", alert=True, **more):
    return Host(name=name, state=HostState(state), code=code, alert=alert, **more)


def guest(state, code):
    return replace(GUEST, guest=code, state=GuestState(state), code=code)


def fenced(name, at):
    history = (Event(at - 1, "fencing", ""), Event(at, "fenced", ""), Event(4000, "fenced", "Still off."))
    return host("fenced", "fenced", name, alert=False, history=history)


GUESTS = [
    guest("waiting", "no-capacity"),
    guest("stalled", "may-have-started"),
    guest("held", "migrating"),
    guest("failed", "ran-twice"),
]
# The records, the host that the alert is about, and its codes.
ABOUT_ONE_HOST = {
    "HostNotFenced": ([host("fencing", "power-off-fails"), *GUESTS], "compute1", ["power-off-fails"]),
    "HostOutOfService": ([host("quarantined", "quarantined")], "compute1", ["quarantined"]),
    "HostAtRisk": ([host("up", "no-device"), host("suspect", "braked", "other")], "compute1", ["no-device"]),
    "HostCutOff": ([replace(CUT_OFF, code="cut-off")], "compute8", ["cut-off"]),
    "StorageLost": ([replace(STORAGE_LOST, code="storage-down")], "compute9", ["storage-down"]),
    "IncidentStuck": (
        [host("fenced", "fenced", incident="i1"), replace(INCIDENT, code="mark-refused")],
        "compute1",
        ["mark-refused"],
    ),
    "GuestsWaiting": (GUESTS, "compute1", ["no-capacity"]),
    "GuestsStuck": (GUESTS, "compute1", ["may-have-started", "migrating"]),
    "GuestsLeftBehind": (GUESTS, "compute1", ["ran-twice"]),
    "CrashedGuestsDown": ([replace(CRASH, code="restart-fails")], "compute9", ["restart-fails"]),
}
# The records, and the hosts that the alert lists. The stories end at 4,200 s.
ABOUT_THE_CLOUD = {
    "BrakeEngaged": ([host("suspect", "braked", name) for name in "ba"] + [host("up", "no-device")], "a b"),
    "CrashBrakeEngaged": ([replace(CRASH, code="crash-braked")], "compute9"),
    "DecisionErrors": ([guest("pending", "bug")], "compute1"),
    "RecordUnreadable": ([host("up", "record-unreadable")], "compute1"),
    "HostsUnwatched": (
        [host("unwatched", "no-agent", name, alert=False) for name in "abcdefghijk"],
        "a b c d e f g h i j and more",
    ),
    "HostFenced": ([fenced("new", 3900), fenced("old", 60)], "new"),
    "GuestRestarted": (
        [replace(CRASH, sent_at=(60, 3900)), replace(CRASH, host="old", sent_at=(60,))],
        "compute9",
    ),
}
RISING = ("transitions_total", "restarts_total")


def story(name, records, labels, ending, query=""):
    """The series are those that a leader with these records gives."""
    rule = next(rule for rule in RULES if rule["alert"] == f"Hacontroller{name}")
    leader = leader_with(
        *records, unreadable=[BRAKE_KEY, CRASH_BRAKE_KEY] if labels.keys() != {"host"} else []
    )
    series = [
        {
            "series": f"{each.name}{{{matchers(each.labels | {'job': 'ha', 'instance': 'ha1:9717'})}}}",
            "values": "0+1x70" if rises(each) else f"{each.value}x70",
        }
        for each in samples(leader.render().decode())
        if each.name in f"{rule['expr']} {rule['annotations']} hacontroller_leader"
    ]
    opening = rule["annotations"]["summary"].partition(" {{-")[0]
    annotations = rule["annotations"] | {
        "summary": opening.replace("{{ $labels.host }}", labels.get("host", "")) + ending,
        "runbook_url": f"http://ha1:9717/runbook/{rule['alert']}{query}",
    }
    expected = {"exp_labels": rule["labels"] | labels | {"job": "ha"}, "exp_annotations": annotations}
    case = {"alertname": rule["alert"], "eval_time": "70m", "exp_alerts": [expected]}
    return {"interval": "1m", "input_series": series, "alert_rule_test": [case]}


def rises(sample):
    return sample.name.endswith(RISING) or (
        sample.name.endswith("_total") and sample.labels == {"kind": "guest"}
    )


def matchers(labels):
    return ",".join(f"{name}={json.dumps(value)}" for name, value in labels.items())


def test_every_alert_whose_summary_asks_prometheus_has_a_story():
    asking = {rule["alert"] for rule in RULES if "| query" in rule["annotations"]["summary"]}
    assert asking == {f"Hacontroller{name}" for name in ABOUT_ONE_HOST | ABOUT_THE_CLOUD}


@pytest.mark.slow
def test_an_alert_about_a_host_has_its_own_codes_in_the_summary_and_in_the_link(tmp_path):
    stories = [
        story(
            name,
            records,
            {"host": subject},
            "".join(f" [{code}]" for code in codes),
            "?" + "".join(f"code={code}&" for code in codes),
        )
        for name, (records, subject, codes) in ABOUT_ONE_HOST.items()
    ]
    play(tmp_path, stories)


@pytest.mark.slow
def test_an_alert_about_the_cloud_lists_the_hosts_behind_it(tmp_path):
    stories = [
        story(name, records, {"kind": "guest"} if name == "DecisionErrors" else {}, f" Hosts: {hosts}")
        for name, (records, hosts) in ABOUT_THE_CLOUD.items()
    ]
    play(tmp_path, stories)


@pytest.mark.slow
def test_links_lead_to_the_leader_then_a_standby_and_before_both_to_the_operators_own_address(tmp_path):
    series = {
        'up{job="hacontroller",instance="down:1"}': "0x10",
        'hacontroller_leader{job="hacontroller",instance="standby:1"}': "_ 0x10",
        'hacontroller_leader{job="hacontroller",instance="leader:1"}': "_ _ 1x10",
        'hacontroller:runbook:override{url="https://ha.example/help"}': "_ _ _ 1x10",
    }
    urls = [
        *(f"http://{name}:1/runbook" for name in ("down", "standby", "leader")),
        "https://ha.example/help",
    ]
    cases = [
        {
            "expr": "count by (url) (hacontroller:runbook)",
            "eval_time": f"{minute}m",
            "exp_samples": [{"labels": f'{{url="{url}"}}', "value": 1}],
        }
        for minute, url in enumerate(urls)
    ]
    given = [{"series": name, "values": values} for name, values in series.items()]
    play(tmp_path, [{"interval": "1m", "input_series": given, "promql_expr_test": cases}])


@pytest.mark.slow
def test_an_operator_follows_the_link_in_alertmanager_to_the_steps_for_each_code(tmp_path):
    leader = leader_with(guest("failed", "ran-twice"), guest("failed", "attempts-used"))
    with (
        serving(("127.0.0.1", 0), leader) as port,
        alertmanager(tmp_path) as (alertmanager_port, alerts),
        prometheus(tmp_path, port, alertmanager_port),
    ):
        [alert] = eventually(alerts, seconds=120)
        assert alert["labels"]["host"] == "compute1"
        assert alert["annotations"]["summary"].endswith("not tried again. [attempts-used] [ran-twice]")
        link = urlsplit(alert["annotations"]["runbook_url"])
        assert (link.scheme, link.netloc) == ("http", f"127.0.0.1:{port}")
        status, page = ask(port, f"{link.path}?{link.query}")
    assert status == 200
    assert page.startswith("HacontrollerGuestsLeftBehind\n")
    assert "`virsh destroy`" in page and "`hacontroller incident retry HOST`" in page
