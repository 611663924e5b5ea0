"""The operator's verbs, carried out on the journal. Each returns whether it changed anything."""

from collections.abc import Callable, Sequence

from hacontroller.core.model.index import Records
from hacontroller.core.model.records import Record, Stamp
from hacontroller.core.orders import host_verbs, verbs
from hacontroller.core.orders.host_verbs import HostVerb
from hacontroller.journal.journal import Journal

_ADOPTION_SECONDS = 60  # what a command leaves open shows as overdue unless a leader has taken it by then


class Operator:
    def __init__(self, journal: Journal, name: str, now: float) -> None:
        self._journal = journal
        self._stamp = Stamp(name, now, _ADOPTION_SECONDS)

    def cancel(self, incident_id: str) -> bool:
        return self._order_incident(verbs.cancel, incident_id)

    def retry(self, incident_id: str) -> bool:
        return self._order_incident(verbs.retry, incident_id)

    def pause(self) -> bool:
        return self._order(verbs.pause)

    def resume(self) -> bool:
        return self._order(verbs.resume)

    def release_brake(self) -> bool:
        return self._order(verbs.release_brake)

    def order_hosts(self, verb: HostVerb, names: Sequence[str]) -> list[Record]:
        """Every host is checked before any is changed."""
        return self._journal.change(lambda records: host_verbs.apply(verb, records, self._stamp, names))

    def _order(self, verb: Callable[[Records, Stamp], list[Record]]) -> bool:
        return bool(self._journal.change(lambda records: verb(records, self._stamp)))

    def _order_incident(self, verb: Callable[[Records, Stamp, str], list[Record]], incident_id: str) -> bool:
        changed = self._order(lambda records, stamp: verb(records, stamp, incident_id))
        self._order(lambda records, stamp: verbs.pass_on(records, stamp, incident_id))
        return changed
