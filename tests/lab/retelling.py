"""The controller's log, shortened for the demo. The words are its own, and like lines become one."""

import re
from dataclasses import dataclass, field

from tests.lab.controller_log import Line
from tests.lab.rig.hosts import short_name

GATHER_SECONDS = 4  # how long a guest's line waits for others like it
MOST_NAMES = 2


@dataclass
class Group:
    first: Line
    subjects: list = field(default_factory=list)
    last_at: float = 0.0


class Retelling:
    """Takes lines as they are logged, and gives them back in the order in which each group began."""

    def __init__(self, guest_names, domain):
        self._guest_names = set(guest_names)
        self._domain = f".{domain}" if domain else ""
        self._groups = []
        self._others_told = set()

    def take(self, line):
        line = self._shortened(line)
        if not self._is_worth_telling(line):
            return
        if line.subject not in self._guest_names:
            self._others_told.add(line.subject)
        group = next((group for group in self._groups if self._belongs(line, group)), None)
        if group is None:
            self._groups.append(group := Group(line))
        group.subjects.append(line.subject)
        group.last_at = line.at

    def ready(self, now):
        """The lines that nothing more is likely to join."""
        while self._groups and self._is_complete(self._groups[0], now):
            group = self._groups.pop(0)
            many = len(group.subjects) > MOST_NAMES
            subject = f"{len(group.subjects)} guests" if many else ", ".join(group.subjects)
            yield Line(group.first.at, subject, group.first.change, group.first.cause)

    def _shortened(self, line):
        subject = line.subject
        if incident := re.fullmatch(r"incident \d+-\d+-(.+)", subject):
            subject = f"incident {short_name(incident[1])}"
        # Whether a poll caught a rebuild half-way is chance, and would split a group in two.
        change = "-> done" if line.subject in self._guest_names and line.new_state == "done" else line.change
        return Line(line.at, subject.removesuffix(self._domain), change, line.cause.replace(self._domain, ""))

    def _is_worth_telling(self, line):
        if line.subject.startswith("incident "):
            return line.new_state in ("done", "failed")
        if line.subject in self._guest_names:
            # A destination is news only if it is a host in trouble.
            return line.new_state != "rebuilding" or line.cause.split()[0] in self._others_told
        return line.change not in ("suspect", "")

    def _belongs(self, line, group):
        alike = (line.change, line.cause) == (group.first.change, group.first.cause)
        return alike and line.subject in self._guest_names and line.subject not in group.subjects

    def _is_complete(self, group, now):
        alone = group.first.subject not in self._guest_names
        return alone or len(group.subjects) == len(self._guest_names) or now - group.last_at > GATHER_SECONDS
