"""What storage fencing and lost storage need of a reload and of a dry run."""

from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest

from hacontroller.core.model.facts import Blocklist, Service, ServiceList
from hacontroller.core.model.policy import Policy, Storage
from hacontroller.daemon.reloading import read_again
from hacontroller.dryrun.cloud import DryCloud
from hacontroller.dryrun.ports import DryRun
from hacontroller.errors import Overtaken, Unavailable
from hacontroller.ports import Ports
from hacontroller.settings import CephSettings, ControllerSettings
from tests.unit.openstack_loopback import wanted

CEPH = CephSettings(Path("ceph.conf"), "hacontroller")
HOST, OLD = "192.0.2.7", "192.0.2.8"
UP = Service("id", "compute1", True, False, False, "", None)


def settings(ceph, *backends):
    policy = Policy(Storage.SHARED, storage_fencing=bool(ceph), ceph_volume_backends=backends)
    unused = dict.fromkeys(("name", "etcd", "cloud", "devices_file", "fence_timeout", "listen"))
    return ControllerSettings(**unused, policy=policy, ceph=ceph)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        (None, CEPH, "[ceph] storage_fencing"),
        (CEPH, None, "[ceph] storage_fencing"),
        (CEPH, replace(CEPH, user="other"), "[ceph] config_file, user or keyring_file"),
    ],
)
def test_a_reload_keeps_the_policy_that_belongs_to_the_port(old, new, named):
    first = settings(old, "*@old#*")
    reload = read_again(lambda: settings(new, "*@new#*"), first, Mock())
    assert (reload.policy, reload.need_restart) == (first.policy, (named,))


def test_a_reload_takes_new_backends_of_the_same_cluster():
    reload = read_again(lambda: settings(CEPH, "*@new#*"), settings(CEPH), Mock())
    assert (reload.policy.ceph_volume_backends, reload.need_restart) == (("*@new#*",), ())


@pytest.fixture
def real():
    """It has no method that changes anything."""
    return Mock(
        spec=["blocklist"], **{"blocklist.return_value": Blocklist(frozenset({OLD}), frozenset({OLD}))}
    )


def dry_run_of(real, lines):
    ports = Ports(*[Mock()] * 6, ceph=real)
    dry_run = DryRun(ports, lambda _subject, _change, line: lines.append(line))
    return lambda: dry_run.wrap(ports).ceph


def test_a_dry_run_logs_each_change_to_ceph_and_reads_as_if_it_had_worked_even_after_a_reload(real):
    lines = []
    wrapped = dry_run_of(real, lines)
    wrapped().block([HOST], wanted)
    assert wrapped().blocklist() == Blocklist({HOST, OLD}, {HOST, OLD})
    wrapped().unblock([HOST, OLD], wanted)
    assert wrapped().blocklist() == Blocklist(set(), set())
    assert lines == [f"would blocklist {HOST}", f"would take {HOST}, {OLD} off the blocklist"]


def test_a_dry_run_pretends_nothing_past_a_last_check_or_a_ceph_that_is_away(real):
    ceph = dry_run_of(real, [])()
    with pytest.raises(Overtaken):
        ceph.block([HOST], Mock(side_effect=Overtaken))
    assert ceph.blocklist().listed == {OLD}
    ceph.block([HOST], wanted)
    real.blocklist.side_effect = Unavailable
    with pytest.raises(Unavailable):
        ceph.blocklist()


def test_a_dry_run_disables_a_host_without_undoing_its_mark_down():
    real = Mock(spec=["service_list"], **{"service_list.return_value": ServiceList((UP,), 0, True)})
    cloud = DryCloud(real, lambda *_: None)
    cloud.mark_down(UP, "fenced", wanted)
    cloud.disable(UP, "no storage", wanted)
    (shown,) = cloud.service_list().services
    assert (shown.forced_down, shown.disabled, shown.disabled_reason) == (True, True, "no storage")
