"""The commands that only look."""

import json
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from typing import TypeVar

from hacontroller.cli import layout, output, page, quota, summaries
from hacontroller.cli.connection import connect, find_incident, open_journal
from hacontroller.cli.watch import watch
from hacontroller.core.model.index import Records
from hacontroller.journal.journal import Journal
from hacontroller.text import plain

S = TypeVar("S")


def status(arguments: Namespace) -> None:
    client = connect(arguments)
    if arguments.watch:
        watch(client, arguments.json)
        return
    store, journal = open_journal(client)
    summary = summaries.status(journal.records, store.leader(), time.time())
    _show(arguments, summary | quota.summary(client), layout.status)


def list_hosts(arguments: Namespace) -> None:
    journal = _read_journal(arguments)
    _show(arguments, summaries.host_list(journal.records, time.time()), layout.host_list)
    warn_of_gaps(journal.records)


def list_incidents(arguments: Namespace) -> None:
    journal = _read_journal(arguments)
    _show(arguments, summaries.incident_list(journal.records, time.time()), layout.incident_list)
    warn_of_gaps(journal.records)


def show_incident(arguments: Namespace) -> None:
    journal = _read_journal(arguments)
    incident = find_incident(journal.records, arguments.incident)
    _show(
        arguments, summaries.incident_detail(journal.records, incident, time.time()), layout.incident_detail
    )
    warn_of_gaps(journal.records)


def _read_journal(arguments: Namespace) -> Journal:
    """The warning comes first, since a full etcd may be why an incident is not found."""
    client = connect(arguments)
    _, journal = open_journal(client)
    quota.warn(client)
    return journal


def warn_of_gaps(records: Records) -> None:
    """Without this, a host or guest whose record is set aside would just be missing."""
    for notice in summaries.set_aside(records):
        print(f"hacontroller: {plain(notice)}", file=sys.stderr)


def _show(arguments: Namespace, summary: S, lay_out: Callable[[S], page.Page]) -> None:
    if arguments.json:
        print(json.dumps(summary, indent=2))
    else:
        output.show(lay_out(summary))
