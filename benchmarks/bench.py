"""Times an engine that offers the scallopy API. See README.md."""

import argparse
import contextlib
import fnmatch
import gc
import importlib
import json
import math
import os
import platform
import resource
import statistics
import subprocess
import sys
import time
import warnings
from importlib import metadata
from pathlib import Path

import shapes  # noqa: F401  Each registers its workloads.
import training_shapes  # noqa: F401
from workloads import WORKLOADS

MAX_STEADY_CALLS = 9
TOLERANCE = 1e-4  # relative; the differentiable workloads use float32
METHOD = (
    "One new process per workload and size. first_s is the first call, compilation included; steady_s is "
    "the median of the later calls, which go on until they have used budget_s (at least 1, at most "
    f"{MAX_STEADY_CALLS}). Times are wall clock; *_cpu_s is user plus system time over all threads. "
    "Imports, input generation and checksums are not timed. Peak RSS covers the whole process."
)


def peak_rss_mb():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return round(peak / (2**20 if sys.platform == "darwin" else 2**10))


def measure(name, size, args):
    """Runs one workload in this process."""
    warnings.filterwarnings("ignore", module="scallopy")  # it sets off two PyTorch warnings in each process
    workload = WORKLOADS[name]
    start = time.perf_counter()
    api = None if name == "calibrate" else importlib.import_module(args.module)
    import_s = time.perf_counter() - start
    options = {"dispatch": args.dispatch, "sparse_jacobian": args.jacobian == "sparse"}
    case = workload.build(api, args.seed, workload.sizes[size], options)
    rss_before = peak_rss_mb()

    walls, cpus, phases, checksums = [], [], [], []
    while len(walls) < 2 or (len(walls) <= MAX_STEADY_CALLS and sum(walls[1:]) < args.budget):
        inputs = case.prepare(len(walls))
        gc.collect()
        wall, cpu = time.perf_counter(), time.process_time()
        result, phase = case.call(inputs)
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
        phases.append(phase)
        if len(checksums) < 2:
            checksums.append(case.checksum(result))
        del inputs, result

    def steady(values):
        return round(statistics.median(values[1:]), 6)

    return {
        "name": name,
        "size": size,
        "n": workload.sizes[size],
        "group": workload.group,
        "first_s": round(walls[0], 6),
        "first_cpu_s": round(cpus[0], 6),
        "steady_s": steady(walls),
        "steady_cpu_s": steady(cpus),
        "steady_calls": len(walls) - 1,
        "phases_s": {key: steady([p[key] for p in phases]) for key in phases[0]},
        "import_s": round(import_s, 3),
        "rss_before_mb": rss_before,
        "peak_rss_mb": peak_rss_mb(),
        "checksums": checksums,
    }


def measure_in_child(name, size, args):
    command = [sys.executable, __file__, "--child", "--size", size, name]
    for option in ("module", "seed", "budget", "dispatch", "jacobian"):
        command += [f"--{option}", str(getattr(args, option))]
    threads = {f"{pool}_NUM_THREADS": str(args.cores) for pool in ("OMP", "MKL", "OPENBLAS", "NUMBA", "RAYON")}
    try:
        done = subprocess.run(command, stdout=subprocess.PIPE, env=os.environ | threads, timeout=args.timeout)
        if done.returncode == 0:
            return json.loads(done.stdout.splitlines()[-1])
        error = f"exit status {done.returncode}"
    except subprocess.TimeoutExpired:
        error = f"no result in {args.timeout:g} s"
    return {"name": name, "size": size, "group": WORKLOADS[name].group, "error": error}


def machine():
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = [line.split(":", 1)[1].strip() for line in lines if line.startswith("model name")]
    described = {"cpu": models[0] if models else platform.processor(), "python": platform.python_version()}
    for package in ("numpy", "torch"):
        with contextlib.suppress(metadata.PackageNotFoundError):
            described[package] = metadata.version(package)
    return described


def run(names, args):
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.cores])
    sizes = ["small", "large"] if args.size == "both" else [args.size]
    calibration = ("calibrate", "large")
    started, load = time.perf_counter(), os.getloadavg()[0]
    results = []
    for name, size in [calibration, *((n, s) for n in names for s in sizes), calibration]:
        results.append(measure_in_child(name, size, args))
        print(json.dumps(results[-1]), flush=True)
    calibrations = [results[0]["steady_s"], results[-1]["steady_s"]]
    return {
        "module": args.module,
        "note": args.note,
        "seed": args.seed,
        "machine": machine(),
        "cores": args.cores,
        "load_at_start": round(load, 2),
        "method": METHOD,
        "budget_s": args.budget,
        "dispatch": args.dispatch,
        "jacobian": args.jacobian,
        "calibration_s": min(calibrations),
        "calibration_before_after_s": calibrations,
        "total_s": round(time.perf_counter() - started),
        "results": results[1:-1],
    }


