"""Time the model counter beside pyganak and pyAgrum, and check that the answers agree.

    python benchmarks/counting.py formulas FOLDER    the CNFs that FOLDER/expected.json lists
    python benchmarks/counting.py networks FOLDER    its networks: one query, and a batch of 1,000
    python benchmarks/counting.py generated          formulas from counting_families.py
    python benchmarks/counting.py wide FOLDER        networks too wide for tables: some of its CNFs, and generated ones
    python benchmarks/counting.py command FOLDER     every instance through `pecten count`, with start-up

Times are wall-clock seconds without imports or parsing. Needs `pip install pyganak pyagrum`.
"""

import argparse
import gzip
import json
import math
import multiprocessing
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import geometric_mean

import network_families
from counting_families import FAMILIES

from pecten.counting import Formula, load
from pecten.counting.weights import literals_of
from pecten.errors import LimitError

BATCH = 1000
PEER_BATCH_SECONDS = 1.0


def timed(work, repeat_below=0.05):
    """The result, and the best of up to three runs; slow work runs once."""
    best = math.inf
    for _ in range(3):
        start = time.perf_counter()
        result = work()
        best = min(best, time.perf_counter() - start)
        if best > repeat_below:
            break
    return result, best


def agree(first, second):
    if isinstance(first, int):
        return first == int(second)
    return math.isclose(first, float(second), rel_tol=1e-9)


def ganak(formula, pipe):
    import pyganak

    literals = literals_of(formula.rows.literals).tolist()
    clauses = [literals[begin:end] for begin, end in pairwise(formula.rows.starts.tolist())]
    shown = [v + 1 for v, counted in enumerate(formula.counted) if counted]

    def count():
        counter = pyganak.Counter() if formula.weights is None else pyganak.WeightedCounter()
        counter.new_vars(formula.variables)
        counter.add_clauses(clauses)
        if formula.shown is not None:
            counter.set_sampling_set(shown)
        for variable in shown if formula.weights else ():
            for literal in (variable, -variable):
                counter.set_lit_weight(literal, float(formula.weights.get(literal, 1)))
        return counter.count()

    pipe.send(timed(count))


def beside_ganak(formulas, limit):
    """pyganak cannot be interrupted, so it runs in a child. A run that reaches the limit counts as the limit."""
    Formula.cnf([[1, 2, 3], [-1, -2, 4]], weights={1: 0.3}).count()
    Formula.cnf([[1, 2, 3], [-1, -2, 4]]).count()
    print("| Formula | pecten | pyganak | Ratio |\n|---|---|---|---|")
    ratios = []
    for name, formula in formulas:
        try:
            ours, seconds = timed(lambda formula=formula: formula.count(seconds=limit).value)
        except LimitError:
            ours, seconds = None, limit
        reader, writer = multiprocessing.Pipe(False)
        child = multiprocessing.get_context("fork").Process(target=ganak, args=(formula, writer))
        child.start()
        theirs, peer = reader.recv() if reader.poll(limit) else (None, limit)
        child.kill()
        assert ours is None or theirs is None or agree(ours, theirs), (name, ours, theirs)
        ratios.append(peer / seconds)
        cells = f"{'>' * (ours is None)}{seconds:.4f} | {'>' * (theirs is None)}{peer:.4f} | {ratios[-1]:.1f}"
        print(f"| {name} | {cells} |", flush=True)
    print(f"| Geometric mean | | | {geometric_mean(ratios):.1f} |")


