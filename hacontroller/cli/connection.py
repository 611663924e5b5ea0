"""The commands' way to the journal. They need etcd, and neither a controller nor OpenStack."""

from argparse import Namespace

from hacontroller.adapters.config_file import load_etcd
from hacontroller.adapters.etcd_client import EtcdClient
from hacontroller.adapters.etcd_store import EtcdStore
from hacontroller.daemon.journal import Journal
from hacontroller.ports import Store


def open_journal(arguments: Namespace) -> tuple[Store, Journal]:
    store = EtcdStore(EtcdClient(load_etcd(arguments.config_file)))
    journal = Journal(store)
    journal.refresh()
    return store, journal
