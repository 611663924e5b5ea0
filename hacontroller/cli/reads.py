"""The commands that only look."""

import json
import time
from argparse import Namespace
from collections.abc import Callable, Iterable
from typing import TypeVar

from hacontroller.cli import layout, summaries
from hacontroller.cli.connection import open_journal
from hacontroller.core.verbs import find_incident

S = TypeVar("S")


def status(arguments: Namespace) -> None:
    store, journal = open_journal(arguments)
    _show(arguments, summaries.status(journal.records, store.leader(), time.time()), layout.status)


def list_incidents(arguments: Namespace) -> None:
    _, journal = open_journal(arguments)
    _show(arguments, summaries.incident_list(journal.records, time.time()), layout.incident_list)


def show_incident(arguments: Namespace) -> None:
    _, journal = open_journal(arguments)
    incident = find_incident(journal.records, arguments.incident)
    _show(
        arguments, summaries.incident_detail(journal.records, incident, time.time()), layout.incident_detail
    )


def _show(arguments: Namespace, summary: S, lay_out: Callable[[S], Iterable[str]]) -> None:
    print(json.dumps(summary, indent=2) if arguments.json else "\n".join(lay_out(summary)))
