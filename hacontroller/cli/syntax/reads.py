"""The commands that show what is on record."""

from hacontroller.cli.syntax.commands import INCIDENT, Commands


def add(top: Commands, incident: Commands, host: Commands) -> None:
    status = top.add("status", "reads:status", "show the leader, the hosts and why anything waits", json=True)
    status.add_argument("--watch", action="store_true", help="keep showing it as it changes, until Ctrl-C")
    incident.add("list", "reads:list_incidents", "list the incidents", json=True)
    show = incident.add("show", "reads:show_incident", "show its guests and its timeline", json=True)
    show.add_argument("incident", metavar="X", help=INCIDENT)
    host.add("list", "reads:list_hosts", "list the hosts", json=True)