def agreement(ours, theirs, check):
    """Returns (label, acceptable)."""
    pairs = [(a[key], b[key]) for a, b in zip(ours, theirs) for key in b]
    if all(a == b for a, b in pairs):
        return "same", True
    if not all(math.isfinite(a) for a, _ in pairs):
        return "NOT FINITE", False
    gap = max(abs(a - b) / max(abs(a), abs(b), 1e-12) for a, b in pairs)
    counts_match = all(a == b for a, b in pairs if isinstance(b, int))
    if check != "exact" and counts_match and gap <= TOLERANCE:
        return "close", True
    return (f"off {gap:.2%} (info)", True) if check == "info" else ("MISMATCH", False)


def compare(report, baseline):
    """Prints the speed-up table; returns whether every result was acceptable."""
    scale = report["calibration_s"] / baseline["calibration_s"]
    recorded = {(r["name"], r["size"]): r for r in baseline["results"] if "error" not in r}
    print(f"\n{report['module']} against {baseline['module']}; baseline times scaled by {scale:.2f}")
    if report["cores"] != baseline["cores"]:
        print(f"Warning: {report['cores']} cores here, {baseline['cores']} in the baseline.")
    for who, run_report in (("this run", report), ("the baseline", baseline)):
        waited = [r for r in run_report["results"] if "error" not in r and r["steady_cpu_s"] < 0.9 * r["steady_s"]]
        if waited:
            print(f"Warning: in {who}, wall time exceeds CPU time in {len(waited)} workloads; the machine was busy.")
    print(f"{'workload':24}{'size':6}{'base s':>9}{'ours s':>9}{'steady x':>10}{'first x':>9}{'RSS x':>7}  checksum")
    groups, all_fine = {}, True
    for ours in report["results"]:
        label = f"{ours['name']:24}{ours['size']:6}"
        base = recorded.get((ours["name"], ours["size"]))
        speedups = groups.setdefault((ours["group"], ours["size"]), {})
        if "error" in ours or base is None or base["n"] != ours["n"]:
            print(label, ours.get("error", "not in the baseline at this size"))
            speedups[ours["name"]] = None
            all_fine &= "error" not in ours
            continue
        verdict, fine = "other seed", True
        if report["seed"] == baseline["seed"]:
            verdict, fine = agreement(ours["checksums"], base["checksums"], WORKLOADS[ours["name"]].check)
        all_fine &= fine
        steady, first = (scale * base[key] / ours[key] for key in ("steady_s", "first_s"))
        speedups[ours["name"]] = steady if fine else None
        print(
            f"{label}{scale * base['steady_s']:9.4f}{ours['steady_s']:9.4f}{steady:10.2f}{first:9.2f}"
            f"{ours['peak_rss_mb'] / base['peak_rss_mb']:7.2f}  {verdict}"
        )
    print(f"\n{'group':24}{'size':6}{'counted':>9}{'geomean':>9}{'minimum':>10}")
    for (group, size), speedups in groups.items():
        counted = {name: x for name, x in speedups.items() if x is not None}
        line = f"{group:24}{size:6}{f'{len(counted)}/{len(speedups)}':>9}"
        if counted:
            worst = min(counted, key=counted.get)
            line += f"{statistics.geometric_mean(counted.values()):9.2f}{counted[worst]:10.2f}  {worst}"
        print(line)
    return all_fine


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("patterns", nargs="*", default=["*"], help="workload or group names; wildcards work")
    add("--module", default="pecten", help="the engine to import: pecten or scallopy")
    add("--size", choices=["small", "large", "both"], default="large", help="input size")
    add("--seed", type=int, default=0, help="seed of the input generators")
    add("--budget", type=float, default=1.5, help="seconds of steady calls after which no more are started")
    add("--timeout", type=float, default=120, help="seconds allowed to each workload")
    add("--cores", type=int, default=2, help="cores to run on")
    add("--dispatch", choices=["parallel", "serial", "single"], default="parallel", help="passed to Module")
    add("--jacobian", choices=["sparse", "dense"], default="sparse", help="passed to Module")
    add("--out", type=Path, help="write the report here")
    add("--note", default="", help="free text kept in the report")
    add("--against", type=Path, help="compare with this report")
    add("--report", type=Path, help="with --against: compare this saved report instead of running")
    add("--list", action="store_true", help="list the workloads and stop")
    add("--child", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()

    if args.child:
        print(json.dumps(measure(args.patterns[0], args.size, args)))
        return 0

    def matching(pattern):
        return {name for name, w in WORKLOADS.items() if fnmatch.filter([name, w.group], pattern)}

    for pattern in args.patterns:
        if not matching(pattern):
            parser.error(f"no workload matches {pattern!r}")
    wanted = set().union(*map(matching, args.patterns)) - {"calibrate"}
    names = [name for name in WORKLOADS if name in wanted]
    if args.list:
        for name in names:
            w = WORKLOADS[name]
            print(f"{name:26}{w.group:16}{w.sizes['small']:>8}{w.sizes['large']:>9}  {w.check}")
        return 0

    baseline = json.loads(args.against.read_text()) if args.against else None
    report = json.loads(args.report.read_text()) if args.report else run(names, args)
    if args.out:
        args.out.write_text(json.dumps(report, indent=1) + "\n")
    fine = compare(report, baseline) if baseline else not any("error" in r for r in report["results"])
    return 0 if fine else 1


if __name__ == "__main__":
    sys.exit(main())
