"""The commands that change what the controllers do."""

import getpass
import json
import os
import socket
import time
from argparse import Namespace
from collections.abc import Mapping

from hacontroller.cli import previews, quota
from hacontroller.cli.asking import ask
from hacontroller.cli.connection import connect, find_incident, open_journal
from hacontroller.cli.layout import NO_LEADER
from hacontroller.core.hosts.incidents import tally
from hacontroller.core.model.index import Records
from hacontroller.core.model.records import Stamp
from hacontroller.core.model.states import IN_FLIGHT, IncidentState
from hacontroller.core.orders import verbs
from hacontroller.journal.operator import Operator
from hacontroller.text import plain

TRIAL = Stamp("", 0, 0)  # for a dry run of a verb, so that a refusal comes before the question
_RESUME = "Fencing and recovery start again: failed hosts are powered off, and their guests are evacuated."


class Session:
    def __init__(self, arguments: Namespace) -> None:
        self._as_json = arguments.json
        client = connect(arguments)
        self.store, self.journal = open_journal(client)
        quota.refuse_if_full(client)

    @property
    def operator(self) -> Operator:
        """Made afresh, so that an order bears the time of the answer and not of the question."""
        return Operator(self.journal, _who(), time.time())

    def report(self, changed: bool, *lines: str, about: Mapping[str, object] | None = None) -> None:
        leader = self.store.leader()
        if self._as_json:
            result = {"changed": changed, "message": "\n".join(lines), "leader": leader, **(about or {})}
            print(json.dumps(result, indent=2))
            return
        print(*map(plain, lines), sep="\n")
        if leader is None:
            print(
                f"Note: {NO_LEADER}. The command is stored in etcd, and takes effect when a controller "
                "starts."
            )


def cancel(arguments: Namespace) -> None:
    session = Session(arguments)
    incident_id = find_incident(session.journal.records, arguments.incident).id
    before = session.journal.records.incidents[incident_id]
    changed = session.operator.cancel(incident_id)
    evacuations = session.journal.records.evacuations_of(incident_id)
    message = f"Incident {incident_id} {'is' if changed else 'was already'} cancelled: {tally(evacuations)}."
    if changed and not before.is_open:
        message = f"Incident {incident_id} has ended. The alerts of its guests are dismissed."
    elif (
        not changed
        and (state := session.journal.records.incidents[incident_id].state) is not IncidentState.CANCELLED
    ):
        message = f"Incident {incident_id} has ended ({state.value}), and nothing is left to cancel."
    if any(evacuation.state in IN_FLIGHT for evacuation in evacuations):
        message += (
            " Evacuations that Nova has already been asked for cannot be stopped, and are still tracked."
        )
    session.report(changed, message, about={"incident": incident_id})


def retry(arguments: Namespace) -> None:
    session = Session(arguments)
    incident_id = find_incident(session.journal.records, arguments.incident).id
    changed = False
    if verbs.retry(session.journal.records, TRIAL, incident_id):
        ask(_what_a_retry_does(session.journal.records, incident_id), arguments.yes)
        changed = session.operator.retry(incident_id)
    said = "is retried" if changed else "has ended, and nothing is left to retry"
    guests = tally(session.journal.records.evacuations_of(incident_id))
    session.report(changed, f"Incident {incident_id} {said}: {guests}.", about={"incident": incident_id})


def _what_a_retry_does(records: Records, incident_id: str) -> list[str]:
    (retried,) = verbs.retry(records, TRIAL, incident_id)
    host = records.incidents[incident_id].host
    if retried.state is IncidentState.FENCING:
        return [
            f"Fencing continues: {host} will be powered off, and its guests will be started on other hosts."
        ]
    return [
        f"{host}: {tally(records.evacuations_of(incident_id))}",
        "The incident's unfinished guests get new attempts, and will be started on other hosts.",
    ]


def pause(arguments: Namespace) -> None:
    session = Session(arguments)
    changed = session.operator.pause()
    said = "Paused" if changed else "Already paused"
    session.report(changed, f"{said}. Nothing is fenced or evacuated until you run `hacontroller resume`.")


def resume(arguments: Namespace) -> None:
    session = Session(arguments)
    records = session.journal.records
    changed = False
    if verbs.resume(records, TRIAL):
        ask(_what_resuming_does(records), arguments.yes)
        changed = session.operator.resume()
    session.report(changed, "Resumed." if changed else "Recovery was not paused.")


def _what_resuming_does(records: Records) -> list[str]:
    hosts, crashed = previews.awaiting_a_power_off(records), previews.crashed_guests(records)
    unfinished = list(records.open_evacuations.values())
    return [
        *map(previews.line_of, hosts),
        *crashed.values(),
        *([f"Unfinished guests: {tally(unfinished)}"] if unfinished else []),
        _RESUME + previews.or_cut_off(hosts) + (" Crashed guests are restarted." if crashed else ""),
    ]


def _who() -> str:
    try:
        user = os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        user = f"uid {os.getuid()}"
    return f"{user}@{socket.gethostname()}"
