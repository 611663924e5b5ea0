"""The commands that change what the controllers do."""

import getpass
import os
import socket
import time
from argparse import Namespace

from hacontroller.cli.connection import find_incident, open_journal
from hacontroller.cli.layout import NO_LEADER
from hacontroller.core.incidents import tally
from hacontroller.core.states import IN_FLIGHT
from hacontroller.daemon.operator import Operator
from hacontroller.text import plain


class Session:
    def __init__(self, arguments: Namespace) -> None:
        self.store, self.journal = open_journal(arguments)

    @property
    def operator(self) -> Operator:
        """Made afresh, so that an order bears the time of the answer and not of the question."""
        return Operator(self.journal, _who(), time.time())

    def report(self, *lines: str) -> None:
        print(*map(plain, lines), sep="\n")
        if self.store.leader() is None:
            print(f"Note: {NO_LEADER}. The next one to start finds this in the journal.")


def cancel(arguments: Namespace) -> None:
    session = Session(arguments)
    incident_id = find_incident(session.journal.records, arguments.incident).id
    changed = session.operator.cancel(incident_id)
    evacuations = session.journal.records.evacuations_of(incident_id)
    message = f"Incident {incident_id} {'is' if changed else 'was already'} cancelled: {tally(evacuations)}."
    if any(evacuation.state in IN_FLIGHT for evacuation in evacuations):
        message += " What was sent cannot be called back, and is still tracked."
    session.report(message)


def retry(arguments: Namespace) -> None:
    session = Session(arguments)
    incident_id = find_incident(session.journal.records, arguments.incident).id
    session.operator.retry(incident_id)
    session.report(
        f"Incident {incident_id} is retried: {tally(session.journal.records.evacuations_of(incident_id))}."
    )


def pause(arguments: Namespace) -> None:
    session = Session(arguments)
    said = "Paused" if session.operator.pause() else "Already paused"
    session.report(f"{said}. Nothing is fenced or moved until `hacontroller resume`.")


def resume(arguments: Namespace) -> None:
    session = Session(arguments)
    session.report("Resumed." if session.operator.resume() else "Recovery was not paused.")


def release(arguments: Namespace) -> None:
    session = Session(arguments)
    if session.operator.release_brake():
        session.report(f"The storm brake is {session.journal.records.brake.reason}.")
    else:
        session.report("The storm brake is not engaged.")


def _who() -> str:
    try:
        user = os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        user = f"uid {os.getuid()}"
    return f"{user}@{socket.gethostname()}"
