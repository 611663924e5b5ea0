"""The commands that systemd or a container runs."""

from hacontroller.cli.syntax.commands import Commands

_HOST = "the host's name in Nova; default: this machine's"


def add(top: Commands) -> None:
    run = top.add("run", "daemons:run", "run a controller")
    run.add_argument(
        "--dry-run", action="store_true", help="log what the controller would do, and change nothing"
    )
    agent = top.add("agent", "daemons:agent", "run the heartbeat of a compute host")
    agent.add_argument("--host", metavar="NAME", help=_HOST)
    health = top.group("health", "exit with 0 if this machine's controller or agent works")
    health.add("controller", "health:controller", "ask this machine's controller whether it is ready")
    agent = health.add("agent", "health:agent", "ask etcd whether this host's heartbeat arrives")
    agent.add_argument("--host", metavar="NAME", help=_HOST)
