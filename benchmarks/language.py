"""How the compiler scales, and how fast tables load and print: python benchmarks/language.py [NAME ...]"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import pecten
from pecten.context.results.printing import FORMATS

PROGRAMS = {
    "chain": (50, lambda n: f"rel e(1, 1) rel r(x0, x{n}) = " + ", ".join(f"e(x{i}, x{i + 1})" for i in range(n))),
    "disjunctions": (20, lambda n: "rel a(1) rel b(1) rel r(x) = " + " and ".join(["(a(x) or b(x))"] * n)),
    "sum": (5000, lambda n: f"rel a(1) rel r({' + '.join(['x'] * n)}) = a(x)"),
    "set": (10**6, lambda n: "rel r = {" + ", ".join(f"({i}, {i * 7 % 1000})" for i in range(n)) + "}"),
    "facts": (10**6, lambda n: "".join(f'rel 0.5::r({i}, "w{i % 1000}")\n' for i in range(n))),
}
ROWS = 5_000_000
TABLES = {
    "csv-integers": ("i32, i32", lambda random: [np.arange(ROWS), random.integers(0, ROWS, ROWS)]),
    "csv-mixed": (
        "i64, String, f64",
        lambda random: [np.arange(ROWS), words(random.integers(0, 50_000, ROWS)), random.random(ROWS).round(6)],
    ),
    "csv-distinct-text": ("String, i32", lambda random: [words(random.permutation(ROWS)), np.arange(ROWS) % 100]),
}


def words(numbers):
    import pyarrow as pa
    import pyarrow.compute as pc

    return pc.binary_join_element_wise("name", pa.array(numbers).cast(pa.string()), "")


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def evaluated(text):
    ctx = pecten.Context()
    ctx.add_program(text)
    ctx.run()
    return ctx


def scaling(name):
    size, program = PROGRAMS[name]
    for n in (size // 4, size) if size > 10**5 else (size // 2, size, size * 2):
        ctx, text = pecten.Context(), program(n)
        compiling = seconds(lambda: (ctx.add_program(text), ctx.compile()))  # noqa: B023
        print(f"{name} {n:,}: compile {compiling:.3f} s, run {seconds(ctx.run):.3f} s")


def loading(name, folder):
    import pyarrow as pa
    from pyarrow import csv

    kinds, make = TABLES[name]
    columns, path = make(np.random.default_rng(0)), folder / "table.csv"
    table = pa.table(columns, list(map(str, range(len(columns)))))
    csv.write_csv(table, path, csv.WriteOptions(include_header=False, quoting_style="none"))
    arrow = min(seconds(lambda: csv.read_csv(path, csv.ReadOptions(autogenerate_column_names=True))) for _ in range(2))
    ours = min(seconds(lambda: evaluated(f'@file("{path.as_posix()}") type r({kinds})')) for _ in range(2))
    print(f"{name}: pecten {ours:.2f} s, PyArrow {arrow:.2f} s, goal {2 * arrow + 1:.2f} s")


def printing():
    relation = evaluated("rel r(a, b) = a in 0..1000, b in 0..1000").relation("r")
    for name, form in FORMATS.items():
        with open(os.devnull, "w", encoding="utf-8") as sink:
            print(f"print a million pairs as {name}: {seconds(lambda: sink.writelines(form([relation]))):.2f} s")  # noqa: B023


def start(folder):
    path = folder / "small.scl"
    path.write_text("rel e = {(1, 2), (2, 3)} rel p(a, c) = e(a, c) or p(a, b) and e(b, c)")
    for label, arguments in (("pecten run", ["-m", "pecten", "run", path]), ("import numba", ["-c", "import numba"])):
        command = [sys.executable, *arguments]
        best = min(seconds(lambda: subprocess.run(command, check=True, capture_output=True)) for _ in range(3))  # noqa: B023
        print(f"{label}: {best:.2f} s")


def main():
    known = [*PROGRAMS, *TABLES, "print", "start"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    names = parser.parse_args().names or known
    if unknown := set(names) - set(known):
        parser.error(f"unknown names: {', '.join(unknown)}")
    evaluated("rel n = {1, 2} rel m(x + 1) = n(x), x in 0..1000")  # Loads the kernels.
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            if name in PROGRAMS:
                scaling(name)
            elif name in TABLES:
                loading(name, Path(folder))
            else:
                printing() if name == "print" else start(Path(folder))


if __name__ == "__main__":
    main()
