"""Run `pecten rules` as a user would, and print each command's figures, time and peak memory.

A graph is a folder with train.tsv.gz, valid.tsv.gz and test.tsv.gz. `hubs` writes a large one.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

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
    stages = {name: each for name, each in figures.items() if isinstance(each, dict)} or {"": figures}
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
@click.option("--rules", type=click.Path(path_type=Path), help="Keep the mined rules here, or use them if they exist.")
@click.option("--eval/--no-eval", "evaluated", default=True)
def mine(graph: Path, seconds: float, method: str | None, rules: Path | None, evaluated: bool) -> None:
    """Mine, fit if asked, and evaluate."""
    with tempfile.TemporaryDirectory() as folder:
        rules = rules or Path(folder, "mined")
        if not rules.exists():
            pecten_rules("mine", graph / "train.tsv.gz", "--seconds", seconds, "--out", rules)
        if method:
            mined, rules = rules, Path(folder, "fitted")
            pecten_rules("fit", mined, *splits(graph, "train", "valid"), "--method", method, "--out", rules)
        if evaluated:
            evaluate(rules, graph)


@main.command()
@GRAPH
@click.option("--plus", is_flag=True)
def rnnlogic(graph: Path, plus: bool) -> None:
    """Train RNNLogic with its defaults."""
    pecten_rules("rnnlogic", *splits(graph, "train", "valid", "test"), *["--plus"] * plus, "--format", "json")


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
