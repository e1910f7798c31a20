"""Run `pecten rules` as a user would, and print each command's figures, time and peak memory.

A graph is a folder with train.tsv.gz, valid.tsv.gz and test.tsv.gz. `hubs` writes a large one.
"""

import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from random import Random

import click
import numpy as np
import pyarrow as pa
import pyarrow.csv

GRAPH = click.argument("graph", type=click.Path(file_okay=False, path_type=Path))


def measured(*arguments: object) -> tuple[bytes, float, float, float]:
    """What a command prints, its seconds, its CPU seconds and its peak memory in GB."""
    started = time.monotonic()
    child = subprocess.Popen([sys.executable, "-m", "pecten", "rules", *map(str, arguments)], stdout=subprocess.PIPE)
    printed = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"`{arguments[0]}` failed")
    return printed, time.monotonic() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20


def pecten_rules(*arguments: object) -> None:
    printed, wall, cpu, peak = measured(*arguments)
    figures = json.loads(printed or "{}")
    stages = {name: each for name, each in figures.items() if isinstance(each, dict) and "mrr" in each}
    if "rnnlogic" not in stages:
        stages = {"": figures, **figures.get("by_side", {}), **stages}
    print(f"{arguments[0]}: {wall:.1f} s, {cpu:.1f} CPU s, {peak:.2f} GB", flush=True)
    for name, each in stages.items() if figures else ():
        print(
            f"  {name}",
            {key: round(value, 4) for key, value in each.items() if isinstance(value, int | float)},
            flush=True,
        )


def splits(graph: Path, *names: str) -> list[object]:
    return [word for name in names for word in (f"--{name}", graph / f"{name}.tsv.gz")]


def evaluate(rules: Path, graph: Path) -> None:
    pecten_rules("eval", rules, *splits(graph, "train", "valid", "test"), "--format", "json")


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@GRAPH
@click.option("--seconds", default=10.0)
@click.option("--fit", "method", help="Fit by this method before evaluating.")
@click.option("--without", multiple=True, help="Leave this feature out of the fitted model.")
@click.option("--rules", type=click.Path(path_type=Path), help="Keep the mined rules here, or use them if they exist.")
@click.option("--eval/--no-eval", "evaluated", default=True)
def mine(
    graph: Path, seconds: float, method: str | None, without: tuple[str, ...], rules: Path | None, evaluated: bool
) -> None:
    """Mine, fit if asked, and evaluate."""
    with tempfile.TemporaryDirectory() as folder:
        rules = rules or Path(folder, "mined")
        if not rules.exists():
            pecten_rules("mine", graph / "train.tsv.gz", "--seconds", seconds, "--out", rules)
        if method:
            mined, rules = rules, Path(folder, "fitted")
            options = ["--method", method, *(word for feature in without for word in ("--without", feature))]
            pecten_rules("fit", mined, *splits(graph, "train", "valid"), *options, "--out", rules)
        if evaluated:
            evaluate(rules, graph)


