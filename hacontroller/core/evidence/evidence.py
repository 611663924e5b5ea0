"""The observations as decisions see them: read-only, and never without an age.

Every reading needs the greatest age that the caller accepts. What is older, or was asked for before the
last gap in our view, is unknown, and reads as None. All times are by this leader's clock.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hacontroller.core.calls.call import Answer, Call, Outcome, Read, T, Write
from hacontroller.core.evidence.observations import Contact, Observations, Trouble
from hacontroller.core.evidence.power import OffRun
from hacontroller.core.evidence.reports import NEVER, Reports
from hacontroller.core.model.claims import Claims, Crash
from hacontroller.core.model.facts import PowerReading, Service
from hacontroller.core.model.host import Order
from hacontroller.core.model.margins import LEASE_SECONDS
from hacontroller.core.model.names import Matching


@dataclass(frozen=True, slots=True)
class Evidence:
    now: float
    _seen: Observations

    # Time.

    @property
    def since(self) -> float:
        """We have watched without a gap from here."""
        return self._seen.since

    @property
    def contact(self) -> Contact:
        return self._seen.contact

    @property
    def revision(self) -> int:
        return self._seen.revision

    def moment(self, recorded: float | None) -> float:
        """From when our readings are later than a time that a leader recorded.

        If we recorded it, it is by our clock. If another did, that was before `since`, whatever it reads.
        """
        return max(self._seen.since, recorded if recorded and recorded <= self.now else 0)

    def is_inherited(self, order: Order) -> bool:
        """Whether it was there before we watched, so that nothing of ours shows how old it is."""
        return (order.by, order.at) in self._seen.inherited_orders

    # Heartbeats, which are read anew in each tick.

    @property
    def beating(self) -> Mapping[str, str]:
        """The boot id of each host whose agent beats."""
        return self._seen.beating

    @property
    def beating_since(self) -> Mapping[str, float]:
        return self._seen.beating_since

    @property
    def missing_since(self) -> Mapping[str, float]:
        return self._seen.missing_since

    @property
    def seen_beating(self) -> Collection[str]:
        return self._seen.seen_beating

    @property
    def stopped_cleanly(self) -> Collection[str]:
        return self._seen.stopped_cleanly

    def silence(self, host: str) -> float:
        """For how long it has surely not beaten. Its last beat came a lease before its key went."""
        return self.now - max(self._seen.missing_since.get(host, math.inf) - LEASE_SECONDS, self._seen.since)

    def boot_ended_at(self, host: str, boot_id: str) -> float | None:
        """When the key of that boot went, if we saw it go and etcd had been well until then."""
        return self._seen.boot_ended_at.get((host, boot_id))

    # What the agents claim, which is read with their heartbeats.

    @property
    def claims(self) -> Mapping[str, Claims]:
        return self._seen.claims.by_host

    @property
    def crashes(self) -> Mapping[str, tuple[Crash, ...]]:
        return self._seen.claims.crashes

    def agents_at(self, address: str) -> Collection[str]:
        """Their hosts. An agent whose host Nova does not list appears by its own name."""
        return self._seen.agents_at.get(address, ())

    def claims_changed_at(self, host: str) -> float:
        return self._seen.claims.changed_at.get(host, self._seen.since)

    def lost_since(self, host: str, storage: str) -> float | None:
        return self._seen.claims.lost_since.get((host, storage))

    def works_since(self, storage: str) -> float | None:
        """From when at least as many hosts have had it as have doubted it, and at least one."""
        return self._seen.claims.works_since.get(storage)

    # Readings.

    def read(
        self, kind: type[Read[T]], subject: str, *, max_age: float, after: float = 0
    ) -> Answer[T] | None:
        answer = self._seen.calls.answers.get((kind, subject))
        return answer if answer and self._is_fresh(answer, max_age, after) else None

    def was_tried(self, kind: type[Read[Any]], subject: str, *, max_age: float, after: float = 0) -> bool:
        """Whether such a read has ended, well or not."""
        outcome = self._seen.calls.outcomes.get((kind, subject))
        return outcome is not None and self._is_fresh(outcome, max_age, after)

    def reports(self, *, max_age: float, after: float = 0) -> Reports | None:
        return self._seen.reports if self._is_fresh(self._seen.reports, max_age, after) else None

    def service(self, host: str, *, max_age: float) -> Service | None:
        reports = self._seen.reports
        return reports.services.get(host) if self._is_fresh(reports, max_age, 0) else None

    def off_run(self, host: str, *, max_age: float, after: float = 0) -> OffRun | None:
        log = self._seen.power.get(host)
        return log.off if log and log.off and self._is_fresh(log.off.latest, max_age, after) else None

    # What has happened since some moment, which no age undoes.

    def read_on(self, host: str, *, after: float) -> PowerReading | None:
        """Its device said on, and not off since. A device that stops answering takes nothing back."""
        log = self._seen.power.get(host)
        answers = (log.on_in_front, log.on) if log else ()
        return next((each.value for each in answers if each and each.asked_at >= after), None)

    def was_long_off(self, host: str, *, after: float) -> bool:
        """Its device read off for longer than a BMC can be wrong, and any heartbeat began later."""
        log = self._seen.power.get(host)
        return log is not None and after <= log.long_off_until <= self.beating_since.get(host, self.now)

    def last_reading(self, host: str, *, after: float) -> Answer[PowerReading] | None:
        """The last "on" or "off", to be shown with its age."""
        log = self._seen.power.get(host)
        answer = log and (log.off.latest if log.off else log.on)
        return answer if answer and answer.asked_at >= after else None

    def has_reported(self, host: str, *, after: float) -> bool:
        return self._seen.reports.heard_after.get(host, NEVER) >= after

    def would_have_heard_a_report(self) -> bool:
        """It takes two readings, with more than one interval between them."""
        return self._seen.reports.asked_at - self._seen.reports_since > self._seen.reports.limit

    def api_was_quiet(self, *, after: float) -> bool:
        """Whether Nova has since answered without fail for long enough to work off any backlog."""
        return self._seen.reports.quiet_from >= after

    @property
    def api_failed_at(self) -> float:
        """A call that is on its way makes no progress until then."""
        reports = self.reports(max_age=math.inf)
        return reports.failed_at if reports else NEVER

    def probe_answered_at(self, host: str) -> float | None:
        return self._seen.probe_answered_at.get(host)

    def probes_silent_since(self, host: str) -> float | None:
        since = self._seen.unanswering_since.get(host)
        return since if since is not None and since >= self._seen.spell_began(host) else None

    def queued_since(self, guest: str, request: str) -> float:
        """From when it has surely waited for a conductor. It may be anyone's, so no record dates it."""
        return self._seen.queued_since.get(guest, {}).get(request, self.now)

    def was_recalled(self, request: str) -> bool:
        return request in self._seen.recalled

    # Our own calls.

    def last_write(self, kind: type[Write[Any]], subject: str, after: float = 0) -> Outcome | None:
        outcome = self._seen.calls.outcomes.get((kind, subject))
        return outcome if outcome and outcome.asked_at >= after else None

    def unheard_at(self, kind: type[Write[Any]], subject: str) -> float:
        """When such a call last ended with its fate unknown. A later one that succeeds does not undo that."""
        return self._seen.calls.unheard_at.get((kind, subject), NEVER)

    def trouble(self, kind: type[Call[Any]], subject: str) -> str | None:
        """Why the latest such call failed, if it did."""
        return self._seen.calls.causes.get((kind, subject))

    def fell_short(self, kind: type[Call[Any]], subject: str) -> bool:
        return (kind, subject) in self._seen.calls.setbacks

    def is_running(self, kind: type[Call[Any]], subject: str) -> bool:
        return (kind, subject) in self._seen.calls.running

    def running_for(self, kind: type[Call[Any]], subject: str) -> float:
        return self.now - self._seen.calls.running.get((kind, subject), self.now)

    @property
    def calls_at_once(self) -> int:
        """How many evacuate calls Nova takes without slowing down."""
        return self._seen.pace.at(self.now).calls

    def is_due(self, call: Call[Any], every: float, after: float = 0) -> bool:
        """With back-off after a failure, and at once if it was last made before `after`."""
        return self._seen.calls.is_due(call.key, self.now, every, after)

    # The devices file and the settings.

    @property
    def can_recall(self) -> bool:
        return self._seen.can_recall

    def device_of(self, host: str) -> str | None:
        return self._seen.devices.spelling_of.get(host)

    def levels_of(self, host: str) -> tuple[str, ...]:
        return self._seen.levels.get(self.device_of(host) or "", ())

    @property
    def hosts_with_devices(self) -> Sequence[str]:
        return self._seen.in_turn

    @property
    def matchings(self) -> Mapping[str, Matching]:
        return {"Agent": self._seen.agents, "Fence device": self._seen.devices}

    # The loop.

    @property
    def news(self) -> Collection[str] | None:
        """The subjects that anything new is known of in this tick. None stands for all."""
        return None if self._seen.has_news_of_all else self._seen.news

    @property
    def bugs(self) -> Mapping[str, Trouble]:
        return self._seen.bugs

    def is_backing_off(self, key: str) -> bool:
        bug = self._seen.bugs.get(key)
        return bug is not None and self.now < bug.retry_at

    def _is_fresh(self, reading: Outcome | Reports, max_age: float, after: float) -> bool:
        asked_at = reading.asked_at
        return (
            asked_at >= after and asked_at >= self._seen.since and self.now - reading.answered_at <= max_age
        )
