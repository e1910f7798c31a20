"""`python benchmarks/first_use.py`: a first look at each command, in order, from an empty cache of kernels."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"
PATHS = "rel path(a, c) = edge(a, c) or (path(a, b) and edge(b, c))\nquery path\n"
FILES = {
    "plain.scl": "rel edge = {(0, 1), (1, 2), (2, 3)}\n" + PATHS,
    "likely.scl": "rel edge = {0.9::(0, 1), 0.8::(1, 2), 0.3::(0, 2), 0.5::(2, 3), 0.2::(1, 3)}\n" + PATHS,
    "formula.cnf": "p cnf 4 3\n1 2 0\n-2 3 0\n-1 -3 4 0\n",
    "garden.ttl": (EXAMPLES / "garden" / "garden.ttl").read_text(),
}
COMMANDS = [
    "run plain.scl",
    "run likely.scl",
    "explain likely.scl 'path(0, 3)'",
    "count formula.cnf",
    "rules mine garden.ttl --work 20 --out garden.rules",
    "rules predict garden.rules --train garden.ttl --head 'mason bee'",
    "rules explain garden.rules --train garden.ttl 'mason bee' visits zinnia",
    "rules eval garden.rules --train garden.ttl",
]


def timed(command, folder):
    """Seconds on the clock, and of the processor."""
    environment = os.environ | {"NUMBA_CACHE_DIR": folder, "XDG_CACHE_HOME": folder}
    arguments = [sys.executable, "-m", "pecten", *shlex.split(command)]
    started, before = time.perf_counter(), sum(os.times()[2:4])
    done = subprocess.run(arguments, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command}: {done.stderr}")
    return time.perf_counter() - started, sum(os.times()[2:4]) - before


def main():
    print("| Command | First time, s | Processor, s | Later, s |\n|---|--:|--:|--:|")
    total = 0.0
    with tempfile.TemporaryDirectory() as folder:
        for name, text in FILES.items():
            Path(folder, name).write_text(text)
        for command in COMMANDS:
            (first, processor), (later, _) = timed(command, folder), timed(command, folder)
            total += processor
            print(f"| `{command}` | {first:.1f} | {processor:.1f} | {later:.1f} |", flush=True)
    print(f"\nIn all, {total:.0f} s of the processor.")


if __name__ == "__main__":
    main()
