"""Removes each safety guard in turn, and fails unless the fault search notices.

`python -m tests.mutation [GUARD...]`
"""

import argparse
import gc
import importlib
import inspect
import os
import pkgutil
import sys
from contextlib import ExitStack
from functools import partial
from multiprocessing import Pool
from unittest import mock

from hacontroller.core import guards, last_look
from hacontroller.core.model.facts import Landing
from hacontroller.daemon.controller import Controller
from hacontroller.daemon.permit import Permit
from hacontroller.journal.journal import Journal
from hacontroller.sim.search import run_seed

BATCH = 10
commit = Journal.commit


def nothing(*arguments, **keywords):
    return None


def commit_without_a_term(journal, writes, term, *rest):
    return commit(journal, writes, None, *rest)


def commit_without_revisions(journal, *arguments, **keywords):
    """The last check before a call still compares them, so that it cannot be caught in this one's place."""
    with mock.patch.object(journal, "revisions_of", lambda _: {}):
        return commit(journal, *arguments, **keywords)


def decision_guards():
    """Found rather than listed, so that a new guard cannot be left out."""
    for found in pkgutil.iter_modules(guards.__path__):
        module = importlib.import_module(f"{guards.__name__}.{found.name}")
        for name, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__ and not name.startswith("_"):
                yield name, (module, name, nothing)


DECISION_GUARDS = dict(decision_guards())
REMOVALS = DECISION_GUARDS | {
    "disk_check": (last_look, "landing_for", lambda *_: Landing.AS_IT_WAS),
    "last_check_of_records": (Permit, "check_records", nothing),
    "last_check_of_deadline": (Permit, "check_deadline", nothing),
    "restart_after_a_gap": (Controller, "had_gap", nothing),
    "term_on_every_write": (Journal, "commit", commit_without_a_term),
    "revision_on_every_write": (Journal, "commit", commit_without_revisions),
}


def guards_that_act_in(seed, names):
    """Removing a guard that never objected cannot change the run. None if the run breaks a promise anyway."""
    acted = {name for name in names if name not in DECISION_GUARDS}

    def spy(name, guard, *arguments):
        if wait := guard(*arguments):
            acted.add(name)
        return wait

    with ExitStack() as stack:
        for name in set(names) & DECISION_GUARDS.keys():
            module = DECISION_GUARDS[name][0]
            stack.enter_context(mock.patch.object(module, name, partial(spy, name, getattr(module, name))))
        return None if run_seed(seed).broken else acted


def hunt(names, seed):
    """Only a broken promise counts. A crash is shown, since it may have cut the harm short."""
    caught = {}
    for name in guards_that_act_in(seed, names) or ():
        try:
            with mock.patch.object(*REMOVALS[name]):
                broken = run_seed(seed).broken
        except Exception as error:
            print(f"{name:<36} crashes in seed {seed}, which does not count: {error!r}", file=sys.stderr)
            continue
        if broken:
            caught[name] = f"caught by seed {seed}: {broken}"
    return caught


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("guards", nargs="*", metavar="GUARD", help=", ".join(REMOVALS))
    parser.add_argument("--seeds", type=int, default=20_000, help="the most to try for each")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    if unknown := set(options.guards) - set(REMOVALS):
        parser.error(f"no such guard: {', '.join(sorted(unknown))}")
    names = options.guards or list(REMOVALS)
    left = list(names)
    with Pool(options.jobs, gc.set_threshold, [200_000]) as pool:  # a run makes much garbage, and few cycles
        for first in range(0, options.seeds, BATCH):
            for caught in pool.imap(partial(hunt, tuple(left)), range(first, first + BATCH)):
                for name in [name for name in left if name in caught]:
                    left.remove(name)
                    print(f"{name:<36} {caught[name]}", flush=True)
            if not left:
                break
    for name in left:
        print(f"{name:<36} NOT CAUGHT")
    print(f"{len(names) - len(left)} of {len(names)} removals were caught")
    return bool(left)


if __name__ == "__main__":
    sys.exit(main())
