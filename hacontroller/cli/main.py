"""The command line. A command imports what it needs when it runs, so the agent stays small."""

import argparse
import importlib
import io
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from hacontroller.errors import Unavailable, UserError
from hacontroller.text import plain

BAD_INPUT, UNAVAILABLE, INTERRUPTED = 2, 3, 130
_INCIDENT = "an incident's id, or a host's name for its latest"
_RELEASE = "let the hosts that are silent now be powered off, and the guests that have crashed be restarted"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hacontroller", description="Fences failed OpenStack compute hosts and brings their guests back."
    )
    _add_config_file(parser, default=None)
    top = _Commands(parser)
    run = top.add("run", "daemons:run", "run a controller")
    run.add_argument("--dry-run", action="store_true", help="log what it would do, and change nothing")
    agent = top.add("agent", "daemons:agent", "run the heartbeat of a compute host")
    agent.add_argument("--host", metavar="NAME", help="the host's name in Nova; default: this machine's")
    status = top.add("status", "reads:status", "show the leader, the hosts and why anything waits", json=True)
    status.add_argument("--watch", action="store_true", help="keep showing it as it changes, until Ctrl-C")

    incident = top.group("incident", "see and steer the recovery of a host")
    incident.add("list", "reads:list_incidents", "list the incidents", json=True)
    for command in (
        incident.add("show", "reads:show_incident", "show its guests and its timeline", json=True),
        incident.add("cancel", "orders:cancel", "make no new calls for it, or dismiss its guests' alerts"),
        retry := incident.add("retry", "orders:retry", "try again whatever is unfinished"),
    ):
        command.add_argument("incident", metavar="X", help=_INCIDENT)

    _add_host_commands(top.group("host", "see and steer the hosts"))
    top.add("pause", "orders:pause", "stop fencing and moving, and go on watching")
    resume = top.add("resume", "orders:resume", "undo pause")
    storm = top.group("storm", "work the storm brake and the crash brake")
    release = storm.add("release", "release:release", _RELEASE)
    for command in (retry, resume, release):
        command.add_argument("--yes", action="store_true", help="do not ask first")

    top.add("check", "foresight:check", "prove the set-up, and change nothing", json=True)
    top.add("audit", "foresight:audit", "list the guests that would not survive their host", json=True)
    plan = top.add("plan", "foresight:plan", "say what would happen if these hosts died now", json=True)
    plan.add_argument("hosts", nargs="+", metavar="HOST")

    files = top.add("write-files", "write_files:write_files", "write out the units, alert rules and samples")
    files.add_argument("folder", type=Path, metavar="DIR", help="a file that exists there is kept")

    _add_import(top.add("import", "importing:import_files", "turn InstanceHA's two files into ours"))

    simulate = top.add("simulate", "simulate:simulate", "play a failure in a simulated cloud")
    choice = simulate.add_mutually_exclusive_group()
    choice.add_argument("scenario", nargs="?", metavar="SCENARIO", help="default: double-failure")
    choice.add_argument("--seed", type=int, metavar="N", help="replay one run of the fault search")
    choice.add_argument("--list", action="store_true", help="list the scenarios")
    return parser


def _add_import(command: argparse.ArgumentParser) -> None:
    command.add_argument("config", type=Path, metavar="CONFIG", help="InstanceHA's config.yaml")
    command.add_argument("fencing", type=Path, metavar="FENCING", help="InstanceHA's fencing.yaml")
    command.add_argument("--to", type=Path, required=True, metavar="DIR", help="nothing there is overwritten")
    command.add_argument("--ephemeral-storage", metavar="KIND", help="required: shared, local or rebuild")
    command.add_argument("--etcd", metavar="URLS", help="required: etcd's client URLs")
    command.add_argument("--cloud", default="overcloud", help="an entry of clouds.yaml; default: overcloud")


def _add_host_commands(host: "_Commands") -> None:
    host.add("list", "reads:list_hosts", "list the hosts", json=True)
    maintenance = host.add("maintenance", "hosts:maintenance", "never fence them or power them on")
    confirm = host.add("confirm-fenced", "hosts:confirm_fenced", "vouch that they are off, so guests move")
    confirm.add_argument("hosts", nargs="*", metavar="HOST")
    confirm.add_argument("--aggregate", metavar="NAME", help="every host of this aggregate")
    evacuate = host.add(
        "evacuate", "hosts:evacuate", "power it off, even if it is alive, and move its guests"
    )
    readmit = host.add("readmit", "hosts:readmit", "bring them back into service")
    readmit.add_argument("--queue-purged", action="store_true", help="you have emptied their RabbitMQ queues")
    forget = host.add("forget", "hosts:forget", "drop what is known of a host that is gone for good")
    for command in (maintenance, readmit):
        command.add_argument("hosts", nargs="+", metavar="HOST")
    for command in (evacuate, forget):
        command.add_argument("hosts", nargs=1, metavar="HOST")
    for command in (confirm, evacuate, readmit):
        command.add_argument("--yes", action="store_true", help="do not ask first")


def _add_config_file(parser: argparse.ArgumentParser, default: str | None) -> None:
    usual = "default: /etc/hacontroller/hacontroller.conf"
    parser.add_argument("--config-file", type=Path, default=default, metavar="FILE", help=usual)


class _Commands:
    def __init__(self, parser: argparse.ArgumentParser) -> None:
        self._commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(self, name: str, target: str, summary: str, json: bool = False) -> argparse.ArgumentParser:
        command = self._commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(target=target)
        _add_config_file(command, default=argparse.SUPPRESS)  # keeps one given before the command
        if json:
            command.add_argument("--json", action="store_true", help="print JSON")
        return command

    def group(self, name: str, summary: str) -> "_Commands":
        return _Commands(self._commands.add_parser(name, help=summary, description=summary))


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    module, _, function = arguments.target.partition(":")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a guest's name may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.getLogger().addHandler(logging.NullHandler())  # or the libraries' warnings would be printed
    try:
        code = getattr(importlib.import_module(f"hacontroller.cli.{module}"), function)(arguments)
        sys.stdout.flush()
    except UserError as error:
        return _fail(str(error), BAD_INPUT)
    except Unavailable as error:
        has_advice = str(error).endswith((".", "again"))
        return _fail(
            str(error) if has_advice else f"{error}. Check that it runs, and try again.", UNAVAILABLE
        )
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    return int(code or 0)


def _fail(message: str, code: int) -> int:
    print(f"hacontroller: {plain(message)}", file=sys.stderr)
    return code
