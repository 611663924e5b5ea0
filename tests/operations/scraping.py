"""Reading metrics, as Prometheus would."""

from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from hacontroller.adapters.etcd.space import Space
from hacontroller.core.model.claims import CrashKind
from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.host import Blocklisting, Host, StorageAccess
from hacontroller.core.model.records import Incident
from hacontroller.core.model.restart import Restart
from hacontroller.core.model.states import GuestState, HostState, IncidentState
from hacontroller.daemon.metrics import Metrics
from hacontroller.daemon.snapshot import Snapshot

ROOT = Path(__file__).resolve().parents[2]


def ask(port, path, method="GET"):
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request(method, path)
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


def samples(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def value(text, name, **labels):
    """None if there is no such series."""
    wanted = (f"hacontroller_{name}", labels)
    return next((each.value for each in samples(text) if (each.name, each.labels) == wanted), None)


def leader_with(*records, unreadable=()):
    metrics = Metrics(lambda: 0)
    metrics.snapshot = Snapshot(
        0, leads=True, records=records, unreadable=frozenset(unreadable), space=Space(False, 1)
    )
    return metrics


def other_troubles():
    """A host that is only cut off, one that has lost its storage, and a crashed guest that needs a person."""
    listing = Blocklisting(("192.0.2.8",), "boot", 0, instead_of_power=True)
    crash = {"guest": "g2", "name": "db", "project": "p", "crash": "1", "kind": CrashKind.KILLED}
    return (
        Host(
            name="compute8",
            state=HostState.FENCED,
            storage=StorageAccess(listing.addresses),
            blocklisting=listing,
        ),
        Host(name="compute9", state=HostState.UP, storage=StorageAccess(lost="ceph")),
        Restart(host="compute9", noticed_at=0, alert=True, **crash),
    )


def failed_recovery(current="i1", guest=GuestState.FAILED):
    return (
        Host(name="compute1", state=HostState.QUARANTINED, incident=current, alert=True),
        Incident(id="i1", host="compute1", opened_at=0, state=IncidentState.FAILED, alert=True),
        Evacuation(
            incident="i1",
            guest="g1",
            name="web",
            source="compute1",
            wants_running=True,
            state=guest,
            alert=True,
        ),
    )
