"""The times for which each guest was down, worked out from its records. None of one guest's overlap."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum
from itertools import pairwise

from hacontroller.core.model import reasons
from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.host import Host
from hacontroller.core.model.index import Records
from hacontroller.core.model.margins import LEASE_SECONDS
from hacontroller.core.model.records import Event, Incident, Moment
from hacontroller.core.model.restart import Restart
from hacontroller.core.model.states import SILENT, GuestState, RestartState

_BY_HAND = ("deleted", "resolved", "as-it-was", reasons.AS_ASKED, reasons.DELETING, reasons.SHELVED)
_MAY_RUN_ELSEWHERE = (reasons.MIGRATING, reasons.WAS_MIGRATING, reasons.MAY_HAVE_STARTED)


class Outcome(Enum):
    RECOVERED = "recovered"
    DOWN = "down"
    PASSED_ON = "passed-on"  # its next outage goes on from here
    BY_HAND = "by-hand"  # someone started, stopped, shelved or deleted it
    NOT_RUNNING = "not-running"  # it was stopped anyway
    UNKNOWN = "unknown"  # nothing has followed it since


@dataclass(frozen=True)
class Outage:
    guest: str
    name: str
    project: str
    host: str
    incident: str | None
    record: Evacuation | Restart | Host  # a host's, until that is fenced
    began: Moment
    ended: Moment | None = None
    outcome: Outcome = Outcome.DOWN

    @property
    def is_rough(self) -> bool:
        has_a_length = self.outcome is not Outcome.NOT_RUNNING
        return has_a_length and (self.began.is_rough or (self.ended is not None and self.ended.is_rough))

    def until(self, end: Moment, outcome: Outcome) -> "Outage":
        return replace(self, ended=replace(end, at=max(end.at, self.began.at)), outcome=outcome)


def by_guest(records: Records) -> dict[str, list[Outage]]:
    """Each guest's, oldest first."""
    found: dict[str, list[Outage]] = defaultdict(list)
    for record in records.by_key.values():
        if isinstance(record, Evacuation):
            found[record.guest] += _of_evacuation(records, record)
        elif isinstance(record, Restart) and record.is_confirmed:  # any other is only an agent's word
            found[record.guest] += _of_crashes(record)
    for outage in stranded(records):
        found[outage.guest].append(outage)
    return {guest: _in_a_row(outages) for guest, outages in found.items() if outages}


def stranded(records: Records) -> Iterator[Outage]:
    tracked = {evacuation.guest for evacuation in records.open_evacuations.values()}
    for _, host in sorted(records.hosts.items()):
        began = host.last_beat or Moment(host.open_since or host.since, is_rough=True)
        for guest in host.stranded.guests if host.stranded else ():
            if guest.uuid not in tracked:
                yield Outage(
                    guest.uuid, guest.short_name, guest.project_id, host.name, host.incident, host, began
                )


def down_since(records: Records, incident: Incident) -> Moment:
    """Older releases did not store it. They called a host suspect a lease after its last heartbeat."""
    if incident.down_since:
        return incident.down_since
    host, began = records.hosts.get(incident.host), incident.opened_at
    for event in reversed([each for each in host.history if each.at < began] if host else []):
        if event.state not in {state.value for state in SILENT}:
            break
        began = event.at - LEASE_SECONDS
    return Moment(began, is_rough=True)


def _of_evacuation(records: Records, record: Evacuation) -> Iterator[Outage]:
    incident = records.incidents.get(record.incident)
    found_at = record.history[0].at if record.history else record.since
    began = down_since(records, incident) if incident else Moment(found_at, is_rough=True)
    outage = Outage(
        record.guest, record.name, record.profile.project, record.source, record.incident, record, began
    )
    if not record.wants_running:
        in_doubt = record.may_have_run or record.is_bare
        end = Moment(began.at, is_rough=in_doubt)
        yield outage.until(end, Outcome.UNKNOWN if in_doubt else Outcome.NOT_RUNNING)
        return
    if any(event.code in _MAY_RUN_ELSEWHERE for event in record.history):
        outage = replace(outage, began=Moment(began.at, is_rough=True))
    for run in record.runs:
        yield outage.until(run.began, Outcome.RECOVERED)
        if run.ended is None:
            return
        outage = replace(outage, began=run.ended)
    waits_for_its_host = incident is not None and records.host_of(incident) is not None
    yield _ended_by_history(outage, record, waits_for_its_host)


def _ended_by_history(outage: Outage, record: Evacuation, waits_for_its_host: bool) -> Outage:
    """With no run on record. An older release recorded none, and only when it saw the guest run."""
    if record.is_open and record.state is not GuestState.REPAIRING:
        return outage
    for event in _since_last_worked_on(record.history):
        if event.code in _BY_HAND:
            return outage.until(Moment(event.at, is_rough=True), Outcome.BY_HAND)
        if event.code == "passed-on":
            return outage.until(Moment(event.at), Outcome.PASSED_ON)
        if event.state == GuestState.DONE.value:
            return outage.until(Moment(event.at, is_rough=True), Outcome.RECOVERED)
    if record.alert or waits_for_its_host:
        return outage
    given_up_at = record.history[-1].at if record.history else record.since
    return outage.until(Moment(given_up_at, is_rough=True), Outcome.UNKNOWN)


def _since_last_worked_on(history: tuple[Event, ...]) -> tuple[Event, ...]:
    """A guest goes on running while its state in Nova is repaired."""
    at_rest = ("done", "failed", "skipped", "cancelled", GuestState.REPAIRING.value)
    worked_on = [index for index, event in enumerate(history) if event.state not in at_rest]
    return history[worked_on[-1] + 1 :] if worked_on else history


def _of_crashes(record: Restart) -> Iterator[Outage]:
    """The record is of the latest crash, and its history has the ones before."""
    blank = Outage(record.guest, record.name, record.project, record.host, None, record, Moment(0))
    outage = None
    for event in record.history:
        at = Moment(event.at, is_rough=True)
        if outage is None and (event.code == "crashed" or event.at >= record.noticed_at):
            if event.state in (RestartState.CRASHED.value, RestartState.FAILED.value):
                outage = replace(blank, began=Moment(min(event.at, record.noticed_at), is_rough=True))
        elif outage and event.state in (RestartState.DONE.value, RestartState.SKIPPED.value):
            recovered = Outcome.RECOVERED if event.state == RestartState.DONE.value else Outcome.UNKNOWN
            yield outage.until(at, Outcome.BY_HAND if event.code in _BY_HAND else recovered)
            outage = None
    yield from [outage] if outage else ()


def _in_a_row(outages: Iterable[Outage]) -> list[Outage]:
    row = sorted(outages, key=lambda outage: (outage.began.at, outage.record.since))
    for index, next_index in pairwise(range(len(row))):
        this, following = row[index], row[next_index]
        if this.ended is None:  # it may have been started by hand in between
            row[index] = this.until(replace(following.began, is_rough=True), Outcome.PASSED_ON)
        elif this.ended.at > following.began.at:
            later = replace(following, began=this.ended)
            row[next_index] = later.until(following.ended, following.outcome) if following.ended else later
    # A record may have been opened before Nova showed the guest.
    name = next((outage.name for outage in reversed(row) if outage.name), "")
    project = next((outage.project for outage in reversed(row) if outage.project), "")
    return [replace(outage, name=outage.name or name, project=outage.project or project) for outage in row]
