"""The commands that only look."""

import json
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from typing import TypeVar

from hacontroller.cli import layout, page, summaries
from hacontroller.cli.connection import find_incident, open_journal, open_store
from hacontroller.cli.watch import watch
from hacontroller.core.model.index import Records
from hacontroller.text import plain

S = TypeVar("S")


def status(arguments: Namespace) -> None:
    if arguments.watch:
        watch(open_store(arguments), arguments.json)
        return
    store, journal = open_journal(arguments)
    _show(arguments, summaries.status(journal.records, store.leader(), time.time()), layout.status)


def list_hosts(arguments: Namespace) -> None:
    _, journal = open_journal(arguments)
    _show(arguments, summaries.host_list(journal.records, time.time()), layout.host_list)
    warn_of_gaps(journal.records)


def list_incidents(arguments: Namespace) -> None:
    _, journal = open_journal(arguments)
    _show(arguments, summaries.incident_list(journal.records, time.time()), layout.incident_list)
    warn_of_gaps(journal.records)


def show_incident(arguments: Namespace) -> None:
    _, journal = open_journal(arguments)
    incident = find_incident(journal.records, arguments.incident)
    _show(
        arguments, summaries.incident_detail(journal.records, incident, time.time()), layout.incident_detail
    )
    warn_of_gaps(journal.records)


def warn_of_gaps(records: Records) -> None:
    """Without this, a host or guest whose record is set aside would just be missing."""
    for notice in summaries.set_aside(records):
        print(f"hacontroller: {plain(notice)}", file=sys.stderr)


def _show(arguments: Namespace, summary: S, lay_out: Callable[[S], page.Page]) -> None:
    if arguments.json:
        print(json.dumps(summary, indent=2))
    else:
        page.show(lay_out(summary))
