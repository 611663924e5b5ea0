"""The Store contract on the simulator. tests/etcd/test_store.py runs it on real etcd."""

import pytest

from hacontroller.sim.etcd import SimEtcd, SimStore
from hacontroller.sim.timeline import Timeline
from tests.etcd.store_contract import StoreContract


class TestSimStore(StoreContract):
    @pytest.fixture
    def etcd(self):
        return SimEtcd(Timeline(), machines={})

    @pytest.fixture
    def store(self, etcd):
        return lambda: SimStore(etcd)

    @pytest.fixture
    def let_pass(self, etcd):
        return etcd.timeline.run
