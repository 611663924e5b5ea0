"""Reads the service list, which is the one call that shows whether every cell answers.

A cell that is down is left out of that list at once. One that hangs is left out after a minute. Nova's
other calls across cells may then never end, and each one that we give up on keeps a worker of the API.
"""

import time
from collections.abc import Callable
from dataclasses import replace

from hacontroller.adapters.openstack import calls, replies
from hacontroller.adapters.openstack.errors import TimedOut
from hacontroller.adapters.openstack.session import Call, OpenStackSession, Reply
from hacontroller.core.model.facts import ServiceList
from hacontroller.core.model.margins import NOVA_DOWN_SECONDS
from hacontroller.errors import NotSent, Unavailable


class Cells:
    def __init__(
        self, session: OpenStackSession, read_seconds: float, monotonic: Callable[[], float] = time.monotonic
    ) -> None:
        self._session = session
        self._read_seconds = read_seconds
        self._monotonic = monotonic
        self.one_hangs = False
        self.hosts_out_of_reach: frozenset[str] = frozenset()

    @property
    def all_answer(self) -> bool:
        return not (self.one_hangs or self.hosts_out_of_reach)

    def require_none_hung(self, what: str) -> None:
        if self.one_hangs:
            raise NotSent(f"Nova cannot list {what} while one of its cells hangs")

    def list_services(self) -> ServiceList:
        """The first that meets a hung cell raises, so that the caller learns of the trouble in time."""
        waits, asked_at = self.one_hangs, self._monotonic()
        try:
            listed = self._read(replace(calls.services(), outwaits_a_cell=waits))
        except TimedOut:
            self.one_hangs = self._api_answers()
            raise
        seconds = self._monotonic() - asked_at
        self.one_hangs = waits and seconds > self._read_seconds
        return _as_it_was_when_asked(listed, seconds) if self.one_hangs else listed

    def _api_answers(self) -> bool:
        """Aggregates are in no cell. If they fail too, the API itself hangs, and patience is of no use."""
        try:
            return self._session.read(calls.aggregates(), lambda _: True)
        except Unavailable:
            return False

    def _read(self, call: Call) -> ServiceList:
        listed, self.hosts_out_of_reach = self._session.read(call, _services)
        return listed


def _as_it_was_when_asked(listed: ServiceList, seconds_ago: float) -> ServiceList:
    """Nova reads the rows at once, and judges their age after its wait. So it calls every service down."""
    oldest = listed.taken_at - seconds_ago - NOVA_DOWN_SECONDS
    services = tuple(
        replace(service, up=True)
        if not service.forced_down and (service.reported_at or 0) >= oldest
        else service
        for service in listed.services
    )
    return replace(listed, services=services, conductors_up=False, delayed=True)


def _services(reply: Reply) -> tuple[ServiceList, frozenset[str]]:
    return replies.service_list(reply.body, reply.headers["Date"]), replies.hosts_out_of_reach(reply.body)
