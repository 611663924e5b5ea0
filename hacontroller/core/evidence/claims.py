"""What the agents claim now, and since when. Claims are read anew with the heartbeats."""

from collections import Counter
from collections.abc import Mapping

from hacontroller.core.model.claims import LEAST_FAILING_CHECKS, Claims, Crash


class ClaimLog:
    def __init__(self) -> None:
        self.by_host: Mapping[str, Claims] = {}
        self.changed_at: dict[str, float] = {}
        self.crashes: dict[str, tuple[Crash, ...]] = {}
        self.lost_since: dict[tuple[str, str], float] = {}  # by host and storage
        self.works_since: dict[str, float] = {}  # by storage: no fewer hosts have it than have lost it
        self._confirmed: set[tuple[str, str]] = set()

    def take(self, by_host: Mapping[str, Claims], now: float) -> set[str]:
        """Returns the hosts whose claims have changed."""
        old, self.by_host = self.by_host, by_host
        changed = {host for host in old.keys() | by_host.keys() if old.get(host) != by_host.get(host)}
        if changed:
            self.changed_at.update(dict.fromkeys(changed, now))
            self.crashes = {host: claims.crashes for host, claims in by_host.items() if claims.crashes}
            self._take_checks(now)
        return changed

    def _take_checks(self, now: float) -> None:
        checks = [(host, *each) for host, claims in self.by_host.items() for each in claims.checks.items()]
        lost = [(host, storage) for host, storage, counts in checks if counts.show_a_loss]
        confirmed = {
            (host, storage) for host, storage, counts in checks if counts.failing >= LEAST_FAILING_CHECKS
        }
        anew, self._confirmed = (
            confirmed - self._confirmed,
            confirmed,
        )  # the time starts again with the second
        self.lost_since = {pair: now if pair in anew else self.lost_since.get(pair, now) for pair in lost}
        have_it = Counter(storage for _, storage, counts in checks if counts.all_pass)
        # A check that fails beside one that passes is a doubt about the storage, and never a vote for it.
        doubt_it = Counter(storage for _, storage, counts in checks if counts.failing or counts.show_a_loss)
        working = (storage for storage, count in have_it.items() if count >= doubt_it[storage])
        self.works_since = {storage: self.works_since.get(storage, now) for storage in working}
