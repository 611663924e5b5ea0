"""Runs the benchmarks: `python -m tests.bench [--runs N] [CASE...]`. Keep the machine otherwise idle."""

import argparse
import os
from contextlib import closing
from functools import partial

from tests.bench import on_nova
from tests.bench.figures import table
from tests.bench.scale import cases as at_scale
from tests.lab.rig.lifecycle import Shape
from tests.lab.rig.tenancy import borrowed_lab
from tests.support.processes import treat_termination_as_interrupt

NOVAS_DEFAULT_PAGE = 1000


def report(name, case, runs):
    figures = list(case(runs))
    print(f"{name} (load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores)\n{table(figures)}\n", flush=True)


def main():
    every = [*on_nova.CASES, *at_scale.CASES, *on_nova.REAL_CASES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(every))
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.cases) - set(every):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    chosen = options.cases or every
    treat_termination_as_interrupt()
    for cases, real in ((on_nova.CASES, False), (on_nova.REAL_CASES, True)):
        if on_the_lab := [name for name in chosen if name in cases]:
            with borrowed_lab(Shape(page=NOVAS_DEFAULT_PAGE), real) as lab:
                for name in on_the_lab:
                    report(name, partial(cases[name], lab), options.runs)
    with closing(at_scale):
        for name in filter(chosen.__contains__, at_scale.CASES):
            report(name, at_scale.CASES[name], options.runs)


if __name__ == "__main__":
    main()
