"""Build a lab, return it to its first state, and take it away."""

import json
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass

from tests.lab.rig import accounts, backing, bmc, cells, configs, install, newer, old_nova
from tests.lab.rig.control_plane import APIS, WORKERS, ControlPlane
from tests.lab.rig.errors import CannotRun, LabError
from tests.lab.rig.launcher import Launcher
from tests.lab.rig.place import MAX_HOSTS
from tests.support import conda, debian

# These run from `up` to `down`. A reset replaces every other process.
LASTING = ("epmd", "rabbitmq", "mariadb", "stand-ins", *APIS)
CHOICES = {
    "cells": (1, 2),
    "account": ("admin", "role", "credential"),
    "backing": ("debian", "newer"),
    "nova": (34, 26),
}


@dataclass(frozen=True)
class Shape:
    """By default, every story meets paging and more than one spelling of a host's name."""

    hosts: int = 5
    domain: str = "lab.test"
    vcpus: int = 200
    page: int = 7
    cells: int = 1
    account: str = "admin"
    backing: str = "debian"
    nova: int = 34

    def __post_init__(self):
        if not 1 <= self.hosts <= MAX_HOSTS:
            raise LabError(f"a lab has from 1 to {MAX_HOSTS} hosts, not {self.hosts}")
        if min(self.vcpus, self.page) < 1:
            raise LabError("vcpus and page must be at least 1")
        if not re.fullmatch(r"[A-Za-z0-9.-]*", self.domain):
            raise LabError(f"{self.domain!r} is not a domain name")
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise LabError(f"{name} is one of {', '.join(map(str, choices))}, not {getattr(self, name)}")

    @classmethod
    def from_environment(cls):
        """As in `HA_LAB_SHAPE="cells=2 account=role"`."""
        pairs = (word.partition("=")[::2] for word in os.environ.get("HA_LAB_SHAPE", "").split())
        try:
            return cls(**{name: int(value) if value.isdecimal() else value for name, value in pairs})
        except TypeError as error:
            raise LabError(f"HA_LAB_SHAPE is wrong: {error}") from None

    @classmethod
    def of(cls, place):
        if not is_ready(place):
            raise LabError(
                f"the lab in {place.folder} is not running; start it with `python -m tests.lab up`"
            )
        return cls(**json.loads((place.folder / "shape.json").read_text()))

    def host_names(self):
        return [f"compute{number}.{self.domain}".rstrip(".") for number in range(1, self.hosts + 1)]


def in_use(place):
    return place.is_ours() and bool(Launcher(place).alive())


def is_ready(place):
    return in_use(place) and (place.folder / "shape.json").exists()


def claim(place, shape):
    if reason := install.obstacle() or (shape.backing == "newer" and conda.obstacle(conda.RABBITMQ_4)):
        raise CannotRun(reason)
    if in_use(place):
        raise LabError(f"a lab is running in {place.folder}; end it with `python -m tests.lab down`")
    place.remove()
    place.claim(shape.hosts)


def build(lab):
    install_and_preload(lab.processes)
    configs.write_all(lab.place, lab.database, lab.shape.page, quorum_queues=lab.shape.backing == "newer")
    if lab.shape.nova == 26:
        old_nova.take_over(lab)
    lab.broker.start(cells.broker_definitions() if other_cells(lab) else None)
    lab.database.start()
    backing.start_stand_ins(lab.place, lab.processes)
    control_plane(lab).create_schemas()
    for cell in other_cells(lab):
        cell.create(control_plane(lab))
    if lab.shape.account == "role":
        accounts.write_policies(lab.place)
    control_plane(lab).start_apis()
    if lab.shape.account == "role":
        accounts.use_the_narrow_role(lab)
    elif lab.shape.account == "credential":
        accounts.use_an_application_credential(lab)
    reset(lab)


def mark_ready(lab):
    (lab.place.folder / "shape.json").write_text(json.dumps(asdict(lab.shape)))


def install_and_preload(launcher):
    """apt keeps one core busy for longest. The other installs OpenStack, then compiles and imports it."""
    with ThreadPoolExecutor() as pool:
        apt = pool.submit(debian.install, install.DEBIAN)
        install.install_openstack()
        launcher.start_fork_servers()
        try:
            apt.result()
        except debian.InstallFailed as error:
            raise LabError(str(error)) from None


def control_plane(lab):
    return ControlPlane(lab.place, lab.processes, lab.database, lab.api)


def broker_and_etcd(lab):
    kinds = (
        (newer.Rabbit4, newer.EtcdCluster) if lab.shape.backing == "newer" else (backing.Broker, backing.Etcd)
    )
    return [kind(lab.place, lab.processes) for kind in kinds]


def other_cells(lab):
    return [cells.OtherCell(lab)] if lab.shape.cells == 2 else []


def reset(lab):
    """Nothing is undone piece by piece: whatever could remember a test is killed, wiped and started anew."""
    plane = control_plane(lab)
    for pattern in ("bmc-*", "controller-*", "*@*"):
        lab.processes.forget(pattern)
    plane.kill_workers()
    lab.etcd.start_empty()
    revive_lasting_services(lab)
    lab.broker.delete([*WORKERS, *compute_queues(lab)])
    for cell in other_cells(lab):
        cell.wipe()
    plane.wipe()
    lab.records.restart()
    shutil.rmtree(lab.place.folder / "deployment", ignore_errors=True)
    plane.start_workers()
    plane.furnish(lab.shape.host_names())
    # A call to a queue that does not exist yet is dropped, and its sender waits out a long timeout.
    wait_for_consumer(lab, "conductor")
    start_hosts(lab)
    for cell in other_cells(lab):
        cell.start(plane)
    wait_for_consumer(lab, "scheduler")
    lab.etcd.wait()


def revive_lasting_services(lab):
    for name in LASTING:
        lab.processes.resume(name)
        if not lab.processes.pid(name):
            lab.processes.restart(name)
    lab.database.wait()
    lab.broker.wait()
    control_plane(lab).wait_for_apis()


def compute_queues(lab):
    return [f"{topic}.{host.name}" for host in lab.hosts for topic in ("compute", "compute-alt")]


def start_hosts(lab):
    for host in lab.hosts:
        host.make_new(lab.shape.vcpus)
        host.power_on(report_at_once=True)
        bmc.start(host)
    for host in lab.hosts:
        wait_for_report(lab, host)


def wait_for_report(lab, host, after=0):
    """nova-compute reports only once its resources are in Placement and it listens on its queue."""
    lab.processes.wait_on(
        f"{host.short_name}@nova-compute", lambda: report_count(lab, host) > after, every=0.3
    )


def report_count(lab, host):
    query = f"select report_count from nova.services where host = '{host.name}' and deleted = 0"
    return sum(map(int, lab.database.sql(query)))


def wait_for_consumer(lab, worker):
    lab.processes.wait_on(
        f"nova-{worker}", lambda: lab.broker.inspect([worker])[worker]["consumers"], every=0.4
    )


def take_down(place):
    if place.is_ours():
        launcher = Launcher(place)
        # First those that start other processes.
        for pattern in ("bmc-*", "forks-*", "*"):
            launcher.kill(pattern)
        place.remove()
