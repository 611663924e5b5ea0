"""The commands that give the leader an order."""

from hacontroller.cli.syntax.commands import INCIDENT, Commands

_RELEASE = "let the hosts that are silent now be powered off, and the guests that have crashed be restarted"


def add(top: Commands, incident: Commands, host: Commands) -> None:
    cancel = incident.add(
        "cancel", "orders:cancel", "stop an incident's recovery, or dismiss its guests' alerts", json=True
    )
    retry = incident.add(
        "retry", "orders:retry", "try again to recover an incident's unfinished guests", json=True
    )
    for command in (cancel, retry):
        command.add_argument("incident", metavar="X", help=INCIDENT)

    _add_host_commands(host)
    top.add(
        "pause", "orders:pause", "stop all fencing and evacuation, but keep watching the hosts", json=True
    )
    resume = top.add("resume", "orders:resume", "continue after a pause", json=True)
    storm = top.group("storm", "release the storm brake and the crash brake")
    release = storm.add("release", "release:release", _RELEASE, json=True)
    for command in (retry, resume, release):
        command.add_argument("--yes", action="store_true", help="do not ask first")


def _add_host_commands(host: Commands) -> None:
    maintenance = host.add(
        "maintenance", "hosts:maintenance", "never fence these hosts or power them on", json=True
    )
    maintenance.add_argument("--reason", default="", metavar="TEXT", help="why, for other operators to see")
    maintenance.add_argument(
        "--for",
        dest="duration",
        metavar="DURATION",
        help="end the maintenance after this long, such as 90m or 2h, if the host is healthy then",
    )
    maintenance.add_argument(
        "--disable",
        dest="disables_service",
        action="store_true",
        help="disable their services in Nova meanwhile",
    )
    confirm = host.add(
        "confirm-fenced",
        "hosts:confirm_fenced",
        "confirm that these hosts are off, so that their guests are evacuated",
        json=True,
    )
    confirm.add_argument("hosts", nargs="*", metavar="HOST")
    confirm.add_argument("--aggregate", metavar="NAME", help="every host of this aggregate")
    evacuate = host.add(
        "evacuate",
        "hosts:evacuate",
        "power a host off, even if it is alive, and evacuate its guests",
        json=True,
    )
    readmit = host.add("readmit", "hosts:readmit", "bring these hosts back into service", json=True)
    readmit.add_argument(
        "--queue-purged", action="store_true", help="confirm that you have deleted their RabbitMQ queues"
    )
    forget = host.add("forget", "hosts:forget", "forget a host that is permanently gone", json=True)
    for command in (maintenance, readmit):
        command.add_argument("hosts", nargs="+", metavar="HOST")
    for command in (evacuate, forget):
        command.add_argument("hosts", nargs=1, metavar="HOST")
    for command in (confirm, evacuate, readmit):
        command.add_argument("--yes", action="store_true", help="do not ask first")
