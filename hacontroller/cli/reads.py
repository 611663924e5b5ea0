"""The commands that only look."""

import json
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

from hacontroller.cli import filters, layout, outages, output, page, quota, reports, summaries
from hacontroller.cli.config_path import config_path
from hacontroller.cli.connection import connect, find_incident, open_journal
from hacontroller.cli.versions import Versions
from hacontroller.cli.watch import watch
from hacontroller.config.file import load_keep_days
from hacontroller.core.model.index import Records
from hacontroller.core.model.states import IncidentState
from hacontroller.text import plain

S = TypeVar("S")


def status(arguments: Namespace) -> None:
    client = connect(arguments)
    if arguments.watch:
        watch(client, arguments.json)
        return
    store, journal = open_journal(client)
    now = time.time()
    summary = Versions.read(client).in_status(summaries.status(journal.records, store.leader(), now))
    show(arguments, summary | quota.summary(client), partial(layout.status, now=now))


def list_hosts(arguments: Namespace) -> None:
    records, now = read_records(arguments), time.time()
    hosts = Versions.read(connect(arguments)).in_hosts(summaries.host_list(records, now))
    show(arguments, hosts, partial(layout.host_list, now=now))
    warn_of_gaps(records)


def list_incidents(arguments: Namespace) -> None:
    records, now = read_records(arguments), time.time()
    wanted = filters.from_arguments(arguments, records, now, [state.value for state in IncidentState])
    chosen = {each.id for each in records.incidents.values() if wanted.takes_incident(records, each)}
    rows = [row for row in summaries.incident_list(records, now) if row["id"] in chosen]
    show(arguments, rows, layout.incident_list)
    if arguments.since or arguments.until:
        warn(reports.before_the_records(records, wanted, now, keep_days(arguments)))
    warn_of_gaps(records)
    warn_of_odd_projects(records, wanted)


def show_incident(arguments: Namespace) -> None:
    records = read_records(arguments)
    incident = find_incident(records, arguments.incident)
    show(arguments, summaries.incident_detail(records, incident, time.time()), layout.incident_detail)
    warn_of_gaps(records)


def read_records(arguments: Namespace) -> Records:
    """The warning comes first, since a full etcd may be why an incident is not found."""
    client = connect(arguments)
    _, journal = open_journal(client)
    quota.warn(client)
    return journal.records


def keep_days(arguments: Namespace) -> float:
    return load_keep_days(config_path(arguments))


def warn_of_gaps(records: Records) -> None:
    """Without this, a host or guest whose record is set aside would just be missing."""
    warn(summaries.set_aside(records))


def warn_of_odd_projects(records: Records, wanted: filters.Filter) -> None:
    """A project's name would otherwise pass for a project that had no downtime."""
    if wanted.projects:
        known = {outage.project for own in outages.by_guest(records).values() for outage in own}
        advice = "--project takes an id, as `openstack project list` shows it, and not a name."
        warn(f'No guest of project "{p}" is on record. {advice}' for p in wanted.projects if p not in known)


def warn(notices: Iterable[str]) -> None:
    for notice in notices:
        print(f"hacontroller: {plain(notice)}", file=sys.stderr)


def show(arguments: Namespace, summary: S, lay_out: Callable[[S], page.Page]) -> None:
    if arguments.json:
        print(json.dumps(summary, indent=2))
    else:
        output.show(lay_out(summary))