def beside_agrum(path, evidence):
    import pyagrum

    network = load(path)
    with tempfile.TemporaryDirectory() as folder:
        (plain := Path(folder, "network.bif")).write_bytes(gzip.decompress(path.read_bytes()))
        try:
            model = pyagrum.loadBN(str(plain))
        except pyagrum.GumException:  # Its reader refuses some labels.
            model = pyagrum.BayesNet()
            for name, states in network.states.items():
                model.add(pyagrum.LabelizedVariable(name, name, len(states)))
            for (*parents, child), table in network.factors:
                for parent in reversed(parents):
                    model.addArc(parent, child)
                model.cpt(child).fillWith(table.ravel().tolist())

    def theirs(engine, observed):
        engine.setEvidence({name: network.states[name].index(state) for name, state in observed.items()})
        engine.makeInference()
        return {name: engine.posterior(name) for name in network.states}

    ours, one = timed(lambda: network.posteriors(evidence))
    expected, peer_one = timed(lambda: theirs(pyagrum.LazyPropagation(model), evidence))
    assert all(abs(a - b) < 1e-5 for name in ours for a, b in zip(ours[name].values(), expected[name].tolist()))
    batch = [{name: world[name] for name in evidence} for world in network.compile().sample(BATCH, seed=0)]
    many = timed(lambda: network.compile().query(batch))[1]
    engine, done, start = pyagrum.LazyPropagation(model), 0, time.perf_counter()
    while done < BATCH and time.perf_counter() - start < PEER_BATCH_SECONDS:
        theirs(engine, batch[done])
        done += 1
    peer_many = (time.perf_counter() - start) * BATCH / done
    scaled = "" if done == BATCH else f" (from {done})"
    single = f"{one:.4f} | {peer_one:.4f} | {peer_one / one:.1f}"
    return f"{single} | {many:.4f} | {peer_many:.2f}{scaled} | {peer_many / many:.0f}"


def wide_networks(folder):
    """A formula is counted as a CNF too, and must give the same."""
    formulas = {name: load(folder / f"{name}.cnf.gz") for name in ("log-1", "tire-1", "s953a_3_2", "90-20-1-q")}
    cases = {name: network_families.from_formula(formula) for name, formula in formulas.items()}
    cases |= {name: make() for name, make in network_families.WIDE.items()}
    cases["tire-1"][0].posteriors()
    print("| Network | Variables | Count | All posteriors |\n|---|---|---|---|")
    for name, (network, evidence) in cases.items():
        count, seconds = timed(partial(network.count, evidence))
        assert name not in formulas or agree(float(count), formulas[name].count()), name
        posteriors = timed(partial(network.posteriors, evidence))[1]
        print(f"| {name} | {len(network.states):,} | {seconds:.3f} | {posteriors:.3f} |", flush=True)


def through_the_command(path, instance):
    options = [f"--evidence={name}={state}" for name, state in instance.get("evidence", {}).items()]
    options += ["--marginals"] * ("posteriors" in instance)
    command = [sys.executable, "-m", "pecten", "count", path, "--format=json", *options]
    output, seconds = timed(lambda: subprocess.check_output(command))
    answer, expected = json.loads(output), instance["value"]
    assert answer["value"] == expected if isinstance(expected, str) else agree(answer["value"], expected), path
    for name, shares in instance.get("posteriors", {}).items():
        assert all(agree(answer["marginals"][name][state], share) for state, share in shares.items()), path
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", choices=["formulas", "networks", "generated", "wide", "command"])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--limit", type=float, default=10, help="seconds for one count")
    options = parser.parse_args()
    if options.suite == "generated":
        return beside_ganak(((name, make()) for name, make in FAMILIES.items()), options.limit)
    if options.folder is None:
        parser.error("name the folder that holds expected.json")
    if options.suite == "wide":
        return wide_networks(options.folder)
    instances = {
        options.folder / i["file"]: i for i in json.loads((options.folder / "expected.json").read_text())["instances"]
    }
    if options.suite == "formulas":
        cnfs = {path: "auto" for path, i in instances.items() if i["task"] != "bn"}
        beside_ganak(((path.name.split(".")[0], load(path, lines)) for path, lines in cnfs.items()), options.limit)
    elif options.suite == "networks":
        print("| Network | One query | pyAgrum | Ratio | 1,000 | pyAgrum | Ratio |\n|---|---|---|---|---|---|---|")
        networks = {path: instance["evidence"] for path, instance in instances.items() if instance["task"] == "bn"}
        load(next(iter(networks))).compile().query([{}, {}])
        for path, evidence in networks.items():
            print(f"| {path.name.split('.')[0]} | {beside_agrum(path, evidence)} |", flush=True)
    else:
        for path, instance in instances.items():
            print(f"{path.name}: right, in {through_the_command(path, instance):.2f} s", flush=True)


if __name__ == "__main__":
    main()
