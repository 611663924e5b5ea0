"""`explain`: what a reason code or an alert means, and what to do."""

from argparse import Namespace

from hacontroller import runbook


def explain(arguments: Namespace) -> None:
    entries = [runbook.find(name) for name in arguments.names]
    print(runbook.as_text(entries) if entries else runbook.index(), end="")
