"""The Cloud contract on the simulator. tests/lab/test_contract.py runs it on real Nova."""

import pytest

from tests.contract.cloud_contract import CloudContract
from tests.contract.sim_scene import SimScene


class TestSimCloud(CloudContract):
    @pytest.fixture
    def shared_scene(self):
        scene = SimScene()
        scene.set_up()
        return scene
