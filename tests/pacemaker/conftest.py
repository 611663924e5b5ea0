from tests.etcd.conftest import client, plain_etcd, settings

__all__ = ["client", "plain_etcd", "settings"]
