"""The commands that show what is on record."""

from argparse import ArgumentParser

from hacontroller.cli.syntax.commands import INCIDENT, Commands


def add(top: Commands, incident: Commands, host: Commands) -> None:
    status = top.add("status", "reads:status", "show the leader, the hosts and why anything waits", json=True)
    status.add_argument(
        "--watch", action="store_true", help="keep showing the status as it changes, until Ctrl-C"
    )
    _add_filters(incident.add("list", "reads:list_incidents", "list the incidents", json=True))
    show = incident.add(
        "show", "reads:show_incident", "show an incident's guests and its timeline", json=True
    )
    show.add_argument("incident", metavar="X", help=INCIDENT)
    host.add("list", "reads:list_hosts", "list the hosts", json=True)
    guest = top.group("guest", "see what happened to the guests")
    _add_filters(guest.add("list", "guests:list_guests", "list the guests that a failure has hit", json=True))
    show = guest.add("show", "guests:show_guest", "show a guest's outages and its timeline", json=True)
    show.add_argument("guest", metavar="GUEST", help="a guest's name or UUID")
    report = top.add("report", "guests:report", "give the guests' downtime, by incident and by project")
    forms = report.add_mutually_exclusive_group()
    forms.add_argument("--json", action="store_true", help="print JSON")
    forms.add_argument("--csv", action="store_true", help="print CSV, with one row for each outage")
    _add_filters(report, by_state=False)


def _add_filters(command: ArgumentParser, by_state: bool = True) -> None:
    command.add_argument("--project", action="append", metavar="ID", help="only these projects")
    command.add_argument("--host", action="append", help="only failures on these hosts")
    if by_state:
        command.add_argument("--state", action="append", help="only those in these states")
    forms = "such as 30d, yesterday, 2027-01-15 or 2027-01-15T08:00+01:00; UTC unless it names a zone"
    command.add_argument("--since", metavar="TIME", help=f"from this time, {forms}")
    command.add_argument(
        "--until", metavar="TIME", help="up to this time; a date means the start of that day"
    )