def triples_in(path: Path) -> list[tuple[str, ...]]:
    """The first three cells of each line."""
    text = (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode()
    return [tuple(line.split("\t")[:3]) for line in text.splitlines()]


@main.command()
@GRAPH
@click.option("--top", default=5000)
@click.option("--recall", is_flag=True, help="Compare with asking every query, which is slow on a large graph.")
def complete(graph: Path, top: int, recall: bool) -> None:
    """The share of the 500 best new facts, those of valid aside, that are in test; before and after fitting."""
    valid, test = (set(triples_in(graph / f"{name}.tsv.gz")) for name in ("valid", "test"))
    with tempfile.TemporaryDirectory() as folder:
        mined, fitted, out = (Path(folder, name) for name in ("mined", "fitted", "new.tsv"))
        pecten_rules("mine", graph / "train.tsv.gz", "--out", mined)
        pecten_rules("fit", mined, *splits(graph, "train", "valid"), "--out", fitted)
        for rules in (mined, fitted):
            command = ["complete", rules, *splits(graph, "train"), "--top", top, "--out", out]
            pecten_rules(*command)
            found = triples_in(out)[1:]
            print(
                f"  {rules.name}: precision {np.mean([each in test for each in found if each not in valid][:500]):.3f}"
            )
            if recall:
                measured(*command, "--exhaustive")
                print(f"  recall {len(set(found) & set(triples_in(out)[1:])) / len(found):.4f}")


@main.command()
@GRAPH
@click.option("--same-type", is_flag=True, help="Take each wrong entity from the same place of the same relation.")
def audit(graph: Path, same_type: bool) -> None:
    """Add 1% of errors, each a triple with one end replaced; then mine, fit and audit that one file."""
    random, train = Random(0), triples_in(graph / "train.tsv.gz")
    true = {*train, *triples_in(graph / "valid.tsv.gz"), *triples_in(graph / "test.tsv.gz")}
    entities, by_relation, errors = sorted({name for each in train for name in each[::2]}), defaultdict(list), set()
    for triple in train:
        by_relation[triple[1]].append(triple)
    while len(errors) < len(train) // 100:
        triple, end = list(random.choice(train)), random.choice((0, 2))
        triple[end] = random.choice(by_relation[triple[1]])[end] if same_type else random.choice(entities)
        errors |= {tuple(triple)} - true
    with tempfile.TemporaryDirectory() as folder:
        noisy, rules, out = (Path(folder, name) for name in ("noisy.tsv", "rules", "errors.tsv"))
        noisy.write_text("".join("\t".join(triple) + "\n" for triple in [*train, *sorted(errors)]))
        pecten_rules("mine", noisy, "--out", rules)
        pecten_rules("fit", rules, "--train", noisy, "--out", rules)
        pecten_rules("audit", rules, "--train", noisy, "--top", len(errors), "--out", out)
        hits = [each in errors for each in triples_in(out)[1:]]
        print(f"  precision {np.mean(hits[:100]):.2f} in the first 100, {np.mean(hits):.2f} in the first {len(hits)}")


@main.command()
@GRAPH
@click.argument("other", type=click.Path(file_okay=False, path_type=Path))
def inductive(graph: Path, other: Path) -> None:
    """Learn from GRAPH. Rank the valid and test triples of OTHER, whose entities are new, given its train."""
    with tempfile.TemporaryDirectory() as folder:
        rules, asked = Path(folder, "rules"), Path(folder, "asked.tsv.gz")
        asked.write_bytes(b"".join((other / f"{name}.tsv.gz").read_bytes() for name in ("valid", "test")))
        ranking = ["eval", rules, *splits(other, "train"), "--test", asked, "--format", "json"]
        pecten_rules("mine", graph / "train.tsv.gz", "--out", rules)
        pecten_rules(*ranking)
        pecten_rules("fit", rules, *splits(graph, "train", "valid"), "--out", rules)
        pecten_rules(*ranking)


@main.command()
@GRAPH
@click.option("--plus", is_flag=True)
@click.option("--rules", type=int, multiple=True, help="Budgets to compare, in rules for a relation and direction.")
def rnnlogic(graph: Path, plus: bool, rules: tuple[int, ...]) -> None:
    """Train RNNLogic, with its defaults but for the budget."""
    for budget in [["--rules", count] for count in rules] or [[]]:
        pecten_rules(
            "rnnlogic", *splits(graph, "train", "valid", "test"), *budget, *["--plus"] * plus, "--format", "json"
        )


@main.command()
@GRAPH
@click.option("--triples", default=10_000_000)
@click.option("--held-out", default=1000, help="The triples in each of valid and test.")
def hubs(graph: Path, triples: int, held_out: int) -> None:
    """Write a graph of 100 relations whose tails follow a power law. Two of them follow from rules."""
    random, entities, base = np.random.default_rng(0), triples // 5, triples * 9 // 10
    heads, relations = random.integers(entities, size=base), (98 * random.random(base) ** 2).astype(int)
    tails = (entities ** random.random(base) - 1).astype(int)
    half, following = triples // 12, np.zeros(entities, int)
    following[heads[relations == 1]] = tails[relations == 1]
    inverse, chained = np.resize(np.flatnonzero(relations < 2), half), np.resize(np.flatnonzero(relations < 3), half)
    columns = [
        np.concatenate([heads, tails[inverse], heads[chained]]),
        np.concatenate([relations, np.full(half, 98), np.full(half, 99)]),
        np.concatenate([tails, heads[inverse], following[tails[chained]]]),
    ]
    order = random.permutation(len(columns[0]))
    graph.mkdir(parents=True, exist_ok=True)
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t")
    for name, rows in zip(("test", "valid", "train"), np.split(order, [held_out, 2 * held_out])):
        sink = pa.BufferOutputStream()
        pyarrow.csv.write_csv(pa.table([column[rows] for column in columns], ["h", "r", "t"]), sink, options)
        (graph / f"{name}.tsv.gz").write_bytes(pa.Codec("gzip", 1).compress(sink.getvalue(), asbytes=True))


@main.command()
@click.option("--triples", "sizes", type=int, multiple=True, default=[100_000, 1_000_000])
@click.option("--only", multiple=True, help="Time only these commands, after mining.")
def scaling(sizes: tuple[int, ...], only: tuple[str, ...]) -> None:
    """Every command on graphs like those of `hubs`. The work and the held-out triples grow with the graph."""
    for triples in sizes:
        with tempfile.TemporaryDirectory() as folder:
            graph, mined, fitted, out = (Path(folder, name) for name in ("graph", "mined", "fitted", "out"))
            # In a process of its own, since a child's peak memory starts from its parent's.
            writing = ["hubs", graph, "--triples", triples, "--held-out", triples // 50]
            subprocess.run([sys.executable, __file__, *map(str, writing)], check=True)
            train, fitting, every = (splits(graph, *("train", "valid", "test")[:count]) for count in (1, 2, 3))
            commands = {
                "mine": ["mine", train[1], "--work", triples // 1000, "--max-length", 3, "--out", mined],
                "eval": ["eval", mined, *every],
                "eval --rankings": ["eval", mined, *every, "--rankings", out],
                "fit": ["fit", mined, *fitting, "--out", fitted],
                "eval, fitted": ["eval", fitted, *every],
                "fit --method clusters": ["fit", mined, *fitting, "--method", "clusters", "--out", out],
                "predict": ["predict", fitted, *train, "--head", 7],
                "explain": ["explain", fitted, 7, 98, 0, *train],
                "export": ["export", mined, "--out", out],
            }
            for name, arguments in commands.items():
                if name in ("mine", *(only or commands)):
                    _, wall, cpu, peak = measured(*arguments)
                    print(f"{triples:10,} {name:22}{wall:6.1f} s{cpu:6.1f} CPU s{peak:6.2f} GB", flush=True)


if __name__ == "__main__":
    main()
