"""Run cases at scale on their own. BENCH_HOSTS sets the size of the cloud, which is 5000 by default."""

import argparse
import time

from tests.bench.figures import table
from tests.bench.scale.cases import CASES, close


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench.scale", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}; all by default")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.cases if name not in CASES]:
        parser.error(f'there is no case "{unknown[0]}". Choose from {", ".join(CASES)}.')
    try:
        for name in arguments.cases or CASES:
            began = time.monotonic()
            figures = table(CASES[name](arguments.runs))
            print(f"{name}, in {time.monotonic() - began:.0f} s\n{figures}", flush=True)
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    finally:
        close()


if __name__ == "__main__":
    main()
