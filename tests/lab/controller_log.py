"""A controller's log, read back as lines with a subject, a change and a cause."""

import re
from dataclasses import dataclass
from datetime import datetime

LINE = re.compile(r"^(\d{4}-\S+ \S+) [A-Z]+ +(.+)\n", re.MULTILINE)
IDS = re.compile(r"  guest=\S+ project=\S+$")


@dataclass(frozen=True)
class Line:
    at: float  # as time.time()
    subject: str
    change: str  # "up -> suspect", "-> pending", a state that stays, or nothing
    cause: str

    @property
    def new_state(self):
        return self.change.partition("-> ")[2]


def parse(log):
    return [line(*found) for found in LINE.findall(log)]


def line(moment, text):
    subject, *rest = re.split(r" {2,}", IDS.sub("", text), maxsplit=2)
    change, cause = ["", "", *rest][-2:]
    return Line(datetime.fromisoformat(moment).timestamp(), subject, change, cause)
