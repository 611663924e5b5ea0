"""The records in etcd, and our copy of them."""

from collections.abc import Callable, Collection, Iterable

from hacontroller.core.model.index import Records
from hacontroller.core.model.records import Record
from hacontroller.errors import Conflict, Unavailable
from hacontroller.journal import codec
from hacontroller.ports import Listing, Store

MOST_KEYS = 60  # etcd allows 128 operations in a transaction
_MOST_CONFLICTS = 20


class Journal:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.records = Records()
        self._revisions: dict[str, int] = {}
        self._read_at = 0

    def forget(self) -> None:
        """After a gap etcd may have been restored, and its revisions mean something else."""
        self.records, self._revisions, self._read_at = Records(), {}, 0

    def refresh(self) -> None:
        listing = self._store.read(self._read_at)
        self._take(listing)
        if len(self._revisions) != listing.total:  # someone deleted a key
            listing = self._store.read()
            self.forget()
            self._take(listing)

    def _take(self, listing: Listing) -> None:
        for key, entry in listing.entries.items():
            if self._revisions.get(key) != entry.revision:
                self._revisions[key] = entry.revision
                try:
                    self.records.put(codec.decode(key, entry.value))
                except codec.Unreadable as why:
                    self.records.set_aside(key, str(why))
        self._read_at = listing.revision

    def revisions_of(self, keys: Iterable[str]) -> dict[str, int]:
        return {key: self._revisions.get(key, 0) for key in keys}

    def commit(
        self,
        writes: Collection[Record],
        term: int | None,
        deletes: Collection[str] = (),
        relies_on: Collection[str] = (),
    ) -> int:
        """All or nothing, and only if every key named is as we last read it. Returns etcd's revision."""
        stored: dict[str, bytes | None] = {record.key: codec.encode(record) for record in writes}
        stored.update(dict.fromkeys(deletes))
        if len(stored) != len(writes) + len(deletes):
            raise ValueError("one transaction changes a record twice, so a decision would be lost")
        revision = self._store.commit(stored, self.revisions_of([*stored, *relies_on]), term)
        for record in writes:
            self.records.put(record)
            self._revisions[record.key] = revision
        for key in deletes:
            self.records.remove(key)
            del self._revisions[key]
        if self._read_at == revision - 1:
            self._read_at = revision
        return revision

    def change(self, decide: Callable[[Records], list[Record]]) -> list[Record]:
        """Carry out an operator's verb. A conflict means read again and decide again."""
        written: list[Record] = []
        for _ in range(_MOST_CONFLICTS):
            self.refresh()
            wanted = decide(self.records)
            try:
                for start in range(0, len(wanted), MOST_KEYS):
                    self.commit(wanted[start : start + MOST_KEYS], term=None)
                    written += wanted[start : start + MOST_KEYS]
            except Conflict:
                continue
            return written
        raise Unavailable("the records keep changing under this command; run it again")
