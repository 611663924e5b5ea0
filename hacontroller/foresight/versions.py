"""The versions that hacontroller is tested with, and what `check` says of any other."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from hacontroller.foresight.findings import Finding, Findings, Level
from hacontroller.text import plain

_SUBJECT = "tested versions"
_REMEDY = "Try a recovery on a host with a test guest before you rely on it."


@dataclass(frozen=True)
class Tested:
    part: str
    name: str  # what stands before a version
    oldest: tuple[int, int]
    newest: tuple[int, int]
    releases: str = ""

    @property
    def span(self) -> str:
        span = "{}.{} to {}.{}".format(*self.oldest, *self.newest)
        return f"{span} ({self.releases})" if self.releases else span

    def includes(self, version: str) -> bool:
        """By its first two numbers, so any patch release passes."""
        found = re.match(r"(\d{1,9})\.(\d{1,9})", version)
        return found is not None and self.oldest <= (int(found[1]), int(found[2])) <= self.newest


# Nova's API shows only its greatest microversion.
NOVA = Tested("nova", "Nova at microversion", (2, 93), (2, 104), "Nova 26 to 34")
ETCD = Tested("etcd", "etcd", (3, 4), (3, 5))
RABBITMQ = Tested("broker", "RabbitMQ", (3, 10), (4, 2))


def of_versions(tested: Tested, versions: Collection[str]) -> Findings:
    """`versions` has one for each node that answered, which is empty if that node did not tell."""
    for version in sorted(set(versions)):
        if not version:
            what = f"its version cannot be read, and only {tested.span} is tested"
            yield Finding(Level.WARNING, tested.part, _SUBJECT, what, _REMEDY)
        elif not tested.includes(version):
            what = f"{tested.name} {plain(version[:40])} is outside the tested range, {tested.span}"
            yield Finding(Level.WARNING, tested.part, _SUBJECT, what, _REMEDY)
