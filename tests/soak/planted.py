"""`python -m tests.soak.planted`: put faults into copies of the package, and see when the soak finds each."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pecten

# For each fault: its file, the right text, and the wrong one.
FAULTS = {
    "A round never joins two new tuples": (
        "engine/plan/planner.py",
        "atoms[:place], b.ALL_ROWS",
        "atoms[:place], b.OLD_ROWS",
    ),
    "Merged rows share a rule's coin": (
        "engine/plan/planner.py",
        "for variable in self._enumerated) or self._counts_rows:",
        "for variable in self._enumerated):",
    ),
    "The branches of a body share a draw": (
        "engine/host/draws.py",
        "(choice.site, choice.branch)",
        "(choice.site, width)",
    ),
    "Unsigned `-` is solved backwards": ("engine/plan/planner.py", ' and step.operator != "-")', ")"),
    "Ties in `min` and `max` exclude each other": (
        "engine/aggregates/operators.py",
        "np.searchsorted(ties, ties)",
        "np.arange(len(ties))",
    ),
    "Certain rows are folded first, even strings and floats": ("engine/aggregates/folds.py", " & commutes", ""),
    "An update skips the readers of a stratum that was redone": (
        "engine/incremental.py",
        "not redone.isdisjoint(stratum.reads) or ",
        "",
    ),
    "Arithmetic keeps -0.0 apart from 0.0": ("engine/vm/arithmetic.py", "word_of(value + 0.0)", "word_of(value)"),
    "A negated formula's gradient has the wrong sign": (
        "provenance/proofs/top_k.py",
        "negated, -1.0, 1.0)",
        "negated, 1.0, 1.0)",
    ),
    "The gradient of a group's remainder reaches one member": (
        "counting/circuit/choices.py",
        "if earlier >= 0:\n                gradient[",
        "if earlier >= len(rests):\n                gradient[",
    ),
    "Terms that share a fact count as independent": (
        "graph/independence.py",
        "elif first_owner <= owners[groups[node]] < owner:",
        "elif first_owner < owners[groups[node]] < owner:",
    ),
    "The negation of a certain cycle counts as certain": (
        "graph/simplification.py",
        "rows[graph.kinds[graph.heads] != NOT]",
        "rows",
    ),
    "A later run keeps what a callback gave": ("compiler/effects.py", "VOLATILE = Effect.CALLBACKS | ", "VOLATILE = "),
    "A layer never reads its file again": ("batch/grounder.py", "in self._stamps])", "in self._stamps[:0]])"),
    "Workers' results come in another order": ("foreign/calls/caller.py", "in futures:", "in futures[::-1]:"),
    "On a device, a group's remainder has no gradient": ("nn/device/worlds.py", "-slopes)", "0 * slopes)"),
    "A sample's observation that an atom is false does nothing": (
        "batch/observations/indicators.py",
        ", not observed__holds(slot__, _)",
        "",
    ),
    "Closures are made linear where derivations are counted": (
        "compiler/rewriting/choice.py",
        "laws.distributive and laws.idempotent",
        "laws.distributive",
    ),
}


def _soak(options, **environment):
    command = [sys.executable, "-m", "tests.soak", "--faults=1", "--no-shrink", *options]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def first_report(file, right, wrong, options):
    """The seed and the kind of the first fault that the soak reports, or None."""
    with tempfile.TemporaryDirectory() as folder:
        package = shutil.copytree(Path(pecten.__file__).parent, Path(folder, "pecten"))
        text = (package / file).read_text("utf-8")
        if text.count(right) != 1:
            sys.exit(f"{file} no longer holds {right!r} exactly once; bring FAULTS up to date")
        (package / file).write_text(text.replace(right, wrong), "utf-8")
        done = _soak(options, PYTHONPATH=folder)
    found = re.search(r"^Seed (\d+): ([^:]+)", done.stdout, re.MULTILINE)
    if done.returncode and not found:
        sys.exit(done.stderr)
    if found and _soak(["--first", found[1], "--count=1"]).returncode:
        sys.exit(f"seed {found[1]} fails without the planted fault too")
    return found and (int(found[1]), found[2])


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak.planted", description=__doc__)
    parser.add_argument("numbers", type=int, nargs="*", help="which faults, counted from 1; by default all")
    parser.add_argument("--count", default="20000", help="the most programs for each fault")
    parser.add_argument("--jobs", default=str(os.cpu_count()), help="how many processes")
    options, missed = parser.parse_args(), 0
    for number, (name, fault) in enumerate(FAULTS.items(), 1):
        if not options.numbers or number in options.numbers:
            found = first_report(*fault, ["--count", options.count, "--jobs", options.jobs])
            missed += not found
            print(f"{number:>2}. {name}: {f'program {found[0] + 1:,}, {found[1]}' if found else 'missed'}", flush=True)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
