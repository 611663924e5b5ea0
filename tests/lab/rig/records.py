"""What really happened: the hosts' event log, and the calls that reached Nova's API."""

import json
import re
import time
from dataclasses import dataclass

SERVER_ACTION = re.compile(r"/servers/([0-9a-f-]{36})/action$")


@dataclass(frozen=True)
class Event:
    # power-on, power-off, crash, spawn-begin, disk-lost, overfilled, guest-start, guest-stop, guest-destroy
    kind: str
    host: str
    guest: str | None = None
    at: float = 0.0  # as time.time()


@dataclass(frozen=True)
class EvacuateCall:
    guest: str
    at: float  # when it arrived, as time.time()
    status: int | None
    request_id: str | None
    microversion: str | None
    arguments: dict


def read_lines(path):
    # What follows the last newline is still being written.
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]]


class Records:
    def __init__(self, place):
        self.event_log = place.folder / "events.jsonl"
        self.access_log = place.logs / "nova-api.access"

    def restart(self):
        self.event_log.write_text("")
        self.access_log.write_text("")

    def add(self, kind, host):
        with open(self.event_log, "a") as log:
            log.write(json.dumps({"at": time.time(), "kind": kind, "host": host}) + "\n")

    def events(self):
        return [Event(**line) for line in read_lines(self.event_log)]

    def calls_by(self, client):
        """Every request to Nova or Placement, as lines of their access logs."""
        logs = (self.access_log, self.access_log.with_stem("placement"))
        lines = (line for log in logs for line in read_lines(log))
        return [line for line in lines if (line["client"] or "").partition(" ")[0] == client]

    def actions(self, guest, name):
        """When each such call about the guest arrived."""
        lines = (line for line in read_lines(self.access_log) if line["path"].endswith(f"{guest}/action"))
        return [line["at"] for line in lines if isinstance(line["body"], dict) and name in line["body"]]

    def evacuate_calls(self):
        """Refused calls count too. Each appears once Nova has answered it."""
        calls = filter(None, map(evacuate_call, read_lines(self.access_log)))
        return sorted(calls, key=lambda call: call.at)


def evacuate_call(line):
    action, body = SERVER_ACTION.search(line["path"]), line["body"]
    if not (action and isinstance(body, dict) and "evacuate" in body):
        return None
    reply = (line["status"], line["request_id"], line["microversion"])
    return EvacuateCall(action[1], line["at"], *reply, body["evacuate"])
