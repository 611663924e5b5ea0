"""Nova's migration records. Each list asks every cell, and leaves out one that is down without a word."""

from collections import Counter
from collections.abc import Mapping

from hacontroller.adapters.openstack import calls, replies
from hacontroller.adapters.openstack.cells import Cells
from hacontroller.adapters.openstack.directory import Directory
from hacontroller.adapters.openstack.paging import MIGRATIONS, RESIZES, pages
from hacontroller.adapters.openstack.session import OpenStackSession
from hacontroller.core.model.facts import MUDDLED, Migration, Service
from hacontroller.errors import Refused, Unavailable


class Migrations:
    def __init__(self, session: OpenStackSession, cells: Cells, directory: Directory) -> None:
        self._session, self._cells, self._directory = session, cells, directory

    def latest_from(self, host: str) -> Mapping[str, Migration]:
        newest: dict[str, Migration] = {}
        for record in self._all_evacuations_from(host):  # newest first
            if record.guest not in newest:
                newest[record.guest] = self._as_fact(record)
            elif record.is_open:
                newest[record.guest] = MUDDLED
        return newest

    def open_from(self, service: Service) -> tuple[str, ...]:
        return tuple(record.guest for record in self._all_evacuations_from(service.host) if record.is_open)

    def evacuated_from(self, service: Service) -> frozenset[str]:
        return frozenset(record.guest for record in self._all_evacuations_from(service.host))

    def evacuated_twice_from(self, service: Service) -> list[str]:
        counts = Counter(record.guest for record in self._all_evacuations_from(service.host))
        return [guest for guest, count in counts.items() if count > 1]

    def evacuated_or_resized(self) -> frozenset[str]:
        """A cell that is down for the first list may be back when we ask, so the list is read again."""
        first = self._evacuated_or_resized()
        if self._session.read(calls.services(), lambda reply: replies.hosts_out_of_reach(reply.body)):
            raise Unavailable("Nova cannot list every evacuation while one of its cells is down")
        return first | self._evacuated_or_resized()

    def _evacuated_or_resized(self) -> frozenset[str]:
        self._cells.require_none_hung("migrations")
        return frozenset(
            record.guest
            for kind, shape in (("evacuation", MIGRATIONS), ("resize", RESIZES))
            for page in pages(self._session, calls.migrations(kind), shape, replies.migration)
            for record in page
        )

    def open_move_of(self, guest_id: str) -> Migration | None:
        """Only the newest counts, and Nova lists it first. Older ones can be left open for good."""
        self._cells.require_none_hung("migrations")
        records = next(pages(self._session, calls.migrations_of(guest_id), MIGRATIONS, replies.migration))
        newest = next((record for record in records if not record.is_evacuation), None)
        return self._as_fact(newest) if newest and newest.is_open else None

    def unfinished_to(self, service: Service) -> frozenset[str]:
        """A cell that is down gives an empty list, so its services are read on both sides of that."""
        self._cells.require_none_hung("migrations")
        self._directory.service(service.host)
        listed = pages(self._session, calls.live_migrations_of(service.host), MIGRATIONS, replies.migration)
        unfinished = [record for record in next(listed) if record.status not in ("completed", "cancelled")]
        self._directory.service(service.host)
        names = self._directory.names()
        return frozenset(each.guest for each in unfinished if not names.same_host(each.source, service.host))

    def _as_fact(self, record: replies.MigrationRecord) -> Migration:
        return Migration(
            record.status, record.destination and self._directory.spelt(record.destination), record.updated_at
        )

    def _all_evacuations_from(self, host: str) -> list[replies.MigrationRecord]:
        """Any record shows that the host's cell has answered. An empty list may be that of a down cell."""
        if found := self._evacuations_from(host):
            return found
        self._directory.service(host)
        return self._evacuations_from(host)

    def _evacuations_from(self, host: str) -> list[replies.MigrationRecord]:
        self._cells.require_none_hung("migrations")
        listed = pages(self._session, calls.evacuations_from(host), MIGRATIONS, replies.migration)
        evacuations = [record for page in listed for record in page if record.is_evacuation]
        if not all(record.source for record in evacuations):
            raise Refused(
                403,
                "Nova does not show this account the hosts of a migration. "
                "Grant it os_compute_api:os-migrations:index:host.",
            )
        names = self._directory.names()
        return [record for record in evacuations if names.same_host(record.source, host)]
