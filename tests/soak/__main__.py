"""`python -m tests.soak`: try many programs on all cores. The exit status is 1 if any shows a fault."""

import argparse
import multiprocessing
import os
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from tests.soak.medium import search as medium
from tests.soak.search import search, start_worker

RANGE, MEDIUM_RANGE = 100, 4  # The seeds that a worker takes at once.
PROGRESS_SECONDS = 10


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--count", type=int, default=100_000, help="how many programs")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many processes")
    parser.add_argument("--faults", type=int, default=10, help="stop once this many are found")
    parser.add_argument("--no-shrink", dest="shrink", action="store_false", help="print faulty programs whole")
    parser.add_argument("--medium", action="store_true", help="larger programs and graphs, at over a second each")
    options = parser.parse_args()
    work, step = (medium.search, MEDIUM_RANGE) if options.medium else (partial(search, shrink=options.shrink), RANGE)
    seeds = range(options.first, options.first + options.count)
    ranges = [seeds[start : start + step] for start in range(0, len(seeds), step)]
    counts, faults, started = Counter(), 0, time.monotonic()
    said = started
    os.environ["OMP_NUM_THREADS"] = "1"
    pool = ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn"), start_worker)
    try:
        for found, reports in pool.map(work, ranges):
            counts.update(found)
            faults += len(reports)
            print(*reports, sep="\n", end="\n" * bool(reports), flush=True)
            if faults >= options.faults:
                break
            if time.monotonic() - said > PROGRESS_SECONDS:
                said = time.monotonic()
                done = f"{counts['programs']:,} of {len(seeds):,} programs in {said - started:.0f} s"
                print(f"{done}, {faults} faults", file=sys.stderr, flush=True)
    finally:
        print(*(f"{count:>10,}  {name}" for name, count in sorted(counts.items())), sep="\n")
        print(
            f"{faults} faults in the seeds from {seeds.start} to before {seeds.start + counts['programs']}", flush=True
        )
        pool.shutdown(cancel_futures=True)
    for kind in medium.missing_too_often(counts):
        print(f"more than one interval in a hundred missed {kind}")
        faults += 1
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
