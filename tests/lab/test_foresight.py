"""What `check` and `plan` say beforehand, held against real Nova."""

import json
from contextlib import contextmanager

import pytest
import yaml

from tests.lab import readmission, scenes
from tests.lab.rig import configs
from tests.lab.rig.api import SECOND_PROJECT
from tests.lab.rig.hosts import short_name
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

ENDS_AS = {"moves": "done", "waits": "waiting", "skipped": "skipped", "never": "failed"}


def check(deployment):
    done = deployment.run("check", "--json", check=False)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)["findings"]


def at_level(level, findings):
    return {(row["part"], short_name(row["subject"])): row for row in findings if row["level"] == level}


def spoil_devices(deployment):
    devices = yaml.safe_load(deployment.devices_file.read_text())
    entries = {short_name(name): levels[0] for name, levels in devices["hosts"].items()}
    entries["compute1"]["password"] = "a-wrong-secret"
    entries["compute3"]["ipport"] = entries["compute2"]["ipport"]
    del devices["hosts"][deployment.lab.host("compute5").name.upper()]
    deployment.devices_file.write_text(yaml.safe_dump(devices))


@contextmanager
def evacuation_forbidden(lab):
    """Nova reads the file again whenever it changes."""
    policy = configs.policy_file(lab.place, "nova")
    policy.write_text('"os_compute_api:os-evacuate": "role:someone-else"\n')
    try:
        yield
    finally:
        policy.write_text("{}\n")


def test_check_passes_on_a_sound_set_up_and_then_names_five_planted_faults_at_once(lab, deployment):
    readmission.configure(deployment)
    guests = scenes.watched_guests(deployment, 2)
    before = lab.api.guests(), lab.events()

    code, findings = check(deployment)
    assert (code, at_level("fault", findings)) == (0, {})
    proven = {("account", "evacuate"), ("account", "update services"), ("account", "update allocations")}
    proven |= {(part, host.short_name) for part in ("agent", "device") for host in lab.hosts}
    assert proven | {("broker", "transport_url"), ("nova", "version")} <= at_level("ok", findings).keys()

    deployment.controllers["ha1"].stop()
    lab.processes.kill("compute4@agent")
    spoil_devices(deployment)
    with evacuation_forbidden(lab):
        wait_for(
            "its lease to run out", lambda: ("agent", "compute4") in at_level("fault", check(deployment)[1])
        )
        code, findings = check(deployment)

    expected = {
        ("device", "compute1"): ("gives no status", "password"),
        ("device", "compute3"): ("same device as COMPUTE2", "its own address"),
        ("agent", "compute4"): ("no agent", "hacontroller-agent"),
        ("device", "compute5"): ("no fence device", "Add the host to the devices file"),
        ("account", "evacuate"): ("os_compute_api:os-evacuate", "admin role"),
    }
    faults = at_level("fault", findings)
    assert (code, faults.keys()) == (1, expected.keys())
    for key, (what, remedy) in expected.items():
        assert what in faults[key]["what"]
        assert remedy in faults[key]["remedy"]
    assert "secret" not in json.dumps(findings)
    assert (lab.api.guests(), lab.events()) == before
    assert lab.api.migrations() == []
    for guest in guests:
        actions = lab.api.compute("GET", f"/servers/{guest}/os-instance-actions")["instanceActions"]
        assert [action["action"] for action in actions] == ["create"]


def boot_mixed_guests(lab):
    def boot(name, priority=0, project="admin", **metadata):
        metadata["instanceha:restart_priority"] = str(priority)
        return lab.boot("compute1", name=name, project=project, metadata=metadata)[0]

    boot("last", -5)
    lab.stop(boot("stopped", 5))
    boot("first", 9, SECOND_PROJECT)
    boot("opted-out", evacuable="false")
    lab.boot("compute1", 2, name="tied", hints=lab.server_group("affinity"))


def test_what_plan_predicts_for_each_guest_is_what_then_happens_with_too_little_capacity(lab, deployment):
    readmission.configure(deployment, readmit="manual")
    lab.set("compute2", vcpus=2)
    for host in ("compute3", "compute4", "compute5"):
        lab.set_service(host, status="disabled")
    deployment.launch()
    boot_mixed_guests(lab)
    deployment.wait_until_watching()

    planned = json.loads(deployment.run("plan", "compute1", "--json").stdout)["guests"]
    assert {row["name"]: row["outcome"] for row in planned} == {
        "first": "moves",
        "stopped": "moves",
        "last": "waits",
        "opted-out": "skipped",
        "tied-1": "never",
        "tied-2": "never",
    }
    assert not json.loads(deployment.run("audit", "--json").stdout)["room_to_lose_any_host"]

    lab.host("compute1").power_off()
    readmission.wait_for_guests_in(deployment, "waiting", 1)

    ended = json.loads(deployment.run("incident", "show", "compute1", "--json").stdout)["guests"]
    assert {row["id"]: row["state"] for row in ended} == {p["id"]: ENDS_AS[p["outcome"]] for p in planned}
    moving = [row for row in planned if row["outcome"] == "moves"]
    assert lab.calls_per_guest() == {row["id"]: 1 for row in moving}  # of two projects, so they go together
    landed = lab.wait_until_recovered([row["id"] for row in moving], away_from=["compute1"])
    assert [(row["wanted"], landed[row["id"]].status) for row in moving] == [
        ("running", "ACTIVE"),
        ("stopped", "SHUTOFF"),
    ]
    assert [guest for guest, hosts in lab.running().items() if hosts] == [moving[0]["id"]]
