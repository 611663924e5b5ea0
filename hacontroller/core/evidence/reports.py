"""The second signal: each nova-compute's reports to Nova, and how far they can be believed.

Ages are by Nova's clock and everything else is by ours. The two are never compared.
"""

import math
from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass, field, replace

from hacontroller.core.calls.call import Answer
from hacontroller.core.model.facts import Service, ServiceList
from hacontroller.core.model.margins import (
    LOST_REQUEST_SECONDS,
    NOVA_DOWN_SECONDS,
    SERVICES_AGE,
    SLOW_REPORTS_SECONDS,
)

NEVER = -math.inf


@dataclass(frozen=True)
class Reports:
    limit: float  # a report that is older than this was missed
    began_at: float
    services: Mapping[str, Service] = field(default_factory=dict)
    asked_at: float = NEVER
    answered_at: float = NEVER
    failed_at: float = NEVER
    nova_time: float = NEVER
    quiet_from: float = NEVER  # the API then answered without fail for long enough to work off any backlog
    heard_after: Mapping[str, float] = field(default_factory=dict)
    punctual_since: Mapping[str, float] = field(default_factory=dict)  # on time at each reading since
    resumed_after: Mapping[str, float] = field(default_factory=dict)  # it was overdue then, and has reported
    first_heard_at: Mapping[str, float] = field(default_factory=dict)  # since its last boot or silence
    down_since: Mapping[str, float] = field(default_factory=dict)  # by Nova's verdict, while others report
    forced_down_since: Mapping[str, float] = field(default_factory=dict)  # at each reading since
    late: Set[str] = frozenset()  # live hosts whose report is overdue
    edited: Set[str] = frozenset()  # the time of their last report is that of a change to their settings
    caught_late_at: Mapping[str, float] = field(default_factory=dict)
    slow_until: float = NEVER
    flowing_since: float | None = None  # live hosts' reports arrive, at whatever pace is believed
    conducting_since: float | None = None  # and Nova's conductors are all up
    newest: float = NEVER  # the latest report of any live host
    others_heard_after: float = NEVER
    heard_since: float = NEVER
    delayed: bool = False  # by a cell that hangs, so they show only one moment in each minute
    omitted: Mapping[str, Service] = field(default_factory=dict)  # as last listed, before their cell went
    relisted_at: Mapping[str, float] = field(default_factory=dict)  # those that an earlier list lacked

    @property
    def are_slow(self) -> bool:
        """Live hosts have lately reported less often than `report_interval` says."""
        return self.asked_at < self.slow_until

    def age(self, host: str) -> float:
        """Of the host's last report when we last asked, and never overstated."""
        return _age(self.services.get(host), self.nova_time)

    def by_novas_clock(self, moment: float) -> float:
        """A moment by this leader's clock, so that it can be compared with Nova's own times."""
        return self.nova_time + moment - self.asked_at

    def has_reported_since(self, host: str, by_nova: float) -> bool:
        """One that is not listed may have."""
        return self.nova_time - self.age(host) > by_nova

    def is_overdue(self, host: str) -> bool:
        return self.age(host) > self.limit

    def hearing_since(self, now: float) -> float | None:
        """From when RabbitMQ has carried some live host's reports without a break."""
        longest_break = NOVA_DOWN_SECONDS if self.are_slow else self.limit + SERVICES_AGE
        return self.heard_since if now - self.others_heard_after <= longest_break else None

    def after_failure(self, now: float) -> "Reports":
        return replace(self, failed_at=now, punctual_since={}, flowing_since=None, conducting_since=None)

    def after(
        self, answer: Answer[ServiceList], live_hosts: Collection[str], rejoined: Mapping[str, float]
    ) -> "Reports":
        asked_at, now = answer.asked_at, answer.answered_at
        # The rows may have been read as soon as we asked, however late the reply was dated.
        nova_time = answer.value.taken_at - (now - asked_at)
        services = {service.host: service for service in answer.value.services}
        ages = {name: _age(service, nova_time) for name, service in services.items()}
        before = self.services
        moved = {n for n, new in services.items() if n in before and before[n].reported_at != new.reported_at}
        # Any write to a service moves its time, so a change that came with new settings is no report.
        reported = {name for name in moved if _settings(before[name]) == _settings(services[name])}
        others_report = not reported.isdisjoint(live_hosts)
        live = [s for name, s in services.items() if name in live_hosts and not s.forced_down]
        late = {service.host for service in live if ages[service.host] > self.limit}
        # A host whose last report is from before its agent rejoined was away, and not late.
        caught = {n for n in self.late & reported if self.asked_at - self.age(n) >= rejoined.get(n, NEVER)}
        caught_late_at, slow_until = self._slowness(caught, len(live), asked_at)
        on_time = sum(s.up if asked_at < slow_until else s.host not in late for s in live)
        flowing = bool(live) and 2 * on_time >= len(live)
        # Whatever held up this list could hold up a call of ours for as long.
        failed_at = now if answer.value.delayed else self.failed_at
        quiet = asked_at - max(failed_at, self.began_at) >= LOST_REQUEST_SECONDS
        return Reports(
            self.limit,
            self.began_at,
            services,
            asked_at,
            now,
            failed_at,
            nova_time,
            quiet_from=asked_at - LOST_REQUEST_SECONDS if quiet else self.quiet_from,
            heard_after={**self.heard_after, **dict.fromkeys(reported, self.asked_at)},
            resumed_after={
                **self.resumed_after,
                **dict.fromkeys(filter(self.is_overdue, reported), self.asked_at),
            },
            first_heard_at={
                **dict.fromkeys(reported, now),
                **{
                    name: at
                    for name, at in self.first_heard_at.items()
                    if at >= rejoined.get(name, NEVER) and ages.get(name, 0) <= NOVA_DOWN_SECONDS
                },
            },
            punctual_since={
                n: self.punctual_since.get(n, now) for n, age in ages.items() if age <= self.limit
            },
            down_since={
                name: self.down_since.get(name, now)
                for name, service in services.items()
                if not service.up
                and (not service.forced_down or ages[name] > NOVA_DOWN_SECONDS)
                and (others_report or name in self.down_since)
            },
            forced_down_since={
                n: self.forced_down_since.get(n, now) for n, each in services.items() if each.forced_down
            },
            late=late,
            edited=(self.edited | moved) - reported,
            caught_late_at=caught_late_at,
            slow_until=slow_until,
            flowing_since=(self.flowing_since or now) if flowing else None,
            conducting_since=(self.conducting_since or now)
            if flowing and answer.value.conductors_up
            else None,
            newest=max((service.reported_at or NEVER for service in live), default=NEVER),
            others_heard_after=self.asked_at if others_report else self.others_heard_after,
            heard_since=(self.hearing_since(asked_at) or asked_at) if others_report else self.heard_since,
            delayed=answer.value.delayed,
            omitted={name: last for name, last in {**self.omitted, **before}.items() if name not in services},
            relisted_at={**self.relisted_at, **dict.fromkeys(services.keys() - before.keys(), now)}
            if self.asked_at > NEVER
            else {},
        )

    def _slowness(self, caught: Set[str], live: int, now: float) -> tuple[Mapping[str, float], float]:
        """Only a host that reports again was late rather than dying, and a few may be restarts."""
        if not caught:
            return self.caught_late_at, self.slow_until
        lately = {host: at for host, at in self.caught_late_at.items() if now - at < SLOW_REPORTS_SECONDS}
        lately |= dict.fromkeys(caught, now)
        many = len(lately) >= max(min(2, live / 2), live / 10)
        return lately, now + SLOW_REPORTS_SECONDS if many else self.slow_until


def _age(service: Service | None, nova_time: float) -> float:
    return 0 if service is None or service.reported_at is None else nova_time - service.reported_at


def _settings(service: Service) -> tuple[bool, bool, str]:
    return service.forced_down, service.disabled, service.disabled_reason
