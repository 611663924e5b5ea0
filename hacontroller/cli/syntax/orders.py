"""The commands that give the leader an order."""

from hacontroller.cli.syntax.commands import INCIDENT, Commands

_RELEASE = "let the hosts that are silent now be powered off, and the guests that have crashed be restarted"


def add(top: Commands, incident: Commands, host: Commands) -> None:
    cancel = incident.add(
        "cancel", "orders:cancel", "make no new calls for it, or dismiss its guests' alerts", json=True
    )
    retry = incident.add("retry", "orders:retry", "try again whatever is unfinished", json=True)
    for command in (cancel, retry):
        command.add_argument("incident", metavar="X", help=INCIDENT)

    _add_host_commands(host)
    top.add("pause", "orders:pause", "stop fencing and moving, and go on watching", json=True)
    resume = top.add("resume", "orders:resume", "undo pause", json=True)
    storm = top.group("storm", "work the storm brake and the crash brake")
    release = storm.add("release", "release:release", _RELEASE, json=True)
    for command in (retry, resume, release):
        command.add_argument("--yes", action="store_true", help="do not ask first")


def _add_host_commands(host: Commands) -> None:
    maintenance = host.add("maintenance", "hosts:maintenance", "never fence them or power them on", json=True)
    maintenance.add_argument("--reason", default="", metavar="TEXT", help="why, for other operators to see")
    maintenance.add_argument(
        "--for",
        dest="duration",
        metavar="DURATION",
        help="end it after this long, such as 90m or 2h, if the host is healthy then",
    )
    maintenance.add_argument(
        "--disable",
        dest="disables_service",
        action="store_true",
        help="disable their services in Nova meanwhile",
    )
    confirm = host.add(
        "confirm-fenced", "hosts:confirm_fenced", "vouch that they are off, so guests move", json=True
    )
    confirm.add_argument("hosts", nargs="*", metavar="HOST")
    confirm.add_argument("--aggregate", metavar="NAME", help="every host of this aggregate")
    evacuate = host.add(
        "evacuate", "hosts:evacuate", "power it off, even if it is alive, and move its guests", json=True
    )
    readmit = host.add("readmit", "hosts:readmit", "bring them back into service", json=True)
    readmit.add_argument("--queue-purged", action="store_true", help="you have emptied their RabbitMQ queues")
    forget = host.add(
        "forget", "hosts:forget", "drop what is known of a host that is gone for good", json=True
    )
    for command in (maintenance, readmit):
        command.add_argument("hosts", nargs="+", metavar="HOST")
    for command in (evacuate, forget):
        command.add_argument("hosts", nargs=1, metavar="HOST")
    for command in (confirm, evacuate, readmit):
        command.add_argument("--yes", action="store_true", help="do not ask first")
