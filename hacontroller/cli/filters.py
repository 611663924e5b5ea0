"""What `--project`, `--host`, `--state`, `--since` and `--until` select."""

import math
from argparse import Namespace
from collections.abc import Collection
from dataclasses import dataclass

from hacontroller.cli import outages, times
from hacontroller.cli.outages import Outage
from hacontroller.core.model.index import Records
from hacontroller.core.model.names import match_names
from hacontroller.core.model.records import Incident
from hacontroller.errors import UserError


@dataclass(frozen=True)
class Filter:
    """An empty collection selects everything."""

    projects: Collection[str] = ()
    hosts: Collection[str] = ()
    states: Collection[str] = ()
    since: float = -math.inf
    until: float = math.inf

    def takes(self, outage: Outage) -> bool:
        return (
            (not self.projects or outage.project in self.projects)
            and (not self.hosts or outage.host in self.hosts)
            and self._overlaps(outage.began.at, outage.ended.at if outage.ended else math.inf)
        )

    def takes_incident(self, records: Records, incident: Incident) -> bool:
        projects = {evacuation.profile.project for evacuation in records.evacuations_of(incident.id)}
        if (host := records.host_of(incident)) and host.stranded:
            projects |= {guest.project_id for guest in host.stranded.guests}
        ended = math.inf if incident.is_open else incident.since
        return (
            (not self.projects or not projects.isdisjoint(self.projects))
            and (not self.hosts or incident.host in self.hosts)
            and (not self.states or incident.state.value in self.states)
            and self._overlaps(outages.down_since(records, incident).at, ended)
        )

    def seconds_of(self, outage: Outage, now: float) -> float:
        """Only what lies in the range, so that the reports of two months add up."""
        ended = outage.ended.at if outage.ended else now
        return max(min(ended, self.until) - max(outage.began.at, self.since), 0)

    def _overlaps(self, began: float, ended: float) -> bool:
        return began < self.until and (ended > self.since or began >= self.since)


def from_arguments(
    arguments: Namespace, records: Records, now: float, states: Collection[str] = ()
) -> Filter:
    since = -math.inf if arguments.since is None else times.parse("--since", arguments.since, now)
    until = math.inf if arguments.until is None else times.parse("--until", arguments.until, now)
    if since > now or since >= until:
        end = "the present" if since > now else f"--until ({times.as_json(until)})"
        raise UserError(
            f"--since ({times.as_json(since)}) must be before {end}. "
            "A time with no zone is UTC, and a date stands for the start of that day."
        )
    wanted = [state.lower() for state in _words("--state", arguments.state)] if states else []
    if unknown := [state for state in wanted if state not in states]:
        raise UserError(f'"{unknown[0]}" is not a state. Give one of: {", ".join(states)}.')
    hosts = [_host(records, name) for name in _words("--host", arguments.host)]
    return Filter(_words("--project", arguments.project), hosts, wanted, since, until)


def _words(flag: str, values: list[str] | None) -> list[str]:
    """An empty one, as from a variable that is not set, must not pass for "everything"."""
    words = [word.strip() for value in values or () for word in value.split(",")]
    if not all(words):
        raise UserError(f"{flag} has an empty value. Give one, or leave the flag out.")
    return words


def _host(records: Records, wanted: str) -> str:
    """A host that has been retired is still in its incidents."""
    named = [each.host for each in records.incidents.values()] + [
        each.host for each in records.restarts.values()
    ]
    matching = match_names([wanted], {*records.hosts, *named})
    if matching.ambiguous:
        raise UserError(f'"{wanted}" matches several hosts. Give the whole name.')
    if not matching.spelling_of:
        raise UserError(f'No host "{wanted}" is on record. `hacontroller host list` shows them all.')
    return next(iter(matching.spelling_of))
