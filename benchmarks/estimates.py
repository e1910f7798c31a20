"""Error against time for top-k proofs, the estimate and exact inference, on three families of problems.

    python benchmarks/estimates.py docs/estimates.png

The problems are small enough for exact inference, which gives the true values. Times are from program text to answer,
with the kernels loaded.
"""

import argparse
import itertools
import math
import random
import statistics
import time
import warnings
from typing import NamedTuple

import matplotlib.pyplot as plt

import pecten

PROOFS = (1, 3, 10, 30, 100)
EPSILONS = (0.1, 0.03, 0.01, 0.003, 0.001)
DEFAULT_EPSILON = 0.01
AMPLE_BUDGET = 10**9


class Problem(NamedTuple):
    program: str  # It derives `goal()`.
    seed: int


class Point(NamedTuple):
    seconds: float  # The median over the problems.
    error: float  # The mean of |ln(answer / truth)|.


def grid_edges(side):
    cells = range(side * side)
    return [(c, c + 1) for c in cells if (c + 1) % side] + [(c, c + side) for c in cells[:-side]]


def facts(relation, rows, low, high):
    """Independent facts with random probabilities."""
    return f"rel {relation} = {{{', '.join(f'{random.uniform(low, high):.4f}::{row}' for row in rows)}}}\n"


def reliability(side=10):
    """Recursion: does a path of working edges join two corners of a grid?"""
    rules = f"""
        rel reach(0)
        rel reach(b) = reach(a) and (edge(a, b) or edge(b, a))
        rel goal() = reach({side * side - 1})"""
    return facts("edge", grid_edges(side), 0.4, 0.8) + rules


def unsafe_query(size=13):
    """Many short proofs that overlap: does some supplier ship some part?"""
    lines = facts("ships", itertools.product(range(size), repeat=2), 0, 0.04)
    ends = facts("supplier", range(size), 0.2, 0.8) + facts("part", range(size), 0.2, 0.8)
    return lines + ends + "rel goal() = supplier(s), ships(s, p), part(p)"


def colouring(side=10, colours=3):
    """A rare answer, with negation: if each cell of a grid draws a colour, do all neighbours differ?"""
    text = f"rel edge = {{{', '.join(map(str, grid_edges(side)))}}}\n"
    for cell in range(side * side):
        weights = [random.expovariate(1) for _ in range(colours)]
        members = (f"{weight / sum(weights):.15f}::({cell}, {colour})" for colour, weight in enumerate(weights))
        text += f"rel colour = {{{'; '.join(members)}}}\n"
    return text + "rel clash() = edge(a, b), colour(a, c), colour(b, c)\nrel goal() = not clash()"


FAMILIES = {
    "A path across a grid": reliability,
    "An unsafe query": unsafe_query,
    "A proper colouring of a grid": colouring,
}


def solve(problem, provenance, k=3, epsilon=None):
    """The probability of the goal, and the seconds that it took."""
    started = time.perf_counter()
    ctx = pecten.Context(provenance, k=k)
    ctx.set_seed(problem.seed)
    if provenance == "exact":
        ctx.set_budget(AMPLE_BUDGET)
    if epsilon:
        ctx.set_accuracy(epsilon=epsilon)
    ctx.add_program(problem.program)
    ctx.run()
    [probability] = ctx.relation("goal").tags
    return probability, time.perf_counter() - started


def measure(problems, truths, provenance, **settings):
    solve(problems[0], provenance, **settings)  # Loads the kernels.
    answers, seconds = zip(*(solve(problem, provenance, **settings) for problem in problems))
    errors = [abs(math.log(answer / truth)) for answer, truth in zip(answers, truths)]
    point = Point(statistics.median(seconds), statistics.mean(errors))
    print(f"  {provenance} {settings}: {1000 * point.seconds:.1f} ms, error {point.error:.2g}", flush=True)
    return point


def compare(family, count):
    """The seconds of exact inference, the points of top-k by k, and those of the estimate by ε."""
    problems = []
    for seed in range(count + 1):
        random.seed(seed)
        problems.append(Problem(family(), seed))
    solve(problems.pop(), "exact")  # Loads the kernels.
    truths, seconds = zip(*(solve(problem, "exact") for problem in problems))
    print(f"  exact: {1000 * statistics.median(seconds):.1f} ms, answers {min(truths):.2g} to {max(truths):.2g}")
    top_k = {}
    for k in PROOFS:
        try:
            top_k[k] = measure(problems, truths, "topkproofs", k=k)
        except pecten.LimitError:
            print(f"  topkproofs: {k} proofs are too many to count")
            break
    estimates = {epsilon: measure(problems, truths, "estimate", epsilon=epsilon) for epsilon in EPSILONS}
    return statistics.median(seconds), top_k, estimates


def draw(results, path):
    figure, panels = plt.subplots(1, len(results), sharex=True, sharey=True, figsize=(9, 3.6), layout="constrained")
    for panel, (title, (exact, top_k, estimates)) in zip(panels, results.items()):
        panel.plot(*zip(*top_k.values()), "s-", color="#c8641e", markersize=4, label="top-k, as k grows")
        for k, offset in ((min(top_k), (0, 5)), (max(top_k), (0, -12))):
            panel.annotate(f"k = {k}", top_k[k], offset, textcoords="offset points", fontsize=8, color="#c8641e")
        panel.plot(*zip(*estimates.values()), "o-", color="#1f5fa8", markersize=4, label="estimate, as ε falls")
        panel.plot(
            *estimates[DEFAULT_EPSILON], "o", color="#1f5fa8", markersize=10, fillstyle="none", label="default ε"
        )
        panel.axvline(exact, color="black", linestyle="--", linewidth=1, label="exact: no error")
        panel.set(xscale="log", yscale="log", xlabel="seconds")
        panel.set_title(title, loc="left", fontsize=10)
        panel.margins(y=0.1)
        panel.grid(color="#e4e4e4")
    panels[0].set_ylabel("error: |ln(answer / truth)|")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("picture", help="the file to draw in")
    parser.add_argument("--problems", type=int, default=10, help="of each family")
    options = parser.parse_args()
    warnings.simplefilter("ignore", pecten.PectenWarning)
    results = {}
    for title, family in FAMILIES.items():
        print(title)
        results[title] = compare(family, options.problems)
    draw(results, options.picture)


if __name__ == "__main__":
    main()
