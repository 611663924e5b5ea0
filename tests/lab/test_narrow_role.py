"""The role of docs/install.md. These need a lab that has it, which `make test-matrix` starts."""

import json
from contextlib import contextmanager

import pytest
from keystoneauth1.adapter import Adapter

from hacontroller.adapters.openstack.config import load_cloud
from hacontroller.errors import Refused, UserError
from tests.lab import scenes
from tests.lab.rig import configs
from tests.lab.rig.api import SECOND_PROJECT
from tests.lab.rig.lifecycle import Shape

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(Shape.from_environment().account != "role", reason="`make test-matrix` runs these"),
]


@contextmanager
def without_the_rule(lab, name):
    """Nova reads its policy file again whenever that changes."""
    path = configs.policy_file(lab.place, "nova")
    whole = path.read_text()
    path.write_text(json.dumps({key: rule for key, rule in json.loads(whole).items() if key != name}))
    try:
        yield
    finally:
        path.write_text(whole)


def test_role_passes_check_and_recovers_a_locked_guest_of_another_project(lab, deployment):
    guests = scenes.watched_guests(deployment, 2)
    lab.act(guests[1], "lock")
    checked = deployment.run("check", check=False)
    assert checked.returncode == 0, checked.stdout

    lab.host("compute1").power_off()
    scenes.wait_for_recovery(deployment, guests)

    assert lab.faults() == []


def test_role_may_not_do_what_only_an_admin_may(lab, cloud):
    [guest] = lab.boot("compute1", project=SECOND_PROJECT)
    nova = Adapter(load_cloud(configs.CLOUD).get_session(), "compute", raise_exc=False)
    flavor = {"flavor": {"name": "big", "vcpus": 1, "ram": 64, "disk": 1}}

    assert nova.get(f"/servers/{guest}").status_code == 200
    assert nova.post("/flavors", json=flavor).status_code == 403
    for action in ("migrate", "pause", "shelve"):
        assert nova.post(f"/servers/{guest}/action", json={action: None}).status_code == 403


def test_guest_that_nova_hides_from_the_role_is_not_taken_for_deleted(lab, cloud):
    [guest] = lab.boot("compute1", project=SECOND_PROJECT)
    with without_the_rule(lab, "context_is_admin"):
        with pytest.raises(Refused, match="hides it"):
            cloud.trace(guest, ())
        with pytest.raises(UserError, match="context_is_admin"):
            cloud.verify()
