"""A connection to an etcd cluster that stays with one node for as long as that node works."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from hacontroller.adapters.etcd.endpoint import TIMEOUT_SECONDS, Endpoint
from hacontroller.adapters.etcd.errors import BadEndpoint, LoginNeeded, NoAnswer
from hacontroller.adapters.etcd.keys import (
    Json,
    Layout,
    Pair,
    encode,
    end_of,
    only_pair_in,
    pairs_in,
    revision_of,
)
from hacontroller.adapters.etcd.tls import check_tls_files
from hacontroller.errors import NotSent, Unavailable, UserError
from hacontroller.settings import EtcdSettings
from hafence.background import begin

PAGE_TIMEOUT_SECONDS = 2.0  # to filter by revision, etcd loads every key of the range
PAGE_KEYS = 5000

T = TypeVar("T")


class EtcdClient:
    """Safe to share between threads. Calls raise Unavailable, or UserError for a wrong setting."""

    def __init__(self, settings: EtcdSettings) -> None:
        """Checks the settings, and connects to nothing."""
        if not settings.endpoints:
            raise UserError("[etcd] endpoints is empty. List etcd's client URLs there.")
        if (settings.username is None) != (settings.password is None):
            raise UserError("[etcd] has only one of username and password. Set both or neither.")
        check_tls_files(settings)
        self.layout = Layout(settings.prefix)
        self._has_password = settings.password is not None
        self.endpoints = [Endpoint(url, settings) for url in settings.endpoints]
        self._preferred = 0  # only a hint, so threads may race for it

    @property
    def endpoint(self) -> str:
        """Where the next call goes first."""
        return self.endpoints[self._preferred].url

    def ask(self, path: str, body: Json, timeout: float = TIMEOUT_SECONDS) -> Json:
        """Make a call that does no harm if it happens twice."""
        return self._fail_over(lambda endpoint: endpoint.call(path, body, timeout), repeatable=True)

    def write(self, path: str, body: Json) -> Json:
        """Make a call at most once. NotSent means that it took no effect."""
        return self._fail_over(lambda endpoint: endpoint.call(path, body, TIMEOUT_SECONDS), repeatable=False)

    def get(self, key: bytes) -> tuple[Pair | None, int]:
        """A linearizable read of one key, with etcd's revision."""
        reply = self.ask("kv/range", {"key": encode(key)})
        return only_pair_in(reply), revision_of(reply)

    def pages(self, prefix: bytes, after: int = 0) -> Iterator[Json]:
        """The keys under a prefix that were written after a revision, all as of the first page."""
        request: Json = {"key": encode(prefix), "range_end": encode(end_of(prefix)), "limit": PAGE_KEYS}
        if after:
            request["min_mod_revision"] = after + 1
        while True:
            page = self.ask("kv/range", request, PAGE_TIMEOUT_SECONDS)
            yield page
            if not page.get("more"):
                return
            request.setdefault("revision", revision_of(page))
            request["key"] = encode(_key_after(page))

    def warnings(self) -> list[str]:
        """What works but is unsafe. It asks etcd, so it raises as any call does."""
        if self._fail_over(self._admits_anyone, repeatable=True):
            return [
                "etcd has no accounts enabled, so any host that can reach it can rewrite hacontroller's "
                "records. Add one user for the controllers and one for the agents, and run "
                "`etcdctl auth enable`. docs/etcd.md in the source has the commands."
            ]
        if self._has_password and any(endpoint.scheme == "http" for endpoint in self.endpoints):
            return ["The etcd password travels unencrypted. Use https:// in [etcd] endpoints."]
        return []

    def survey(self) -> dict[str, str | Exception]:
        """By URL, the id of each node's cluster or why it fails. Other calls pass over a node that fails."""
        asked = {endpoint.url: begin(self._cluster_of, endpoint) for endpoint in self.endpoints}
        return {url: answer.result() for url, answer in asked.items()}

    def _cluster_of(self, endpoint: Endpoint) -> str | Exception:
        try:
            reply = endpoint.call("kv/range", {"key": encode(self.layout.leader)}, TIMEOUT_SECONDS)
        except UserError as error:
            return error
        except Unavailable as error:
            return _verdict([(endpoint.url, endpoint.explain(error))])
        return str(reply["header"]["cluster_id"])

    def _admits_anyone(self, endpoint: Endpoint) -> bool:
        try:
            endpoint.post("kv/range", {"key": encode(self.layout.leader)}, TIMEOUT_SECONDS)
        except LoginNeeded:
            return False
        return True

    def _fail_over(self, attempt: Callable[[Endpoint], T], repeatable: bool) -> T:
        failures: list[tuple[Endpoint, Unavailable]] = []
        first, count = self._preferred, len(self.endpoints)
        for index in ((first + step) % count for step in range(count)):
            endpoint = self.endpoints[index]
            try:
                result = attempt(endpoint)
            except (NotSent, NoAnswer) as error:
                self._preferred = (index + 1) % count
                if isinstance(error, NoAnswer) and not repeatable:
                    raise Unavailable(
                        f"etcd may or may not have stored a write ({endpoint.url}: {error})"
                    ) from None
                failures.append((endpoint, error))
            else:
                self._preferred = index
                return result
        raise _verdict([(endpoint.url, endpoint.explain(error)) for endpoint, error in failures])


def _key_after(page: Json) -> bytes:
    [last] = pairs_in({"kvs": page["kvs"][-1:]})
    return last.key + b"\0"


def _verdict(failures: list[tuple[str, Unavailable]]) -> Exception:
    for url, error in failures:
        if isinstance(error, BadEndpoint):
            return UserError(f"Cannot use etcd at {url}: {error}.")
    causes = "; ".join(sorted(f"{url}: {error}" for url, error in failures))
    kind = NotSent if all(isinstance(error, NotSent) for _, error in failures) else Unavailable
    return kind(f"etcd is unavailable ({causes})")
