"""The records in etcd, and our copy of them."""

from collections.abc import Callable, Collection, Iterable, Iterator

from hacontroller.core.model.index import Records
from hacontroller.core.model.records import Record
from hacontroller.errors import Conflict, Unavailable
from hacontroller.journal import codec
from hacontroller.ports import Listing, Store

MOST_KEYS = 60  # etcd allows 128 operations in a transaction
MOST_BYTES = 1024 * 1024  # and 1.5 MiB
MOST_RECORD_BYTES = MOST_BYTES // 2  # a step writes up to two; the largest record that can exist fits
_MOST_CONFLICTS = 20


class TooLarge(Exception):
    pass


class Transaction:
    """Changes that are written together. It never grows past what etcd takes."""

    def __init__(
        self, writes: Collection[Record] = (), deletes: Collection[str] = (), relies_on: Collection[str] = ()
    ) -> None:
        self.writes, self.keys = list(writes), {*(record.key for record in writes), *deletes, *relies_on}
        self.stored: dict[str, bytes | None] = dict.fromkeys(deletes)
        self.size = 0
        for record in writes:
            stored = self.stored[record.key] = codec.encode(record)
            self.size += len(stored)
            if len(stored) > MOST_RECORD_BYTES:
                raise TooLarge(f"{record.key} would take {len(stored)} bytes")
        if len(self.keys) > MOST_KEYS or self.size > MOST_BYTES:
            raise TooLarge(f"one step would take {len(self.keys)} keys and {self.size} bytes")

    def take_in(self, other: "Transaction") -> bool:
        """False, and no change, if there is no space."""
        if len(self.keys) + len(other.keys - self.keys) > MOST_KEYS or self.size + other.size > MOST_BYTES:
            return False
        self.writes += other.writes
        self.keys |= other.keys
        self.stored |= other.stored
        self.size += other.size
        return True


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

    def commit(self, transaction: Transaction, term: int | None) -> int:
        """All or nothing, and only if every key named is as we last read it. Returns etcd's revision."""
        revision = self._store.commit(transaction.stored, self.revisions_of(sorted(transaction.keys)), term)
        for record in transaction.writes:
            self.records.put(record)
        for key, stored in transaction.stored.items():
            self._revisions[key] = revision
            if stored is None:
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
                for transaction in _transactions(wanted):
                    self.commit(transaction, term=None)
                    written += transaction.writes
            except Conflict:
                continue
            return written
        raise Unavailable("the records keep changing under this command; run it again")


def _transactions(records: Iterable[Record]) -> Iterator[Transaction]:
    batch = Transaction()
    for record in records:
        if not batch.take_in(one := Transaction([record])):
            yield batch
            batch = one
    if batch.writes:
        yield batch
