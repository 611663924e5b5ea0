"""The second witness: each nova-compute's reports to Nova, and how far they can be believed.

Ages are by Nova's clock and everything else is by ours. The two are never compared.
"""

import math
from collections.abc import Collection

from hacontroller.core.calls import Answer
from hacontroller.core.model.facts import Service, ServiceList
from hacontroller.core.model.policy import NOVA_DOWN_SECONDS, QUIET_SECONDS, SLOW_REPORTS_SECONDS

NEVER = -math.inf


class Reports:
    def __init__(self, limit: float, now: float) -> None:
        self.services: dict[str, Service] = {}
        self.asked_at = self.answered_at = NEVER
        self.failed_at = NEVER
        self.flowing_since: float | None = None  # live hosts' reports arrive, at whatever pace is believed
        self.conducting_since: float | None = None  # and Nova's conductors are all up
        self.newest = NEVER  # the latest report of any live host
        self._limit = limit
        self._nova_time = NEVER
        self._began = now
        self._quiet_from = NEVER
        self._slow_until = NEVER
        self.late: set[str] = set()  # live hosts whose report is overdue
        self.unpunctual: list[str] = []  # any host whose report is
        self.disabled: list[str] = []
        self.others_heard_after = NEVER  # some live host has reported since
        self._hearing_since = now
        self._caught_late_at: dict[str, float] = {}
        self._heard_after: dict[str, float] = {}
        self._punctual_since: dict[str, float] = {}
        self._down_since: dict[str, float] = {}

    @property
    def are_slow(self) -> bool:
        """Live hosts have lately reported less often than `report_interval` says."""
        return self.asked_at < self._slow_until

    def age(self, host: str) -> float:
        """Of the host's last report when we last asked, and never overstated."""
        service = self.services.get(host)
        if service is None or service.reported_at is None:
            return 0
        return self._nova_time - service.reported_at

    def heard_after(self, host: str, moment: float) -> bool:
        return self._heard_after.get(host, NEVER) >= moment

    def down_since(self, host: str) -> float | None:
        """When, with Nova's own verdict that the host is down, we first saw another host report."""
        return self._down_since.get(host)

    def punctual_since(self, host: str) -> float | None:
        """From when each of our readings has found the host's report on time."""
        return self._punctual_since.get(host)

    def hearing_since(self, now: float) -> float | None:
        """From when RabbitMQ has carried some live host's reports without a break."""
        longest_break = NOVA_DOWN_SECONDS if self.are_slow else self._limit
        return self._hearing_since if now - self.others_heard_after <= longest_break else None

    def were_quiet_after(self, moment: float) -> bool:
        """Whether the API has since answered without fail for long enough to work off any backlog."""
        return self._quiet_from >= moment

    def fail(self, now: float) -> None:
        self.failed_at = now
        self._punctual_since.clear()
        self.flowing_since = self.conducting_since = None

    def take(self, answer: Answer[ServiceList], live_hosts: Collection[str]) -> None:
        services = {service.host: service for service in answer.value.services}
        reported = {name for name, now in services.items() if _has_reported(self.services.get(name), now)}
        self._heard_after.update(dict.fromkeys(reported, self.asked_at))
        others_report = any(name in live_hosts for name in reported)
        if others_report:
            self._hearing_since = self.hearing_since(answer.asked_at) or answer.asked_at
            self.others_heard_after = self.asked_at
        self.services = services
        self.disabled = [name for name, service in services.items() if service.disabled]
        self.asked_at, self.answered_at = answer.asked_at, answer.answered_at
        # The rows may have been read as soon as we asked, however late the reply was dated.
        self._nova_time = answer.value.taken_at - (answer.answered_at - answer.asked_at)
        if answer.asked_at - max(self.failed_at, self._began) >= QUIET_SECONDS:
            self._quiet_from = answer.asked_at - QUIET_SECONDS
        self._down_since = {
            name: self._down_since.get(name, answer.answered_at)
            for name, service in services.items()
            if not service.up
            and (not service.forced_down or self.age(name) > NOVA_DOWN_SECONDS)
            and (others_report or name in self._down_since)
        }
        self._punctual_since = {
            name: self._punctual_since.get(name, answer.answered_at)
            for name in services
            if self.age(name) <= self._limit
        }
        self.unpunctual = [name for name in services if name not in self._punctual_since]
        witnesses = [s for name, s in services.items() if name in live_hosts and not s.forced_down]
        self._note_late_reports(witnesses, reported)
        self._weigh(witnesses, answer.value.conductors_up)

    def _weigh(self, witnesses: list[Service], conductors_up: bool) -> None:
        on_time = sum(s.up if self.are_slow else s.host not in self.late for s in witnesses)
        flowing = bool(witnesses) and 2 * on_time >= len(witnesses)
        self.flowing_since = (self.flowing_since or self.answered_at) if flowing else None
        conducting = flowing and conductors_up
        self.conducting_since = (self.conducting_since or self.answered_at) if conducting else None
        self.newest = max((service.reported_at or NEVER for service in witnesses), default=NEVER)

    def _note_late_reports(self, witnesses: list[Service], reported: set[str]) -> None:
        """Only a host that reports again was late rather than dying, and a few may be restarts."""
        caught = self.late & reported
        self.late = {service.host for service in witnesses if self.age(service.host) > self._limit}
        if caught:
            since = self.asked_at - SLOW_REPORTS_SECONDS
            earlier = {host: at for host, at in self._caught_late_at.items() if at > since}
            self._caught_late_at = earlier | dict.fromkeys(caught, self.asked_at)
            if len(self._caught_late_at) >= max(min(2, len(witnesses) / 2), len(witnesses) / 10):
                self._slow_until = self.asked_at + SLOW_REPORTS_SECONDS


def _has_reported(before: Service | None, now: Service) -> bool:
    """Any write to a service moves its time, so a change that came with new settings is no report."""
    return (
        before is not None
        and before.reported_at != now.reported_at
        and (before.forced_down, before.disabled, before.disabled_reason)
        == (now.forced_down, now.disabled, now.disabled_reason)
    )
