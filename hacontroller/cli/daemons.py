"""The commands that run until they are stopped."""

import logging
import os
from argparse import Namespace

from hacontroller.cli.config_path import config_path
from hacontroller.config.file import load_agent, load_controller, load_etcd


def run(arguments: Namespace) -> None:
    from hacontroller.daemon.service import serve

    settings = load_controller(config_path(arguments))
    _start_logging()
    serve(settings, lambda: load_controller(config_path(arguments)), arguments.dry_run)


def agent(arguments: Namespace) -> None:
    from hacontroller.agent.heartbeat import run_agent

    settings = load_etcd(config_path(arguments))
    _start_logging()
    run_agent(
        settings,
        arguments.host,
        lambda: load_etcd(config_path(arguments)),
        lambda: load_agent(config_path(arguments)),
    )


def _start_logging() -> None:
    """Only our own lines: the libraries' would repeat them, and may hold a request's headers."""
    under_systemd = "JOURNAL_STREAM" in os.environ  # which adds the time itself
    layout = (
        "%(levelname)-7s %(message)s"
        if under_systemd
        else "%(asctime)s.%(msecs)03d %(levelname)-7s %(message)s"
    )
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter(layout, "%Y-%m-%d %H:%M:%S"))
    ours = logging.getLogger("hacontroller")
    ours.addHandler(handler)
    ours.setLevel(logging.INFO)
