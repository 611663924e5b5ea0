"""The Cloud contract on real Nova. tests/contract/test_cloud.py runs it on the simulator."""

import pytest

from hacontroller.adapters.openstack.nova import NovaCloud
from tests.contract.cloud_contract import CloudContract
from tests.contract.lab_scene import LabScene
from tests.lab.rig.configs import CLOUD


@pytest.fixture(scope="module")
def shared_scene(session_lab, lab_uses):
    if next(lab_uses):
        session_lab.reset()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OS_CLIENT_CONFIG_FILE", str(session_lab.place.clouds_file))
        patch.setenv("no_proxy", "127.0.0.1")
        scene = LabScene(session_lab, NovaCloud(CLOUD))
        scene.set_up()
        yield scene


@pytest.mark.slow
class TestNovaCloud(CloudContract):
    pass
