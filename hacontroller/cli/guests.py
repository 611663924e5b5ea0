"""The commands that say what happened to the guests."""

import sys
import time
from argparse import Namespace

from hacontroller.cli import filters, report_layout, reports
from hacontroller.cli.reads import keep_days, read_records, show, warn, warn_of_gaps, warn_of_odd_projects


def list_guests(arguments: Namespace) -> None:
    records, now = read_records(arguments), time.time()
    wanted = filters.from_arguments(arguments, records, now, reports.GUEST_STATES)
    show(arguments, reports.guest_list(records, wanted, now), report_layout.guest_list)
    warn(reports.gaps(records, wanted, now, keep_days(arguments)))
    warn_of_odd_projects(records, wanted)


def show_guest(arguments: Namespace) -> None:
    records = read_records(arguments)
    warn_of_gaps(records)  # first, since that may be why the guest is not found
    show(arguments, reports.guest_detail(records, arguments.guest, time.time()), report_layout.guest_detail)


def report(arguments: Namespace) -> None:
    records, now = read_records(arguments), time.time()
    wanted = filters.from_arguments(arguments, records, now)
    summary = reports.report(records, wanted, now, keep_days(arguments))
    if arguments.csv:
        sys.stdout.write(report_layout.as_csv(summary))
    else:
        show(arguments, summary, report_layout.report)
    if arguments.csv or arguments.json:
        warn(summary["warnings"])
    warn_of_odd_projects(records, wanted)
