"""The fault search over many seeds: `python -m tests.soak [--seeds N] [--first N] [--jobs N] [--kinds]`."""

import argparse
import gc
import os
import re
import sys
import time
from multiprocessing import Pool

from hacontroller.core.model import states
from hacontroller.sim.search import run_seed

KINDS = {
    states.HostState: "hosts",
    states.IncidentState: "incidents",
    states.GuestState: "evacuations",
    states.RestartState: "restarts",
    states.BrakeState: "brake",
    states.PauseState: "pause",
    states.NoticeState: "notices",
}
EVERY_TRANSITION = {
    (KINDS[type(old)], old.value, new.value) for old, targets in states.TRANSITIONS.items() for new in targets
}


def outcome(seed):
    try:
        run = run_seed(seed)
    except Exception as error:
        return seed, f"the controller crashed: {error!r}", set()
    return seed, run.broken, run.sim.referee.transitions


def kind_of(complaint):
    """The complaint without its names, times and counts."""
    return re.sub(r"(?<!promise )\d+(?:[-.]\d+)*", "N", re.sub(r" is broken at \S+ s", "", complaint))[:150]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20_000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--kinds", action="store_true", help="group the failures, and name the first seeds")
    options = parser.parse_args()
    began, broken, reached = time.monotonic(), 0, dict.fromkeys(sorted(EVERY_TRANSITION), 0)
    kinds = {}
    with Pool(options.jobs, gc.set_threshold, [200_000]) as pool:  # a run makes much garbage, and few cycles
        seeds = range(options.first, options.first + options.seeds)
        for seed, complaint, transitions in pool.imap(outcome, seeds, chunksize=20):
            if complaint:
                broken += 1
                alike = kinds.setdefault(kind_of(complaint), [])
                alike.append(seed)
                if not options.kinds or len(alike) == 1:
                    print(f"hacontroller simulate --seed {seed}: {complaint}", flush=True)
            for transition in transitions & EVERY_TRANSITION:
                reached[transition] += 1
    for (kind, old, new), runs in reached.items():
        print(f"{kind:<12} {old + ' -> ' + new:<28} {f'in {runs} runs' if runs else 'NEVER REACHED'}")
    for kind, alike in sorted(kinds.items(), key=lambda pair: -len(pair[1])) if options.kinds else ():
        print(f"{len(alike):>6} runs, first {' '.join(map(str, alike[:3])):<22} {kind}")
    missed = sum(not runs for runs in reached.values())
    print(
        f"{options.seeds} seeds in {time.monotonic() - began:.0f} s: {broken} broke a promise, "
        f"and {len(reached) - missed} of {len(reached)} transitions were reached"
    )
    return bool(broken or missed)


if __name__ == "__main__":
    sys.exit(main())
