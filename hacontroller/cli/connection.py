"""The commands' way to the journal. They need etcd, and neither a controller nor OpenStack."""

from argparse import Namespace

from hacontroller.adapters.config_file import load_etcd
from hacontroller.adapters.etcd_client import EtcdClient
from hacontroller.adapters.etcd_store import EtcdStore
from hacontroller.cli.config_path import config_path
from hacontroller.core import verbs
from hacontroller.core.ledger import Ledger
from hacontroller.core.names import match_names
from hacontroller.core.records import Incident, incident_key
from hacontroller.daemon.journal import Journal
from hacontroller.errors import UserError
from hacontroller.ports import Store


def open_journal(arguments: Namespace) -> tuple[Store, Journal]:
    store = EtcdStore(EtcdClient(load_etcd(config_path(arguments))))
    journal = Journal(store)
    journal.refresh()
    return store, journal


def find_incident(records: Ledger, wanted: str) -> Incident:
    """One that is set aside must not pass for unknown, nor its host's earlier one for the latest."""
    hosts = match_names([wanted], records.hosts).spelling_of
    for incident_id in (wanted, *(records.hosts[name].incident or "" for name in hosts)):
        if why := records.unreadable.get(key := incident_key(incident_id)):
            raise UserError(f"The record {key} is set aside: {why}.")
    return verbs.find_incident(records, wanted)
