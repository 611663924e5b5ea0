"""The commands that need no running controller."""

import argparse
from pathlib import Path

from hacontroller.cli.syntax.commands import Commands


def add(top: Commands) -> None:
    top.add("check", "foresight:check", "test the set-up, and change nothing", json=True)
    top.add(
        "audit", "foresight:audit", "list the guests that would not come back if their host died", json=True
    )
    plan = top.add("plan", "foresight:plan", "say what would happen if these hosts died now", json=True)
    plan.add_argument("hosts", nargs="+", metavar="HOST")

    explain = top.add(
        "explain", "explain:explain", "say what a reason code or an alert means, and what to do"
    )
    explain.add_argument(
        "names", nargs="*", metavar="NAME", help="a code or an alert; with none, list them all"
    )

    files = top.add(
        "write-files",
        "write_files:write_files",
        "write the systemd units, alert rules and sample settings to a folder",
    )
    files.add_argument("folder", type=Path, metavar="DIR", help="a file that exists there is kept")

    _add_import(
        top.add("import", "importing:import_files", "convert InstanceHA's two files to hacontroller's")
    )

    simulate = top.add("simulate", "simulate:simulate", "play a failure in a simulated cloud")
    choice = simulate.add_mutually_exclusive_group()
    choice.add_argument("scenario", nargs="?", metavar="SCENARIO", help="default: double-failure")
    choice.add_argument("--seed", type=int, metavar="N", help="replay the random faults of this seed")
    choice.add_argument("--list", action="store_true", help="list the scenarios")


def _add_import(command: argparse.ArgumentParser) -> None:
    command.add_argument("config", type=Path, metavar="CONFIG", help="InstanceHA's config.yaml")
    command.add_argument("fencing", type=Path, metavar="FENCING", help="InstanceHA's fencing.yaml")
    command.add_argument("--to", type=Path, required=True, metavar="DIR", help="nothing there is overwritten")
    command.add_argument("--ephemeral-storage", metavar="KIND", help="required: shared, local or rebuild")
    command.add_argument("--etcd", metavar="URLS", help="required: etcd's client URLs")
    command.add_argument("--cloud", default="overcloud", help="an entry of clouds.yaml; default: overcloud")
