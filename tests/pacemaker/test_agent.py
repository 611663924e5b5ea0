"""fence_hacontroller as Pacemaker calls it, against a fake power agent and a real etcd."""

import io
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from hacontroller.adapters.etcd.keys import encode
from hacontroller.adapters.etcd.store import EtcdStore
from hacontroller.core.model.host import Devices, Host, Order, Verb
from hacontroller.core.model.records import Brake, Pause
from hacontroller.core.model.states import BrakeState, HostState, PauseState
from hacontroller.journal.journal import Journal
from hacontroller.pacemaker import actions
from hacontroller.pacemaker.main import main
from tests.etcd.terminal import BMC_PASSWORD, Printed, Terminal, assert_fit_to_show
from tests.fencing.fakes import IGNORED, UNREACHABLE, Rack
from tests.support.loopback import free_port
from tests.support.packages import require

COMPUTE1, COMPUTE2 = "compute1.lab.test", "compute2.lab.test"
PROGRAM = Path(sys.executable).with_name("fence_hacontroller")
HOLDS = {
    "Recovery is paused": Pause(state=PauseState.PAUSED),
    "is in maintenance": Host(name=COMPUTE1, state=HostState.MAINTENANCE),
    "the storm brake holds": Brake(state=BrakeState.ENGAGED),
}


class Site:
    """compute1 has a BMC, and compute2 is left to Pacemaker."""

    def __init__(self, folder, client, terminal, capsys, monkeypatch):
        self.rack, self.terminal, self.journal = Rack(folder), terminal, Journal(EtcdStore(client))
        self._client, self._capsys, self._monkeypatch = client, capsys, monkeypatch
        self.rack.add("bmc1")
        hosts = f"{COMPUTE1.upper()}: {{ip: bmc1}}\ncompute2: {{agent: pacemaker}}"
        self.rack.write(hosts, f"password: {BMC_PASSWORD}")
        self.record(*(Host(name=name, state=HostState.UP) for name in (COMPUTE1, COMPUTE2)))

    def record(self, *records):
        self.journal.change(lambda _: list(records))

    def host(self, name=COMPUTE1):
        self.journal.refresh()
        return self.journal.records.hosts[name]

    def beat(self, name):
        lease = self._client.ask("lease/grant", {"TTL": 600})["ID"]
        key = self._client.layout.members + name.encode()
        self._client.ask("kv/put", {"key": encode(key), "lease": lease})

    @property
    def power(self):
        return (self.rack.folder / "bmc1/power").read_text().strip()

    def run(self, *arguments, stdin=""):
        self._monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        printed = Printed(main(arguments), *self._capsys.readouterr())
        assert_fit_to_show(printed.out + printed.err)
        return printed

    def ask(self, action, plug="compute1", **options):
        options = {"config_file": self.terminal.config_file, "action": action, "plug": plug} | options
        return self.run(stdin="".join(f"{name}={value}\n" for name, value in options.items()))

    def fails(self, *arguments, **options):
        printed = self.ask(*arguments, **options)
        assert (printed.code, printed.out, printed.err.count("\n")) == (1, "", 1), printed
        return printed.err


@pytest.fixture
def site(tmp_path, settings, client, capsys, monkeypatch):
    return Site(tmp_path, client, Terminal(tmp_path, settings, capsys), capsys, monkeypatch)


@pytest.mark.parametrize("action", ["off", "reboot", "disable"])
def test_fencing_cuts_the_power_reads_it_back_and_leaves_an_order_and_the_host_off(site, action):
    printed = site.ask(action)
    assert (printed.code, site.rack.calls()) == (0, ["off bmc1", "status bmc1"])
    assert site.host().state is HostState.SUSPECT and site.host().order.from_pacemaker
    assert "no controller leads" in printed.err


@pytest.mark.parametrize("hooks", [{"on_off": IGNORED}, {"on_status": UNREACHABLE}])
def test_off_fails_and_orders_nothing_without_a_read_back_of_off(site, hooks):
    site.rack.add("bmc1", **hooks)
    assert "does not report off" in site.fails("off")
    assert site.host().order is None


def test_a_device_known_to_be_another_machines_is_neither_switched_nor_believed(site):
    site.rack.add("bmc1", power="off")
    site.record(Host(name=COMPUTE1, state=HostState.UP, devices=Devices(wrong_levels=("its level",))))
    assert "another machine" in site.fails("off")
    assert site.rack.calls() == []


@pytest.mark.parametrize("hold", HOLDS)
def test_a_hold_stops_the_power_off_and_is_named_but_a_host_that_is_off_counts_as_fenced(site, hold):
    site.record(HOLDS[hold])
    assert hold in site.fails("off")
    assert (site.power, site.host().order) == ("on", None)
    site.rack.add("bmc1", power="off")
    printed = site.ask("off")
    assert (printed.code, set(site.rack.calls())) == (0, {"status bmc1"})
    assert (hold in printed.err) == ("brake" not in hold)
    assert (site.host().order is None) == ("maintenance" in hold)


def test_an_operators_order_is_not_replaced(site):
    order = Order(Verb.EVACUATE, "ann", 1)
    site.record(Host(name=COMPUTE1, state=HostState.SUSPECT, order=order))
    assert (site.ask("off").code, site.host().order) == (0, order)


def test_with_etcd_down_no_power_is_cut_and_status_still_answers(site):
    site.terminal.configure(etcd={"endpoints": f"http://127.0.0.1:{free_port()}"})
    assert "etcd is unavailable" in site.fails("off")
    assert "etcd is unavailable" in site.fails("monitor")
    assert (site.ask("status").out, site.ask("validate-all").code) == ("Status: ON\n", 0)


