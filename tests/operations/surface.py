"""What this release offers to scripts and dashboards, one line for each thing, found by running it."""

import argparse
import json

from prometheus_client.parser import text_string_to_metric_families

from hacontroller.adapters.etcd.client import EtcdClient
from hacontroller.adapters.etcd.store import EtcdStore
from hacontroller.cli.main import build_parser
from hacontroller.config.options import OPTIONS
from hacontroller.core.calls import reads, writes
from hacontroller.core.calls.call import Failure
from hacontroller.core.model.policy import Storage
from hacontroller.core.orders.host_verbs import maintenance
from hacontroller.daemon.http import serving
from hacontroller.errors import Unavailable
from hacontroller.journal import codec
from hacontroller.pacemaker.interface import ALIASES, INTERFACE
from hacontroller.sim.agents import SimAgents
from tests.fixtures import stored
from tests.foresight.test_plan import STORAGE, audit, plan
from tests.operations.scraping import ask, failed_recovery, leader_with, other_troubles
from tests.scenarios.scenes import add_aggregate, unwatched_cloud, watch


def commands(parser=None, words="hacontroller"):
    yield f"command {words}"
    for action in (parser or build_parser())._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                yield from commands(inner, f"{words} {name}")
        else:
            takes = "" if action.nargs == 0 else f" VALUE{action.nargs or ''}"
            yield from (f"command {words} {flag}{takes}" for flag in action.option_strings or [action.dest])


def settings():
    return [f"setting [{option.section}] {option.key}" for option in OPTIONS]


def fence_agent():
    yield from (f"fence-agent action {name}" for name in (*INTERFACE.actions, *ALIASES))
    for option in INTERFACE.options:
        names = (option.name, option.old_name, option.letter)
        yield from (f"fence-agent option {name}" for name in names if name)


def metrics():
    """Of a leader that has made every kind of call, and has a host, an incident and a guest in trouble."""
    leader = leader_with(*failed_recovery(), *other_troubles())
    for kind in (*vars(reads).values(), *vars(writes).values()):
        if hasattr(kind, "label"):
            leader.count_outcome(Failure(object.__new__(kind), 0, 1, Unavailable("down")))
    for family in text_string_to_metric_families(leader.render().decode()):
        for sample in family.samples:
            if not sample.name.endswith(("_created", "_bucket", "_sum")):
                labels = "".join(f" {name}={value}" for name, value in sorted(sample.labels.items()))
                yield f"metric {family.type} {sample.name}{labels}"


def routes():
    with serving(("127.0.0.1", 0), leader_with()) as port:
        paths = ("/healthz", "/readyz", "/metrics")
        return [f"route {how} {path} {ask(port, path, how)[0]}" for how in ("GET", "HEAD") for path in paths]


def json_fields(terminal, etcd_settings):
    terminal.configure(etcd={"prefix": etcd_settings.prefix})
    switches = {key: value for key, value in reversed(stored.read(stored.SAMPLES)) if "/" not in key}
    store = EtcdStore(EtcdClient(etcd_settings))
    store.commit(dict(stored.read(stored.MID_RECOVERY)) | switches, {}, None)
    store.commit({record.key: codec.encode(record) for record in other_troubles()}, {}, None)
    store.campaign("ha1")
    for command in ("status", "host list", "incident list", "incident show compute1", "check"):
        yield from _fields(f"json {command}: ", json.loads(terminal.run(*command.split(), "--json").out))
    sim = _cloud_with_something_in_every_list()
    yield from _fields("json plan: ", plan(sim, "compute1", "compute2", "compute3", "compute5"))
    yield from _fields("json audit: ", audit(sim))


def _cloud_with_something_in_every_list():
    sim = unwatched_cloud(guests=2, ephemeral_storage=Storage.REBUILD)
    sim.nova.guests["guest-2"].metadata["evacuable"] = "no"
    sim.boot("compute2")
    add_aggregate(sim, ["compute2"], {STORAGE: "shared"})
    SimAgents(sim)
    watch(sim).operator.pause()
    sim.operator.order_hosts(maintenance, ["compute5"])
    return sim


def _fields(path, value):
    """With their types, which are JSON's. A null says nothing of the type, so it shows only the field."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield f"{path}.{name}"
            if name != "guest_counts":
                yield from _fields(f"{path}.{name}", inner)
    elif isinstance(value, list):
        for item in value:
            yield from _fields(f"{path}[]", item)
    elif value is not None:
        yield f"{path} is a {({bool: 'boolean', str: 'string'}).get(type(value), 'number')}"
