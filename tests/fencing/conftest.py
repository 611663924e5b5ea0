import pytest

from tests.fencing.fakes import Rack
from tests.support.packages import require


@pytest.fixture
def rack(tmp_path):
    return Rack(tmp_path)


@pytest.fixture(scope="session")
def real_agents():
    require("fence-agents", "openipmi", "ipmitool")
