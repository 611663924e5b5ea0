"""Removes each rule of each gate, and waives it for each caller. The truth tables must catch every mutant.

With --seeds it also asks whether the fault search notices each removal, and the removal of each safeguard
that lies outside the gates. That is slow, and a search that misses one does not fail the run.
"""

import argparse
import gc
import os
import sys
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from multiprocessing import Pool
from unittest import mock

from hacontroller.core.model.facts import Landing
from hacontroller.core.safety import evacuation
from hacontroller.daemon.controller import Controller
from hacontroller.daemon.permit import Permit
from hacontroller.journal.journal import Journal
from hacontroller.sim.search import run_seed
from tests.safety.table import Effect, name_of, waived
from tests.safety.tables import TABLES

RULES = {f"{table.name}.{name_of(rule)}": (table, rule) for table in TABLES for rule in table.gate.rules}
BATCH = 10


def mutants(table, rule):
    """Each with the rule that takes its place, and the table's excuse if no world can tell the two apart."""
    yield "removed", None, None
    for caller in filter(None, table.callers):
        if rule.binds(caller):
            yield f"waived for {caller.name}", waived(rule, caller), table.excuse(name_of(rule), caller)


def judge_by_the_tables(names, verbose):
    """Returns how many mutants survived."""
    counts = Counter()
    for name in names:
        table, rule = RULES[name]
        for how, new, excuse in mutants(table, rule):
            effect, cell = table.effect_of(rule, new)
            if cell:
                fate, detail = f"caught, as {effect.value}", f"{cell.letter}: {cell.row.story}"
            elif excuse and excuse.effect is Effect.NONE:
                fate, detail = "the same gate", excuse.why
            else:
                fate, detail = "SURVIVED", "Add a row to tests/safety/tables."
            counts[fate] += 1
            if verbose or effect is not Effect.OPENS:
                print(f"{name} {how}: {fate}. {detail}", flush=True)
    print(f"\n{counts.total()} mutants of {len(names)} rules:")
    for fate, count in counts.most_common():
        print(f"{count:>5}  {fate}")
    return counts["SURVIVED"]


commit = Journal.commit


def nothing(*arguments):
    return None


def commit_without_a_term(journal, transaction, term):
    return commit(journal, transaction, None)


def commit_without_revisions(journal, *arguments, **keywords):
    """The last check before a call still compares them, so that it cannot be caught in this one's place."""
    with mock.patch.object(journal, "revisions_of", lambda _: {}):
        return commit(journal, *arguments, **keywords)


SAFEGUARDS = {
    "disk_check": (evacuation, "landing_for", lambda *_: Landing.AS_IT_WAS),
    "last_check_of_records": (Permit, "check_records", nothing),
    "last_check_of_deadline": (Permit, "check_deadline", nothing),
    "restart_after_a_gap": (Controller, "had_gap", nothing),
    "term_on_every_write": (Journal, "commit", commit_without_a_term),
    "revision_on_every_write": (Journal, "commit", commit_without_revisions),
}


def without(name):
    if name in SAFEGUARDS:
        return mock.patch.object(*SAFEGUARDS[name])
    table, rule = RULES[name]
    return table.changed(rule, None)


def those_that_act_in(seed, names):
    """Removing a rule that never objected cannot change the run."""
    acted = set(names) & SAFEGUARDS.keys()

    def spy(name, condition, world, subject):
        if wait := condition(world, subject):
            acted.add(name)
        return wait

    with ExitStack() as stack:
        for name in set(names) & RULES.keys():
            table, rule = RULES[name]
            stack.enter_context(
                table.changed(rule, replace(rule, condition=partial(spy, name, rule.condition)))
            )
        broken = run_seed(seed).broken
    if broken:
        print(f"Seed {seed} is left out, as it fails with nothing removed: {broken}", file=sys.stderr)
    return set() if broken else acted


def hunt(names, seed):
    """Only a broken promise counts. A crash is shown, since it may have cut the harm short."""
    caught = {}
    for name in sorted(those_that_act_in(seed, names)):
        try:
            with without(name):
                broken = run_seed(seed).broken
        except Exception as error:
            print(f"{name} removed: seed {seed} crashes, which does not count: {error!r}", file=sys.stderr)
            continue
        if broken:
            caught[name] = f"caught by seed {seed}: {broken}"
    return caught


def judge_by_the_search(names, seeds, jobs):
    left = list(names)
    with Pool(jobs, gc.set_threshold, [200_000]) as pool:  # a run makes much garbage, and few cycles
        for first in range(0, seeds, BATCH):
            for caught in pool.imap(partial(hunt, tuple(left)), range(first, min(first + BATCH, seeds))):
                for name in [name for name in left if name in caught]:
                    left.remove(name)
                    print(f"{name} removed: {caught[name]}", flush=True)
            if not left:
                break
    for name in left:
        print(f"{name} removed: not caught by the search")
    print(f"\nThe fault search caught {len(names) - len(left)} of {len(names)} removals in {seeds} seeds.")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.mutation", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="a GATE, a rule, GATE.rule or a safeguard")
    parser.add_argument("--seeds", type=int, default=0, help="the most to try for each removal")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="for the search")
    parser.add_argument("--verbose", action="store_true", help="name the row that catches each mutant")
    options = parser.parse_args()
    spellings = {name: {name, *name.split(".")} for name in (*RULES, *SAFEGUARDS)}
    if unknown := set(options.names).difference(*spellings.values()):
        parser.error(f"no such gate, rule or safeguard: {', '.join(sorted(unknown))}")
    names = [name for name, ways in spellings.items() if not options.names or ways & set(options.names)]
    rules = [name for name in names if name in RULES]
    if not (rules or options.seeds):
        parser.error("only the fault search can judge a safeguard, so give --seeds")
    # A row that fails already would seem to catch every mutant.
    if wrong := [cell for table in TABLES for cell in table.cells if cell.outcome() != cell.expected]:
        return f"The table of {wrong[0].table.name} fails with no mutation. Run `pytest tests/safety`."
    survivors = judge_by_the_tables(rules, options.verbose) if rules else 0
    if options.seeds:
        print()
        judge_by_the_search(names, options.seeds, options.jobs)
    return bool(survivors)


if __name__ == "__main__":
    sys.exit(main())
