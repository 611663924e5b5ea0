"""The lab is what its shape says, so that no row of the matrix passes on the usual software."""

import pytest

from hacontroller.adapters.openstack.config import load_cloud
from tests.lab.rig.configs import CLOUD
from tests.lab.rig.lifecycle import Shape

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(Shape.from_environment() == Shape(), reason="`make test-matrix` runs these"),
]


def test_nova_the_account_and_the_broker_are_those_of_the_shape(lab, cloud):
    shape, region = lab.shape, load_cloud(CLOUD)
    newest = lab.api.compute("GET", "/")["version"]["version"]
    access = region.get_auth().get_access(region.get_session())
    broker_log = "".join(path.read_text() for path in lab.place.logs.glob("lab@*.log"))

    assert (newest == "2.93") == (shape.nova == 26)
    assert (access.role_names == ["hacontroller"]) == (shape.account == "role")
    assert ("application_credential" in access._data["token"]["methods"]) == (shape.account == "credential")
    assert ("Starting RabbitMQ 4." in broker_log) == (shape.backing == "newer")
    # Only a quorum queue elects a leader.
    assert (f"queue 'compute.{lab.hosts[0]}' in vhost '/'" in broker_log) == (shape.backing == "newer")
