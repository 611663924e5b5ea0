"""The commands' way to the journal. They need etcd, and neither a controller nor OpenStack."""

from argparse import Namespace

from hacontroller.adapters.etcd.client import EtcdClient
from hacontroller.adapters.etcd.store import EtcdStore
from hacontroller.cli.config_path import config_path
from hacontroller.config.file import load_etcd
from hacontroller.core.model.host import Host, host_key
from hacontroller.core.model.index import Records
from hacontroller.core.model.names import match_names
from hacontroller.core.model.records import Incident, incident_key
from hacontroller.core.orders import host_verbs, verbs
from hacontroller.errors import UserError
from hacontroller.journal.journal import Journal
from hacontroller.ports import Store


def connect(arguments: Namespace) -> EtcdClient:
    return EtcdClient(load_etcd(config_path(arguments)))


def open_journal(client: EtcdClient) -> tuple[Store, Journal]:
    store = EtcdStore(client)
    journal = Journal(store)
    journal.refresh()
    return store, journal


def find_incident(records: Records, wanted: str) -> Incident:
    """One that is set aside must not pass for unknown, nor its host's earlier one for the latest."""
    hosts = match_names([wanted], records.hosts).spelling_of
    for incident_id in (wanted, *(records.hosts[name].incident or "" for name in hosts)):
        if why := records.unreadable.get(key := incident_key(incident_id)):
            raise UserError(f"The record {key} in etcd cannot be read, and is ignored: {why}.")
    return verbs.find_incident(records, wanted)


def find_host(records: Records, wanted: str) -> Host:
    """One that is set aside must not pass for unknown, nor its namesake in another domain for it."""
    aside = [key.removeprefix(host_key("")) for key in records.unreadable if key.startswith(host_key(""))]
    matching = match_names([wanted], [*records.hosts, *aside])
    if matching.ambiguous:
        raise UserError(f'"{wanted}" matches several hosts. Give the whole name.')
    for name in matching.spelling_of:
        if why := records.unreadable.get(key := host_key(name)):
            raise UserError(f"The record {key} in etcd cannot be read, and is ignored: {why}.")
    return host_verbs.find_host(records, wanted)
