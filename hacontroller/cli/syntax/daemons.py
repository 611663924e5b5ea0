"""The commands that systemd runs."""

from hacontroller.cli.syntax.commands import Commands


def add(top: Commands) -> None:
    run = top.add("run", "daemons:run", "run a controller")
    run.add_argument("--dry-run", action="store_true", help="log what it would do, and change nothing")
    agent = top.add("agent", "daemons:agent", "run the heartbeat of a compute host")
    agent.add_argument("--host", metavar="NAME", help="the host's name in Nova; default: this machine's")
