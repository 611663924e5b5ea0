"""What one leader has seen, and since when. It is never stored: a new leader looks for itself."""

import math
from collections.abc import Collection, Mapping

from hacontroller.core.calls import (
    Answer,
    CallLog,
    Failure,
    Outcome,
    PowerOff,
    PowerOn,
    Probe,
    ReadAggregates,
    ReadCensus,
    ReadPower,
    Recall,
)
from hacontroller.core.model.facts import Power, PowerReading, Probing, Roster
from hacontroller.core.model.names import Matching, match_names
from hacontroller.core.model.policy import Policy
from hacontroller.core.reports import Reports

_SWEEP_SECONDS = 5


class View:
    def __init__(
        self, policy: Policy, levels: Mapping[str, tuple[str, ...]], can_recall: bool, now: float
    ) -> None:
        self.since = now  # we have watched without a gap from here
        self.etcd_since = now  # and have been in touch with etcd from here, perhaps as a standby
        self.calls = CallLog()
        self.reports = Reports(policy.report_limit, now)
        self.agents = self.devices = Matching({}, (), ())
        self.beating: dict[str, str] = {}  # host -> boot id
        self.said_goodbye: set[str] = set()
        self.beating_since: dict[str, float] = {}
        self.missing_since: dict[str, float] = {}
        self.unanswering_since: dict[str, float] = {}  # its probes, in its present spell of beats or silence
        self.recalled: dict[str, float] = {}  # request id -> when
        self.can_recall = can_recall
        self._levels = levels
        self.news: set[str] = set()  # whatever has a new answer, record or heartbeat in this tick
        self.has_news_of_all = True
        self.in_turn: list[str] = []  # the hosts that have a device, in the order of their checks
        self._swept_at = now
        self._hosts: set[str] = set()
        self._roster: Roster | None = None
        self._power: dict[str, Answer[PowerReading]] = {}

    def restart_timers(self, now: float, etcd_since: float) -> None:
        """Anything may have happened in a gap, so no silence from before it counts."""
        self.since, self.etcd_since = now, etcd_since
        self.beating_since.clear()
        self.missing_since.clear()
        self._roster = None

    def begin_tick(self, now: float, rewritten_hosts: Collection[str]) -> None:
        self.news = set(rewritten_hosts)
        self.has_news_of_all = now - self._swept_at >= _SWEEP_SECONDS or not self.news <= self._hosts
        if self.has_news_of_all:
            self._swept_at = now

    def take(self, outcome: Outcome) -> None:
        self.calls.finish(outcome)
        self.news.add(outcome.call.subject)
        self.has_news_of_all |= isinstance(outcome.call, ReadCensus | ReadAggregates)
        if isinstance(outcome.call, ReadCensus):
            if isinstance(outcome, Failure):
                self.reports.fail(outcome.answered_at)
            else:
                self.reports.take(outcome, self.beating)
        elif isinstance(outcome.call, ReadPower | PowerOff | PowerOn) and isinstance(outcome, Answer):
            self._take_power(outcome)
        elif isinstance(outcome.call, Probe) and isinstance(outcome, Answer):
            self._take_probing(outcome)
        elif isinstance(outcome.call, Recall) and isinstance(outcome, Answer):
            removed = (message for message in outcome.call.messages if message.id in outcome.value)
            self.recalled.update({message.request: outcome.answered_at for message in removed})

    def forget(self, before: float) -> None:
        self.calls.forget(before)
        self.recalled = {request: at for request, at in self.recalled.items() if at >= before}

    def take_roster(self, roster: Roster, recorded_hosts: Collection[str], now: float) -> None:
        if roster is self._roster and not self.has_news_of_all:
            return
        hosts = {*recorded_hosts, *self.reports.services}
        if hosts != self._hosts:
            self.devices = match_names(self._levels, hosts)
            self.in_turn = sorted(self.devices.spelling_of)
        elif roster is self._roster:
            return
        self._hosts, self._roster = hosts, roster
        self.agents = match_names(roster.beating, hosts)
        beating = {host: roster.beating[name] for host, name in self.agents.spelling_of.items()}
        self.news.update(host for host, boot_id in beating.items() if self.beating.get(host) != boot_id)
        self.beating = beating
        self.said_goodbye = set(match_names(roster.said_goodbye, hosts).spelling_of)
        missing = sorted(hosts - self.beating.keys())
        self.beating_since = {host: self.beating_since.get(host, now) for host in self.beating}
        self.missing_since = {host: self.missing_since.get(host, now) for host in missing}

    def device_of(self, host: str) -> str | None:
        return self.devices.spelling_of.get(host)

    def levels_of(self, host: str) -> tuple[str, ...]:
        device = self.device_of(host)
        return self._levels[device] if device else ()

    def power(self, host: str, asked_since: float) -> Answer[PowerReading] | None:
        """The latest "on" or "off". A device that stops answering takes nothing back."""
        answer = self._power.get(host)
        return answer if answer and answer.asked_at >= asked_since else None

    def _take_probing(self, answer: Answer[Probing]) -> None:
        host = answer.call.subject
        spell = self.beating_since.get(host, self.missing_since.get(host, answer.asked_at))
        if answer.value.answer or not answer.value.probes:
            self.unanswering_since.pop(host, None)
        elif self.unanswering_since.get(host, -math.inf) < spell:
            self.unanswering_since[host] = answer.answered_at

    def _take_power(self, answer: Answer[PowerReading]) -> None:
        host, reading = answer.call.subject, answer.value
        known, levels = self._power.get(host), self.levels_of(host)
        off_at = known.value.level if known and known.value.power is Power.OFF else None
        later_levels = levels[levels.index(off_at) + 1 :] if off_at in levels else ()
        # When a BMC misses a call, the outlet behind it is on as ever.
        if reading.power is Power.OFF or (reading.power is Power.ON and reading.level not in later_levels):
            self._power[host] = answer
