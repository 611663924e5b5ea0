"""What every command has."""

import argparse
from pathlib import Path

INCIDENT = "an incident's id, or a host's name for that host's latest incident"


def add_config_file(parser: argparse.ArgumentParser, default: str | None) -> None:
    usual = "default: /etc/hacontroller/hacontroller.conf"
    parser.add_argument("--config-file", type=Path, default=default, metavar="FILE", help=usual)


class Commands:
    def __init__(self, parser: argparse.ArgumentParser) -> None:
        self._commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(self, name: str, target: str, summary: str, json: bool = False) -> argparse.ArgumentParser:
        command = self._commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(target=target)
        add_config_file(command, default=argparse.SUPPRESS)  # keeps one given before the command
        if json:
            command.add_argument("--json", action="store_true", help="print JSON")
        return command

    def group(self, name: str, summary: str) -> "Commands":
        return Commands(self._commands.add_parser(name, help=summary, description=summary))
