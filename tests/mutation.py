"""Removes each safety guard in turn, and fails unless the fault search notices.

`python -m tests.mutation [GUARD...]`
"""

import argparse
import importlib
import inspect
import os
import pkgutil
import sys
from functools import partial
from multiprocessing import Pool
from unittest import mock

from hacontroller.core import guards, last_look
from hacontroller.core.facts import Landing
from hacontroller.daemon.controller import Controller
from hacontroller.daemon.journal import Journal
from hacontroller.daemon.permit import Permit
from hacontroller.sim.search import run_seed

commit = Journal.commit


def nothing(*arguments, **keywords):
    return None


def commit_without_a_term(journal, writes, term, *rest):
    commit(journal, writes, None, *rest)


def decision_guards():
    """Found rather than listed, so that a new guard cannot be left out."""
    for found in pkgutil.iter_modules(guards.__path__):
        module = importlib.import_module(f"{guards.__name__}.{found.name}")
        for name, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__ and not name.startswith("_"):
                yield name, (module, name, nothing)


REMOVALS = dict(decision_guards()) | {
    "disk_check": (last_look, "landing_for", lambda *_: Landing.AS_IT_WAS),
    "last_check_of_records": (Permit, "check_records", nothing),
    "last_check_of_deadline": (Permit, "check_deadline", nothing),
    "restart_after_a_gap": (Controller, "had_gap", nothing),
    "term_on_every_write": (Journal, "commit", commit_without_a_term),
    "revision_on_every_write": (Journal, "revisions_of", lambda *_: {}),
}


def hunt(name, seeds):
    """Only a broken promise counts, and only in a run that is clean with the guard in place."""
    for seed in range(seeds):
        with mock.patch.object(*REMOVALS[name]):
            try:
                broken = run_seed(seed).broken
            except Exception:
                continue
        if broken and not run_seed(seed).broken:
            return name, f"caught by seed {seed}: {broken}"
    return name, None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("guards", nargs="*", metavar="GUARD", help=", ".join(REMOVALS))
    parser.add_argument("--seeds", type=int, default=20_000, help="the most to try for each")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    if unknown := set(options.guards) - set(REMOVALS):
        parser.error(f"no such guard: {', '.join(sorted(unknown))}")
    names, missed = options.guards or list(REMOVALS), 0
    with Pool(options.jobs) as pool:
        for name, caught in pool.imap_unordered(partial(hunt, seeds=options.seeds), names):
            missed += not caught
            print(f"{name:<30} {caught or 'NOT CAUGHT'}", flush=True)
    print(f"{len(names) - missed} of {len(names)} removals were caught")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
