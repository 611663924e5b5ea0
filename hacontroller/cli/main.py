"""The command line. A command imports what it needs when it runs, so the agent stays small."""

import argparse
import importlib
import io
import logging
import os
import sys
from collections.abc import Sequence

from hacontroller import __version__
from hacontroller.cli.syntax import daemons, orders, reads, tools
from hacontroller.cli.syntax.commands import Commands, add_config_file
from hacontroller.errors import Unavailable, UserError
from hacontroller.text import plain

BAD_INPUT, UNAVAILABLE, INTERRUPTED = 2, 3, 130


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hacontroller", description="Fences failed OpenStack compute hosts and brings their guests back."
    )
    parser.add_argument("--version", action="version", version=f"hacontroller {__version__}")
    add_config_file(parser, default=None)
    top = Commands(parser)
    daemons.add(top)
    incident = top.group("incident", "show, cancel or retry the recovery of a host")
    host = top.group("host", "list the hosts, or act on them")
    reads.add(top, incident, host)
    orders.add(top, incident, host)
    tools.add(top)
    return parser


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
            str(error) if has_advice else f"{error}. Check that the service runs, and try again.", UNAVAILABLE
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
