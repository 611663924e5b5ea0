import pytest

from tests.broker.rabbit import Rabbit
from tests.support.packages import require


@pytest.fixture(scope="package")
def rabbit(tmp_path_factory):
    require("rabbitmq-server", "openssl")
    server = Rabbit(tmp_path_factory.mktemp("rabbit"))
    try:
        server.start()
        yield server
    finally:
        server.processes.kill("*")


@pytest.fixture(params=["classic", "quorum"])
def kind(request):
    return request.param
