"""`status --watch`: the status as it changes, until it is interrupted."""

import json
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import count

from hacontroller.adapters.etcd.client import EtcdClient
from hacontroller.adapters.etcd.store import EtcdStore
from hacontroller.cli import layout, quota, summaries
from hacontroller.cli.output import is_for_a_screen
from hacontroller.cli.page import Page, Tone, Words, as_text
from hacontroller.cli.summaries import Summary
from hacontroller.cli.versions import Versions
from hacontroller.errors import Unavailable, UserError
from hacontroller.journal.journal import Journal
from hacontroller.ports import Store
from hacontroller.text import plain

_EVERY_SECONDS = 1
_LOOKS_PER_FULL_READ = 60  # etcd may have been restored between two looks
_LOOKS_PER_QUOTA_READ = 5


@dataclass(frozen=True)
class Look:
    summary: Summary | None = None  # the last that could be read
    read_at: str = ""
    trouble: str | None = None


def watch(client: EtcdClient, as_json: bool) -> None:
    if is_for_a_screen() and not as_json:
        _draw(_looks(client))
    else:
        _print_changes(_looks(client), as_json)


def _looks(client: EtcdClient) -> Iterator[Look]:
    store = EtcdStore(client)
    journal, look = Journal(store), Look()
    space: Summary = {}
    versions = cache(partial(Versions.read, client))  # which reads every heartbeat
    for number in count():
        if look.trouble or number % _LOOKS_PER_FULL_READ == 0:
            journal.forget()
        if look.trouble or number % _LOOKS_PER_QUOTA_READ == 0:
            space = quota.summary(client, last=space)
            versions.cache_clear()
        look = _look_again(store, journal, look, space, versions)
        yield look
        time.sleep(_EVERY_SECONDS)


def _look_again(
    store: Store, journal: Journal, last: Look, space: Summary, versions: Callable[[], Versions]
) -> Look:
    try:
        journal.refresh()
        summary = versions().in_status(summaries.status(journal.records, store.leader(), time.time())) | space
    except (Unavailable, UserError) as error:
        if isinstance(error, UserError) and last.summary is None:
            raise  # a login that never worked is not worth waiting for
        return Look(last.summary, last.read_at, str(error))
    return Look(summary, time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime()))


def _draw(looks: Iterable[Look]) -> None:
    from hacontroller.cli import screen

    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that the screen is restored
    with screen.live() as draw:
        draw([Words("Reading etcd. Press Ctrl-C to quit.", Tone.QUIET)])
        for look in looks:
            draw(_page(look))


def _page(look: Look) -> Page:
    if look.trouble:
        yield Words(_complaint(look.trouble), Tone.ALERT)
    if look.summary:
        age = "OUT OF DATE: as of" if look.trouble else "As of"
        yield Words(
            f"{age} {look.read_at}. Press Ctrl-C to quit.", Tone.ALERT if look.trouble else Tone.QUIET
        )
        yield from layout.status(look.summary, time.time())


def _print_changes(looks: Iterable[Look], as_json: bool) -> None:
    """After an outage the status is printed even if it is the same, to show that it is current again."""
    printed: str | None = ""
    for look in looks:
        if look.trouble:
            if printed is not None:
                print(f"hacontroller: {plain(_complaint(look.trouble))}", file=sys.stderr, flush=True)
            printed = None
        elif look.summary:
            text = json.dumps(look.summary) if as_json else as_text(layout.status(look.summary))
            if text != printed:
                print(text if as_json else f"--- {look.read_at}\n{text}\n", flush=True)
            printed = text


def _complaint(trouble: str) -> str:
    return f"etcd cannot be read; still trying: {trouble}"