def test_pacemakers_word_is_taken_for_off_and_never_for_reboot(site):
    assert "stonith-action=off" in site.fails("reboot", "compute2")
    assert site.host(COMPUTE2).order is None
    assert "Pacemaker says so" in site.ask("off", "compute2").out
    assert site.host(COMPUTE2).order.from_pacemaker


def test_a_heartbeat_outweighs_pacemakers_word(site, monkeypatch):
    monkeypatch.setattr(actions, "LAST_BEAT_SECONDS", 0)
    site.beat("compute2")
    assert "its agent still sends heartbeats" in site.fails("off", "compute2")
    assert (site.host(COMPUTE2).order, site.ask("status", "compute2").code) == (None, 0)


@pytest.mark.parametrize("state", list(HostState))
def test_on_powers_on_no_host_that_is_watched(site, state):
    site.record(Host(name=COMPUTE1, state=state))
    assert site.ask("on").code == 0  # it is on already
    site.rack.add("bmc1", power="off")
    expected = (0, "on") if state is HostState.UNWATCHED else (1, "off")
    assert (site.ask("on").code, site.power) == expected


def test_status_exits_with_0_for_on_2_for_off_and_1_for_unknown(site):
    assert site.ask("status") == Printed(0, "Status: ON\n", "")
    site.rack.add("bmc1", power="off")
    assert site.ask("status") == Printed(2, "Status: OFF\n", "")
    site.rack.add("bmc1", on_status=UNREACHABLE)
    assert "Connection timed out" in site.fails("status")
    assert "no fence device to ask" in site.fails("status", "compute2")
    site.record(Host(name=COMPUTE2, state=HostState.FENCED))
    assert site.ask("status", "compute2").code == 2


def test_the_lists_have_whole_and_short_names(site):
    assert site.ask("list").out == f"compute1,\n{COMPUTE1},\ncompute2,\n"
    assert site.ask("list-status", separator=";").out == f"compute1;;ON\n{COMPUTE1};;ON\ncompute2;;UNKNOWN\n"


def test_a_short_name_that_fits_two_hosts_needs_the_domain(site):
    site.record(Host(name="compute1.other.test", state=HostState.UP))
    assert "matches several hosts" in site.fails("off")
    assert "has no entry" in site.fails("off", domain="other.test")
    assert (site.power, site.ask("off", domain="lab.test").code, site.power) == ("on", 0, "off")


def test_input_is_read_as_other_agents_read_it(site):
    lines = ["\ufeff# comment", "", f'Config-File="{site.terminal.config_file}"', " port = compute1 "]
    lines += [
        "nodename=x",
        "CRM_meta_timeout=1",
        f"passwd={BMC_PASSWORD}",
        "help=0",
        "pluk=2",
        "action=STATUS",
    ]
    warning = 'WARNING: Ignoring the unknown option "pluk". Did you mean "plug"?\n'
    assert site.run(stdin="\r\n".join(lines)) == Printed(0, "Status: ON\n", warning)


def test_an_argument_turns_standard_input_off(site):
    flags = ["--config-file", str(site.terminal.config_file), "-o", "status", "--plug=compute1", "-r", "1"]
    assert (site.run(*flags, "--insecure", stdin="action=off").code, site.power) == (0, "on")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"action": "of"}, 'Did you mean "off"?'),
        ({"plug": ""}, "needs a host"),
        ({"plug": "compute9"}, 'no host "compute9"'),
        ({"delay": "soon"}, "whole number"),
        ({"record_only": "disabled"}, "nothing was fenced"),
        ({"config_file": "missing.conf"}, "cannot read it"),
        ({"tenant_name": "x" * 70_000}, "over 64 KiB"),
    ],
)
def test_bad_input_exits_with_1_and_one_message(site, options, words):
    assert words in site.fails(**{"action": "off"} | options)
    assert site.power == "on"


@pytest.mark.parametrize("arguments", [[f"--pasword={BMC_PASSWORD}"], ["-o"], [BMC_PASSWORD]])
def test_a_bad_argument_never_exits_with_the_2_that_means_off(site, arguments):
    assert site.run(*arguments).code == 1


@pytest.mark.parametrize("entry", ["{agent: pacemaker, ip: bmc2}", "[{ip: bmc2}, {agent: pacemaker}]"])
def test_pacemaker_stands_alone_in_an_entry(site, entry):
    site.rack.write(f"compute2: {entry}")
    assert 'line 3: compute2 has "agent: pacemaker" beside' in site.fails("validate-all")


def metadata_of(program):
    return subprocess.run([program, "-o", "metadata"], capture_output=True, check=True).stdout


def test_the_metadata_fits_the_schema_and_has_every_option_of_the_agents_that_it_replaces():
    require("fence-agents", "libxml2-utils")
    ours = metadata_of(PROGRAM)
    lint = ["xmllint", "--noout", "--relaxng", "/usr/share/cluster/relaxng/metadata.rng", "-"]
    assert subprocess.run(lint, input=ours, capture_output=True).stderr == b"- validates\n"

    def names(metadata):
        return {each.get("name") for each in ElementTree.fromstring(metadata).iter("parameter")}

    for agent in ("fence_compute", "fence_evacuate"):
        assert names(metadata_of(f"/usr/sbin/{agent}")) - names(ours) == set()
