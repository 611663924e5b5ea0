"""The role and the units on booted hosts. Each test leaves the site as it found it."""

import copy
import json

import pytest
import yaml

from hacontroller import __version__
from tests.deploy.site import CLOUD_PASSWORD, COMPUTES, CONTROLLERS, SECRETS

pytestmark = pytest.mark.slow

UNITS = dict.fromkeys(CONTROLLERS, "hacontroller") | dict.fromkeys(COMPUTES, "hacontroller-agent")
ONLY_CONTROLLERS = ("--limit", "hacontroller_controllers")


@pytest.fixture(scope="module", autouse=True)
def deployed(site):
    deploy_with_every_watch(site)


def deploy_with_every_watch(site):
    site.hosts["compute1"].run("mkdir -p /srv/storage && echo data > /srv/storage/file")
    agent = {
        "libvirt_uri": "qemu:///system",
        "storage_check": ["nfs: stat -f /srv/storage/file", "nfs: sh -c 'cat /srv/storage/file | grep data'"],
    }
    common = site.variables("hacontroller_agents")["hacontroller_agent_settings"]
    site.variables("compute1")["hacontroller_agent_settings"] = common | {"agent": agent}
    site.variables("compute1")["hacontroller_probes"] = ["127.0.0.11"]
    site.deploy(site.new_wheel)
    site.wait_until_watched()


@pytest.fixture(autouse=True)
def same_inventory(site, deployed):
    before = copy.deepcopy(site.inventory)
    yield
    site.inventory = before


def processes(site):
    return {name: site.hosts[name].property(unit, "InvocationID") for name, unit in UNITS.items()}


def claims(site):
    client = site.etcd.client()
    pair, _ = client.get(client.layout.claims + b"compute1")
    return json.loads(pair.value) if pair else {}


def test_a_second_run_changes_nothing(site):
    before = processes(site)
    assert site.deploy(site.new_wheel).changes == dict.fromkeys(UNITS, 0)
    assert processes(site) == before


def test_every_process_is_healthy_and_of_this_version(site):
    for name in UNITS:
        assert site.command("health controller" if name in CONTROLLERS else "health agent", on=name)
    assert {host["agent_version"] for host in site.json("host list")} == {__version__}
    assert site.command("--version") == f"hacontroller {__version__}"


def test_secrets_arrive_as_written_and_only_where_they_belong(site):
    clouds = yaml.safe_load(site.hosts["ha1"].run("cat /etc/openstack/clouds.yaml"))
    assert clouds["clouds"]["site"]["auth"]["password"] == CLOUD_PASSWORD
    search = "grep -rlF {} /etc/hacontroller* /etc/openstack /etc/systemd/system /etc/default"
    on_compute = site.hosts["compute1"].try_(search.format("-e controller-secret -e cloud-secret"))
    assert on_compute.stdout == ""
    for name, host in site.hosts.items():
        assert host.try_("runuser -u nobody -- " + search.format("-e -secret")).stdout == ""
        assert [secret for secret in SECRETS if secret in host.run("journalctl")] == [], name


def test_a_fault_in_check_stops_the_run_and_leaves_the_controllers_as_they_were(site):
    def files():
        return [site.hosts[name].run("sha256sum /etc/hacontroller*/*") for name in CONTROLLERS]

    before = processes(site), files()
    site.variables("compute2")["hacontroller_fence_devices"] = {"ip": "compute2", "pasword": "x"}
    run = site.play(site.new_wheel, *ONLY_CONTROLLERS)
    assert (run.code, run.output.count("fatal:"), "pasword" in run.output) == (2, 1, True)
    assert (processes(site), files()) == before


def test_a_restart_that_an_interrupted_run_left_out_is_made_by_the_next(site):
    before = processes(site)
    site.hosts["compute2"].run("touch /etc/hacontroller/hacontroller.conf")
    site.deploy(site.new_wheel, "--limit", "compute2")
    assert [name for name, now in processes(site).items() if now != before[name]] == ["compute2"]


def test_ping_works_under_the_unit_and_a_ping_that_cannot_run_raises_a_notice(site):
    def restart_controllers():
        for name in CONTROLLERS:
            site.hosts[name].run("systemctl daemon-reload && systemctl restart hacontroller")

    site.wait("the probe to answer", lambda: site.records().hosts["compute1"].devices.probes_proven)
    assert site.json("status")["notices"] == []
    drop_in = "/etc/systemd/system/hacontroller.service.d"
    for name in CONTROLLERS:
        lines = r"[Service]\nSystemCallFilter=~capset\n"
        site.hosts[name].run(f"mkdir -p {drop_in} && printf '{lines}' > {drop_in}/test.conf")
    restart_controllers()
    [notice] = site.wait("a notice", lambda: site.json("status")["notices"])
    host = site.host("compute1")
    assert ("compute1" in notice, host["code"], "cap_set_proc" in host["reason"]) == (
        True,
        "probe-broken",
        True,
    )
    for name in CONTROLLERS:
        site.hosts[name].run(f"rm -r {drop_in}")
    restart_controllers()
    site.wait("the notice to end", lambda: not site.json("status")["notices"])


def test_the_agent_watches_libvirt_and_storage_from_its_sandbox(site):
    host, passing = site.hosts["compute1"], {"nfs": {"passing": 2, "failing": 0, "never_passed": 0}}
    host.run(
        """mkdir -p /etc/libvirt && echo 'auth_unix_ro = "none"' > /etc/libvirt/libvirtd.conf"""
    )  # no polkit
    host.run("useradd --system libvirt-qemu && systemd-run --property PrivateNetwork=yes libvirtd")
    site.wait("libvirt to be watched", lambda: claims(site).get("watches_guests"))
    site.wait("both checks to pass", lambda: claims(site)["checks"] == passing)
    site.wait("no trouble", lambda: claims(site)["trouble"] == "")
    host.run("mv /srv/storage/file /srv/storage/away")
    site.wait("both checks to fail", lambda: claims(site)["checks"]["nfs"]["failing"] == 2)
    host.run("mv /srv/storage/away /srv/storage/file")
    site.wait("both checks to pass again", lambda: claims(site)["checks"] == passing)


def test_a_host_that_shuts_down_records_a_clean_stop_and_beats_again_after_its_boot(site):
    site.hosts["compute3"].shut_down()
    site.wait("the clean stop to be seen", lambda: site.host("compute3")["state"] == "departed")
    site.hosts["compute3"].boot()
    site.wait("the agent", lambda: site.hosts["compute3"].try_("hacontroller health agent").returncode == 0)
    assert [call for call in site.bmcs.calls() if call.action != "status"] == []
