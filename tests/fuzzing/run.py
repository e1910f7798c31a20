"""Feeds each reader mutated samples. The only allowed outcomes are a result and an error that names its place.

    python -m tests.fuzzing.run [--cases N] [--first SEED] [READER ...]

The input of each fault is kept. After a crash, it is the file called `case` in the folder that was printed.
"""

import argparse
import faulthandler
import re
import resource
import shutil
import signal
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path
from random import Random

import psutil

import pecten
from tests.fuzzing.mutations import mutated
from tests.fuzzing.targets import TARGETS

CPU_SECONDS = 10
MORE_MEMORY = 2 << 30
PLACE = re.compile(r"\b(line|row|fact) \d")
# These are about a file as a whole, so its name is their place.
WHOLE_FILE = {"cannot-read", "damaged-file", "newer-file", "newer-format", "file-too-large"}


class Hang(BaseException):
    pass


def _hang(_, frame):
    while frame and "numba" not in frame.f_code.co_filename:
        frame = frame.f_back
    if not frame:  # Compiling a kernel may take longer.
        raise Hang(f"more than {CPU_SECONDS} s")


def outcome(read, path):
    """ "result" or "error". Anything else is raised."""
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS, CPU_SECONDS)
    try:
        with warnings.catch_warnings(action="error"):
            warnings.simplefilter("ignore", pecten.PectenWarning)
            read(path)
    except pecten.PectenError as error:
        assert str(error)
        for each in error.diagnostics:
            if not (each.span or PLACE.search(each.message) or (each.code in WHOLE_FILE and path.name in each.message)):
                raise
        return "error"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return "result"


def fuzz(name, seeds, folder):
    """Print each kind of fault once, and return how often each outcome came."""
    suffix, make_samples, read = TARGETS[name]
    samples = [each if isinstance(each, bytes) else each.encode() for each in make_samples()]
    path, counts, seen = folder / f"case{suffix}", Counter(), set()
    for seed in seeds:
        random = Random(f"{name} {seed}")
        path.write_bytes(mutated(random, random.choice(samples), samples))
        try:
            counts[outcome(read, path)] += 1
        except (Exception, Hang) as error:
            counts["fault"] += 1
            frames = traceback.extract_tb(error.__traceback__)
            last = [frame for frame in frames if Path(pecten.__file__).parent in Path(frame.filename).parents][-1:]
            place = next((f"{Path(frame.filename).name}:{frame.lineno}" for frame in last), "the check")
            if (type(error), place) not in seen:
                seen.add((type(error), place))
                kept = shutil.copy(path, folder / f"{name}-{seed}{suffix}")
                print(f"{kept}: {type(error).__name__} at {place}: {str(error)!r:.200}", flush=True)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("readers", nargs="*", default=list(TARGETS), help=", ".join(TARGETS))
    parser.add_argument("--cases", type=int, default=20_000, help="for each reader")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options, folder, faults = parser.parse_args(), Path(tempfile.mkdtemp(prefix="fuzz-")), 0
    print(f"Inputs go to {folder}", flush=True)
    faulthandler.enable()
    signal.signal(signal.SIGPROF, _hang)
    for name in options.readers:
        if sys.platform == "linux":
            cap = psutil.Process().memory_info().data + MORE_MEMORY
            resource.setrlimit(resource.RLIMIT_DATA, (cap, resource.getrlimit(resource.RLIMIT_DATA)[1]))
        counts = fuzz(name, range(options.first, options.first + options.cases), folder)
        print(f"{name}: {counts['result']} results, {counts['error']} errors, {counts['fault']} faults", flush=True)
        faults += counts["fault"]
    if not faults:
        shutil.rmtree(folder)
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
