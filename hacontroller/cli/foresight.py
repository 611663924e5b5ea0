"""The commands that look ahead to a failure. None changes anything."""

import json
from argparse import Namespace
from collections.abc import Callable, Sequence

from hacontroller.adapters.clock import SystemClock
from hacontroller.adapters.etcd.client import EtcdClient
from hacontroller.adapters.etcd.heartbeats import EtcdHeartbeats
from hacontroller.adapters.etcd.store import EtcdStore
from hacontroller.adapters.fencing.fencer import AgentFencer
from hacontroller.adapters.openstack.nova import NovaCloud
from hacontroller.cli import checkup, looking, output, page, quota
from hacontroller.cli import foresight_layout as layout
from hacontroller.cli import foresight_summaries as summaries
from hacontroller.cli.config_path import config_path
from hacontroller.cli.summaries import Summary
from hacontroller.config.file import load_controller
from hacontroller.errors import Refused, UserError
from hacontroller.foresight.findings import Level, worst
from hacontroller.foresight.forecast import Forecaster

FAULTY = 1


def check(arguments: Namespace) -> int:
    found = checkup.examine(load_controller(config_path(arguments)))
    _show(arguments, summaries.check(found), layout.check)
    return FAULTY if worst(found) is Level.FAULT else 0


def plan(arguments: Namespace) -> None:
    _show(arguments, summaries.plan(_forecaster(arguments, arguments.hosts)), layout.plan)


def audit(arguments: Namespace) -> None:
    _show(arguments, summaries.audit(_forecaster(arguments, None)), layout.audit)


def _forecaster(arguments: Namespace, hosts: Sequence[str] | None) -> Forecaster:
    settings = load_controller(config_path(arguments))
    fencer = AgentFencer.from_file(settings.devices_file, settings.fence_timeout)
    cloud, etcd = NovaCloud(settings.cloud), EtcdClient(settings.etcd)
    cloud.verify()
    quota.warn(etcd)
    store, heartbeats = EtcdStore(etcd), EtcdHeartbeats(etcd)
    try:
        return Forecaster(
            looking.look(settings.policy, SystemClock(), store, heartbeats, cloud, fencer, hosts)
        )
    except Refused as refusal:
        raise UserError(f"OpenStack refused a read: {refusal} Run `hacontroller check`.") from None


def _show(arguments: Namespace, summary: Summary, lay_out: Callable[[Summary], page.Page]) -> None:
    if arguments.json:
        print(json.dumps(summary, indent=2))
    else:
        output.show(lay_out(summary))
