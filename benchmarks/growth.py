"""How the engine scales: python benchmarks/growth.py {tenfold,memory,cores,command,updates} [WORKLOAD ...]

Each figure comes from a new process, after a small input has loaded the kernels. Memory is read from /proc.
"""

import argparse
import csv
import fnmatch
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import shapes  # noqa: F401  Each registers its workloads.
import training_shapes  # noqa: F401
from workloads import WORKLOADS, generator, random_arcs, source

import pecten

BASELINE = Path(__file__).parent / "scallop-0.2.5.json"
OPTIONS = {"dispatch": "parallel", "sparse_jacobian": True}
# Their output or their derivations grow as a power of n, so the tenfold starts from this share of the large size.
STEEP = {"closure_doubling": 0.15, "queens": 0.11, "demand_table": 0.3, "shortest_paths": 0.5} | dict.fromkeys(
    ("closure_random", "closure_chain", "same_generation", "mutual_parity", "reach_minmax", "reach_addmult_dag"), 0.3
)


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(name, n):
    workload = WORKLOADS[name]
    small = workload.build(pecten, 0, workload.sizes["small"], OPTIONS)
    small.call(small.prepare(0))
    case, calls = workload.build(pecten, 0, n, OPTIONS), []
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = megabytes("VmRSS")
    while len(calls) < 2 or (len(calls) < 6 and sum(seconds for seconds, _ in calls) < 1):
        inputs, start = case.prepare(len(calls)), time.perf_counter()
        result, phases = case.call(inputs)
        calls.append((time.perf_counter() - start, phases.get("run")))
        tuples = len(result) + sum(map(len, case.problem[1].values())) if case.problem else n
        del result
    seconds, run = min(calls)
    return {"seconds": seconds, "run": run or seconds, "mb": megabytes("VmHWM") - before, "tuples": tuples}


def in_child(name, scale=1, cores=2):
    command = [sys.executable, __file__, "child", name, "--n", str(round(WORKLOADS[name].sizes["large"] * scale))]
    done = subprocess.run(
        command, env=os.environ | {"NUMBA_NUM_THREADS": str(cores)}, stdout=subprocess.PIPE, check=True
    )
    return json.loads(done.stdout)


def tenfold(name, _):
    usual, large = (in_child(name, STEEP.get(name, 1) * factor) for factor in (1, 10))
    growth = {key: large[key] / max(usual[key], 1e-9) for key in usual}
    return (
        f"{usual['seconds']:7.3f} s to {large['seconds']:7.3f} s ({growth['seconds']:.0f}x), "
        f"{usual['mb']:.0f} to {large['mb']:.0f} MB, input and output {growth['tuples']:.0f}x"
    )


def memory(name, scale):
    recorded = [r for r in json.loads(BASELINE.read_text())["results"] if (r["name"], r["size"]) == (name, "large")]
    theirs = "".join(f", Scallop {r['peak_rss_mb'] - r['rss_before_mb']} MB" for r in recorded if scale == 1)
    return f"{in_child(name, scale)['mb']:.0f} MB{theirs}"


def cores(name, scale):
    one, two = (in_child(name, scale, count)["run"] for count in (1, 2))
    return f"run {one:.3f} s on one core, {two:.3f} s on two: {one / two:.2f}x"


def command(name, scale):
    """`pecten run` from CSV files to printed rows, beside the same problem through Python."""
    problem = WORKLOADS[name].build(pecten, 0, round(WORKLOADS[name].sizes["large"] * scale), OPTIONS).problem
    if problem is None:
        return "is not one program and its facts"
    text, facts, output, settings = problem
    ctx, declarations = pecten.Context(), []
    ctx.add_program(text)
    with tempfile.TemporaryDirectory() as folder:
        for relation, rows in facts.items():
            with open(Path(folder, f"{relation}.csv"), "w", newline="") as file:
                csv.writer(file).writerows(((1 if p is None else p, *row) for p, row in rows) if settings else rows)
            kinds = ctx.knowledge.program.kinds_of(relation)
            names, tagged = ", ".join(f"x{i}" for i in range(len(kinds))), str(bool(settings)).lower()
            declarations += [
                f'@file("{relation}.csv", has_probability={tagged}) type {relation}_file({", ".join(map(str, kinds))})',
                f"rel {relation}({names}) = {relation}_file({names})",
            ]
        Path(folder, "main.scl").write_text("\n".join([text, *declarations, f"query {output}"]))
        flags = ["-p", settings.get("provenance", "unit"), "-k", str(settings.get("k", 3))]
        times = []
        for _ in range(2):
            start = time.perf_counter()
            arguments = [sys.executable, "-m", "pecten", "run", "main.scl", *flags]
            subprocess.run(arguments, cwd=folder, stdout=subprocess.DEVNULL, check=True)
            times.append(time.perf_counter() - start)
    return f"command {min(times):.2f} s, Python {in_child(name, scale)['seconds']:.2f} s"


def updates():
    """A hundred new facts after a run over a million, twenty times in a row."""
    program = source("shapes/sources")
    for label, text in {
        "join": "type arc(i32, i32)\nrel two(a, c) = arc(a, b) and arc(b, c)",
        "paths": "type arc(i32, i32)\nrel two(a, b, c) = arc(a, b) and arc(b, c)",
        "recursion": "type arc(i32, i32)\nrel seen(v) = arc(_, v) and v < 100\nrel seen(v) = seen(u) and arc(u, v)",
        "demand": f"{program}rel asked = {{1, 2, 3, 4, 5, 6, 7, 8}}\nquery answer",
    }.items():
        rng, times = generator(0), []
        batches = [random_arcs(rng, 500_000, count) for count in (10**6, *[100] * 20)]
        for _ in range(2):
            ctx, times = pecten.Context(), []
            ctx.add_program(text)
            for arcs in batches:
                start = time.perf_counter()
                ctx.add_facts("arc", arcs)
                ctx.run()
                times.append(time.perf_counter() - start)
        print(f"{label}: fresh {times[0]:.3f} s, then", ", ".join(f"1/{times[0] / each:.0f}" for each in times[1:]))


def main():
    reports = {"tenfold": tenfold, "memory": memory, "cores": cores, "command": command}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("report", choices=[*reports, "updates", "child"])
    parser.add_argument("patterns", nargs="*", default=["discrete", "probabilistic", "shapes"], metavar="WORKLOAD")
    parser.add_argument("--scale", type=float, default=1, help="times the large size")
    parser.add_argument("--n", type=int, help=argparse.SUPPRESS)
    args = parser.parse_intermixed_args()
    if args.report == "child":
        return print(json.dumps(measure(args.patterns[0], args.n)))
    if args.report == "updates":
        return updates()
    for name, workload in WORKLOADS.items():
        if any(fnmatch.filter([name, workload.group], pattern) for pattern in args.patterns):
            print(f"{name:20}", reports[args.report](name, args.scale), flush=True)


if __name__ == "__main__":
    main()
