import pytest

from tests.broker.rabbit import DEBIAN, Rabbit
from tests.etcd.cluster import Cluster
from tests.support import conda
from tests.support.packages import require, require_from_conda


@pytest.fixture(scope="package", params=["rabbit3", pytest.param("rabbit4", marks=pytest.mark.slow)])
def rabbit(request, tmp_path_factory):
    require("openssl")
    if request.param == "rabbit4":
        programs = require_from_conda(conda.RABBITMQ_4)
    else:
        require("rabbitmq-server")
        programs = DEBIAN
    server = Rabbit(tmp_path_factory.mktemp("rabbit"), programs)
    try:
        server.start()
        yield server
    finally:
        server.processes.kill("*")


@pytest.fixture(scope="package")
def etcd(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("etcd"), accounts=True) as cluster:
        yield cluster


@pytest.fixture(params=["classic", "quorum"])
def kind(request):
    return request.param
